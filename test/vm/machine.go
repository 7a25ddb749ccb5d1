//go:build linux

package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	qemu     = "qemu-system-x86_64"
	guestMAC = "02:00:0a:00:00:0b"

	// Files in a machine's folder.
	diskFile    = "disk.qcow2"
	memoryFile  = "memory"
	consoleFile = "console.log"
	writesFile  = "writes"

	plainDrive = "if=virtio,file=" + diskFile
	// recordedDrive also appends each write and flush to writesFile, which must exist.
	recordedDrive = "if=virtio,driver=blklogwrites,file.driver=qcow2,file.file.filename=" + diskFile +
		",log.driver=file,log.filename=" + writesFile

	// monitorSocket is abstract, and so belongs to the hub's namespace.
	monitorSocket = "qemu-monitor"
)

// hardware is the guest's machine. With icount its clock follows the instructions that it has run,
// so a busy host trips none of its timeouts; that allows one processor only.
var hardware = []string{
	"-accel", "tcg", "-icount", "shift=1", "-smp", "1", "-m", "1G", "-nodefaults", "-display", "none",
	"-drive", plainDrive,
	"-netdev", "tap,id=hub,ifname=guest,script=no,downscript=no", "-device", "virtio-net-pci,netdev=hub,romfile=,mac=" + guestMAC,
	"-device", "virtio-rng-pci", "-device", "i6300esb",
	"-chardev", "file,id=console,append=on,path=" + consoleFile, "-serial", "chardev:console",
	"-chardev", "socket,id=monitor,server=on,wait=off,abstract=on,path=" + monitorSocket, "-mon", "monitor,mode=control",
}

var terminalCodes = regexp.MustCompile(`\x1b(\[[0-9;?!:]*[a-zA-Z]|[\]P][^\x1b\a]*(\x1b\\|\a)|[A-Za-z])|\r`)

// A machine is qemu and its folder.
type machine struct {
	dir string
	// recorded says that the disk's writes are logged.
	recorded bool
	qemu     *sandbox.Process // nil while the power is off
}

func (m *machine) path(file string) string { return filepath.Join(m.dir, file) }

// newDisk gives the machine a disk that starts as a copy of base, which is never written.
func (m *machine) newDisk(ctx context.Context, base, format string) error {
	_, err := rig.Output(exec.CommandContext(ctx, "qemu-img", "create", "-f", "qcow2", "-F", format, "-b", base, m.path(diskFile)))
	return err
}

func (m *machine) powerOn(flags ...string) (err error) {
	if m.qemu != nil {
		return errors.New("the power is on already")
	}
	flags = slices.Concat(hardware, flags)
	if m.recorded {
		flags[slices.Index(flags, plainDrive)] = recordedDrive
	}
	cmd := exec.Command(qemu, flags...)
	cmd.Dir = m.dir
	m.qemu, err = sandbox.StartProcess(cmd, m.path("qemu.log"))
	return err
}

// cutPower loses the guest's memory, and with it all that the guest has not written to its disk.
func (m *machine) cutPower() {
	if m.qemu != nil {
		m.qemu.Kill()
		m.qemu = nil
	}
}

// resume starts the machine where the one in the folder snapshot was saved.
func (m *machine) resume(ctx context.Context, snapshot string) error {
	if err := m.newDisk(ctx, filepath.Join(snapshot, diskFile), "qcow2"); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join(snapshot, memoryFile), m.path(memoryFile)); err != nil {
		return err
	}
	if err := m.powerOn("-incoming", "exec:cat "+memoryFile); err != nil {
		return err
	}
	return m.waitState(ctx, "running")
}

// saveMemory stops the machine for good, and makes its folder a snapshot.
func (m *machine) saveMemory(ctx context.Context) error {
	if _, err := m.monitor("migrate", map[string]string{"uri": "exec:cat >" + memoryFile}); err != nil {
		return err
	}
	if err := m.waitState(ctx, "postmigrate"); err != nil {
		return err
	}
	// Qemu waits for its cat as it ends, and may end before it answers.
	_, _ = m.monitor("quit", nil)
	return m.qemu.Wait()
}

func (m *machine) waitState(ctx context.Context, want string) error {
	var ended error
	err := rig.Until(ctx, 100*time.Millisecond, Patience, func(context.Context) error {
		if ended = m.qemu.Ended(); ended != nil {
			return nil //nolint:nilerr // there is nothing left to wait for
		}
		state, err := m.monitor("query-status", nil)
		if err == nil && state != want {
			err = fmt.Errorf("the machine is %s, not %s", state, want)
		}
		return err
	})
	return errors.Join(err, ended)
}

// monitor runs a command of qemu's machine protocol, and returns the status in its answer, if there is one.
func (m *machine) monitor(command string, arguments map[string]string) (status string, err error) {
	conn, err := net.Dial("unix", "@"+monitorSocket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(Patience)); err != nil {
		return "", err
	}
	type request struct {
		Execute   string            `json:"execute"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}
	answers := json.NewDecoder(conn)
	for _, r := range []request{{Execute: "qmp_capabilities"}, {command, arguments}} {
		if err := json.NewEncoder(conn).Encode(r); err != nil {
			return "", err
		}
		var answer struct {
			Return *struct{ Status string }
			Error  *struct{ Desc string }
		}
		for answer.Return == nil { // The greeting and events come in between.
			if err := answers.Decode(&answer); err != nil {
				return "", err
			}
			if answer.Error != nil {
				return "", fmt.Errorf("qemu's %s: %s", r.Execute, answer.Error.Desc)
			}
		}
		status = answer.Return.Status
	}
	return status, nil
}

// console returns what the guest has printed on its serial line, as plain text.
func (m *machine) console() string {
	data, err := os.ReadFile(m.path(consoleFile))
	if err != nil {
		return err.Error()
	}
	return strings.ToValidUTF8(terminalCodes.ReplaceAllString(string(data), ""), "?")
}
