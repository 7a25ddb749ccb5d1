//go:build linux

package cluster

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/tools/txtar"

	"github.com/nodeseal/nodeseal/hack/image/archive"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// A node's root is an overlay of three read-only layers: Debian and the
// Kubernetes programs, which are cached, and the settings of node.txtar.
// A node may have one more, under its own name in the folder "own".

const (
	debianRelease  = "bookworm"
	debianPackages = "systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iproute2,iptables,procps,ca-certificates,curl,busybox-static"
	// programsFormat goes up when buildPrograms changes, so that no old cache is used.
	programsFormat = "1"

	// BusyboxImage is on every node.
	BusyboxImage = "lab.invalid/busybox:1"
	pauseImage   = "lab.invalid/pause:3.10.1"
	etcdTag      = "3.4.16"
)

var controlPlanePrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// maskedUnits would reach the machine's kernel, its devices or the network.
var maskedUnits = []string{
	"systemd-modules-load.service", "modprobe@.service", "systemd-binfmt.service", "systemd-pstore.service",
	"systemd-random-seed.service", "systemd-timesyncd.service", "systemd-remount-fs.service", "systemd-journald-audit.socket",
	"getty.target", "console-getty.service",
	"proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount", "dev-hugepages.mount", "sys-fs-fuse-connections.mount",
	"sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount",
	"apt-daily.timer", "apt-daily-upgrade.timer", "fstrim.timer", "e2scrub_all.timer", "e2scrub_reap.service",
}

//go:embed node.txtar
var nodeFiles []byte

// prepareLayers puts the layers, and the images that the cluster runs, in the lab's folder.
func (c *Cluster) prepareLayers(ctx context.Context) error {
	key := fmt.Sprintf("%s-%.4x", debianRelease, sha256.Sum256([]byte(debianPackages)))
	debian, err := sandbox.Cached(ctx, "lab-"+key, func(dir string) error {
		c.logf("building a Debian root; this happens once and takes a few minutes")
		return debootstrap(ctx, dir)
	})
	if err != nil {
		return err
	}
	debian = filepath.Join(debian, "root")
	programs, err := sandbox.Cached(ctx, "lab-"+key+"-"+sandbox.KubernetesVersion+"-"+programsFormat, func(dir string) error {
		c.logf("packing Kubernetes %s for the nodes; this happens once", sandbox.KubernetesVersion)
		return buildPrograms(ctx, dir, debian)
	})
	if err != nil {
		return err
	}
	containerd2, err := sandbox.Cached(ctx, "lab-containerd-"+containerd2Suite, func(dir string) error {
		c.logf("fetching containerd 2 for %s; this happens once", Containerd2Node)
		return buildContainerd2(ctx, dir, debian)
	})
	if err != nil {
		return err
	}
	if err := os.Mkdir(c.Path("own"), 0o755); err != nil {
		return err
	}
	for name, target := range map[string]string{
		"debian": debian, "programs": programs + "/root", "images": programs + "/images", "own/" + Containerd2Node: containerd2 + "/root",
	} {
		if err := os.Symlink(target, c.Path(name)); err != nil {
			return err
		}
	}
	return writeSettings(c.Path("settings"))
}

func debootstrap(ctx context.Context, dir string) error {
	// In a mount namespace of its own, the /proc and /sys that it mounts cannot be left behind.
	cmd := exec.CommandContext(ctx, "unshare", "--mount", "debootstrap", "--variant=minbase", "--include="+debianPackages, debianRelease, filepath.Join(dir, "root"))
	p, err := sandbox.StartProcess(cmd, filepath.Join(dir, "debootstrap.log"))
	if err != nil {
		return err
	}
	if err := p.Wait(); err != nil {
		return fmt.Errorf("build the Debian root: %w", err)
	}
	_, err = rig.Output(exec.CommandContext(ctx, "find", dir+"/root/var/cache/apt", dir+"/root/var/lib/apt/lists", "-type", "f", "-delete"))
	return err
}

func buildPrograms(ctx context.Context, dir, debian string) error {
	bin, err := sandbox.CondaKubernetes(ctx)
	if err != nil {
		return err
	}
	for target, source := range map[string]string{
		"usr/bin/kubelet":        bin + "/kubelet",
		"usr/bin/kubeadm":        bin + "/kubeadm",
		"usr/bin/kubectl":        bin + "/kubectl",
		"usr/local/lib/lab/runc": debian + "/usr/sbin/runc", // node.txtar has a wrapper in its place
	} {
		if _, err := rig.Output(exec.CommandContext(ctx, "install", "-D", source, filepath.Join(dir, "root", target))); err != nil {
			return err
		}
	}

	applets, err := rig.Output(exec.CommandContext(ctx, debian+"/bin/busybox", "--list"))
	if err != nil {
		return err
	}
	busybox := []archive.File{{Path: "bin/busybox", From: debian + "/bin/busybox", Mode: 0o755}}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			busybox = append(busybox, archive.File{Path: "bin/" + applet, Link: "busybox"})
		}
	}
	images := map[string][]archive.File{pauseImage: busybox, BusyboxImage: busybox}
	// The programs use no library, but do need the loader.
	loader := archive.File{Path: "lib64/ld-linux-x86-64.so.2", From: debian + "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", Mode: 0o755}
	for _, program := range controlPlanePrograms {
		tag := "v" + sandbox.KubernetesVersion
		if program == "etcd" {
			tag = etcdTag
		}
		images["lab.invalid/"+program+":"+tag] = []archive.File{loader, {Path: "bin/" + program, From: filepath.Join(bin, program), Mode: 0o755}}
	}
	for tag, files := range images {
		image, err := archive.Image("amd64", v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "2147483647"}}, files...)
		if err != nil {
			return err
		}
		name, _, _ := strings.Cut(filepath.Base(tag), ":")
		if err := archive.Write(filepath.Join(dir, "images", name+".tar"), tag, image); err != nil {
			return err
		}
	}
	return nil
}

func writeSettings(dir string) error {
	for _, f := range txtar.Parse(nodeFiles).Files {
		if err := rig.WriteFile(filepath.Join(dir, f.Name), f.Data); err != nil {
			return err
		}
	}
	units := filepath.Join(dir, "etc/systemd/system")
	if err := os.MkdirAll(units+"/multi-user.target.wants", 0o755); err != nil {
		return err
	}
	for _, unit := range maskedUnits {
		if err := os.Symlink(os.DevNull, filepath.Join(units, unit)); err != nil {
			return err
		}
	}
	return os.Symlink("/usr/lib/systemd/system/kubelet.service", units+"/multi-user.target.wants/kubelet.service")
}
