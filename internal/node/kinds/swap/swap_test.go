package swap_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	heading = "Filename\tType\tSize\tUsed\tPriority\n"
	fstab   = "UUID=1 / ext4 defaults 0 1\n# /old none swap sw 0 0\n/dev/sda2\tnone\tswap\tsw\t0 0\n/dev/sdb /swap xfs defaults"
	unit    = "/etc/systemd/system/var-swap.swap"
	target  = "/etc/systemd/system/swap.target"
)

func enabled(on bool) (state v1alpha1.NodeState) {
	state.Swap = &on
	return state
}

func swapping(t *testing.T, usedKiB string) *hosttest.Host {
	h := hosttest.New(t, "/etc/fstab", fstab, unit, "[Swap]\nWhat=/var/swap\n", "/proc/meminfo", "MemTotal: 4000 kB\nMemAvailable:   1000 kB\n",
		"/proc/swaps", heading+"/dev/sda2 partition 9000 "+usedKiB+" -2\n/my\\040swap file 100 0 5\n")
	h.Units["swap.target"] = &hosttest.Unit{Active: true}
	h.Install("swapoff", func(...string) (string, error) { h.Write("/proc/swaps", heading); return "", nil })
	h.Install("swapon", func(args ...string) (string, error) {
		h.Write("/proc/swaps", h.Read("/proc/swaps")+strings.ReplaceAll(args[len(args)-1], " ", `\040`)+" file 1 0 -2\n")
		return "", nil
	})
	return h
}

func masked(h *hosttest.Host, name string) bool {
	link, _ := os.Readlink(h.At(name))
	return link == "/dev/null"
}

func TestSwapGoesOffForGoodAndComesBack(t *testing.T) {
	h := swapping(t, "10")
	if r := h.Try(enabled(false), v1alpha1.Restart); r.Outcome != transaction.Committed {
		t.Fatalf("%s: %s", r.Outcome, r.Message)
	}
	if got := h.Read("/etc/fstab"); got != strings.Replace(fstab, "/dev/sda2", "#nodeseal-off# /dev/sda2", 1) || !masked(h, unit) || !masked(h, target) {
		t.Errorf("a unit is not masked, or fstab is:\n%s", got)
	}
	const theirs = "\n/dev/sdc /data xfs defaults 0 2\n"
	h.Write("/etc/fstab", h.Read("/etc/fstab")+theirs)
	if r := h.Apply(enabled(false)); len(r.Changes) > 0 {
		t.Errorf("another's mount changed %v", r.Changes)
	}
	h.Calls()
	h.Apply(v1alpha1.NodeState{})
	calls := h.Calls()
	for _, want := range []string{"systemctl start -- swap.target", "swapon /dev/sda2", "swapon --priority 5 /my swap"} {
		if slices.Index(calls, want) <= slices.Index(calls, "systemctl daemon-reload --") {
			t.Errorf("%q does not follow a reload in %q", want, calls)
		}
	}
	if h.Read("/etc/fstab") != fstab+theirs || masked(h, target) || h.Read(unit) != "[Swap]\nWhat=/var/swap\n" {
		t.Errorf("a unit is not back, or fstab is:\n%s", h.Read("/etc/fstab"))
	}
}

func TestSwapThatMayNotFitIntoMemoryNeedsADrain(t *testing.T) {
	if r := swapping(t, "600").Try(enabled(false), v1alpha1.Restart); r.Outcome != transaction.NeedsMore || r.Needs != v1alpha1.Drain {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
}

func TestAFailedSwapoffIsUndone(t *testing.T) {
	h := swapping(t, "10")
	h.Install("swapoff", func(...string) (string, error) {
		h.Write("/proc/swaps", heading+"/dev/sda2 partition 9000 10 -2\n")
		return "", errors.New("Cannot allocate memory")
	})
	r := h.Try(enabled(false), v1alpha1.Drain)
	if r.Outcome != transaction.RolledBack || h.Read("/etc/fstab") != fstab || !strings.Contains(h.Read("/proc/swaps"), "/my") {
		t.Errorf("%s: %s\n%s", r.Outcome, r.Message, h.Read("/proc/swaps"))
	}
}

func TestAnAreaThatHasGoneBlocksNoRevert(t *testing.T) {
	h := swapping(t, "10")
	h.Apply(enabled(false))
	h.Install("swapon", func(...string) (string, error) { return "", errors.New("no such file") })
	if r := h.Try(enabled(true), v1alpha1.Drain); r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, "has no swap") {
		t.Errorf("enabled: true gave %s: %s", r.Outcome, r.Message)
	}
	if r := h.Apply(v1alpha1.NodeState{}); len(r.LeftOut) != 1 {
		t.Errorf("left out %q", r.LeftOut)
	}
}

