package packages_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

type pkg = v1alpha1.PackageState

func state(packages ...pkg) v1alpha1.NodeState {
	return v1alpha1.NodeState{SoftwareState: v1alpha1.SoftwareState{Packages: packages}}
}

// A dnfHost answers as dnf 4 or 5 does, from a repository in which every release is 1.
type dnfHost struct {
	*hosttest.Host
	five bool
	// have and offered hold versions by name, the newest last.
	have    map[string]string
	offered map[string][]string
	locks   map[string]bool
	// neededBy names the package that is removed with another.
	neededBy map[string]string
	// strays are the files of no package.
	strays []string
	// stubborn fails every transaction.
	stubborn bool
	// scriptlets, if set, run after each transaction.
	scriptlets func()
	// done lists what changed the host, and scripts the shell commands.
	done, scripts []string
}

func newDNF(t *testing.T, version string) *dnfHost {
	h := &dnfHost{
		Host: hosttest.New(t, "/etc/dnf/plugins/versionlock.conf", "", "/usr/bin/dnf", "-> dnf"+version), five: version == "5",
		have:    map[string]string{"kubelet": "1.0", "socat": "1.0"},
		offered: map[string][]string{"kubelet": {"1.0", "2.0"}, "socat": {"1.0", "2.0"}, "tool": {"1.0", "2.0"}},
		locks:   map[string]bool{}, neededBy: map[string]string{"socat": "kubelet"},
	}
	h.Install("rpm", h.rpm)
	h.Install("sh", h.sh)
	return h
}

func bothDNFs(t *testing.T, test func(t *testing.T, h *dnfHost)) {
	for _, version := range []string{"4", "5"} {
		t.Run("dnf"+version, func(t *testing.T) { test(t, newDNF(t, version)) })
	}
}

func (h *dnfHost) rpm(args ...string) (out string, _ error) {
	if args[1] == "--file" {
		for _, name := range h.strays {
			out += "file " + name + " is not owned by any package\n"
		}
		return out, nil
	}
	for name, version := range h.have {
		out += name + " 0:" + version + "-1\n"
	}
	return out, nil
}

func (h *dnfHost) sh(args ...string) (string, error) {
	if len(args) == 2 {
		if h.scripts = append(h.scripts, args[1]); args[1] == "false" {
			return "", errors.New("exit status 1")
		}
		return "", nil
	}
	args = args[slices.Index(args, "dnf")+1:]
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg[0] == '-' })
	switch {
	case args[0] != "--assumeyes" && args[0] != "--assumeno":
		h.Errorf("dnf %s may ask a question", args)
	case h.five && slices.Contains(args, "--disablerepo=*"):
		return "No matching repositories for *.\n", errors.New("exit status 2")
	case words[0] == "versionlock":
		h.done = append(h.done, strings.Join(words, " "))
		h.lock(words[2], words[1] == "add")
	case words[0] != "makecache" && words[0] != "repoquery" && !slices.Contains(args, "--downloadonly"):
		if locks := h.locks; slices.Contains(args, "--disableplugin=versionlock") {
			h.locks = nil
			defer func() { h.locks = locks }()
		}
		return h.transact(words[0], words[1:], args[0] == "--assumeyes")
	}
	return "", nil
}

func (h *dnfHost) lock(name string, locked bool) {
	h.locks[name] = locked
	four, five := "# Added lock\n!tool-0:9-1.*\n", "version = \"1.0\"\n"
	for name, locked := range h.locks {
		if locked {
			four += fmt.Sprintf("%s-0:%s-1.*\n", name, h.have[name])
			five += fmt.Sprintf("[[packages]]\nname = %q\n[[packages.conditions]]\nkey = \"evr\"\ncomparator = \"=\"\nvalue = \"%s-1\"\n", name, h.have[name])
		}
	}
	if h.five {
		h.Write("/etc/dnf/versionlock.toml", five)
	} else {
		h.Write("/etc/dnf/plugins/versionlock.list", four)
	}
}

