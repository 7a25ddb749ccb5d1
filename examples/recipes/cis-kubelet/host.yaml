apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: cis-kubelet
spec:
  # With protectKernelDefaults, the kubelet exits unless the kernel has exactly these values.
  sysctl:
    param:
      kernel.keys.root_maxbytes: "25000000"
      kernel.keys.root_maxkeys: "1000000"
      kernel.panic: "10"
      kernel.panic_on_oops: "1"
      vm.overcommit_memory: "1"
      vm.panic_on_oom: "0"
  # With no content, only mode and owner are set. The benchmark also wants 0600 on the kubelet's
  # 10-kubeadm.conf: add it with the path that "systemctl cat kubelet" shows.
  files:
    - {path: /var/lib/kubelet/config.yaml, mode: "0600", owner: root, group: root}
    - {path: /etc/kubernetes/kubelet.conf, mode: "0600", owner: root, group: root}
    - {path: /etc/kubernetes/pki/ca.crt, mode: "0644", owner: root, group: root}