func TestAHostThatMatchesIsAdoptedAndWatched(t *testing.T) {
	bare := hosttest.New(t, "/etc/fstab", "UUID=1 / ext4 defaults 0 1\n", "/proc/swaps", heading)
	if changes := slices.Concat(bare.Apply(enabled(false)).Changes, swapping(t, "0").Apply(enabled(true)).Changes); len(changes) > 0 {
		t.Errorf("changed %v", changes)
	}
	plan, _ := bare.Plan(enabled(false))
	bare.Write("/proc/swaps", heading+"/dev/zram0 partition 1 0 100\n")
	if now, _ := bare.Plan(enabled(false)); !plan.Stale() || len(now.Steps) != 1 {
		t.Errorf("swap turned on by hand gives the steps %v", now.Steps)
	}
}

func enable(h *hosttest.Host, service, command string) {
	h.Write("/usr/lib/systemd/system/"+service, "[Service]\nExecStart="+command+"\n")
	h.Write("/etc/systemd/system/multi-user.target.wants/"+service, "-> /usr/lib/systemd/system/"+service)
}

func TestAServiceThatBringsSwapIsMasked(t *testing.T) {
	h := swapping(t, "10")
	h.Write("/usr/local/bin/make", "#!/bin/sh\nmkswap /dev/zram0 && swapon -p 5 /dev/zram0\n")
	h.Write("/usr/local/bin/look", "#!/bin/sh\n# not swapon -a\nswapon --show\n")
	services := []struct {
		name, command string
		masked        bool
	}{
		{"dphys-swapfile.service", "/sbin/dphys-swapfile setup", true},
		{"my-swap.service", "/sbin/swapon /swapfile", true},
		{"zram.service", "/bin/sh /usr/local/bin/make", true},
		{"swap-report.service", "/usr/local/bin/look", false},
		{"disable-swap.service", "/sbin/swapoff -a", false},
		{"app.service", "/bin/app", false},
	}
	for _, s := range services {
		enable(h, s.name, s.command)
	}
	for _, off := range []bool{true, false} {
		h.Apply(enabled(!off))
		for _, s := range services {
			if got := masked(h, "/etc/systemd/system/"+s.name); got != (off && s.masked) {
				t.Errorf("with swap off: %t, %s is masked: %t", off, s.name, got)
			}
		}
	}
}

func TestAServiceThatAlsoDoesOtherWorkIsNamed(t *testing.T) {
	h, state := swapping(t, "10"), enabled(false)
	enable(h, "disks.service", "/bin/sh -c 'mount /data; swapon /data/file'")
	if r := h.Try(state, v1alpha1.Drain); r.Outcome != transaction.Refused || !strings.Contains(r.Message, "disks.service runs swapon") {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
	state.Units = []v1alpha1.UnitState{{Name: "disks.service", Masked: new(true)}}
	h.Apply(state)
}

func TestSwapStaysOffWhileTheKubeletCouldNotStartWithIt(t *testing.T) {
	h := swapping(t, "10")
	h.Write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/bin/kubelet --config=/k.yaml\n")
	h.Write("/k.yaml", "maxPods: 1\n")
	h.Apply(enabled(false))
	for _, state := range []v1alpha1.NodeState{{}, {Files: []v1alpha1.FileState{{Path: "/a", Kind: v1alpha1.FileContent}}}} {
		h.Apply(state)
		plan, _ := h.Plan(state)
		if h.Read("/proc/swaps") != heading || h.Read("/etc/fstab") == fstab || !masked(h, target) {
			t.Errorf("swap is back, or will be at boot:\n%s", h.Read("/etc/fstab"))
		}
		if len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0], "swap stays off") {
			t.Errorf("the warnings are %q", plan.Warnings)
		}
	}
	if r := h.Try(enabled(true), v1alpha1.Drain); r.Outcome != transaction.Refused || !strings.Contains(r.Message, "failSwapOn: false") {
		t.Errorf("enabled: true gave %s: %s", r.Outcome, r.Message)
	}
	r := h.Apply(v1alpha1.NodeState{Kubelet: []v1alpha1.KeyState{{Path: []string{"failSwapOn"}, Value: "false"}}})
	if !strings.Contains(h.Read("/proc/swaps"), "/dev/sda2") || h.Read("/etc/fstab") != fstab || masked(h, target) || len(r.Warnings) > 0 {
		t.Errorf("swap is not back, or the node warns %q", r.Warnings)
	}
}

func TestAServiceThatCannotStartIsNoSignOfSwap(t *testing.T) {
	h := hosttest.New(t, "/etc/fstab", "UUID=1 / ext4 defaults 0 1\n", "/proc/swaps", heading)
	enable(h, "dphys-swapfile.service", "/sbin/dphys-swapfile swapon")
	h.Write("/etc/systemd/system/dphys-swapfile.service", "-> /dev/null")
	h.Write("/etc/systemd/system/multi-user.target.wants/zramswap.service", "-> /usr/lib/systemd/system/zramswap.service")
	if changes := h.Apply(enabled(false)).Changes; len(changes) > 0 {
		t.Errorf("changed %v", changes)
	}
}