func (h *dnfHost) transact(verb string, specs []string, yes bool) (string, error) {
	table, next := "Package Arch Version Repository Size\n", maps.Clone(h.have)
	for _, spec := range specs {
		name, version, _ := strings.Cut(strings.TrimSuffix(spec, "-1"), "-")
		if offered := h.offered[name]; version == "" && len(offered) > 0 {
			version = offered[len(offered)-1]
		}
		heading := "Installing"
		switch next[name] = version; {
		case verb == "remove":
			heading = "Removing"
			delete(next, name)
		case h.locks[name] || !slices.Contains(h.offered[name], version):
			return "No match for argument: " + spec + "\n", errors.New("exit status 1")
		case h.have[name] != "":
			heading = map[bool]string{true: "Upgrading", false: "Downgrading"}[version > h.have[name]]
		}
		table += fmt.Sprintf("%s:\n %s x86_64 %s-1 repo 1 k\n", heading, name, version)
		if h.five && verb == "install" && h.have[name] != "" {
			table += fmt.Sprintf("   replacing %s x86_64 0:%s-1 repo 1 k\n", name, h.have[name])
		}
		if user := h.neededBy[name]; verb == "remove" && h.have[user] != "" && !slices.Contains(specs, user) {
			table += "Removing dependent packages:\n " + user + " x86_64 1.0-1 @repo 1 k\n"
			delete(next, user)
		}
	}
	if !yes {
		return table + "\nTransaction Summary:\n Installing: 1 package\n\nOperation aborted.\n", errors.New("exit status 1")
	}
	if h.stubborn {
		return "Error in PREUN scriptlet\n", errors.New("exit status 1")
	}
	h.have, h.done = next, append(h.done, verb+" "+strings.Join(specs, " "))
	if h.scriptlets != nil {
		h.scriptlets()
	}
	return table, nil
}

func (h *dnfHost) did(want ...string) {
	h.Helper()
	if !slices.Equal(h.done, want) {
		h.Errorf("dnf did %q, want %q", h.done, want)
	}
	h.done = nil
}

func (h *dnfHost) fails(s v1alpha1.NodeState, outcome transaction.Outcome, cause string) {
	h.Helper()
	if r := h.Try(s, v1alpha1.Restart); r.Outcome != outcome || !strings.Contains(r.Message, cause) {
		h.Errorf("got %s: %s\nwant %s: %s", r.Outcome, r.Message, outcome, cause)
	}
}

func TestVersionsMoveTogetherAndGoBackWithTheirLocks(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		h.lock("kubelet", true)
		h.Apply(state(pkg{Name: "kubelet", Version: "1.0"}))
		h.did()
		h.Apply(state(pkg{Name: "kubelet", Version: "2.0"}, pkg{Name: "tool", Version: "1.0", Lock: new(true)}))
		h.did("versionlock delete kubelet", "install kubelet-2.0 tool-1.0", "versionlock add kubelet", "versionlock add tool")
		h.Apply(state())
		h.did("versionlock delete kubelet", "versionlock delete tool", "remove tool", "install kubelet-1.0-1", "versionlock add kubelet")
	})
}

func TestWhatWasNotGivenIsNotTakenBack(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		wanted := state(pkg{Name: "socat"}, pkg{Name: "tool", Keep: true, Lock: new(true)})
		h.Apply(wanted)
		delete(h.have, "socat")
		h.Apply(wanted)
		h.did("install tool", "versionlock add tool", "install socat")
		h.Apply(state())
		h.did()
	})
}

func TestAnAbsenceThatWouldTakeMoreIsRefused(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		h.fails(state(pkg{Name: "socat", Absent: true}), transaction.RolledBack, "it would also remove kubelet")
		h.did()
		h.Apply(state(pkg{Name: "kubelet", Absent: true}, pkg{Name: "socat", Absent: true}))
		h.Apply(state())
		h.did("remove kubelet socat", "install kubelet-1.0-1 socat-1.0-1")
	})
}

func TestNothingBlocksTheWayBack(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		first := state(pkg{Name: "kubelet", Version: "1.0"}, pkg{Name: "socat", Version: "1.0"})
		h.Apply(first)
		h.Apply(state(pkg{Name: "kubelet", Version: "2.0"}, pkg{Name: "socat", Version: "2.0"}, pkg{Name: "tool"}))
		h.offered["kubelet"], h.neededBy["tool"], h.done = []string{"2.0"}, "kubelet", nil
		h.Apply(first)
		h.did("install socat-1.0")
		if plan, _ := h.Plan(first); len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0], "package kubelet stays 2.0-1") {
			t.Errorf("the warnings are %q", plan.Warnings)
		}
		h.fails(state(pkg{Name: "kubelet", Version: "1.1"}), transaction.RolledBack, "No match for argument: kubelet-1.1")
	})
}

