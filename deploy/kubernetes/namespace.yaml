apiVersion: v1
kind: Namespace
metadata:
  name: rbloupe
  labels:
    # The only Pod Security level that admits hostPID. The pod itself is not privileged.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
