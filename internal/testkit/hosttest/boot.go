package hosttest

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
)

// A Fate is how a boot goes on once systemd has started.
type Fate string

// The values of Fate.
const (
	ComesUp   Fate = ""
	Resets    Fate = "resets"
	Emergency Fate = "emergency"
	Hangs     Fate = "hangs"
	// ChecksDisk comes up after a check of a disk that outlasts the guards' deadline.
	ChecksDisk Fate = "fsck"
	// SkipsBootUnit gets as far as a kubelet that runs, as when the boot unit is masked.
	SkipsBootUnit Fate = "kubelet"
	// KubeletCrashes gets no boot unit either, and a kubelet that never runs for long.
	KubeletCrashes Fate = "crashes"
)

// The names of the guards, of which the second waits while the first is armed.
const (
	openGuard     = "nodeseal-guard"
	standingGuard = "nodeseal-guard-next"
)

// CutPower ends the transaction's process, and boots the host. It is for a Program to call.
func (h *Host) CutPower() { h.stop() }

// boot starts the host until it gets as far as the boot unit, and ends the test if it never will.
func (h *Host) boot() {
	const mostBoots = 5
	for range mostBoots {
		h.Write("/proc/sys/kernel/random/boot_id", rand.Text())
		h.Must(errors.Join(os.RemoveAll(h.At("/run/"+openGuard)), os.RemoveAll(h.At("/run/"+standingGuard))))
		if h.OnBoot != nil {
			h.OnBoot()
		}
		if h.guard(openGuard, "start", ComesUp) {
			continue
		}
		_, err := os.Stat(h.At("/etc/" + openGuard + "/armed"))
		if err != nil && h.guard(standingGuard, "start", ComesUp) {
			continue
		}
		fate := ComesUp
		if h.Fate != nil {
			fate = h.Fate()
		}
		switch {
		case fate == Resets:
		case fate != ComesUp && h.watchResets(fate):
		case fate == ComesUp || fate == ChecksDisk:
			h.Must(h.Open().Boot(h.Context()))
			return
		case fate == SkipsBootUnit:
			return
		default:
			h.Fatalf("the boot is stuck for good: %s", fate)
		}
	}
	h.Fatal("the host is in a boot loop")
}

func (h *Host) watchResets(fate Fate) bool {
	return h.guard(openGuard, "watch", fate) || h.guard(standingGuard, "watch", fate)
}

// standIns are all the programs by which the guard could reach beyond the host's folder, and a root that is read-only
// in any boot that has no kubelet running.
const standIns = `
sync() { :; }
polls=0; sleep() { polls=$((polls + 1)); [ "$FATE $polls" != "fsck 130" ] || : >"$mark"; }
mounted=ro; trap 'echo "the root is $mounted"' EXIT
mount() { mounted=${2#remount,}; }
test() { [ $mounted = rw ]; }
mv() { test && command mv "$@"; }
rm() { { test || [ "$FATE" = kubelet ]; } && command rm "$@"; }
systemctl() {
  case $* in
  is-active*emergency*) [ "$FATE" = emergency ] ;;
  is-active*fsck*) [ "$FATE" != fsck ] || echo activating; false ;;
  is-active*kubelet*) [ "$FATE" = kubelet ] || [ "$FATE $((polls % 10))" = "crashes 0" ] ;;
  is-active*) false ;;
  *) echo "systemctl $*" ;;
  esac
}
`

// guard runs the real script of a guard that is armed, and reports whether it reboots the host.
func (h *Host) guard(name, verb string, fate Fate) (reboots bool) {
	script := "/etc/" + name + "/guard"
	if h.Read(script) == "" || h.Read("/etc/systemd/system/sysinit.target.wants/"+name+".service") == "" {
		return false
	}
	cmd := exec.Command("sh", "-c", standIns+`. "$0"`, h.At(script), verb)
	cmd.Env = append(os.Environ(), "FATE="+string(fate))
	out, err := cmd.Output()
	h.Must(err)
	if !strings.Contains(string(out), "the root is ro") {
		h.Error("the guard has left the root writable, which only fstab may make it")
	}
	for line := range strings.Lines(string(out)) {
		if rest, ok := strings.CutPrefix(line, "systemctl --no-reload "); ok {
			_, _ = h.systemctl(strings.Fields(rest)...) // the guard goes on after a failure too
		}
	}
	return strings.Contains(string(out), "systemctl reboot")
}
