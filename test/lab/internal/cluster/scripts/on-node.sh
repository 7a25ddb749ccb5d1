#!/bin/bash
# on-node.sh NODE [COMMAND...] runs a command on a node, by default a shell.
. "$(dirname "$0")/common.sh"
[[ $# -gt 0 ]] || die "name a node, such as n1"
init=$(node_init "$1")
shift
[[ $# -gt 0 ]] || set -- bash -l
exec nsenter --target "$init" --mount --uts --ipc --net --pid --cgroup \
  env -i PATH="$PATH" HOME=/root TERM="${TERM:-dumb}" "${confined[@]}" "$@"
