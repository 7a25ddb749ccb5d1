apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - rollout.yaml
components:
  - ../../components/gpu
patches:
  - path: banner.yaml
  - path: kubelet.yaml
