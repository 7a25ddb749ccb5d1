# Files merge by path, so the base's /etc/motd stays.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: banner
spec:
  files:
    - path: /etc/profile.d/production.sh
      content: |
        PS1="[production] ${PS1}"
