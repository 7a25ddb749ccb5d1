# These nodes are larger. What this patch does not name stays as in the base.
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata:
  name: reservations
spec:
  kubeletConfig:
    systemReserved:
      cpu: 500m
      memory: 1Gi
    kubeReserved:
      memory: 1Gi
