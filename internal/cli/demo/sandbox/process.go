package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// stopGrace is how long Stop waits between SIGTERM and SIGKILL.
const stopGrace = 10 * time.Second

// A Process is a running child. It and its descendants die when this program
// ends, even by SIGKILL, and a Ctrl-C in the terminal does not reach them.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	err     error
}

// StartProcess starts cmd with its output appended to the file logPath.
func StartProcess(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// The guard leads the child's process group, so the group's id is never someone else's.
	guard, err := startGuard("kill -s KILL 0")
	if err != nil {
		return nil, err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, guard.cmd.Process.Pid
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		guard.fire()
		return nil, err
	}
	p := &Process{cmd: cmd, logPath: logPath, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		guard.fire()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process. If it failed, the error holds the end of its log.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), p.err, p.Tail(20))
	}
	return nil
}

// Ended returns nil while the process runs, and after that an error that says how it ended.
func (p *Process) Ended() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s ended (%s):\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, p.Tail(20))
	default:
		return nil
	}
}

// Stop sends SIGTERM, kills the process if it lingers, and waits for it.
func (p *Process) Stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended
	select {
	case <-p.done:
	case <-time.After(stopGrace):
		p.Kill()
	}
}

// Kill sends SIGKILL and waits for the process.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

// Tail returns the last n lines of the log.
func (p *Process) Tail(n int) string {
	data, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// TempDir is os.MkdirTemp for a folder that goes when remove is called or this program ends, even by SIGKILL.
func TempDir(parent, pattern string) (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp(parent, pattern)
	if err != nil {
		return "", nil, err
	}
	// The second try is for children that were still writing while they died.
	guard, err := startGuard(`rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, guard.fire, nil
}

// A guard is a shell that runs a script when a pipe from this program closes.
// Unlike Linux's parent-death signal, this works on macOS and can reach grandchildren.
type guard struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func startGuard(script string, args ...string) (*guard, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cmd := exec.Command("/bin/sh", append([]string{"-c", "trap '' HUP INT TERM; read _; " + script, "guard"}, args...)...)
	cmd.Stdin = r
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		w.Close()
		return nil, err
	}
	return &guard{cmd: cmd, pipe: w}, nil
}

func (g *guard) fire() {
	g.pipe.Close()
	_ = g.cmd.Wait() // a guard may end by killing itself
}
