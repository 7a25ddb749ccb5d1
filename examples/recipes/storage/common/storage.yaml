# What CSI drivers for iSCSI and NFS, such as Longhorn's, need of a node. Use ../debian or
# ../redhat, which add the packages. Nothing is drained or rebooted.
#
# Each node needs its own name in /etc/iscsi/initiatorname.iscsi: check nodes cloned from an image
# that had the package. Detach all volumes before you remove this, since that may stop iscsid.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: storage
spec:
  kernelmodules:
    - {name: iscsi_tcp, autoload: true}
    - {name: dm_crypt, autoload: true} # for encrypted volumes
  systemdunits:
    - {name: iscsid, active: true, enabled: true}
