// Package hosttest makes a folder act as a live host, for settings that no test may try on a real
// one. Its programs are functions, and every call of one is recorded.
package hosttest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// A Program stands for one of the host's. It returns the standard output.
type Program func(args ...string) (string, error)

// A Host is a folder with a systemctl of its own.
type Host struct {
	testing.TB
	Root string
	// Units are those that systemctl knows, by full name.
	Units map[string]*Unit
	// OnBoot, if set, does to the folder what a boot would, such as writing /proc/cmdline.
	OnBoot func()
	// Fate, if set, says how a boot goes on with the files that the guard has left it.
	Fate func() Fate
	// Log, if set, gets the transactions' lines.
	Log *slog.Logger

	mu       sync.Mutex
	programs map[string]Program
	calls    []string
	// servers maps an address of the host to that of the listener behind it.
	servers sync.Map
	// stop ends the transaction's process, while there is one.
	stop context.CancelFunc
}

var ownSum = sync.OnceValues(func() (string, error) {
	self, err := os.ReadFile("/proc/self/exe")
	return fmt.Sprintf("%x\n", sha256.Sum256(self)), err
})

// New makes a host from pairs of path and content.
func New(t testing.TB, pairs ...string) *Host {
	h := &Host{TB: t, Root: t.TempDir(), Units: map[string]*Unit{}, programs: map[string]Program{}}
	sum, err := ownSum()
	h.Must(err)
	// With its sum in place, the test's program is not copied to the host.
	pairs = append([]string{
		"/run/systemd/system/.keep", "", "/proc/sys/kernel/random/boot_id", rand.Text(),
		desired.StateDir + "/nodeseal", "", desired.StateDir + "/nodeseal.sha256", sum,
	}, pairs...)
	for i := 0; i < len(pairs); i += 2 {
		h.Write(pairs[i], pairs[i+1])
	}
	h.Install("systemctl", h.systemctl)
	return h
}

// Must ends the test on an error.
func (h *Host) Must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// At returns where one of the host's paths really is.
func (h *Host) At(name string) string { return filepath.Join(h.Root, name) }

// Write makes a file, or a link if content starts with "-> ".
func (h *Host) Write(name, content string) {
	h.Helper()
	h.Must(os.MkdirAll(filepath.Dir(h.At(name)), 0o755))
	if target, ok := strings.CutPrefix(content, "-> "); ok {
		h.Must(os.Symlink(target, h.At(name)))
	} else {
		h.Must(os.WriteFile(h.At(name), []byte(content), 0o644))
	}
}

// Read returns a file's content, or "" if there is none.
func (h *Host) Read(name string) string {
	content, _ := os.ReadFile(h.At(name))
	return string(content)
}

// Install gives the host a program.
func (h *Host) Install(name string, program Program) {
	h.Write("/usr/bin/"+name, "")
	h.mu.Lock()
	defer h.mu.Unlock()
	h.programs[name] = program
}

// Calls returns the command lines since the last call of it, without systemctl's questions.
func (h *Host) Calls() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := h.calls
	h.calls = nil
	return slices.DeleteFunc(calls, func(call string) bool {
		return slices.ContainsFunc([]string{"show", "list-units", "is-system-running", "reset-failed"},
			func(verb string) bool { return strings.HasPrefix(call, "systemctl "+verb+" ") })
	})
}

func (h *Host) run(_ context.Context, _ *hostfs.FS, name string, args ...string) (string, error) {
	if name == "systemd-run" {
		if h.stop == nil {
			h.transact()
		}
		return "", nil
	}
	h.mu.Lock()
	h.calls = append(h.calls, strings.Join(append([]string{name}, args...), " "))
	if name == "env" { // env NAME=VALUE... PROGRAM
		at := slices.IndexFunc(args, func(arg string) bool { return !strings.Contains(arg, "=") })
		name, args = args[at], args[at+1:]
	}
	program := h.programs[path.Base(name)]
	h.mu.Unlock()
	if program == nil {
		return "", fmt.Errorf("the host has no %s", name)
	}
	return program(args...)
}

// Open returns the host as the agent sees it.
func (h *Host) Open() *transaction.Host {
	h.Helper()
	live, err := transaction.OpenWith(h.Root, h.run)
	h.Must(err)
	live.Log = cmp.Or(h.Log, live.Log)
	h.Cleanup(func() { live.Close() })
	return live
}

// transact is the transaction's process, and those that follow it after each reboot.
func (h *Host) transact() {
	defer func() { h.stop = nil }()
	for {
		ctx, stop := context.WithCancel(h.Context())
		h.stop = stop
		err := h.Open().Resume(ctx)
		rebooted := ctx.Err() != nil
		if stop(); !rebooted {
			h.Must(err)
			return
		}
		h.boot()
	}
}

// Reboot is a person's reboot.
func (h *Host) Reboot() {
	h.stop = func() {}
	h.boot()
	h.transact()
}

// Plan returns what a state would take.
func (h *Host) Plan(state v1alpha1.NodeState) (*draft.Plan, error) {
	state.Format = desired.Format
	return h.Open().Plan(h.Context(), state)
}

// Try runs one transaction.
func (h *Host) Try(state v1alpha1.NodeState, allow v1alpha1.Disruption) transaction.Result {
	h.Helper()
	state.Format = desired.Format
	result, err := h.Open().Apply(h.Context(), transaction.Request{ID: rand.Text(), State: state, Allow: allow})
	h.Must(err)
	return result
}

// Apply runs a transaction that may do anything, must be committed, and must leave no drift.
func (h *Host) Apply(state v1alpha1.NodeState) transaction.Result {
	h.Helper()
	result := h.Try(state, v1alpha1.Reboot)
	if result.Outcome != transaction.Committed {
		h.Fatalf("%s: %s", result.Outcome, result.Message)
	}
	if plan, err := h.Plan(state); err != nil || !plan.Empty() {
		h.Fatalf("the host has drifted at once: %s, %v", plan.Summary(), err)
	}
	return result
}
