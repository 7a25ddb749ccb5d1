apiVersion: v1
kind: Namespace
metadata:
  name: nodeseal-system
  labels:
    app.kubernetes.io/name: nodeseal
    # The agent is a privileged pod.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
