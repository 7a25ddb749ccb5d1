package transaction

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the guard's script
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// The guard undoes the files of an unproven change in a boot that may never get as far as this
// program. It is a shell script, a unit and the old files, all on the root file system.
const (
	guardDir    = "/etc/nodeseal-guard"
	guardUnit   = "nodeseal-guard.service"
	guardScript = "guard"
	// guardSeen keeps the unit from starting in the boot that armed it, or twice in another.
	guardSeen = "/run/nodeseal-guard"
	// mostGuarded bounds an old file of which the guard gets a copy. No early boot depends on a larger one.
	mostGuarded = 32 << 20
)

//go:embed guard.sh
var guardText string

// guardWants covers a boot that makes straight for emergency mode too.
var guardWants = []string{"sysinit.target.wants", "emergency.target.wants"}

const guardUnitText = `# Written by Nodeseal, for as long as a change is unproven.
[Unit]
Description=Give Nodeseal's unproven change one boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=` + guardDir + "/" + guardScript + `
ConditionPathExists=!` + guardSeen + `
After=systemd-fsck-root.service
Before=systemd-remount-fs.service local-fs-pre.target systemd-sysctl.service systemd-modules-load.service
Before=systemd-udevd.service systemd-udev-trigger.service systemd-tmpfiles-setup-dev.service sysinit.target shutdown.target
Conflicts=shutdown.target

[Service]
ExecStartPre=/bin/sh ` + guardDir + "/" + guardScript + ` start
ExecStart=/bin/sh ` + guardDir + "/" + guardScript + ` watch
OOMScoreAdjust=-1000
StandardOutput=journal+console
`

// readLate are the folders that no boot reads before the boot unit has run.
var readLate = []string{"/var/", "/run/", "/etc/kubernetes/", "/etc/containerd/"}

// guards reports whether a file is the guard's to put back. It leaves to the boot unit a file that
// others edit too, and one that must stay if the API server has encrypted with it.
func (j *journal) guards(f draft.FileChange) bool {
	tx, isFile := j.Open, func(other draft.FileChange) bool { return other.Path == f.Path }
	switch {
	case waits(tx.Plan, f):
		return false
	case slices.ContainsFunc(readLate, func(dir string) bool { return strings.HasPrefix(f.Path+"/", dir) }):
		return false
	case tx.Fallback != nil && slices.ContainsFunc(tx.Fallback.Files, isFile):
		return false
	}
	return slices.ContainsFunc([]draft.Owned{j.Base.Owned, tx.Plan.Owned}, func(o draft.Owned) bool {
		_, whole := o.Paths[f.Path]
		_, attributes := o.Attributes[f.Path]
		return whole || attributes
	})
}

// readBySystemd reports whether systemd has read a path before it starts any unit, the guard included.
func readBySystemd(name string) bool {
	return strings.Contains(name, "/systemd/") || slices.Contains([]string{"/etc/fstab", "/etc/crypttab", "/etc/veritytab"}, name)
}

// enablements returns the changes of whether a unit starts at boot, the only values that outlast one.
func enablements(p *draft.Plan) []draft.ValueChange {
	return slices.DeleteFunc(slices.Clone(p.Values), func(v draft.ValueChange) bool { return v.Family != "start at boot of" })
}

// guardSteps returns the shell commands that undo a plan.
func guardSteps(files []draft.FileChange, values []draft.ValueChange) string {
	var disable, put, enable []string
	for _, v := range values {
		if v.Before == "enabled" {
			enable = append(enable, "unit enable "+quote(v.Name))
		} else {
			disable = append(disable, "unit disable "+quote(v.Name))
		}
	}
	read := len(values) > 0
	for _, f := range slices.Backward(files) {
		put = append(put, putSteps(f)...)
		read = read || readBySystemd(f.Path)
	}
	steps := strings.Join(slices.Concat([]string{":"}, disable, put, enable), "\n  ")
	return fmt.Sprintf("steps() {\n  %s\n}\nsystemd_has_read_them() { %t; }\n", steps, read)
}

func putSteps(f draft.FileChange) (steps []string) {
	name, old := quote(f.Path), f.Before
	switch {
	case old.Type == hostfs.Absent:
		return []string{"remove " + name}
	case copied(old):
		return []string{"put " + copyName(f) + " " + name}
	case old.Type == hostfs.Directory:
		steps = append(steps, "folder "+name)
	}
	if old.UID != hostfs.Any {
		steps = append(steps, fmt.Sprintf("own %d:%d %s", old.UID, old.GID, name))
	}
	return append(steps, fmt.Sprintf("mode %05o %s", old.Mode, name)) // with four digits, a folder would keep its setgid bit
}

