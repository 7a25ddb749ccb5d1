# yaml-language-server: $schema=../../.nodeseal/schema/nodeseal.json
# No waiting between the steps: the control plane, one worker, then half of the workers at a time.
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: control-plane
spec:
  soak: 0s
---
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  canary: 1
  soak: 0s
  maxUnavailable: 50%
