package transaction_test

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func withOnChange(f v1alpha1.FileState, on v1alpha1.OnChange) v1alpha1.FileState {
	f.OnChange = &on
	return f
}

func needsReboot(path, content string) v1alpha1.FileState {
	return withOnChange(file(path, content), v1alpha1.OnChange{Reboot: true})
}

func wantOutcome(t *testing.T, r transaction.Result, outcome transaction.Outcome, message string) {
	t.Helper()
	if r.Outcome != outcome || !strings.Contains(r.Message, message) {
		t.Fatalf("%s: %s; want %s: %s", r.Outcome, r.Message, outcome, message)
	}
}

// wantNoTrialLeft looks for the guard's files and GRUB's.
func wantNoTrialLeft(h *hosttest.Host) {
	h.Helper()
	h.Must(filepath.WalkDir(h.Root, func(path string, _ fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, h.Root)
		inBoot := strings.HasPrefix(name, "/boot/") && strings.Contains(name, "nodeseal")
		if inBoot || strings.Contains(name, "nodeseal-guard") {
			h.Errorf("%s is left", name)
		}
		return err
	}))
}

func lastResult(h *hosttest.Host) transaction.Result {
	status, err := h.Open().Status()
	h.Must(err)
	return *status.Last
}

func stage(h *hosttest.Host, s state) {
	h.Helper()
	s.Format = 1
	r, err := h.Open().Apply(h.Context(), transaction.Request{ID: rand.Text(), State: s, Allow: v1alpha1.Restart, NoReboot: true})
	if h.Must(err); r.Outcome != transaction.Staged {
		h.Fatalf("%s: %s", r.Outcome, r.Message)
	}
}

func TestABootFileWaitsForTheProofOfItsValues(t *testing.T) {
	const parameter, attribute = "/proc/sys/vm/min_free_kbytes", "/sys/kernel/mm/ksm/run"
	bootFiles := []string{
		"/etc/sysctl.d/99-zz-nodeseal.conf", "/etc/tmpfiles.d/00-nodeseal-sysfs.conf", "/etc/modules-load.d/nodeseal.conf",
	}
	h := hosttest.New(t, parameter, "1\n", attribute, "0\n")
	h.Install("modprobe", func(...string) (string, error) {
		h.Write("/sys/module/dummy/initstate", "live\n")
		return "", nil
	})
	proofs := 0
	h.Install("sh", func(args ...string) (string, error) {
		if args[1] == "sysctl --system" {
			h.Write(parameter, "1\n")
		} else if h.Read(parameter) == "2\n" {
			proofs++
		}
		for _, name := range bootFiles {
			if h.Read(name) != "" {
				t.Errorf("%s is on disk before the proof has ended", name)
			}
		}
		return "", nil
	})
	s := state{
		Sysctl: map[string]string{"vm.min_free_kbytes": "2"},
		Files:  files{withOnChange(file("/etc/sysctl.d/other.conf", "#"), v1alpha1.OnChange{Command: "sysctl --system"})},
		Checks: []v1alpha1.CheckState{{Name: "proof", Command: "true"}},
	}
	s.Sysfs = []v1alpha1.SysfsState{{Path: attribute, Value: "1"}}
	s.Modules = []v1alpha1.ModuleState{{Name: "dummy", Autoload: true}}
	h.Apply(s)
	if proofs == 0 || slices.ContainsFunc(bootFiles, func(name string) bool { return h.Read(name) == "" }) {
		t.Errorf("after %d proofs with the new value, a boot file is missing", proofs)
	}
}

