package transaction

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A Report is a plan as people read it.
type Report struct {
	Changes []Change `json:"changes"`
	// LeftOut is what is not done because the host is a folder, or the user is not root.
	LeftOut []string `json:"leftOut"`
	// Warnings tell of what is wrong with the host, and that no transaction will mend.
	Warnings []string `json:"warnings,omitempty"`
	// Unmet is what the host still lacks of its state, until a person acts.
	Unmet []string `json:"unmet,omitempty"`
}

// A Change is one thing that is done.
type Change struct {
	// Action is create, change, remove, set, run, restart, reload, reboot, or the verb of a step.
	Action string `json:"action"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	Diff   string `json:"diff,omitempty"`
}

// Describe returns the report of a plan. Diffs never show a file that is not readable by all.
func Describe(p *draft.Plan, diffs bool) Report {
	r := Report{Changes: []Change{}, LeftOut: append([]string{}, p.LeftOut...), Warnings: p.Warnings, Unmet: p.Unmet}
	for _, f := range p.Files {
		if diffs {
			f = p.WithBodies(f)
		}
		r.Changes = append(r.Changes, describeFile(f, diffs))
	}
	add := func(action, name, detail string) {
		r.Changes = append(r.Changes, Change{Action: action, Name: name, Detail: detail})
	}
	for _, v := range p.Values {
		add("set", v.Family+" "+v.Name, v.Before+" -> "+v.After)
	}
	for _, s := range p.Steps {
		add(s.Verb, s.Name, map[bool]string{true: "cannot be undone"}[s.Lasting])
	}
	for _, c := range p.Commands {
		add("run", "command of "+c.For, "cannot be undone")
	}
	if p.Needs == v1alpha1.Reboot {
		add("reboot", "the host", "for "+p.NeededFor)
		return r
	}
	for _, unit := range restarted(p) {
		add("restart", unit, "")
	}
	for _, unit := range p.Reloads {
		add("reload", unit, "")
	}
	return r
}

func restarted(p *draft.Plan) (units []string) {
	for _, r := range p.Restarts {
		if r.Always || r.WasRunning {
			units = append(units, r.Unit)
		}
	}
	return units
}

func describeFile(f draft.FileChange, diffs bool) Change {
	c := Change{Action: "change", Name: f.Path}
	var details []string
	switch {
	case f.After.Type == hostfs.Absent:
		c.Action = "remove"
	case f.Before.Type == hostfs.Absent:
		c.Action = "create"
	case f.Before.Type == f.After.Type:
		if f.Before.Mode != f.After.Mode {
			details = append(details, fmt.Sprintf("mode %04o -> %04o", f.Before.Mode, f.After.Mode))
		}
		if f.Before.UID != f.After.UID || f.Before.GID != f.After.GID {
			details = append(details, fmt.Sprintf("owner %d:%d -> %d:%d", f.Before.UID, f.Before.GID, f.After.UID, f.After.GID))
		}
	}
	if cmp.Or(f.After.Type, f.Before.Type) == hostfs.Directory {
		c.Name += "/"
	}
	if f.After.Type == hostfs.Symlink {
		details = append(details, "link to "+f.After.Target)
	}
	sides := []hostfs.Entry{f.Before, f.After}
	switch before, after := string(f.Before.Content), string(f.After.Content); {
	case !diffs || f.Before.SameBody(f.After) || before+after+f.Before.Blob+f.After.Blob == "":
	case f.Private || slices.ContainsFunc(sides, isPrivate):
		details = append(details, "private content")
	case f.Before.Blob+f.After.Blob != "" || !utf8.ValidString(before+after) || strings.ContainsRune(before+after, 0):
		details = append(details, "binary content")
	default:
		c.Diff = udiff.Unified("a"+f.Path, "b"+f.Path, desired.Mask(before), desired.Mask(after))
	}
	c.Detail = strings.Join(details, ", ")
	return c
}

func isPrivate(e hostfs.Entry) bool {
	if e.Type != hostfs.File {
		return false
	}
	return e.Mode&0o004 == 0 || desired.HoldsCredential(e.Content)
}

// done says in one line what a committed plan did.
func (h *Host) done(p *draft.Plan) string {
	if h.Live && len(p.LeftOut) > 0 { // in a folder that is the rule, and the report lists it
		return did(p) + "; " + strings.Join(p.LeftOut, "; ")
	}
	return did(p)
}

func did(p *draft.Plan) string {
	if p.Empty() {
		return "the host matched already"
	}
	text := "changed " + p.Summary()
	if p.Needs == v1alpha1.Reboot {
		return text + "; rebooted"
	}
	if units := restarted(p); len(units) > 0 {
		text += "; restarted " + strings.ReplaceAll(draft.Few(units), ".service", "")
	}
	return text
}

// Line makes text fit for a condition's message: one line of bounded length.
func Line(text string) string {
	const most = 400
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return string(runes)
}
