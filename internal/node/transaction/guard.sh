# Written by Nodeseal, for as long as a change has not been seen to boot. It gives the new files one boot at most.
# It needs only the root file system, and changes its state by renames, which a full disk allows:
#   armed    the new files are in place     ticket   they may have the next boot
#   undoing  they are being put back        undone   they are back
dir=${0%/*}
root=${dir%/etc/*}
mark=$root/run/${dir##*/}
. "$dir/steps"

# A fault in fstab must not keep the guard from writing. Nor may the guard hide it from the trial,
# so a root that was read-only is left so.
remount() { LIBMOUNT_FSTAB=/dev/null mount -o "remount,$1" "$root/"; }
opened=
writable() { test -w "$dir" || { remount rw && opened=yes; }; }

# These are what the steps call. Each can be repeated.
put() {
  [ -e "$dir/$1" ] || [ -L "$dir/$1" ] || return 0
  remove_folder "$2"
  mkdir -p "$root${2%/*}/" && mv -fT "$dir/$1" "$root$2"
}
remove_folder() { [ -L "$root$1" ] || [ ! -d "$root$1" ] || rmdir "$root$1"; }
remove() { remove_folder "$1" && rm -f "$root$1"; }
folder() {
  if [ -L "$root$1" ] || [ ! -d "$root$1" ]; then rm -f "$root$1" && mkdir "$root$1"; fi
}
own() { chown -h "$1" "$root$2"; }
mode() { chmod "$1" "$root$2"; }
unit() { systemctl --no-reload "$1" -- "$2"; }

# put_back CAUSE fails unless the disk knows that it is done, so that no reboot is repeated.
put_back() {
  [ ! -e "$dir/undone" ] || return 0
  writable
  if [ -e "$dir/armed" ]; then
    echo "Putting the old files back: $1"
    echo "$1" >"$dir/armed"
    mv "$dir/armed" "$dir/undoing" && sync -f "$dir"
  fi
  [ -e "$dir/undoing" ] || return 1
  steps
  sync -f "$dir"
  mv "$dir/undoing" "$dir/undone" && sync -f "$dir"
}

# A unit that hangs the boot would hang an orderly shutdown too.
reset() { systemctl reboot --force || systemctl reboot --force --force; }

on_trial() { [ "${dir##*/}" = nodeseal-guard ] && [ -e "$dir/armed" ]; }

# On GRUB's old entry, an open transaction's trial has failed before it got here.
trial_failed() { on_trial && grep -qsF nodeseal.boot=old "$root/proc/cmdline"; }
take_ticket() {
  ! trial_failed && [ -e "$dir/ticket" ] && writable && rm "$dir/ticket" && sync -f "$dir"
}

start() {
  : >"$mark"
  [ ! -e "$dir/undone" ] || return 0
  echo watch >"$mark"
  if take_ticket; then
    # A panic must end in a reset. The kubelet will ask for the same, but it may never start.
    if grep -qsx 0 "$root/proc/sys/kernel/panic"; then echo 10 >"$root/proc/sys/kernel/panic"; fi
  elif put_back "the host went down before it was proven healthy" && systemd_has_read_them; then
    reset
  fi
}

# The transaction has time limits of its own, and the check of a large disk may take hours.
clock_stops() {
  systemctl is-active --quiet nodeseal-transaction.service ||
    case $(systemctl is-active 'systemd-fsck@*.service') in *activating*) ;; *) false ;; esac
}

# The boot unit may be masked, or have lost its program. Unless a trial awaits its proof, a kubelet that
# runs for a minute ends the watch too, since pods may be running. A root left read-only clears no file.
watch() {
  left=120 up=0
  while grep -qs watch "$mark"; do
    if systemctl is-active --quiet emergency.target rescue.target; then
      put_back "the boot ended in emergency mode" && reset
      return
    fi
    if ! on_trial && systemctl is-active --quiet kubelet.service; then up=$((up + 1)); else up=0; fi
    if [ "$up" = 12 ]; then
      [ ! -e "$dir/armed" ] || rm "$dir/guard"
      return
    fi
    [ "$up" != 0 ] || clock_stops || left=$((left - 1))
    if [ "$left" = 0 ]; then
      put_back "the boot did not finish in 10 minutes" && reset
      return
    fi
    sleep 5
  done
}

case $1 in
start) start ;;
watch) watch ;;
esac
[ -z "$opened" ] || remount ro
exit 0
