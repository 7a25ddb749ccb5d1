# Huge pages and whole CPUs for pods, on nodes with the label pool=low-latency. Each is drained and
# rebooted once. The pages take 6 GiB from all other use, so fit the counts to your machines:
# a node with too little memory left may not boot, and nothing can undo that.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: hugepages
spec:
  selector: pool=low-latency
  # Each count belongs to the size before it.
  kernelargs: [hugepagesz=1G, hugepages=4, hugepagesz=2M, hugepages=1024]
  # The kernel boots even if it cannot reserve them, as on a CPU with no 1 GiB pages.
  checks:
    - {name: hugepages-1g, command: grep -qx 4 /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages}
    - {name: hugepages-2m, command: grep -qx 1024 /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages}
---
# A container gets CPUs of its own if its pod is Guaranteed and it asks for a whole number of them.
apiVersion: nodeseal.io/v1alpha1
kind: KubeletConfig
metadata:
  name: hugepages
spec:
  selector: pool=low-latency
  kubeletConfig:
    cpuManagerPolicy: static
    reservedSystemCPUs: "0,1" # never given to one container; this replaces cpu in kubeReserved and systemReserved