func TestAFileWhoseCommandKillsTheHostIsGoneBeforeTheNextBootReadsIt(t *testing.T) {
	const killer = "/etc/sysctl.d/it's $(large).conf"
	h := hosttest.New(t, "/etc/a", "old", "/etc/link", "-> a", "/etc/private", "x", "/etc/gone", "was here")
	h.Install("sh", func(...string) (string, error) {
		if h.Read(killer) != "" {
			h.CutPower()
		}
		return "", nil
	})
	boots := 0
	h.Fate = func() hosttest.Fate {
		boots++
		info, err := os.Stat(h.At("/etc/private"))
		h.Must(err)
		_, folderErr := os.Stat(h.At("/etc/sysctl.d"))
		got := h.Read("/etc/link") + " " + h.Read("/etc/gone")
		if got != "old was here" || info.Mode() != 0o644 || folderErr == nil {
			t.Errorf("the boot finds %q, the mode %s and the folder (%v)", got, info.Mode(), folderErr)
		}
		return hosttest.ComesUp
	}
	r := h.Try(state{Files: files{
		file("/etc/a", "new"), {Path: "/etc/gone", Kind: v1alpha1.FileAbsent}, file("/etc/link", "a file"),
		{Path: "/etc/private", Kind: v1alpha1.FileAttributes, Mode: "0600"},
		withOnChange(file(killer, "vm.min_free_kbytes = 2000000"), v1alpha1.OnChange{Command: "sysctl --system"}),
	}}, v1alpha1.Restart)
	if wantOutcome(t, r, transaction.RolledBack, "went down"); boots != 1 {
		t.Errorf("%d boots", boots)
	}
	wantNoTrialLeft(h)
}

func TestAFileThatStopsTheBootGetsOnlyOne(t *testing.T) {
	for fate, c := range map[hosttest.Fate]struct {
		path, cause string
		boots       int
	}{
		hosttest.Emergency: {"/etc/fstab", "emergency mode", 2},
		hosttest.Hangs:     {"/etc/systemd/network/eth.network", "did not finish", 2},
		hosttest.Resets:    {"/etc/modprobe.d/a.conf", "went down", 2},
	} {
		for _, by := range []string{"Nodeseal", "a person"} {
			t.Run(string(fate)+" after a reboot by "+by, func(t *testing.T) {
				h, boots := hosttest.New(t, c.path, "good"), 0
				h.OnBoot = func() { boots++ }
				h.Fate = func() hosttest.Fate { return map[string]hosttest.Fate{"bad": fate}[h.Read(c.path)] }
				if s := (state{Files: files{needsReboot(c.path, "bad")}}); by == "Nodeseal" {
					h.Try(s, v1alpha1.Reboot)
				} else {
					stage(h, s)
					h.Reboot()
				}
				wantOutcome(t, lastResult(h), transaction.RolledBack, c.cause)
				if status, _ := h.Open().Status(); boots != c.boots || h.Read(c.path) != "good" || status.RebootOwed {
					t.Errorf("after %d boots the file is %q, and the status %+v", boots, h.Read(c.path), status)
				}
				wantNoTrialLeft(h)
			})
		}
	}
}

func TestABootThatHasReadTheNewFstabIsNotKept(t *testing.T) {
	h := hosttest.New(t, "/etc/fstab", "good")
	var read []string
	h.OnBoot = func() { read = append(read, h.Read("/etc/fstab")) }
	h.Fate = func() hosttest.Fate { return map[string]hosttest.Fate{"bad": hosttest.Resets}[h.Read("/etc/fstab")] }
	r := h.Try(state{Files: files{needsReboot("/etc/fstab", "bad")}}, v1alpha1.Reboot)
	wantOutcome(t, r, transaction.RolledBack, "went down")
	if !slices.Equal(read, []string{"bad", "bad", "good"}) {
		t.Errorf("systemd read %q", read)
	}
}

func TestAUnitThatHangsTheBootIsDisabledAgain(t *testing.T) {
	h := hosttest.New(t)
	h.Units["wait.service"] = new(hosttest.Unit)
	h.Fate = func() hosttest.Fate {
		return map[bool]hosttest.Fate{true: hosttest.Hangs}[h.Units["wait.service"].Enabled]
	}
	s := state{Files: files{needsReboot("/etc/a", "a")}, Units: []v1alpha1.UnitState{{Name: "wait.service", Enabled: new(true)}}}
	wantOutcome(t, h.Try(s, v1alpha1.Reboot), transaction.RolledBack, "did not finish")
}

