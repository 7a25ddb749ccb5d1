#!/bin/bash
# on-node.sh NODE [COMMAND...] runs a command on a node, by default a shell.
. "$(dirname "$0")/common.sh"
[[ $# -gt 0 ]] || die "name a node, such as n1"
init=$(node_init "$1")
shift
[[ $# -gt 0 ]] || set -- bash -l
# The shell forks in nsenter's place. A shutdown stops every process for a moment, and nsenter would stop
# with its child, for good: nobody would reap that child, and the node could never end.
exec nsenter --no-fork --target "$init" --mount --uts --ipc --net --pid --cgroup sh -c '"$@"; exit' sh \
  env -i PATH="$PATH" HOME=/root TERM="${TERM:-dumb}" "${confined[@]}" "$@"
