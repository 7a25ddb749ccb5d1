package sysfs_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	huge = "/sys/kernel/mm/transparent_hugepage/enabled"
	file = "/etc/tmpfiles.d/00-nodeseal-sysfs.conf"
	sda  = "/sys/devices/pci0000:00/sda/queue/scheduler"
	sdb  = "/sys/devices/pci0000:00/sdb/queue/scheduler"
)

func with(pairs ...string) (state v1alpha1.NodeState) {
	for i := 0; i < len(pairs); i += 2 {
		state.Sysfs = append(state.Sysfs, v1alpha1.SysfsState{Path: pairs[i], Value: pairs[i+1]})
	}
	return state
}

func newHost(t *testing.T) *hosttest.Host {
	return hosttest.New(t, huge, "[always] madvise never\n", sda, "[none] bfq\n", sdb, "none [bfq]\n",
		"/sys/block/sda", "-> ../devices/pci0000:00/sda", "/sys/block/sdb", "-> ../devices/pci0000:00/sdb")
}

func TestAChoiceIsAdoptedSetAndPutBackByItsWord(t *testing.T) {
	h := newHost(t)
	for _, step := range []struct {
		state v1alpha1.NodeState
		want  string
	}{{with(huge, "always"), "[always] madvise never\n"}, {with(huge, "never"), "never\n"}, {with(), "always\n"}} {
		if h.Apply(step.state); h.Read(huge) != step.want {
			t.Errorf("after %v it holds %q, want %q", step.state.Sysfs, h.Read(huge), step.want)
		}
	}
	if h.Read(file) != "" {
		t.Error("the file for the boot is left")
	}
}

func TestDriftShowsThoughTheKernelKeepsNoTimes(t *testing.T) {
	h := newHost(t)
	h.Apply(with(huge, "never"))
	plan, _ := h.Plan(with(huge, "never"))
	info, err := os.Stat(h.At(huge))
	h.Must(err)
	h.Write(huge, "other\n")
	h.Must(os.Chtimes(h.At(huge), info.ModTime(), info.ModTime()))
	if !plan.Stale() {
		t.Error("the change went unnoticed")
	}
}

func TestAFullPathBeatsAPatternAndADeviceMayGo(t *testing.T) {
	h := newHost(t)
	state := with("/sys/block/sd*/queue/scheduler", "kyber", sdb, "none")
	if h.Apply(state); h.Read(sda) != "kyber\n" || h.Read(sdb) != "none\n" {
		t.Errorf("sda has %q and sdb %q", h.Read(sda), h.Read(sdb))
	}
	h.Must(os.Remove(h.At(sdb)))
	h.Apply(state)
	if h.Apply(with()); h.Read(sda) != "none\n" {
		t.Errorf("after removal sda has %q", h.Read(sda))
	}
}

func TestWhatCouldNotBePutBackIsRefused(t *testing.T) {
	h := newHost(t)
	h.Write("/sys/kernel/uevent", "A=1\nB=2\n")
	for name, want := range map[string]string{"/sys/kernel/uevent": "several lines", "/sys/kernel/typo": "no such", "/sys/block/nvme*/size": "no such"} {
		if r := h.Try(with(name, "1"), v1alpha1.Reboot); r.Outcome != transaction.Refused || !strings.Contains(r.Message, want) {
			t.Errorf("%s: %s: %s", name, r.Outcome, r.Message)
		}
	}
}

func TestTheRealTmpfilesWritesEachValueAsGiven(t *testing.T) {
	if _, err := exec.LookPath("systemd-tmpfiles"); err != nil {
		t.Skip("no systemd-tmpfiles")
	}
	values := map[string]string{"/sys/t/a": "100% %h", "/sys/t/b": `a\nb \`, "/sys/t/c": "-", "/sys/t/d": `"x" 'y' $z`, "/sys/t/e:0": "plain"}
	h, pairs := newHost(t), []string{"/sys/t/*", "any"}
	for name, value := range values {
		pairs = append(pairs, name, value)
	}
	values["/sys/t/f"] = "any"
	empty := func() {
		for name := range values {
			h.Write(name, "")
		}
	}
	empty()
	h.Apply(with(pairs...))
	empty()
	if out, err := exec.Command("systemd-tmpfiles", "--create", "--root", h.Root, h.At(file)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, want := range values {
		// A plain file keeps the end of a longer value that was written before.
		if got := h.Read(name); got != want+"any"[min(3, len(want)):] {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}