func TestAParameterWhoseModuleComesLateIsSetAfterTheBoot(t *testing.T) {
	const parameter = "/proc/sys/net/netfilter/nf_conntrack_max"
	h := hosttest.New(t, parameter, "65536\n")
	h.OnBoot = func() {
		h.Must(os.Rename(h.At(parameter), h.At("/unloaded")))
		go func() {
			for !strings.Contains(h.Read("/var/lib/nodeseal/journal.json"), `"phase":"proving"`) && t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond) // any time will do, and with none the transaction might never miss it
			_ = os.Rename(h.At("/unloaded"), h.At(parameter))
		}()
	}
	values := map[string]string{"net.netfilter.nf_conntrack_max": "123456"}
	h.Apply(state{Files: files{needsReboot("/etc/a", "a")}, Sysctl: values})
	if got := h.Read(parameter); got != "123456\n" {
		t.Errorf("the parameter is %q", got)
	}
}

func TestWhatACommandWroteIsFlushedBeforeTheCommit(t *testing.T) {
	h := hosttest.New(t, "/proc/1/mounts", `/dev/vda3 / ext4 rw 0 0
/dev/vdb /my\040data xfs rw,noatime 0 0
/dev/vdb /mnt/again xfs rw 0 0
/dev/vdc /var/lib/kubelet/pods/1/volumes/a ext4 rw 0 0
server:/a /mnt/nfs nfs4 rw 0 0
`)
	h.Install("sh", func(...string) (string, error) { return "", nil })
	h.Install("sync", func(...string) (string, error) {
		if strings.Contains(h.Read("/var/lib/nodeseal/journal.json"), `"outcome":"Applied"`) {
			t.Error("the commit came first")
		}
		return "", errors.New("a disk has failed")
	})
	h.Apply(state{Files: files{withOnChange(file("/etc/app.in", "a"), v1alpha1.OnChange{Command: "make"})}})
	if calls := h.Calls(); !slices.Equal(calls, []string{"sh -c make", "sync -f / /my data"}) {
		t.Errorf("calls = %q", calls)
	}
}

func TestARequestLapsesWithItsTurn(t *testing.T) {
	s := state{Format: 1, Files: files{needsReboot("/etc/a", "new")}}
	t.Run("the power is lost before it begins", func(t *testing.T) {
		h, boots := hosttest.New(t, "/etc/a", "old"), 0
		h.OnBoot = func() { boots++ }
		request := `{"id":"turn","allow":"Reboot","state":{"format":1,` +
			`"files":[{"path":"/etc/a","kind":"content","onchange":{"reboot":true}}]}}`
		h.Write("/var/lib/nodeseal/journal.json",
			`{"format":1,"base":{"state":{"format":1}},"open":{"phase":"requested","request":`+request+`}}`)
		h.Reboot()
		if wantOutcome(t, lastResult(h), transaction.Refused, "lapsed"); boots != 1 || h.Read("/etc/a") != "old" {
			t.Errorf("after %d boots the file is %q", boots, h.Read("/etc/a"))
		}
	})
	t.Run("the turn was taken up hours ago", func(t *testing.T) {
		h := hosttest.New(t, "/etc/a", "old")
		request := transaction.Request{ID: "turn", State: s, Allow: v1alpha1.Reboot, At: time.Now().Add(-2 * time.Hour)}
		r, err := h.Open().Apply(t.Context(), request)
		h.Must(err)
		if wantOutcome(t, r, transaction.Refused, "lapsed"); len(h.Calls()) > 0 || h.Read("/etc/a") != "old" {
			t.Error("the host was touched")
		}
	})
}

func TestAGuardThatCannotBeSetStopsAChangeButNoRevert(t *testing.T) {
	h := hosttest.New(t, "/etc/a", "old", "/etc/systemd/system/sysinit.target.wants", "not a folder")
	s := state{Format: 1, Files: files{file("/etc/a", "new")}}
	wantOutcome(t, h.Try(s, v1alpha1.Restart), transaction.RolledBack, "protect the next boot")
	r, err := h.Open().Apply(t.Context(), transaction.Request{ID: "revert", State: s, GoesBack: true})
	h.Must(err)
	wantOutcome(t, r, transaction.Committed, "/etc/a")
}
