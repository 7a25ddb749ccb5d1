package transaction

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const (
	// programFile is the host's own copy of this program, which needs no container to run.
	programFile = "nodeseal"
	// programSumFile names the copy's content, to spare reading it.
	programSumFile = "nodeseal.sha256"

	transactionUnit = "nodeseal-transaction.service"
	bootUnit        = "nodeseal-boot.service"
	bootWants       = "multi-user.target.wants"
	program         = desired.StateDir + "/" + programFile
)

// The hidden commands through which the host's copy is run.
const (
	ResumeCommand = "host-resume"
	BootCommand   = "host-boot"
)

const bootUnitText = `# Written by Nodeseal.
[Unit]
Description=Settle Nodeseal's journal before the node starts
ConditionFileIsExecutable=` + program + `
RequiresMountsFor=` + desired.StateDir + `
After=cloud-init.service cloud-init-network.service nodeadm-config.service
Before=containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=2min
ExecStart=` + program + " " + BootCommand + `

[Install]
WantedBy=multi-user.target
`

var ownSum = sync.OnceValues(func() ([]byte, error) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, self)
	return fmt.Appendf(nil, "%x\n", hash.Sum(nil)), err
})

// install gives the host this program and the boot unit. The caller holds the lock.
func (h *Host) install(ctx context.Context) error {
	if err := h.installProgram(ctx); err != nil {
		return fmt.Errorf("install %s: %w", program, err)
	}
	dir, err := h.FS.Resolve(desired.UnitDir)
	if err != nil {
		return err
	}
	wants := path.Join(dir, bootWants)
	// No daemon-reload is needed for a unit that first runs at the next boot.
	return errors.Join(
		h.FS.MakeDir(wants, 0o755),
		h.FS.Put(path.Join(dir, bootUnit), hostfs.Entry{Type: hostfs.File, Mode: 0o644, Content: []byte(bootUnitText)}),
		h.FS.Put(path.Join(wants, bootUnit), hostfs.Entry{Type: hostfs.Symlink, Mode: hostfs.Any, Target: "../" + bootUnit}),
	)
}

func (h *Host) installProgram(ctx context.Context) error {
	sum, err := ownSum()
	if err != nil {
		return err
	}
	if have, _ := h.FS.ReadFile(h.path(programSumFile)); bytes.Equal(have, sum) && h.FS.Exists(program) {
		return nil
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if err := errors.Join(h.FS.Remove(h.path(programSumFile)), h.FS.Write(h.path(programFile), 0o700, self)); err != nil {
		return err
	}
	if _, err := h.Run(ctx, program, "version"); err != nil { // the file system may be noexec
		return err
	}
	return h.FS.Write(h.path(programSumFile), 0o600, bytes.NewReader(sum))
}

// launch has systemd run Resume, and again if that is killed. The order makes it start after the
// node's services at boot, and end before them at shutdown.
func (h *Host) launch(ctx context.Context) error {
	if !h.FS.Exists(program) {
		if err := h.installProgram(ctx); err != nil {
			return err
		}
	}
	_, err := h.Run(ctx, "systemd-run", "--quiet", "--no-block", "--collect", "--unit="+transactionUnit,
		"--description=Nodeseal transaction",
		"--property=After="+bootUnit+" "+systemd.Containerd+" "+systemd.Kubelet,
		"--property=Restart=on-failure", "--property=RestartSec=1", "--property=StartLimitIntervalSec=600",
		"--setenv=GOGC=300", // its heap is small and short-lived, and the node's services need the processor
		"--property=OOMScoreAdjust=-900", program, ResumeCommand)
	return err
}
