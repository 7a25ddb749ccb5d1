# GPU nodes are scarce and their jobs are long, so they change last, and one at a time.
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: gpu
spec:
  order: 200
  selector: pool=gpu
  maxUnavailable: 1
---
# The handler for a RuntimeClass named nvidia. The node's image brings the driver and the toolkit.
apiVersion: nodeseal.io/v1alpha1
kind: ContainerdConfig
metadata:
  name: gpu
spec:
  selector: pool=gpu
  main:
    runtimes:
      nvidia:
        type: io.containerd.runc.v2
        options:
          BinaryName: /usr/bin/nvidia-container-runtime
          SystemdCgroup: true
