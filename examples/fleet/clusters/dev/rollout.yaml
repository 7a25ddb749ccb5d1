# Here speed matters more than care.
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  maxUnavailable: 50%
  canary: 0
  soak: 0s
