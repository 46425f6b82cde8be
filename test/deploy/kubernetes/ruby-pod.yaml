# As locked down as a pod can be, and another user's.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: checkout, namespace: shop}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Pod
metadata: {name: checkout-7d9f8-x2x4z, namespace: shop}
spec:
  serviceAccountName: checkout
  containers:
    - name: web-app
      image: localhost/ruby:test
      imagePullPolicy: Never
      command: [/usr/bin/ruby, --disable-gems, /app.rb]
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
