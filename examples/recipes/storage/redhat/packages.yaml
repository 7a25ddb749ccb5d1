# The packages for ../common on Red Hat and its kin. They stay when this is removed: a mounted volume needs them.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: storage-packages
spec:
  packages:
    - {name: iscsi-initiator-utils, onremove: keep}
    - {name: nfs-utils, onremove: keep}
    - {name: cryptsetup, onremove: keep}
