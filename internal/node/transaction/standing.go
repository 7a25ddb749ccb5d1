package transaction

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// standingConditions leave a transaction's trial to its own guard, which so takes the first blame.
// They also pass over a boot in which a person asks for a shell.
const standingConditions = `After=nodeseal-guard.service
ConditionPathExists=!/etc/nodeseal-guard/armed
ConditionKernelCommandLine=!single
ConditionKernelCommandLine=!rescue
ConditionKernelCommandLine=!emergency
ConditionKernelCommandLine=!systemd.unit=rescue.target
ConditionKernelCommandLine=!systemd.unit=emergency.target
`

// standing returns the guard over what was committed with no reboot, and has yet to meet one. It holds
// the versions that have last booted, each with a file of the steps that put it back.
func (h *Host) standing() guard {
	return guard{Host: h, name: "nodeseal-guard-next", conditions: standingConditions}
}

// The endings of those files, in the order in which they run. Each begins with its path or unit in a comment.
const (
	disableStep = ".disable"
	fileStep    = ".file"
	enableStep  = ".enable"
)

var stepEndings = []string{disableStep, fileStep, enableStep}

const standingSteps = `for step in "$dir"/*` + disableStep + ` "$dir"/*` + fileStep + ` "$dir"/*` + enableStep + `; do
    [ ! -e "$step" ] || . "$step"
  done`

var (
	// readEarly matches the paths that a boot reads before the boot unit has run.
	readEarly = regexp.MustCompile(`^/etc/(fstab|crypttab|veritytab|modules|sysctl\.conf|selinux/config|ld\.so\..*)$` +
		`|^(/etc|/lib|/usr/lib|/usr/local/lib)/(systemd|udev|sysctl\.d|modprobe\.d|modules-load\.d|tmpfiles\.d)/.`)
	// nodeService matches the units that start after it, and that a restart has proven.
	nodeService = regexp.MustCompile(`/(kubelet|containerd)\.service`)
)

func stopsBoot(f draft.FileChange) bool {
	if f.Before.Type == hostfs.Directory || f.After.Type == hostfs.Directory {
		return false
	}
	return readEarly.MatchString(f.Path) && !nodeService.MatchString(f.Path)
}

// standOver follows the proof of the open plan. It leaves the standing guard over what a boot has not tried.
func (h *Host) standOver(j *journal) error {
	tx, g := j.Open, h.standing()
	if tx.Rebooted {
		return g.disarm()
	} else if tx.Request.Repair {
		return nil
	}
	owns := func(name string) bool {
		_, whole := tx.Plan.Owned.Paths[name]
		_, attributes := tx.Plan.Owned.Attributes[name]
		_, unit := tx.Plan.Owned.Values[enablement][name]
		return whole || attributes || unit
	}
	// What has gone back to its original is the host's own again.
	for _, name := range g.names() {
		if !owns(name) {
			if err := g.forget(name); err != nil {
				return err
			}
		}
	}
	known := g.names()
	isNews := func(name string) bool { return owns(name) && !slices.Contains(known, name) }
	files := slices.DeleteFunc(g.reachable(j), func(f draft.FileChange) bool { return !stopsBoot(f) || !isNews(f.Path) })
	units := slices.DeleteFunc(enablements(tx.Plan), func(v draft.ValueChange) bool { return !isNews(v.Name) })
	switch {
	case len(files)+len(units) > 0:
		return g.add(files, units)
	case len(known) == 0:
		return g.disarm()
	}
	return nil
}

func (g guard) add(files []draft.FileChange, units []draft.ValueChange) error {
	if err := g.open(); err != nil {
		return err
	}
	err := g.write("ticket", "")
	note := func(name, ending string, steps ...string) error {
		return g.write(copyName(name)+ending, fmt.Sprintf("# %q\n%s\n", name, strings.Join(steps, "\n")))
	}
	for _, f := range files {
		if err = errors.Join(err, g.keep(f)); err == nil {
			err = note(f.Path, fileStep, putSteps(f)...)
		}
	}
	for _, v := range units {
		err = errors.Join(err, note(v.Name, "."+strings.TrimSuffix(v.Before, "d"), unitStep(v)))
	}
	if err != nil {
		return err
	}
	return g.install(fmt.Sprintf(stepsText, standingSteps, true))
}

// names returns the paths and units that the standing guard stands over.
func (g guard) names() (names []string) {
	if !g.has(guardScript) {
		return nil
	}
	files, _ := g.FS.List(g.at("")) // the script would find none either
	for _, file := range files {
		if slices.Contains(stepEndings, path.Ext(file)) {
			text, _ := g.FS.ReadFile(g.at(file))
			var name string
			if _, err := fmt.Sscanf(string(text), "# %q", &name); err == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func (g guard) forget(name string) (err error) {
	for _, ending := range append(slices.Clone(stepEndings), "") {
		err = errors.Join(err, g.FS.Put(g.at(copyName(name)+ending), hostfs.Entry{}))
	}
	return err
}

// dismissStanding takes the standing guard away in the boot that it has given to the new files.
// It needs no journal, lest a damaged one have the guard reboot a node that is up.
func (h *Host) dismissStanding() error {
	if g := h.standing(); g.verdict() == "" && !g.has("ticket") {
		return g.disarm()
	}
	return nil
}

// A failedStart is a boot that the standing guard has undone.
type failedStart struct {
	Cause string `json:"cause"`
	// Names are the paths and units that it put back.
	Names []string `json:"names"`
}

// noteFailedStart has the journal agree with what the standing guard has done, if anything.
func (h *Host) noteFailedStart(j *journal) error {
	g := h.standing()
	if g.verdict() == "" {
		return nil
	}
	failed := &failedStart{Cause: g.verdict(), Names: g.names()}
	if j.FailedStart != nil {
		failed.Names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(failed.Names, j.FailedStart.Names))))
	}
	j.FailedStart = failed
	if j.Open != nil && j.Open.Plan != nil { // its rollback must not bring them again
		p := j.Open.Plan
		p.Files = slices.DeleteFunc(p.Files, func(f draft.FileChange) bool { return slices.Contains(failed.Names, f.Path) })
		p.Values = slices.DeleteFunc(p.Values, failed.hasUnit)
	}
	if err := h.save(j); err != nil {
		return err
	}
	return g.disarm()
}

func (f *failedStart) hasUnit(v draft.ValueChange) bool {
	return v.Family == enablement && slices.Contains(f.Names, v.Name)
}

// changedBy returns those of the names that a plan changes. A failedStart that is nil has none.
func (f *failedStart) changedBy(p *draft.Plan) (names []string) {
	if f == nil {
		return nil
	}
	for _, file := range p.Files {
		if slices.Contains(f.Names, file.Path) {
			names = append(names, file.Path)
		}
	}
	for _, v := range p.Values {
		if f.hasUnit(v) {
			names = append(names, v.Name)
		}
	}
	return names
}

// askForTrial lets what a boot has failed with return only by a reboot, which either clears it or fails the revision.
func (f *failedStart) askForTrial(p *draft.Plan) {
	if names := f.changedBy(p); len(names) > 0 {
		p.Needs, p.NeededFor = v1alpha1.Reboot, draft.Few(names)+", with which a boot failed,"
		p.Warnings = append(p.Warnings, fmt.Sprintf("a boot failed with %s, which went back: %s", draft.Few(names), f.Cause))
	}
}
