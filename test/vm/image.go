//go:build linux

package vm

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/tools/txtar"

	"github.com/nodeseal/nodeseal/hack/image/archive"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// The guest is built in three steps: Debian's root, a disk, and a snapshot of the booted machine.
// Each is cached under a name that holds the digest of its inputs.

// BusyboxImage is on the guest, and is its sandbox image too. With no command, it sleeps.
const BusyboxImage = "lab.invalid/busybox:1"

var (
	//go:embed guest/debian.sh
	debianScript string
	//go:embed guest/disk.sh
	diskScript string
	//go:embed guest/files.txtar
	guestFiles string
)

// beforeSnapshot runs in the guest. The kubelet is read so that it is in the snapshot's page cache.
const beforeSnapshot = `
ctr --namespace k8s.io images import --local /opt/busybox.tar
cat /usr/bin/kubelet >/dev/null
sync`

func cacheName(step string, inputs ...any) string {
	return fmt.Sprintf("vm-%s-%.4x", step, sha256.Sum256(fmt.Append(nil, inputs...)))
}

// cachedDisk returns the path of the raw disk, which has GRUB and has not yet been booted.
func cachedDisk(ctx context.Context) (string, error) {
	debian, err := sandbox.Cached(ctx, cacheName("debian", debianScript), func(dir string) error {
		logf("building a Debian root; this happens once and takes a few minutes")
		return runScript(ctx, dir, debianScript)
	})
	if err != nil {
		return "", fmt.Errorf("build the Debian root: %w", err)
	}
	root := filepath.Join(debian, "root")
	name := cacheName("disk", debianScript, diskScript, guestFiles, sandbox.KubernetesVersion)
	disk, err := sandbox.Cached(ctx, name, func(dir string) error {
		logf("building the disk; this happens once")
		if err := writeGuestFiles(ctx, filepath.Join(dir, "files"), root); err != nil {
			return err
		}
		return runScript(ctx, dir, diskScript, root)
	})
	if err != nil {
		return "", fmt.Errorf("build the disk: %w", err)
	}
	return filepath.Join(disk, "disk.raw"), nil
}

func runScript(ctx context.Context, dir, script string, args ...string) error {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = dir
	p, err := sandbox.StartProcess(cmd, filepath.Join(dir, "build.log"))
	if err != nil {
		return err
	}
	return p.Wait()
}

func writeGuestFiles(ctx context.Context, dir, debian string) error {
	for _, f := range txtar.Parse([]byte(guestFiles)).Files {
		if err := rig.WriteFile(filepath.Join(dir, f.Name), f.Data); err != nil {
			return err
		}
	}
	bin, err := sandbox.CondaKubernetes(ctx)
	if err != nil {
		return err
	}
	if _, err := rig.Output(exec.CommandContext(ctx, "install", "-D", bin+"/kubelet", dir+"/usr/bin/kubelet")); err != nil {
		return err
	}
	image, err := archive.Image("amd64", v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "2147483647"}},
		archive.File{Path: "bin/busybox", From: debian + "/usr/bin/busybox", Mode: 0o755},
		archive.File{Path: "bin/sh", Link: "busybox"},
		archive.File{Path: "bin/sleep", Link: "busybox"})
	if err != nil {
		return err
	}
	return archive.Write(dir+"/opt/busybox.tar", BusyboxImage, image)
}

// cachedSnapshot returns a folder with the disk and the memory of a guest that has booted. It needs the hub.
func cachedSnapshot(ctx context.Context) (string, error) {
	disk, err := cachedDisk(ctx)
	if err != nil {
		return "", err
	}
	version, err := rig.Output(exec.CommandContext(ctx, qemu, "--version"))
	if err != nil {
		return "", err
	}
	return sandbox.Cached(ctx, cacheName("snapshot", disk, version, hardware, beforeSnapshot), func(dir string) error {
		logf("booting the guest for its snapshot; this happens once")
		m := &machine{dir: dir}
		if err := m.newDisk(ctx, disk, "raw"); err != nil {
			return err
		}
		if err := m.powerOn(); err != nil {
			return err
		}
		defer m.cutPower()
		if _, err := m.waitBoot(ctx, ""); err != nil {
			return fmt.Errorf("%w\n%s", err, m.console())
		}
		if _, err := m.run(ctx, beforeSnapshot, nil); err != nil {
			return err
		}
		return m.saveMemory(ctx)
	})
}
