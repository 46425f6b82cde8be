apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rbloupe
  labels:
    app.kubernetes.io/name: rbloupe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rbloupe
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rbloupe
    spec:
      hostPID: true
      # A hostPort may hide the client's address, by which rbloupe decides whom to answer.
      hostNetwork: true
      # So that RBLOUPE_PUSH can name a Service.
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      # A Service named rbloupe would otherwise set RBLOUPE_* variables, which are flags.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: rbloupe
          image: rbloupe
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: RBLOUPE_LISTEN
              value: ":9090"
            # The limit below is 256Mi more, for BPF maps, the workers and cached files.
            - name: RBLOUPE_MAX_MEMORY
              value: 256MiB
          ports:
            - name: http
              containerPort: 9090
          # Loopback is always answered; a node's own address may be a public one.
          startupProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add:
                # BPF and PERFMON are not enough for Debian's kernels, nor for the seccomp
                # profile of some runtimes.
                - SYS_ADMIN
                # CRI-O's seccomp profile allows perf_event_open with this alone.
                - PERFMON
                # Perf's rings are locked memory, and other agents may have used up root's allowance.
                - IPC_LOCK
                # To read other processes' memory and maps.
                - SYS_PTRACE
                # To open their interpreters, whoever owns them.
                - DAC_READ_SEARCH
                # Linux 5.10 counts BPF maps as locked memory, whose limit must be raised.
                - SYS_RESOURCE
            seccompProfile:
              type: RuntimeDefault
            # The runtime's profile lets a container read only processes under that same profile.
            appArmorProfile:
              type: Unconfined
            # Under SELinux, as on Bottlerocket, an ordinary container may not read another's memory.
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: container-names
              mountPath: /var/log/containers
              readOnly: true
            - name: history
              mountPath: /var/lib/rbloupe
      volumes:
        # The names of the kubelet's links here give each container's pod and namespace.
        - name: container-names
          hostPath:
            path: /var/log/containers
            type: DirectoryOrCreate
        # On the node, so that history outlives the pod.
        - name: history
          hostPath:
            path: /var/lib/rbloupe
            type: DirectoryOrCreate
