//go:build linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

const cgroupRoot = "/sys/fs/cgroup"

// needs maps each program that the lab runs to its Debian package.
var needs = map[string]string{
	"debootstrap": "debootstrap", "ip": "iproute2", "git": "git", "ssh-keygen": "openssh-client",
	"unshare": "util-linux", "nsenter": "util-linux", "setpriv": "util-linux",
}

// checkMachine refuses a machine on which the lab has not been shown to be safe.
func checkMachine(ctx context.Context, labs string) error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, to make namespaces and cgroups")
	}
	if runtime.GOARCH != "amd64" {
		return errors.New("it needs an amd64 machine")
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("it needs micromamba on the PATH, to install Kubernetes from conda-forge")
	}
	if strings.ContainsAny(labs, " \t\n") {
		return fmt.Errorf("debootstrap cannot work in %q, which has a space in it: point XDG_CACHE_HOME at another folder", labs)
	}
	if filesystemType(labs) == unix.OVERLAYFS_SUPER_MAGIC {
		return fmt.Errorf("%s is on overlayfs, which cannot hold the nodes' disks: point XDG_CACHE_HOME at another file system", labs)
	}
	if filesystemType(cgroupRoot) == unix.CGROUP2_SUPER_MAGIC {
		return errors.New("this machine has only cgroup v2, and the lab needs v1: use a virtual machine booted with systemd.unified_cgroup_hierarchy=0")
	}
	if err := installNeeds(ctx); err != nil {
		return err
	}
	if _, err := output(exec.CommandContext(ctx, "unshare", "--net", "--pid", "--mount-proc", "--uts", "--ipc", "--cgroup", "--fork", "true")); err != nil {
		return fmt.Errorf("it may not make namespaces (in a container, that takes a privileged one): %w", err)
	}
	return nil
}

func filesystemType(path string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	return stat.Type
}

// installNeeds lets one caller in at a time: test packages start side by side, and apt-get update
// fails at once if another has its lists.
func installNeeds(ctx context.Context) error {
	lock, err := sandbox.Lock(ctx, "lab-apt")
	if err != nil {
		return err
	}
	defer lock.Close()
	var missing []string
	for program, pkg := range needs {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for _, args := range [][]string{{"update"}, append([]string{"install", "--yes", "--no-install-recommends"}, missing...)} {
		apt := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, args...)...)
		apt.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if _, err := output(apt); err != nil {
			return fmt.Errorf("it needs the packages %s: %w", strings.Join(missing, ", "), err)
		}
	}
	return nil
}

// ownCgroups returns this process's cgroup in each hierarchy. A lab goes below them, so that the caller's limits bind it.
func ownCgroups() ([]string, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		dir := filepath.Join(cgroupRoot, hierarchy, fields[2])
		// A node that stayed in one of the machine's own cgroups would have its systemd manage it.
		if err := unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK); err != nil {
			return nil, fmt.Errorf("it must make cgroups below %s: %w", dir, err)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// output runs cmd and returns its standard output. An error holds the command and the end of what it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		printed := strings.TrimSpace(stdout.String() + stderr.String())
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, printed[max(0, len(printed)-4000):])
	}
	return stdout.String(), nil
}
