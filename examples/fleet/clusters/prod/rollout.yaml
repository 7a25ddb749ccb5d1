# One worker tries a change for five minutes; then a quarter of them go at a time.
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  maxUnavailable: 25%
  canary: 1
  soak: 5m
