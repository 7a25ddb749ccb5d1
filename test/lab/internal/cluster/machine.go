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

	"github.com/nodeseal/nodeseal/test/internal/rig"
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
	if err := rig.Install(ctx, needs); err != nil {
		return err
	}
	if _, err := rig.Output(exec.CommandContext(ctx, "unshare", "--net", "--pid", "--mount-proc", "--uts", "--ipc", "--cgroup", "--fork", "true")); err != nil {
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
