# The packages for ../common on Debian and Ubuntu. They stay when this is removed: a mounted volume needs them.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: storage-packages
spec:
  packages:
    - {name: open-iscsi, onremove: keep}
    - {name: nfs-common, onremove: keep}
    - {name: cryptsetup, onremove: keep}
