package transaction_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	appDropIn = "/etc/systemd/system/app.socket.d/limits.conf"
	appUnit   = "app.socket"
	control   = "/etc/systemd/system.control/app.socket.d/zz.conf"
)

// An asked host has a unit that does not run, so that no change waits for it to stay up.
type asked struct {
	*hosttest.Host
	app *hosttest.Unit
}

func newAsked(t *testing.T) asked {
	t.Parallel()
	h := asked{hosttest.New(t, control, "[Socket]\nTasksMax=7\n"), &hosttest.Unit{}}
	h.Units[appUnit] = h.app
	h.shows("TasksMax=5", appDropIn)
	return h
}

func (h asked) shows(lines string, dropIns ...string) {
	h.app.Shows = "FragmentPath=/lib/systemd/system/app.socket\nDropInPaths=" + strings.Join(dropIns, " ") + "\n" + lines + "\n"
}

func (h asked) override() { h.shows("TasksMax=7", appDropIn, control) }

func limitText(tasks int) string { return fmt.Sprintf("[Socket]\nTasksMax=%d\n", tasks) }

func limited(tasks int, motd string) v1alpha1.NodeState {
	return v1alpha1.NodeState{Format: desired.Format, Files: []v1alpha1.FileState{
		{Path: "/etc/motd", Kind: v1alpha1.FileContent, Content: []byte(motd)},
		{Path: appDropIn, Kind: v1alpha1.FileContent, Content: []byte(limitText(tasks))},
	}}
}

func (h asked) ask(req transaction.Request) transaction.Result {
	h.Helper()
	req.ID, req.Allow = rand.Text(), v1alpha1.Restart
	result, err := h.Open().Apply(h.Context(), req)
	h.Must(err)
	return result
}

const overridden = "file " + appDropIn + " is not in force: found TasksMax=7, from " + control

func TestAChangeThatIsNotInForceFails(t *testing.T) {
	h := newAsked(t)
	h.override()
	if r := h.ask(transaction.Request{State: limited(5, "a")}); r.Outcome != transaction.RolledBack || r.Message != overridden || h.Read(appDropIn) != "" {
		t.Errorf("%s: %s; the file has %q", r.Outcome, r.Message, h.Read(appDropIn))
	}
	h.Write(appDropIn, limitText(5))
	h.Write("/etc/motd", "a")
	if r := h.ask(transaction.Request{State: limited(5, "a")}); r.Outcome != transaction.Refused || r.Message != overridden {
		t.Errorf("an adoption: %s: %s", r.Outcome, r.Message)
	}
}

func TestAnOverrideBlocksOnlyTheChangeThatIsNew(t *testing.T) {
	for name, req := range map[string]transaction.Request{
		"going back":      {State: limited(4, "a"), GoesBack: true},
		"joining":         {State: limited(4, "a"), CatchesUp: true},
		"a repair":        {Repair: true},
		"the same state":  {State: limited(5, "a")},
		"another setting": {State: limited(5, "b")},
	} {
		t.Run(name, func(t *testing.T) {
			h := newAsked(t)
			h.Apply(limited(5, "a"))
			h.override()
			if r := h.ask(req); r.Outcome != transaction.Committed || !slices.Equal(r.Unmet, []string{overridden}) {
				t.Errorf("%s: %s; unmet: %q", r.Outcome, r.Message, r.Unmet)
			}
		})
	}
}

func TestTheStateBeforeTheLastChangeIsAWayBackThoughNoSenderSaysSo(t *testing.T) {
	h := newAsked(t)
	h.Apply(limited(4, "a"))
	h.Apply(limited(5, "a"))
	h.override()
	h.ask(transaction.Request{Repair: true})
	if r := h.ask(transaction.Request{State: limited(3, "a")}); r.Outcome != transaction.RolledBack {
		t.Errorf("a new state: %s: %s", r.Outcome, r.Message)
	}
	if r := h.ask(transaction.Request{State: limited(4, "a")}); r.Outcome != transaction.Committed || !slices.Equal(r.Unmet, []string{overridden}) {
		t.Errorf("the former state: %s: %s; unmet: %q", r.Outcome, r.Message, r.Unmet)
	}
}

