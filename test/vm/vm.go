//go:build linux

// Package vm runs scenarios on a node in a virtual machine; see docs/lab.md.
//
// Each scenario has a guest of its own, resumed from a snapshot, so it need undo nothing. None may be parallel.
// Methods end the test when they fail, unless they return an error.
package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	// Patience bounds every wait. It allows for several boots on a machine under heavy load.
	Patience = 20 * time.Minute
	// pause is the time between two looks at the guest, each of which slows it.
	pause = 2 * time.Second
	// slots is how many guests may run at once on this machine.
	slots = 2

	// Program is where the guest has this checkout's nodeseal.
	Program = "/usr/bin/nodeseal"
)

// A Guest is a Debian machine with 1 GiB of memory, GRUB, cgroup v2, a swap partition and containerd 2.
type Guest struct {
	t       *testing.T
	ctx     context.Context // not the test's, which ends before its cleanups
	machine *machine
	started time.Time
}

// StartHost returns a guest whose kubelet does not run, which makes it the cheapest to start and to boot.
func StartHost(t *testing.T) *Guest {
	t.Helper()
	return start(t, &machine{dir: t.TempDir()})
}

func start(t *testing.T, m *machine) *Guest {
	t.Helper()
	g := &Guest{t: t, ctx: context.Background(), machine: m}
	g.takeSlot()
	snapshot, err := cachedSnapshot(g.ctx)
	g.check(err)
	g.started = time.Now()
	t.Cleanup(g.machine.cutPower)
	g.check(g.machine.resume(g.ctx, snapshot))
	t.Cleanup(g.explainFailure)

	program, err := os.Open(os.Getenv(programVariable))
	g.check(err)
	defer program.Close()
	install := fmt.Sprintf("dd of=%[1]s bs=1M iflag=fullblock; chmod +x %[1]s; sync; date --set=@%d", Program, time.Now().Unix())
	_, err = g.machine.run(g.ctx, install, program)
	g.check(err)
	g.Logf("the guest is up")
	return g
}

// takeSlot holds the queue's lock while it waits, so that a program whose scenario has just ended does not keep the slot.
func (g *Guest) takeSlot() {
	g.t.Helper()
	queue, err := sandbox.Lock(g.ctx, "vm-queue")
	g.check(err)
	defer queue.Close()
	for i := 0; ; i++ {
		if i == slots {
			logf("waiting for one of the %d guests on this machine to end", slots)
		}
		ctx, cancel := context.WithTimeout(g.ctx, time.Second/2)
		lock, err := sandbox.Lock(ctx, fmt.Sprint("vm-slot-", i%slots))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			g.check(err)
			g.t.Cleanup(func() { lock.Close() })
			return
		}
	}
}

// Run runs a shell script as root, with -e, and returns its standard output, trimmed.
// What the script leaves running must not hold its output open: use systemd-run.
func (g *Guest) Run(script string) string {
	g.t.Helper()
	out, err := g.Try(script)
	g.check(err)
	return out
}

// Try is Run for a script that may fail, or under which the guest may go down.
func (g *Guest) Try(script string) (string, error) {
	out, err := g.machine.run(g.ctx, script, nil)
	return strings.TrimSpace(out), err
}

// Want fails the test, which goes on, unless the script prints want.
func (g *Guest) Want(script, want string) {
	g.t.Helper()
	if got := g.Run(script); got != want {
		g.t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

// WriteFile replaces a file, making its folders, and syncs it. Content that starts with "#!" is executable.
func (g *Guest) WriteFile(path, content string) {
	g.t.Helper()
	mode := "644"
	if strings.HasPrefix(content, "#!") {
		mode = "755"
	}
	script := fmt.Sprintf("mkdir -p '%s'; cat >'%s'; chmod %s '%[2]s'; sync", filepath.Dir(path), path, mode)
	_, err := g.machine.run(g.ctx, script, strings.NewReader(content))
	g.check(err)
}

// BootID returns the id of the present boot.
func (g *Guest) BootID() string {
	g.t.Helper()
	return g.Run(printBootID)
}

// WaitBoot waits until a boot other than the one with the id old has reached multi-user.target, and returns its id.
func (g *Guest) WaitBoot(old string) string {
	g.t.Helper()
	id, err := g.machine.waitBoot(g.ctx, old)
	g.check(err)
	g.Logf("the guest has booted")
	return id
}

// Reboot runs "systemctl reboot" and waits for the next boot.
func (g *Guest) Reboot() {
	g.t.Helper()
	old := g.BootID()
	_, _ = g.Try("systemctl reboot") // the shutdown may kill it first
	g.WaitBoot(old)
}

// CutPower stops the guest at once. What it has not written to its disk is lost.
func (g *Guest) CutPower() { g.machine.cutPower() }

// PowerOn starts the guest after CutPower. WaitBoot("") waits for it.
func (g *Guest) PowerOn() {
	g.t.Helper()
	g.check(g.machine.powerOn())
}

// Console returns all that GRUB, the kernel and systemd have printed in this scenario.
func (g *Guest) Console() string { return g.machine.console() }

// WaitConsole waits until the console has shown a text.
func (g *Guest) WaitConsole(text string) {
	g.t.Helper()
	g.Eventually(func() error {
		if !strings.Contains(g.Console(), text) {
			return fmt.Errorf("the console has not shown %q", text)
		}
		return nil
	})
}

// Eventually calls check until it returns nil. After Patience it ends the test with the last error.
func (g *Guest) Eventually(check func() error) {
	g.t.Helper()
	g.check(rig.Until(g.ctx, pause, Patience, func(context.Context) error { return check() }))
}

// Logf logs with the scenario's age.
func (g *Guest) Logf(format string, args ...any) {
	g.t.Helper()
	g.t.Logf("%4.0fs %s", time.Since(g.started).Seconds(), fmt.Sprintf(format, args...))
}

func (g *Guest) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// evidence is what a failed scenario logs of a guest that still answers.
const evidence = `set +e
echo "# boots"; journalctl --list-boots; cat /proc/cmdline
echo "# failed units"; systemctl --failed --no-legend
echo "# Nodeseal"; journalctl --output=short-monotonic --no-hostname --lines=120 --unit='nodeseal*'
echo "# the kubelet and containerd"; journalctl --output=cat --lines=25 --unit=kubelet --unit=containerd | cut -c -300
echo "# the agent"; tail --lines=40 /var/log/pods/nodeseal-system_*/*/*.log
true`

func (g *Guest) explainFailure() {
	if !g.t.Failed() {
		return
	}
	lines := strings.Split(g.Console(), "\n")
	g.t.Logf("the end of the console\n%s", strings.Join(lines[max(0, len(lines)-60):], "\n"))
	if g.machine.qemu == nil {
		return
	}
	ctx, cancel := context.WithTimeout(g.ctx, 2*time.Minute)
	defer cancel()
	out, err := g.machine.run(ctx, evidence, nil)
	g.t.Logf("the guest\n%s", out)
	if err != nil {
		g.t.Log(ErrNoAnswer)
	}
}
