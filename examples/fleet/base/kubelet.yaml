# Keep room for the system, so that pods are evicted before the node starves.
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata:
  name: reservations
spec:
  kubeletConfig:
    systemReserved:
      cpu: 100m
      memory: 256Mi
    kubeReserved:
      cpu: 100m
      memory: 256Mi
    evictionHard:
      memory.available: 200Mi