func TestAKernelValueThatAProgramSetsInStartingFailsNoOtherChange(t *testing.T) {
	t.Parallel()
	const limit = "/proc/sys/net/netfilter/nf_conntrack_max"
	h, starts := hosttest.New(t, limit, "1\n"), 0
	h.Install("sh", func(...string) (string, error) {
		starts++
		h.Write(limit, "9\n")
		return "", nil
	})
	state := v1alpha1.NodeState{Sysctl: map[string]string{"net.netfilter.nf_conntrack_max": "5"}}
	h.Apply(state)
	state.Files = []v1alpha1.FileState{{Path: "/etc/proxy", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Command: "proxy"}}}
	r := h.Try(state, v1alpha1.Restart)
	if r.Outcome != transaction.Committed || len(r.Unmet) > 0 || h.Read(limit) != "5\n" || starts != 1 {
		t.Errorf("%s: %s; unmet: %q; the kernel has %q", r.Outcome, r.Message, r.Unmet, h.Read(limit))
	}
}

func TestAChangeThatDisplacesAnotherSettingFailsAfterARebootToo(t *testing.T) {
	h := newAsked(t)
	h.Apply(limited(5, "a"))
	h.OnBoot = h.override
	state := limited(5, "b")
	state.Files[0].OnChange = &v1alpha1.OnChange{Reboot: true}
	if r := h.Try(state, v1alpha1.Reboot); r.Outcome != transaction.RolledBack || r.Message != overridden {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
}

func TestAProgramThatIsOlderThanItsFilesIsRestartedOnce(t *testing.T) {
	h := newAsked(t)
	h.Apply(limited(5, "a"))
	h.app.Active = true
	h.shows("TasksMax=9\nNeedDaemonReload=yes", appDropIn)
	if plan, err := h.Open().Preview(t.Context(), limited(5, "a")); err != nil || plan.Needs != v1alpha1.Restart {
		t.Errorf("a dry run needs %q, %v", plan.Needs, err)
	}
	for i, c := range []struct {
		req    transaction.Request
		starts int
	}{
		{transaction.Request{Repair: true}, 0},
		{transaction.Request{State: limited(5, "b")}, 0},
		{transaction.Request{State: limited(5, "b")}, 1},
		{transaction.Request{State: limited(5, "b")}, 1},
		{transaction.Request{State: limited(5, "c")}, 1},
		{transaction.Request{State: limited(5, "c")}, 1},
	} {
		if r := h.ask(c.req); r.Outcome != transaction.Committed || len(r.Unmet) != 1 || h.app.Starts != c.starts {
			t.Fatalf("request %d: %s: %s; unmet: %q; %d restarts, want %d", i, r.Outcome, r.Message, r.Unmet, h.app.Starts, c.starts)
		}
	}
	questions, err := h.Open().Questions()
	h.Must(err)
	if differences := transaction.Ask(t.Context(), questions)[0].Differences(); len(differences) != 1 || differences[0].Stale != "" {
		t.Errorf("the drift check would ask for another restart: %+v", differences)
	}
}

func TestAProgramThatWasDownBlocksNothingAndIsNamed(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, "/proc/sys/vm/swappiness", "1\n")
	state := v1alpha1.NodeState{Units: []v1alpha1.UnitState{{Name: "a.service", Masked: new(false)}}, Sysctl: map[string]string{"vm.swappiness": "2"}}
	h.Install("systemctl", func(args ...string) (string, error) {
		if slices.Contains(args, "a.service") {
			return "", errors.New("no answer")
		}
		return "LoadState=not-found\nActiveState=inactive\n", nil
	})
	if r := h.Apply(state); len(r.Unmet) > 0 || len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], "cannot read back systemd's units: ") {
		t.Errorf("unmet: %q; warnings: %q", r.Unmet, r.Warnings)
	}
}

func TestWhatIsFoundInAPrivateFileIsNotTold(t *testing.T) {
	h := newAsked(t)
	h.override()
	state := limited(5, "a")
	state.Files[1].Mode = "0600"
	if r := h.ask(transaction.Request{State: state, GoesBack: true}); len(r.Unmet) != 1 || strings.Contains(r.Unmet[0], "TasksMax") {
		t.Errorf("unmet: %q", r.Unmet)
	}
}