func TestAPackageThatWillNotGoBlocksNoRevert(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		h.Apply(state(pkg{Name: "tool"}))
		h.stubborn = true
		h.fails(state(pkg{Name: "tool", Absent: true}), transaction.RolledBack, "PREUN")
		if r := h.Apply(state()); len(r.LeftOut) != 1 || !strings.Contains(r.LeftOut[0], "package tool stays 2.0-1") {
			t.Errorf("left out %q", r.LeftOut)
		}
	})
}

func TestAFailedChangeGoesBackAsFarAsItCan(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		h.lock("kubelet", true)
		bad := state(pkg{Name: "kubelet", Version: "2.0", Lock: new(false), PostInstall: v1alpha1.InstallCommand{Command: "false"}})
		h.fails(bad, transaction.RolledBack, "the postinstall command of kubelet")
		h.did("versionlock delete kubelet", "install kubelet-2.0", "install kubelet-1.0-1", "versionlock add kubelet")

		h.offered["kubelet"] = []string{"2.0"}
		h.fails(bad, transaction.RollbackFailed, "package kubelet stays 2.0-1")
		if h.Apply(state()); !h.locks["kubelet"] {
			t.Error("the lock is lost")
		}
	})
}

func TestCommandsAndRestartsFollowTheirPackage(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		unit := &hosttest.Unit{}
		h.Units["tool.service"] = unit
		tool := pkg{
			Name: "tool", PreInstall: v1alpha1.InstallCommand{Command: "false", MayFail: true}, PostInstall: v1alpha1.InstallCommand{Command: "post"},
			OnChange: &v1alpha1.OnChange{Drain: true, Command: "changed", Restart: []v1alpha1.UnitName{"tool.service"}},
		}
		h.fails(state(tool), transaction.NeedsMore, "package tool needs a drain")
		h.Apply(state(tool))
		tool.Lock = new(true)
		if r := h.Try(state(tool), v1alpha1.NoDisruption); r.Outcome != transaction.Committed {
			t.Errorf("a lock alone: %s", r.Message)
		}
		tool.PostInstall.Command = "new post"
		h.Apply(state(tool))
		delete(h.Units, "tool.service") // it goes with the package
		h.Apply(state())
		if want := []string{"false", "post", "changed", "new post", "changed"}; !slices.Equal(h.scripts, want) || unit.Starts != 1 {
			t.Errorf("ran %q and restarted %d times, want %q and once", h.scripts, unit.Starts, want)
		}
	})
}

func TestARollbackThatRebootsStillTellsOfAPackageThatStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newDNF(t, "5")
		h.offered["kubelet"] = []string{"2.0"}
		if r := h.Try(unhealthyAfterReboot(), v1alpha1.Reboot); r.Outcome != transaction.RollbackFailed || !strings.Contains(r.Message, "package kubelet stays 2.0-1") {
			t.Errorf("got %s: %s", r.Outcome, r.Message)
		}
	})
}

func TestARollbackThatAShutdownCutsShortIsTakenUpAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, shutdowns := newDNF(t, "5"), 0
		h.Install("sh", func(args ...string) (string, error) {
			if slices.Contains(args, "kubelet-1.0-1") && shutdowns == 0 {
				shutdowns++
				_, err := h.Open().Run(t.Context(), "systemctl", "reboot")
				return "", errors.Join(err, errors.New("signal: terminated"))
			}
			return h.sh(args...)
		})
		if r := h.Try(unhealthyAfterReboot(), v1alpha1.Reboot); r.Outcome != transaction.RolledBack || h.have["kubelet"] != "1.0" || shutdowns != 1 {
			t.Errorf("got %s with kubelet %s after %d shutdowns: %s", r.Outcome, h.have["kubelet"], shutdowns, r.Message)
		}
	})
}

func unhealthyAfterReboot() v1alpha1.NodeState {
	s := state(pkg{Name: "kubelet", Version: "2.0", OnChange: &v1alpha1.OnChange{Reboot: true}})
	s.Checks = []v1alpha1.CheckState{{Name: "never", Command: "false"}}
	return s
}
