#!/bin/bash
# boot.sh NODE is the first process of a node. It builds the node's mounts, shields the machine's kernel, and becomes systemd.
. "$(dirname "$0")/common.sh"
[[ $$ == 1 ]] || die "boot.sh must be the first process of a new PID namespace"
node=$1
number=${node#n}

# A cgroup namespace is rooted where its maker stands, so move first.
if [[ ${2:-} != moved ]]; then
  for cgroup in "${cgroups[@]}"; do echo 0 >"$cgroup/$node/cgroup.procs"; done
  exec unshare --cgroup "$0" "$node" moved
fi

# keep SOURCE TARGET mounts a folder that outlives a boot.
keep() {
  mkdir -p "$1" "$2"
  mount --bind "$1" "$2"
}

mount_disk() {
  local layers=../../settings:../../programs:../../debian
  if [[ -e $lab/own/$node ]]; then layers=../../own/$node:$layers; fi
  cd "$lab/nodes/$node"
  mkdir -p disk work root
  mount -t overlay -o "lowerdir=$layers,upperdir=disk,workdir=work" overlay root
  # Overlays cannot be stacked on an overlay, and etcd is happier in memory.
  keep containerd root/var/lib/containerd
  keep kubelet root/var/lib/kubelet
  keep "/run/etcd/$node" root/var/lib/etcd
  cd root
  mount -t tmpfs -o mode=755 tmpfs run
}

personalize() {
  echo "$node" >etc/hostname
  printf '127.0.0.1 localhost\n10.77.0.1%s %s\n' "$number" "$node" >etc/hosts
  tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
  sed -i "s/NUMBER/$number/" etc/cni/net.d/10-lab.conflist
  touch etc/lab-node
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs dev
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s null dev/kmsg # kubelet insists on opening it
}

mount_sys() {
  local controllers
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "sys/fs/cgroup/${controllers#name=}"
  done
  if grep -q '^0::' /proc/self/cgroup; then mount --mkdir -t cgroup2 cgroup2 sys/fs/cgroup/unified; fi
}

# remount ro|rw PATH... gives each path that exists a mount of its own.
remount() {
  local path
  for path in "${@:2}"; do
    [[ -e $path ]] || continue
    mount --bind "$path" "$path"
    mount -o "remount,bind,$1" "$path"
  done
}

# stand_in PATH SOURCE covers proc/PATH with a plain file that starts as a copy of SOURCE.
stand_in() {
  mkdir -p "run/lab/$(dirname "$1")"
  cat "$2" >"run/lab/$1"
  mount --bind "run/lab/$1" "proc/$1"
}

# Most of /proc/sys belongs to the whole machine, and systemd and kubelet write to it as they start.
mount_shielded_proc() {
  local key
  mount -t proc proc proc
  remount ro proc/{sys,sysrq-trigger,irq,bus}
  # The kernel keeps these per network or IPC namespace, all but the last.
  remount rw proc/sys/{net,fs/mqueue} proc/sys/kernel/{sem,shmall,shmmax,shmmni,shm_rmid_forced,msgmax,msgmnb,msgmni}
  remount ro proc/sys/net/netfilter/nf_hooks_lwtunnel
  # Kubelet does not start unless it can set the first six. The rest are common in node settings.
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes \
    vm/max_map_count vm/swappiness fs/inotify/max_user_watches fs/inotify/max_user_instances; do
    stand_in "sys/$key" "/proc/sys/$key"
  done
  stand_in sys/kernel/random/boot_id /proc/sys/kernel/random/uuid
  stand_in cmdline boot/cmdline
}

connect() {
  local other chain
  ip link set lo up
  ip link set eth0 up
  ip address add "10.77.0.1$number/24" dev eth0
  ip route add default via 10.77.0.1
  for other in {1..9}; do
    [[ $other == "$number" ]] || ip route add "10.78.$other.0/24" via "10.77.0.1$other"
  done
  # There is no kube-proxy: it sets machine-wide limits. Only the Service "kubernetes" works.
  for chain in PREROUTING OUTPUT; do
    iptables-nft -t nat -A "$chain" -d 10.79.0.1 -p tcp --dport 443 -j DNAT --to-destination 10.77.0.11:6443
  done
}

mount_disk
[[ -e etc/lab-node ]] || personalize
mount_dev
mount_sys
mount_shielded_proc
pivot_root . mnt
cd /
hash -r
umount --lazy /mnt
mount --make-rshared /
/usr/local/lib/lab/check-shield /
connect
exec env -i container=lab "$(command -v setpriv)" "${confined[@]:1}" /lib/systemd/systemd
