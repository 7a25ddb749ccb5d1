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

// A guard undoes unproven files in a boot that may never get as far as this program. It is a shell
// script, a unit and the old files, all on the root file system.
type guard struct {
	*Host
	// name is that of its unit, its folder in /etc, and its mark in /run. The mark keeps the unit from
	// starting in the boot that armed it, or twice in another.
	name string
	// conditions are more lines for its unit.
	conditions string
}

// guard returns the one over the open transaction.
func (h *Host) guard() guard { return guard{Host: h, name: "nodeseal-guard"} }

const (
	guardScript = "guard"
	// mostGuarded bounds an old file of which a guard gets a copy. No early boot depends on a larger one.
	mostGuarded = 32 << 20
)

//go:embed guard.sh
var guardText string

// guardWants covers a boot that makes straight for emergency mode too.
var guardWants = []string{"sysinit.target.wants", "emergency.target.wants"}

const guardUnitText = `# Written by Nodeseal, for as long as a change has not been seen to boot.
[Unit]
Description=Give Nodeseal's change one boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=/etc/%[1]s/guard
ConditionPathExists=!/run/%[1]s
After=systemd-fsck-root.service
Before=systemd-remount-fs.service local-fs-pre.target systemd-sysctl.service systemd-modules-load.service
Before=systemd-udevd.service systemd-udev-trigger.service systemd-tmpfiles-setup-dev.service sysinit.target shutdown.target
Conflicts=shutdown.target
%[2]s
[Service]
ExecStartPre=/bin/sh /etc/%[1]s/guard start
ExecStart=/bin/sh /etc/%[1]s/guard watch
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

// enablement is the family of values that says whether a unit starts at boot, the only one that outlasts a boot.
const enablement = "start at boot of"

func enablements(p *draft.Plan) []draft.ValueChange {
	return slices.DeleteFunc(slices.Clone(p.Values), func(v draft.ValueChange) bool { return v.Family != enablement })
}

// stepsText is what a guard's script needs to know of its change.
const stepsText = `steps() {
  %s
}
systemd_has_read_them() { %t; }
`

// guardSteps returns the shell commands that undo a plan.
func guardSteps(files []draft.FileChange, values []draft.ValueChange) string {
	var disable, put, enable []string
	for _, v := range values {
		if v.Before == "enabled" {
			enable = append(enable, unitStep(v))
		} else {
			disable = append(disable, unitStep(v))
		}
	}
	read := len(values) > 0
	for _, f := range slices.Backward(files) {
		put = append(put, putSteps(f)...)
		read = read || readBySystemd(f.Path)
	}
	steps := strings.Join(slices.Concat([]string{":"}, disable, put, enable), "\n  ")
	return fmt.Sprintf(stepsText, steps, read)
}

func unitStep(v draft.ValueChange) string {
	return "unit " + strings.TrimSuffix(v.Before, "d") + " " + quote(v.Name)
}

func putSteps(f draft.FileChange) (steps []string) {
	name, old := quote(f.Path), f.Before
	switch {
	case old.Type == hostfs.Absent:
		return []string{"remove " + name}
	case copied(old):
		return []string{"put " + copyName(f.Path) + " " + name}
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

func copyName(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// at returns the resolved path of one of the guard's files.
func (g guard) at(file string) string {
	dir, _ := g.FS.Resolve("/etc/" + g.name)
	return path.Join(cmp.Or(dir, "/etc/"+g.name), file)
}

func (g guard) has(file string) bool { return g.FS.Exists(g.at(file)) }

func (g guard) write(file, text string) error {
	return g.FS.Write(g.at(file), 0o600, strings.NewReader(text))
}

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

// reachable returns those of the open plan's files that a guard can put back.
func (g guard) reachable(j *journal) []draft.FileChange {
	root := g.device(g.at(""))
	return slices.DeleteFunc(slices.Clone(j.Open.Plan.Files), func(f draft.FileChange) bool {
		return !j.guards(f) || g.device(f.Path) != root || g.FS.Size(f.Before) > mostGuarded
	})
}

// arm sets the guard over the open plan, if a boot can read any of it. It can be repeated for a later plan.
func (g guard) arm(j *journal) error {
	files, values := g.reachable(j), enablements(j.Open.Plan)
	if len(files)+len(values) == 0 && !reboots(j.Open.Plan) {
		return nil
	}
	if err := g.open(); err != nil {
		return err
	}
	for _, f := range files {
		if err := g.keep(f); err != nil {
			return err
		}
	}
	return g.install(guardSteps(files, values))
}

// open makes the folder anew, unless the guard stands already.
func (g guard) open() error {
	if g.has(guardScript) && g.verdict() == "" {
		return nil
	}
	return errors.Join(g.disarm(), g.FS.MakeDir(g.at(""), 0o700))
}

func (g guard) keep(f draft.FileChange) error {
	if !copied(f.Before) {
		return nil
	}
	return g.FS.Put(g.at(copyName(f.Path)), f.Before)
}

// install writes the script last, since the unit does nothing without it.
func (g guard) install(steps string) error {
	units, err := g.FS.Resolve(desired.UnitDir)
	if err != nil {
		return err
	}
	unit, text := g.name+".service", fmt.Appendf(nil, guardUnitText, g.name, g.conditions)
	err = errors.Join(
		g.post("/run/"+g.name, nil), g.write("steps", steps), g.write("armed", ""),
		g.FS.Put(path.Join(units, unit), hostfs.Entry{Type: hostfs.File, Mode: 0o644, Content: text}),
	)
	for _, wants := range guardWants {
		dir := path.Join(units, wants)
		err = errors.Join(err, g.FS.MakeDir(dir, 0o755), g.FS.Put(path.Join(dir, unit), draft.Link("../"+unit)))
	}
	if err != nil {
		return err
	}
	return g.write(guardScript, guardText)
}

// verdict returns why the guard has put the old files back, or "" if it has not.
func (g guard) verdict() string {
	for _, state := range []string{"undoing", "undone"} {
		if cause, err := g.FS.ReadFile(g.at(state)); err == nil && g.has(guardScript) {
			return cmp.Or(strings.TrimSpace(string(cause)), wentDown)
		}
	}
	return ""
}

// disarm takes the guard away, also what an interruption has left of it.
func (g guard) disarm() error {
	if !g.has("") {
		return nil
	}
	units, err := g.FS.Resolve(desired.UnitDir)
	if err = cmp.Or(err, g.FS.Put(g.at(guardScript), hostfs.Entry{})); err != nil {
		return err
	}
	unit := g.name + ".service"
	for _, wants := range guardWants {
		dir := path.Join(units, wants)
		err = errors.Join(err, g.FS.Put(path.Join(dir, unit), hostfs.Entry{}))
		if e, _ := g.FS.Stat(dir); e.Type == hostfs.Directory {
			_ = g.FS.Remove(dir) // it stays if it holds anything
		}
	}
	err = errors.Join(err, g.FS.Put(path.Join(units, unit), hostfs.Entry{}))
	return errors.Join(err, g.FS.Remove("/run/"+g.name), g.FS.RemoveAll(g.at("")))
}
