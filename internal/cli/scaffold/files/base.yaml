apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - node.yaml
# With this, plain kustomize merges lists by key, as Nodeseal does.
components:
  - ../.nodeseal/schema
