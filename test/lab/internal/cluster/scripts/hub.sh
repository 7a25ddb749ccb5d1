#!/bin/bash
# Keeps the lab alive until standard input closes, then removes it.
# The hub is a network namespace with no way out, and a PID namespace that
# holds every node: when its first process ends, the kernel ends them all.
. "$(dirname "$0")/common.sh"

if [[ $$ != 1 ]]; then
  unshare --net --pid --mount-proc --propagation private --fork --kill-child "$0" <&0 &
  echo $! >"$lab/hub.pid"
  read -r _ || true
  exec "$lab/scripts/remove.sh"
fi

# The names of the nodes' network namespaces live here, and so go with the hub.
mount -t tmpfs -o mode=755 hub /run
ip link set lo up
ip link add switch address 02:00:0a:4d:00:01 type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
touch "$lab/hub.ready"
read -r _ || true
