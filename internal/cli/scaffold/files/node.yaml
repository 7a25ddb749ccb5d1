# yaml-language-server: $schema=../.nodeseal/schema/nodeseal.json
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: node
spec:
  files:
    - path: /etc/motd.d/nodeseal
      content: |
        This node is configured from Git, by Nodeseal. Edits to what it manages are undone.
  # sysctl:
  #   param:
  #     net.core.somaxconn: 8192
# ---
# apiVersion: nodeseal.io/v1alpha1
# kind: KubeletConfig
# metadata:
#   name: workers
# spec:
#   selector: nodeseal.io/applygroup=workers
#   kubeletConfig:
#     maxPods: 150
