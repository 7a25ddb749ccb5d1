#!/bin/sh
# disk.sh DEBIAN makes disk.raw from Debian's root and, on top of that, the folder "files".
# The disk has /boot, swap and /. It is never mounted here, so the guest installs GRUB itself.
set -eu
cp -a "$1" root
cp -a files/. root/

# Under emulation, each program that a boot or update-grub starts costs a good part of a second.
systemctl --quiet --root root enable kubelet lab-shell
systemctl --quiet --root root mask \
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer systemd-tmpfiles-clean.timer \
  dev-hugepages.mount dev-mqueue.mount sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
  proc-sys-fs-binfmt_misc.automount systemd-binfmt.service modprobe@.service getty.target systemd-user-sessions.service \
  ldconfig.service systemd-hwdb-update.service systemd-journal-catalog-update.service systemd-sysusers.service systemd-update-done.service \
  systemd-firstboot.service systemd-pstore.service systemd-random-seed.service systemd-tmpfiles-setup-dev-early.service \
  systemd-udev-load-credentials.service kmod-static-nodes.service systemd-tmpfiles-setup-dev.service
find root/usr/lib/systemd/system-generators -type f ! -name systemd-fstab-generator ! -name systemd-debug-generator -delete
(cd root/etc/grub.d && rm -f 05_debian_theme 20_linux_xen 25_bli 30_os-prober 30_uefi-firmware)
find root/usr/lib/udev/rules.d -type f ! -name 60-persistent-storage.rules ! -name 80-drivers.rules ! -name 99-systemd.rules -delete
for part in udev dmsetup keymap resume thermal simple-framebuffer all_generic_ide; do find root/usr/share/initramfs-tools -name $part -delete; done
rm root/usr/lib/udev/hwdb.bin
systemd-id128 new >root/etc/machine-id

unshare --mount sh -c 'mount --rbind /dev root/dev && mount -t proc proc root/proc && chroot root /usr/local/lib/lab/pack-kernels'

truncate --size=3G disk.raw
sfdisk --quiet disk.raw <<END
start=1MiB, size=255MiB, type=linux, bootable
size=256MiB, type=swap
type=linux
END
mv root/boot boot
mkdir root/boot
mkfs.ext4 -q -F -b 4096 -d boot -E offset=$((1 << 20)),lazy_itable_init=0 disk.raw 255M
mkfs.ext4 -q -F -b 4096 -d root -E offset=$((512 << 20)),lazy_itable_init=0,nodiscard -J size=16 disk.raw 2560M

timeout 30m qemu-system-x86_64 -accel tcg -m 1G -nodefaults -display none -no-reboot -serial file:install.log \
  -drive file=disk.raw,format=raw,if=virtio,cache=unsafe -kernel boot/vmlinuz-* -initrd boot/initrd.img-* \
  -append 'root=/dev/vda3 rw init=/usr/local/lib/lab/install-grub console=ttyS0 quiet panic=-1 norandmaps mitigations=off cryptomgr.notests'
cat install.log
grep -q '^GRUB is installed' install.log
rm -rf root boot files
