#!/bin/sh
# debian.sh makes the folder "root": Debian testing, for its containerd 2, on stable's kernel.
# Testing's own kernel and chrony are only downloaded, to /opt/debs, for scenarios to install.
set -eu

packages='
  systemd-sysv systemd-timesyncd udev dbus kmod mount e2fsprogs procps iproute2 iptables tzdata passwd ca-certificates curl busybox-static
  linux-image-cloud-amd64/trixie initramfs-tools zstd grub-pc
  containerd runc containernetworking-plugins
  apt-utils dnf dnf-plugins-core rpm createrepo-c gpg gpg-agent'

# mmdebstrap reads none of this machine's apt settings, so it is told the mirror, and whether that may be out of date.
. /etc/os-release
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: ${VERSION_CODENAME:-}" 'Origin: Debian' | head -n 1)
: "${mirror:?apt knows no Debian mirror; the VM lab needs Debian, after apt-get update}"
dates=$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)

few_modules='mkdir -p "$1/etc/initramfs-tools/conf.d"
  printf "MODULES=list\nRESUME=none\n" >"$1/etc/initramfs-tools/conf.d/lab"
  echo virtio_blk >"$1/etc/initramfs-tools/modules"'
download='mkdir -p "$1/opt/debs/partial"
  APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only -o Dir::Cache::archives="$1/opt/debs" chrony linux-image-cloud-amd64/forky'

# In a mount namespace of its own, the /proc and /sys that it mounts cannot be left behind.
unshare --mount mmdebstrap --mode=root --variant=apt --include="$(echo $packages)" ${dates:+--aptopt="$dates"} \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --setup-hook="$few_modules" --customize-hook="$download" \
  forky "$PWD/root" "deb $mirror forky main" "deb $mirror trixie main"
