apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: banner
spec:
  files:
    - path: /etc/motd
      mode: "0644"
      content: |
        This node is configured from Git. Changes made by hand are put back.