// Each case applies a state, then changes the host where the plan does not look.
func TestEachKindTellsWhatItFound(t *testing.T) {
	system := func(s v1alpha1.SystemState) v1alpha1.NodeState { return v1alpha1.NodeState{SystemState: s} }
	unit := func(u v1alpha1.UnitState) v1alpha1.NodeState {
		return v1alpha1.NodeState{Units: []v1alpha1.UnitState{u}}
	}
	writes := func(pairs ...string) func(asked) {
		return func(h asked) {
			for i := 0; i < len(pairs); i += 2 {
				h.Write(pairs[i], pairs[i+1])
			}
		}
	}
	const size = "/sys/module/m/parameters/size"
	swappiness := v1alpha1.NodeState{Sysctl: map[string]string{"vm.swappiness": "1"}}
	module := system(v1alpha1.SystemState{Modules: []v1alpha1.ModuleState{{Name: "m", Autoload: true, Options: []string{"size=1000"}}}})
	for name, c := range map[string]struct {
		state  v1alpha1.NodeState
		change func(asked)
		want   string
	}{
		"a live sysctl": {swappiness, writes("/proc/sys/vm/swappiness", "9\n"), "found 9"},
		"the next boot's sysctl": {swappiness, func(h asked) {
			h.Write("/usr/lib/systemd/systemd-sysctl", "")
			h.Install("systemd-sysctl", func(...string) (string, error) {
				return "# /etc/sysctl.d/10-a.conf\nvm.swappiness = 3\n\n# /opt/sysctl.d/zz.conf -> /x\nvm/swappiness=4\n# vm.swappiness=5\n", nil
			})
		}, "found 4 for the next boot, from /opt/sysctl.d/zz.conf"},
		"sysfs": {
			system(v1alpha1.SystemState{Sysfs: []v1alpha1.SysfsState{{Path: "/sys/block/*/scheduler", Value: "none"}}}),
			writes("/sys/block/b/scheduler", "none [bfq]\n"), "found bfq in /sys/block/b/scheduler",
		},
		"a kernel argument":        {system(v1alpha1.SystemState{KernelArgs: []string{"iommu=pt"}}), writes("/proc/cmdline", "iommu=pt iommu=off"), "found iommu=pt iommu=off"},
		"a module that has gone":   {module, func(h asked) { h.Must(os.RemoveAll(h.At("/sys/module/m"))) }, "found not loaded"},
		"a module's rounded size":  {module, writes(size, "1024\n"), ""},
		"a module's other size":    {module, writes(size, "4096\n", "/run/modprobe.d/zzz.conf", "options m size=4096\n"), "size=4096, from /run/modprobe.d/zzz.conf"},
		"a near size of another's": {module, writes(size, "1024\n", "/proc/cmdline", "m.size=1024"), "from the kernel argument m.size=1024"},
		"a module's boot argument": {module, writes(size, "16\n", "/proc/cmdline", "m.size=16"), "size=16, from the kernel argument m.size=16"},
		"a mask in /run": {
			unit(v1alpha1.UnitState{Name: appUnit, Masked: new(false)}),
			func(h asked) { h.app.Shows = "LoadState=masked\nFragmentPath=/run/systemd/system/app.socket\n" },
			"found masked, from /run/systemd/system/app.socket",
		},
		"a unit that a package starts": {
			unit(v1alpha1.UnitState{Name: appUnit, Enabled: new(false)}),
			func(h asked) { h.app.Shows = "UnitFileState=static\nWantedBy=sockets.target\n" }, "found static, from sockets.target",
		},
		"a hidden drop-in": {limited(5, "a"), func(h asked) { h.shows("", "/run/x/limits.conf") }, "has not loaded it, from /run/x/limits.conf"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newAsked(t)
			writes("/proc/sys/vm/swappiness", "1\n", "/proc/cmdline", "iommu=pt", "/sys/module/m/initstate", "live", size, "1000\n",
				"/sys/block/a/scheduler", "[none] bfq\n", "/sys/block/b/scheduler", "[none] bfq\n")(h)
			if r := h.Apply(c.state); len(r.Unmet)+len(r.Warnings) > 0 {
				t.Fatalf("before the override: %q, %q", r.Unmet, r.Warnings)
			}
			c.change(h)
			questions, err := h.Open().Questions()
			h.Must(err)
			answer, got := transaction.Ask(t.Context(), questions)[0], ""
			for _, r := range answer.Differences() {
				got += r.Difference()
			}
			if len(answer.Readings) == 0 || !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("told %q, %v; want %q", got, answer.Err, c.want)
			}
		})
	}
}
