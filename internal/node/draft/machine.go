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

// Run runs one of the host's programs in the host's root and returns its standard output. A failure
// is reported with the last line that the program printed.
func (m *Machine) Run(ctx context.Context, program string, args ...string) (string, error) {
	if !m.Live {
		return "", fmt.Errorf("%s: no program runs in a folder", program)
	}
	return m.Runner(ctx, m.FS, program, args...)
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
		return "", errors.New("did not end in time")
	case len(bytes.TrimSpace(stderr)) > 0:
		said := bytes.TrimSpace(stderr)
		return string(stdout), fmt.Errorf("%w: %s", err, said[bytes.LastIndexByte(said, '\n')+1:])
	default:
		return string(stdout), err
	}
}

// Enter is Chroot for a program that must also see the mounts of the host's first process as its own.
func Enter(ctx context.Context, fs *hostfs.FS, program string, args ...string) (string, error) {
	if !path.IsAbs(lookPath(fs, "nsenter")) {
		return Chroot(ctx, fs, program, args...)
	}
	return Chroot(ctx, fs, "nsenter", append([]string{"--target=1", "--mount", "--", program}, args...)...)
}

// tail keeps the end of what is written to it, a mebibyte at least.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 1 << 20
	if *t = append(*t, p...); len(*t) > 2*keep {
		*t = bytes.Clone((*t)[len(*t)-keep:])
	}
	return len(p), nil
}
