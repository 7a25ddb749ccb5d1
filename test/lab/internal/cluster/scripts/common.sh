# shellcheck shell=bash
# Sourced by the other scripts, which run from a copy in <lab folder>/scripts.
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
lab=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# The lab's own cgroup in each hierarchy.
mapfile -t cgroups <"$lab/cgroups"

# A prefix that drops the capabilities which reach the whole machine: clock, modules, raw devices, kernel log.
confined=(setpriv --bounding-set '-sys_time,-sys_module,-sys_rawio,-syslog')

die() {
  echo "lab: $*" >&2
  exit 1
}

# node_init NODE prints the machine's id of the node's systemd. It asks the
# node's cgroup, which cannot name a stranger as a stale pid file could.
node_init() {
  local cgroup pid
  for cgroup in "${cgroups[@]}"; do
    for pid in $(cat "$cgroup/$1/init.scope/cgroup.procs" 2>/dev/null); do
      if grep -qsP '^NSpid:.*\t1$' "/proc/$pid/status"; then
        echo "$pid"
        return
      fi
    done
  done
  die "node $1 is not running"
}

# remove_cgroups [NODE] removes a node's cgroups or the whole lab's, waiting for dying processes to leave.
remove_cgroups() {
  local cgroup tries=600
  for cgroup in "${cgroups[@]}"; do
    cgroup+=${1:+/$1}
    # A frozen process does not die.
    find "$cgroup" -name freezer.state -exec sh -c 'for f; do echo THAWED >"$f"; done' sh {} + 2>/dev/null || true
  done
  for cgroup in "${cgroups[@]}"; do
    cgroup+=${1:+/$1}
    while [[ -d $cgroup ]] && ! find "$cgroup" -depth -type d -delete 2>/dev/null; do
      ((--tries)) || die "$cgroup is still in use"
      sleep 0.1
    done
  done
}
