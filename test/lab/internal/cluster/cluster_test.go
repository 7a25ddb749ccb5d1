//go:build lab

package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// startOneNode starts a lab with no cluster on it, which is quick.
func startOneNode(t *testing.T, name string) *Cluster {
	c, err := locate(name, t.Logf)
	check(t, err)
	check(t, checkMachine(t.Context(), filepath.Dir(c.dir)))
	t.Cleanup(func() { check(t, c.Close()) })
	check(t, c.startHub(t.Context()))
	check(t, c.prepareLayers(t.Context()))
	check(t, c.Boot(t.Context(), "n1"))
	return c
}

// startOwner has another process start a lab. It returns that process, and what the lab has put on the machine.
func startOwner(t *testing.T, name string) (owner *exec.Cmd, c *Cluster, traces []string) {
	owner = exec.Command(os.Args[0], "-test.run=^TestOwnerProcess$")
	owner.Env = append(os.Environ(), "LAB_TEST_OWNER="+name)
	stdin, err := owner.StdinPipe()
	check(t, err)
	t.Cleanup(func() { stdin.Close(); _ = owner.Wait() })
	stdout, err := owner.StdoutPipe()
	check(t, err)
	check(t, owner.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "up\n" {
		t.Fatalf("the owner printed %q", line)
	}
	c, err = locate(name, t.Logf)
	check(t, err)
	cgroups, err := os.ReadFile(c.Path("cgroups"))
	check(t, err)
	traces = append(strings.Fields(string(cgroups)), c.dir)
	if !complete("/", traces...) {
		t.Fatalf("a running lab lacks one of %v", traces)
	}
	return owner, c, traces
}

func TestOwnerProcess(t *testing.T) {
	name := os.Getenv("LAB_TEST_OWNER")
	if name == "" {
		t.Skip("other tests run this as a process to kill")
	}
	startOneNode(t, name)
	fmt.Println("up")
	_, _ = os.Stdin.Read(make([]byte, 1))
}

// The kernel removes no cgroup that holds a process, so this also shows that the node is dead.
func gone(traces []string) error {
	for _, path := range traces {
		if _, err := os.Stat(path); err == nil {
			return errors.New(path + " is left")
		}
	}
	return nil
}

func TestALabRemovesItselfWhenItsOwnerIsKilledAndLeavesOthersUp(t *testing.T) {
	name := fmt.Sprint("killed-", os.Getpid())
	other := startOneNode(t, name+"-other")
	owner, c, traces := startOwner(t, name)
	if err := c.startHub(t.Context()); err == nil || !strings.Contains(err.Error(), "already up") {
		t.Errorf("a second lab of one name: error = %v", err)
	}
	check(t, owner.Process.Kill())
	check(t, Until(t.Context(), func(context.Context) error { return gone(traces) }))
	_, err := other.BootID(t.Context(), "n1")
	check(t, err)
}

func TestTheNextLabRemovesOneThatCouldNotRemoveItself(t *testing.T) {
	name := fmt.Sprint("orphan-", os.Getpid())
	owner, c, traces := startOwner(t, name)
	pid, err := os.ReadFile(c.Path("hub.pid"))
	check(t, err)
	hub, err := strconv.Atoi(strings.TrimSpace(string(pid)))
	check(t, err)
	keeper, err := syscall.Getpgid(hub) // hub.sh, which would remove the lab
	check(t, err)
	check(t, syscall.Kill(keeper, syscall.SIGKILL))
	check(t, owner.Process.Kill())
	if lock, err := lockDir(c.dir, 0); err == nil { // free once the hub has ended
		lock.Close()
	}
	startOneNode(t, name+"-next")
	check(t, Until(t.Context(), func(context.Context) error { return gone(traces) }))
}

// A node's shutdown does this to every process.
func TestACommandThatIsStoppedAndContinuedEnds(t *testing.T) {
	c := startOneNode(t, fmt.Sprint("stopped-", os.Getpid()))
	out, err := c.Run(t.Context(), "n1", nil, "sh", "-c",
		`(until grep -q '^State:.T' /proc/$$/status; do sleep 0.1; done; sleep 0.1; kill -CONT $$) & kill -STOP $$; cat /proc/1/comm; exit 3`)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || out != "systemd\n" {
		t.Errorf("the command printed %q and ended with %v, want systemd and 3", out, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
