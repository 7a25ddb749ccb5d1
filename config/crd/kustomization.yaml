apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodeseal.io_applygroups.yaml
  - nodeseal.io_containerdconfigs.yaml
  - nodeseal.io_gitsources.yaml
  - nodeseal.io_kubeletconfigs.yaml
  - nodeseal.io_nodeconfigitems.yaml
  - nodeseal.io_nodeconfigrevisions.yaml
  - nodeseal.io_nodeconfigs.yaml
