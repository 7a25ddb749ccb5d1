apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/gpu
patches:
  # A new value is tried here before it moves to the base.
  - patch: |
      apiVersion: nodeseal.io/v1alpha1
      kind: NodeConfigItem
      metadata:
        name: sysctl
      spec:
        sysctl:
          param:
            net.core.somaxconn: 8192
