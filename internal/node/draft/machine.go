package draft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A Machine is the host that settings act on.
type Machine struct {
	FS *hostfs.FS
	// Live is false for a plain folder, which has files and nothing else.
	Live   bool
	Runner Runner
	Node   Node
	// Secrets are the values that the wanted state uses.
	Secrets Secrets
	// Inherited are the setups with which other nodes' API servers have encrypted.
	Inherited []EncryptionSetup
	// GoesBack says that the wanted state returns to earlier values.
	GoesBack bool
	// CatchesUp says that the wanted state was given to other nodes before this one joined them.
	CatchesUp bool
	// MissedKeeps are the IDs of the host's settings that Git has given "onremove: keep" since it took them.
	MissedKeeps []string
	// Record, if set, gets in full what a message can only sum up. The text may hold secrets.
	Record func(of, text string)
}

// Node is what Kubernetes calls a host. A field that is not known is empty.
type Node struct {
	Name       string `json:"name,omitempty"`
	IP         string `json:"ip,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
}

// A Runner runs a program of the host whose root is fs.
type Runner func(ctx context.Context, fs *hostfs.FS, program string, args ...string) (string, error)

// Has reports whether the host has a program.
func (m *Machine) Has(program string) bool { return path.IsAbs(lookPath(m.FS, program)) }

func lookPath(fs *hostfs.FS, program string) string {
	for dir := range strings.SplitSeq(searchPath, ":") {
		if !path.IsAbs(program) && fs.Exists(path.Join(dir, program)) {
			return path.Join(dir, program)
		}
	}
	return program
}

// Run runs one of the host's programs in the host's root and returns its standard output. The error
// of a program that fails has the lines that say why, and all that it printed is recorded.
func (m *Machine) Run(ctx context.Context, program string, args ...string) (string, error) {
	out, err := m.Ask(ctx, program, args...)
	if err != nil {
		m.Tell(strings.Join(append([]string{program}, args...), " "), Printed(out, err))
	}
	return out, err
}

// Fetch is Run for a program whose standard output is a value that may be secret. No error or record has that.
func (m *Machine) Fetch(ctx context.Context, program string, args ...string) (string, error) {
	out, err := m.Ask(ctx, program, args...)
	if f, ok := errors.AsType[*failure](err); ok {
		f.stdout = ""
		m.Tell(strings.Join(append([]string{program}, args...), " "), f.stderr)
	}
	return out, err
}

// Ask is Run for a program whose failure may be just an answer, and is not recorded.
func (m *Machine) Ask(ctx context.Context, program string, args ...string) (string, error) {
	if !m.Live {
		return "", fmt.Errorf("%s: no program runs in a folder", program)
	}
	return m.Runner(ctx, m.FS, program, args...)
}

// Tell records a text, unless it is blank.
func (m *Machine) Tell(of, text string) {
	if m.Record != nil && strings.TrimSpace(text) != "" {
		m.Record(of, text)
	}
}

// Few is the function Few, and records the whole list if that leaves some out.
func (m *Machine) Few(of string, names []string) string {
	few := Few(names)
	if few != strings.Join(names, ", ") {
		m.Tell(of, strings.Join(names, "\n"))
	}
	return few
}

// Chroot is the Runner of a real host.
func Chroot(ctx context.Context, fs *hostfs.FS, program string, args ...string) (string, error) {
	if program = lookPath(fs, program); !path.IsAbs(program) {
		return "", fmt.Errorf("the host has no %s", program)
	}
	var stdout, stderr tail
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", &stdout, &stderr
	cmd.Env = []string{"PATH=" + searchPath, "HOME=/root", "LC_ALL=C", "SYSTEMD_IGNORE_CHROOT=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if fs.Dir() != "/" {
		cmd.SysProcAttr.Chroot = fs.Dir()
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // a child left in the background may hold the pipes
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return string(stdout), nil
	case ctx.Err() != nil:
		return "", &failure{errors.New("did not end in time"), string(stdout), string(stderr)}
	default:
		return string(stdout), &failure{err, string(stdout), string(stderr)}
	}
}

// Enter is Chroot for a program that must also see the mounts of the host's first process as its own.
func Enter(ctx context.Context, fs *hostfs.FS, program string, args ...string) (string, error) {
	if !path.IsAbs(lookPath(fs, "nsenter")) {
		return Chroot(ctx, fs, program, args...)
	}
	return Chroot(ctx, fs, "nsenter", append([]string{"--target=1", "--mount", "--", program}, args...)...)
}

// tail keeps the end of what is written to it, enough for the names of all files of a large package.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 8 << 20
	if *t = append(*t, p...); len(*t) > 2*keep {
		*t = bytes.Clone((*t)[len(*t)-keep:])
	}
	return len(p), nil
}
