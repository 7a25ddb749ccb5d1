//go:build linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	// Containerd2Node has containerd 2 in place of the Debian root's, so that each scenario meets both.
	Containerd2Node = "n3"
	// containerd2Suite is the first Debian with containerd 2. Its programs run on the older root; its runc would not.
	containerd2Suite = "forky"
)

// buildContainerd2 makes dir/root a layer with the programs of containerd 2, and without the shims that it has dropped.
func buildContainerd2(ctx context.Context, dir, debian string) error {
	work, bin := filepath.Join(dir, "apt"), filepath.Join(dir, "root/usr/bin")
	if err := unpack(ctx, work, debian); err != nil {
		return fmt.Errorf("take containerd from Debian %s: %w", containerd2Suite, err)
	}
	if err := os.MkdirAll(filepath.Dir(bin), 0o755); err != nil {
		return err
	}
	return errors.Join(
		os.Rename(work+"/package/usr/bin", bin),
		whiteOut(bin+"/containerd-shim"),
		whiteOut(bin+"/containerd-shim-runc-v1"),
		os.RemoveAll(work),
	)
}

// unpack puts the package's files in work/package, from the mirror and with the keys of a Debian root.
// apt gets lists of its own, so the machine's stay as they are.
func unpack(ctx context.Context, work, debian string) error {
	sources, err := os.ReadFile(debian + "/etc/apt/sources.list")
	if err != nil {
		return err
	}
	var mirror string
	if _, err := fmt.Sscanf(string(sources), "deb %s", &mirror); err != nil {
		return fmt.Errorf("find the mirror of %s: %w", debian, err)
	}
	keyring := debian + "/usr/share/keyrings/debian-archive-keyring.gpg"
	source := fmt.Sprintf("deb [signed-by=%s] %s %s main\n", keyring, mirror, containerd2Suite)
	if err := errors.Join(os.MkdirAll(work+"/lists/partial", 0o755), os.WriteFile(work+"/sources.list", []byte(source), 0o644)); err != nil {
		return err
	}
	const script = `apt() {
  apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists="$PWD/lists" \
    -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD" -o Acquire::Languages=none -o APT::Sandbox::User=root "$@"
}
apt update --error-on=any
apt download containerd
dpkg-deb --extract containerd_*.deb package`
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir = work
	_, err = rig.Output(cmd)
	return err
}

// whiteOut hides the file of that name in the overlay's lower layers.
func whiteOut(name string) error { return unix.Mknod(name, unix.S_IFCHR, 0) }
