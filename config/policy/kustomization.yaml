apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: nodeseal}
resources:
  - git-only.yaml
  - own-node.yaml
  - sources.yaml
