# Forbid kernel modules that a pod can have loaded just by opening a socket. For an advisory that
# says "prevent the module from loading", add its name.
#
# Where a module is not loaded, only a file is written. An idle one is unloaded, and only a node that
# uses one is drained and rebooted. A module that is built into the kernel cannot be forbidden: the
# node refuses the change and says so.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: forbid-modules
spec:
  kernelmodules:
    - {name: dccp, blacklist: true}
    - {name: rds, blacklist: true}
    - {name: tipc, blacklist: true}
    - {name: sctp, blacklist: true} # leave it out if you have Services with protocol SCTP
    - {name: sctp_diag, blacklist: true} # it would keep sctp in use