// copied reports whether the guard needs a copy of an old entry, and not just its attributes.
func copied(e hostfs.Entry) bool {
	if e.Type == hostfs.File {
		return !e.Unread
	}
	return e.Type == hostfs.Symlink
}

func copyName(f draft.FileChange) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(f.Path))) }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// guardPath returns the resolved path of one of the guard's files.
func (h *Host) guardPath(file string) string {
	dir, _ := h.FS.Resolve(guardDir)
	return path.Join(cmp.Or(dir, guardDir), file)
}

func (h *Host) armed() bool { return h.FS.Exists(h.guardPath(guardScript)) }

// device returns the file system that a path is on, or would be.
func (h *Host) device(name string) uint64 {
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if info, err := os.Stat(h.FS.Dir() + dir); err == nil {
			return uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert,gosec // its type differs between systems
		} else if dir == "/" {
			return 0
		}
	}
}

// arm sets the guard over the open plan, if a boot can read any of it. It can be repeated for a later plan.
func (h *Host) arm(j *journal) error {
	p, root := j.Open.Plan, h.device(h.guardPath(""))
	files := slices.DeleteFunc(slices.Clone(p.Files), func(f draft.FileChange) bool {
		return !j.guards(f) || h.device(f.Path) != root || h.FS.Size(f.Before) > mostGuarded
	})
	values := enablements(p)
	if len(files)+len(values) == 0 && !reboots(p) {
		return nil
	}
	if !h.armed() || h.guardVerdict() != "" {
		if err := errors.Join(h.disarm(), h.FS.MakeDir(h.guardPath(""), 0o700)); err != nil {
			return err
		}
	}
	for _, f := range files {
		if copied(f.Before) {
			if err := h.FS.Put(h.guardPath(copyName(f)), f.Before); err != nil {
				return err
			}
		}
	}
	return h.installGuard(guardSteps(files, values))
}

// installGuard writes the script last, since the unit does nothing without it.
func (h *Host) installGuard(steps string) error {
	units, err := h.FS.Resolve(desired.UnitDir)
	if err != nil {
		return err
	}
	err = errors.Join(
		h.post(guardSeen, nil),
		h.FS.Write(h.guardPath("steps"), 0o600, strings.NewReader(steps)),
		h.FS.Write(h.guardPath("armed"), 0o600, strings.NewReader("")),
		h.FS.Put(path.Join(units, guardUnit), hostfs.Entry{Type: hostfs.File, Mode: 0o644, Content: []byte(guardUnitText)}),
	)
	for _, wants := range guardWants {
		dir := path.Join(units, wants)
		err = errors.Join(err, h.FS.MakeDir(dir, 0o755), h.FS.Put(path.Join(dir, guardUnit), draft.Link("../"+guardUnit)))
	}
	if err != nil {
		return err
	}
	return h.FS.Write(h.guardPath(guardScript), 0o600, strings.NewReader(guardText))
}

// guardVerdict returns why the guard has put the old files back, or "" if it has not.
func (h *Host) guardVerdict() string {
	for _, state := range []string{"undoing", "undone"} {
		if cause, err := h.FS.ReadFile(h.guardPath(state)); err == nil && h.armed() {
			return cmp.Or(strings.TrimSpace(string(cause)), wentDown)
		}
	}
	return ""
}

// disarm takes the guard away, also what an interruption has left of it.
func (h *Host) disarm() error {
	if !h.FS.Exists(guardDir) {
		return nil
	}
	units, err := h.FS.Resolve(desired.UnitDir)
	if err = cmp.Or(err, h.FS.Put(h.guardPath(guardScript), hostfs.Entry{})); err != nil {
		return err
	}
	for _, wants := range guardWants {
		err = errors.Join(err, h.FS.Put(path.Join(units, wants, guardUnit), hostfs.Entry{}))
		if e, _ := h.FS.Stat(path.Join(units, wants)); e.Type == hostfs.Directory {
			_ = h.FS.Remove(path.Join(units, wants)) // it stays if it holds anything
		}
	}
	err = errors.Join(err, h.FS.Put(path.Join(units, guardUnit), hostfs.Entry{}))
	return errors.Join(err, h.FS.Remove(guardSeen), h.FS.RemoveAll(h.guardPath("")))
}
