package transaction_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// The two states between which transactions are killed and starved. They differ in every way that a path can.
var (
	oldHost = []string{
		"/etc/a", "a", "/etc/gone", "gone", "/etc/mode", "mode", "/etc/becomes-folder", "file",
		kubeletFile, "maxPods: 1\n", containerdFile, "version = 2\n",
	}
	oldState = state{Format: 1, Files: files{file("/etc/a", "old"), file("/opt/old/x", "old")}, Kubelet: keys{key("2", "maxPods")}}
	newState = state{
		Format: 1, Kubelet: keys{key("3", "maxPods")}, Registries: mirror,
		Files: files{
			file("/etc/a", strings.Repeat("new", 4000)),
			{Path: "/etc/becomes-folder", Kind: v1alpha1.FileDirectory},
			{Path: "/etc/gone", Kind: v1alpha1.FileAbsent},
			{Path: "/etc/link", Kind: v1alpha1.FileSymlink, Target: "a"},
			{Path: "/etc/mode", Kind: v1alpha1.FileAttributes, Mode: "0600"},
			file("/opt/new/x", strings.Repeat("new", 4000)),
		},
	}
)

const childRoot = "NODESEAL_TEST_ROOT"

// The child applies newState on its first thread, which is the one that is traced.
func init() {
	if root := os.Getenv(childRoot); root != "" {
		h, err := transaction.OpenFolder(root)
		if err == nil {
			_, err = h.Apply(context.Background(), transaction.Request{ID: "child", State: newState})
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// killAt runs the child, and sends it SIGKILL as it enters or leaves its nth system call that
// follows a change on disk. It reports whether the child got that far.
func killAt(f folder, n int) bool {
	runtime.LockOSThread() // only the thread that started it may trace it
	defer runtime.UnlockOSThread()
	child := exec.Command(os.Args[0])
	child.Env, child.SysProcAttr = append(os.Environ(), childRoot+"="+f.root), &syscall.SysProcAttr{Ptrace: true}
	if err := child.Start(); errors.Is(err, syscall.EPERM) {
		f.Skip("ptrace is not allowed")
	} else {
		f.must(err)
	}
	defer child.Wait() //nolint:errcheck // it is killed, or has been waited for below
	changing := []int{
		syscall.SYS_WRITE, syscall.SYS_FSYNC, syscall.SYS_UNLINKAT, syscall.SYS_MKDIRAT, syscall.SYS_SYMLINKAT, syscall.SYS_FCHOWNAT,
	}
	for pid, entering := child.Process.Pid, false; ; {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(pid, &status, 0, nil)
		if f.must(err); !status.Stopped() {
			if status.ExitStatus() != 0 {
				f.Fatalf("the child ended with %v", status)
			}
			return false
		}
		var call int
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
		if _, err := fmt.Sscan(string(text), &call); err == nil && status.StopSignal() == syscall.SIGTRAP && slices.Contains(changing, call) {
			if entering = !entering; entering {
				if n--; n == 0 {
					f.must(child.Process.Kill())
					return true
				}
			}
		}
		f.must(syscall.PtraceSyscall(pid, 0))
	}
}

func trees(t *testing.T) (original, old, changed map[string]string) {
	f := newFolder(t, oldHost...)
	original = f.tree()
	f.apply(oldState)
	old = f.tree()
	f.apply(newState)
	return original, old, f.tree()
}

// whole checks that the host is on the revision that its journal names, and that no original is lost.
func (f folder) whole(original, old, changed map[string]string) (isNew bool) {
	f.Helper()
	h := f.open()
	defer h.Close()
	f.must(h.Settle(f.Context()))
	status, err := h.Status()
	f.must(err)
	if isNew = len(status.State.Registries) > 0; isNew {
		f.is(changed)
	} else {
		f.is(old)
	}
	f.apply(state{})
	f.is(original)
	return isNew
}

func TestAKillAtAnyStepLeavesTheHostWhollyOldOrWhollyNew(t *testing.T) {
	original, old, changed := trees(t)
	ends, halfway := map[bool]int{}, 0
	for n, killed := 1, true; killed; n++ {
		f := newFolder(t, oldHost...)
		f.apply(oldState)
		killed = killAt(f, n)
		if tree := f.tree(); !maps.Equal(tree, old) && !maps.Equal(tree, changed) {
			halfway++
		}
		ends[f.whole(original, old, changed)]++
	}
	t.Logf("%d ended old and %d new; %d were killed half changed", ends[false], ends[true], halfway)
	if ends[false] == 0 || halfway < 20 {
		t.Error("the kills missed the transaction")
	}
}

const inMountNamespace = "NODESEAL_TEST_MOUNTS"

func TestAFullDiskLeavesTheHostWhollyOldOrWhollyNew(t *testing.T) {
	if os.Getenv(inMountNamespace) == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env, child.SysProcAttr = append(os.Environ(), inMountNamespace+"=1"), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		out, err := child.CombinedOutput()
		if errors.Is(err, syscall.EPERM) {
			t.Skip("a mount namespace takes root")
		} else if t.Logf("%s", out); err != nil {
			t.Fatal(err)
		}
		return
	}
	original, old, changed := trees(t)
	outcomes := map[transaction.Outcome]int{}
	const page = 4096
	for free := 0; outcomes[transaction.Committed] == 0; free += page {
		f := folder{t, t.TempDir()}
		f.must(syscall.Mount("tmpfs", f.root, "tmpfs", 0, "size=1m"))
		for pair := range slices.Chunk(oldHost, 2) {
			f.write(pair[0], pair[1])
		}
		f.apply(oldState)
		filler := f.at("/var/lib/nodeseal/filler")
		if err := os.WriteFile(filler, bytes.Repeat([]byte{1}, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		info, err := os.Stat(filler)
		f.must(errors.Join(err, os.Truncate(filler, info.Size()-int64(free))))

		h := f.open()
		result, err := h.Apply(t.Context(), transaction.Request{ID: "full", State: newState})
		f.must(h.Close())
		if outcomes[result.Outcome]++; result.Outcome != transaction.Committed {
			if f.is(old); !strings.Contains(fmt.Sprint(result.Message, err), "no space left") { // while the disk is still full
				t.Fatalf("with %d bytes free: %+v, %v", free, result, err)
			}
		}
		f.must(os.Remove(filler))
		if isNew := f.whole(original, old, changed); isNew != (result.Outcome == transaction.Committed) {
			t.Fatalf("with %d bytes free the outcome is %q, but new is %v", free, result.Outcome, isNew)
		}
		f.must(syscall.Unmount(f.root, syscall.MNT_DETACH))
	}
	if t.Log(outcomes); outcomes[transaction.RolledBack] == 0 || outcomes[transaction.RollbackFailed] > 0 {
		t.Error("want rollbacks, and none that failed")
	}
}
