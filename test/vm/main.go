//go:build linux

package vm

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	// HubIP is where the guest reaches what a scenario serves. It is also the address of the Service "kubernetes".
	HubIP = "10.0.0.1"
	// GuestIP is where a scenario reaches the guest.
	GuestIP = "10.0.0.11"

	// programVariable names a build of nodeseal to test in place of the checkout's.
	programVariable = "NODESEAL_VM_PROGRAM"
	// hubVariable is set in the process that runs the scenarios.
	hubVariable = "NODESEAL_VM_HUB"
)

// hubNetwork makes the guest's only link. The snapshot remembers the hub's hardware address, so that is fixed.
const hubNetwork = `
ip link set lo up
ip tuntap add guest mode tap vnet_hdr
ip link set guest address 02:00:0a:00:00:01 up
ip address add ` + HubIP + `/24 dev guest
ip neighbour add ` + GuestIP + ` lladdr ` + guestMAC + ` dev guest`

// needs maps each program that the VM lab runs to its Debian package.
var needs = map[string]string{
	"qemu-system-x86_64": "qemu-system-x86", "qemu-img": "qemu-utils", "mmdebstrap": "mmdebstrap", "systemctl": "systemd",
	"sfdisk": "fdisk", "debugfs": "e2fsprogs", "ip": "iproute2",
	"unshare": "util-linux", "git": "git", "ssh-keygen": "openssh-client",
}

var logf = log.New(os.Stderr, "vm: ", log.Ltime|log.Lmsgprefix).Printf

// Main runs a package's scenarios; call it from TestMain. It fetches and builds what needs the network,
// and then runs the test program again in the hub, a network namespace with no way out.
func Main(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	if os.Getenv(hubVariable) == "" {
		if err := runInHub(context.Background()); err != nil {
			logf("%v", err)
			os.Exit(1)
		}
		return
	}
	if _, err := rig.Output(exec.Command("sh", "-ec", hubNetwork)); err != nil {
		logf("%v", err)
		os.Exit(1)
	}
	ctrllog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func runInHub(ctx context.Context) error {
	if err := checkMachine(ctx); err != nil {
		return fmt.Errorf("the VM lab cannot run here: %w", err)
	}
	if _, err := cachedDisk(ctx); err != nil {
		return err
	}
	dir, remove, err := sandbox.TempDir("", "nodeseal-vm-")
	if err != nil {
		return err
	}
	defer remove()
	program := os.Getenv(programVariable)
	if program == "" {
		program = filepath.Join(dir, "nodeseal")
		if err := rig.Build(ctx, program, "vm"); err != nil {
			return err
		}
	}
	scenarios := exec.Command("/proc/self/exe", os.Args[1:]...)
	scenarios.Stdout, scenarios.Stderr = os.Stdout, os.Stderr
	scenarios.Env = append(os.Environ(), hubVariable+"=1", programVariable+"="+program, "TMPDIR="+dir, "NO_PROXY=*", "no_proxy=*")
	scenarios.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // The signal comes when the thread that started the child ends.
	return scenarios.Run()
}

func checkMachine(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, to build Debian's root and make a network namespace")
	}
	if runtime.GOARCH != "amd64" {
		return errors.New("it needs an amd64 machine")
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("it needs micromamba on the PATH, to install Kubernetes from conda-forge")
	}
	if _, err := os.Stat("/dev/net/tun"); err != nil {
		return fmt.Errorf("it needs a tap device for the guest's network: %w", err)
	}
	return rig.Install(ctx, needs)
}
