#!/bin/bash
# power.sh on|off NODE. Off is a power cut, and returns when the node is gone.
. "$(dirname "$0")/common.sh"
node=$2
dir=$lab/nodes/$node
mkdir -p "$dir"

# The node's supervisor holds a lock on its folder.
case $1 in
on)
  flock --nonblock "$dir" true || exit 0
  hub=/proc/$(<"$lab/hub.pid")/ns
  nsenter --net="$hub/net" --mount="$hub/mnt" --pid="$hub/pid_for_children" \
    env -i setsid --fork flock --close "$dir" "$lab/scripts/supervise.sh" "$node" </dev/null >>"$dir/boot.log" 2>&1
  ;;
off)
  until flock --wait 0.2 "$dir" true; do
    if init=$(node_init "$node" 2>/dev/null); then kill -KILL "$init" || true; fi
  done
  ;;
esac
