#!/bin/bash
# supervise.sh NODE runs in the hub and plays the node's hardware: it boots the node, again after each reboot.
. "$(dirname "$0")/common.sh"
node=$1
number=${node#n}

make_cgroup() {
  mkdir -p "$1"
  # A new cpuset has no processors and takes no process.
  if [[ -e $1/cpuset.cpus ]]; then
    cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
    cat "$1/../cpuset.mems" >"$1/cpuset.mems"
  fi
}

ip route replace "10.78.$number.0/24" via "10.77.0.1$number"
while :; do
  # Each boot has new cgroups and a new network namespace, so that run-time settings reset.
  for cgroup in "${cgroups[@]}"; do
    make_cgroup "$cgroup"
    make_cgroup "$cgroup/$node"
    # The default would give a whole cluster the weight of one busy process.
    if [[ -e $cgroup/cpu.shares ]]; then echo 4096 >"$cgroup/cpu.shares"; fi
  done
  ip netns add "$node"
  ip link add "$node" type veth peer name eth0 address "02:00:0a:4d:00:1$number" netns "$node"
  ip link set "$node" master switch up

  status=0
  nsenter --net="/run/netns/$node" unshare --pid --mount --uts --ipc --propagation private --fork --kill-child \
    "$lab/scripts/boot.sh" "$node" || status=$?

  ip link delete "$node"
  ip netns delete "$node"
  remove_cgroups "$node"
  # In a PID namespace, reboot(2) ends the first process as SIGHUP would.
  [[ $status == 129 ]] || exit 0
done
