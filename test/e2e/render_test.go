//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// renders returns the controller's children, which are its render processes.
func (f *fleet) renders() (pids []int) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	f.must(err)
	for _, name := range stats {
		stat, _ := os.ReadFile(name) // the process may have ended
		_, rest, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(rest); len(fields) < 2 || fields[1] != strconv.Itoa(f.controller.PID()) {
			continue
		}
		// Until it has its own name, the controller is waiting for it to start.
		if command, _ := os.ReadFile(filepath.Join(filepath.Dir(name), "cmdline")); string(command) == "nodeseal-render\x00" {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			f.must(err)
			pids = append(pids, pid)
		}
	}
	return pids
}

// slowOverlay makes a render read a folder 2^doublings times.
func (f *fleet) slowOverlay(doublings int) {
	for i := range doublings {
		f.repo.Write(fmt.Sprintf("%d/kustomization.yaml", i), fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1))
	}
	f.repo.Write(fmt.Sprintf("%d/kustomization.yaml", doublings), "resources: []")
	f.repo.Write("fleet/kustomization.yaml", "resources: [motd.yaml, workers.yaml, ../0]")
}

func TestARenderThatTheMachineEndedIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(pid int) error
		says string
	}{
		"killed":  {func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) }, "signal: killed"},
		"starved": {func(pid int) error { return syscall.Kill(pid, syscall.SIGSTOP) }, "limit of 20s"},
		"short of memory": {func(pid int) error {
			return unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}, nil)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "--render-timeout=20s")
			f.slowOverlay(10)
			// A render may be over before it is found, so commits are pushed until one is caught.
			commit, caught := "", false
			for i := 0; !caught; i++ {
				f.motd(fmt.Sprint("try-", i))
				commit = f.push()
				harmed := false
				f.eventually("the render has failed or is over", func() bool {
					if pids := f.renders(); len(pids) > 0 && !harmed {
						harmed = c.harm(pids[0]) == nil
					}
					status := f.source().Status
					caught = says(status.Conditions, ready, "RenderFailed", c.says)
					if caught && len(status.Refused) > 0 {
						t.Errorf("one failed render is reported as a refusal: %v", status.Refused)
					}
					caught = caught || says(status.Conditions, ready, "InvalidConfiguration", "memory")
					return caught || strings.HasSuffix(status.LastAppliedRevision, commit)
				})
			}
			f.awaitRollout(commit)
		})
	}
}

func TestACommitThatIsTooSlowIsNamedAndRenderedLessAndLessOften(t *testing.T) {
	f := newFleet(t, "--render-timeout=1s")
	f.motd("never")
	f.slowOverlay(60)
	commit := f.push()
	var pids []int
	var notBefore time.Time
	f.eventually("the commit has been rendered four times", func() bool {
		looked := time.Now()
		running := f.renders()
		if len(running) > 0 && (len(pids) == 0 || running[0] != pids[len(pids)-1]) {
			pids = append(pids, running[0])
		}
		if len(running) > 0 && len(pids) == 3 {
			notBefore = looked.Add(4 * time.Second)
		}
		return len(pids) == 4
	})
	if early := time.Until(notBefore); early > 0 {
		t.Errorf("the fourth render came %v before a pause of 4s was over", early)
	}
	f.await(ready, "RenderFailed", commit[:7], "limit of 1s", "tried again")
	if refused := f.source().Status.Refused; len(refused) != 1 || refused[0].Commit != commit {
		t.Errorf("the refused commits are %v, want %s", refused, commit)
	}
}
