package draft

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A Plan holds all that is needed to carry a change out, and to undo it. It goes into the journal.
type Plan struct {
	Files        []FileChange  `json:"files,omitempty"`
	Values       []ValueChange `json:"values,omitempty"`
	Keys         []KeyChange   `json:"keys,omitempty"`
	Steps        []Step        `json:"steps,omitempty"`
	DaemonReload bool          `json:"daemonReload,omitempty"`
	Commands     []Command     `json:"commands,omitempty"`
	Restarts     []Restart     `json:"restarts,omitempty"`
	Reloads      []string      `json:"reloads,omitempty"`
	Expectations []Expectation `json:"expectations,omitempty"`
	// Needs is the plan's disruption, and NeededFor the first setting that needs as much.
	Needs     v1alpha1.Disruption `json:"needs,omitempty"`
	NeededFor string              `json:"neededFor,omitempty"`
	LeftOut   []string            `json:"leftOut,omitempty"`
	Warnings  []string            `json:"warnings,omitempty"`
	// Unmet is what the host will still lack of its state, until a person acts.
	Unmet []string `json:"unmet,omitempty"`
	// DrainFor is a setting that takes effect at once and needs a drain, even where a reboot is only staged.
	DrainFor string `json:"drainFor,omitempty"`
	// Unseen are the paths whose mode depends on a download that was not at hand. See ProtectDownloads.
	Unseen []string `json:"unseen,omitempty"`
	// Owned is what is owned once the plan is carried out.
	Owned Owned `json:"owned"`

	fs     *hostfs.FS
	stamps map[input]string
	until  time.Time
}

// A FileChange is one resolved path.
type FileChange struct {
	Path   string       `json:"path"`
	Before hostfs.Entry `json:"before"`
	After  hostfs.Entry `json:"after"`
	// First says that it is written before the Ground steps.
	First bool `json:"first,omitempty"`
	// Last says that only a boot reads it, and that what it says is set live: it waits for the proof of that.
	Last bool `json:"last,omitempty"`
	// Private says that one side holds a secret value.
	Private bool `json:"private,omitempty"`
}

// A KeyChange tells people what changes inside one of Files.
type KeyChange struct {
	File string `json:"file"`
	Name string `json:"name"`
}

// A ValueChange is one member of a family of Values.
type ValueChange struct {
	Family string `json:"family"`
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Release says that After is the original, which the host may no longer take.
	Release bool `json:"release,omitempty"`
	// Drift says that the value was wanted before and has been lost since. A new state tries to set
	// it again, but does not fail over what it did not break.
	Drift bool `json:"drift,omitempty"`
}

// A Command is shell text that runs after a setting changes (Do) or after that is undone (Undo).
type Command struct {
	For  string `json:"for"`
	Do   string `json:"do"`
	Undo string `json:"undo,omitempty"`
	// MayFail says that a failure of Do is only told of.
	MayFail bool `json:"mayFail,omitempty"`
}

// A Restart is that of one unit.
type Restart struct {
	Unit string `json:"unit"`
	// Always restarts the unit even if it is not running.
	Always bool `json:"always,omitempty"`
	// WasRunning is the state that a rollback returns the unit to.
	WasRunning bool `json:"wasRunning,omitempty"`
	// Clear lists files to remove while the unit is stopped, on the way back too.
	Clear []string `json:"clear,omitempty"`
}

// An Expectation is a note from a kind to itself.
type Expectation struct {
	Topic string `json:"topic"`
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

// Expected returns the expectations with a topic.
func (p *Plan) Expected(topic string) []Expectation {
	return slices.DeleteFunc(slices.Clone(p.Expectations), func(e Expectation) bool { return e.Topic != topic })
}

// kernelTopic is that of the settings that change which kernel boots.
const kernelTopic = "kernel"

// ChangesKernel reports whether a setting has called Draft.ChangesKernel.
func (p *Plan) ChangesKernel() bool { return len(p.Expected(kernelTopic)) > 0 }

// Restarted reports whether the plan restarts a unit.
func (p *Plan) Restarted(unit string) bool {
	return slices.ContainsFunc(p.Restarts, func(r Restart) bool { return r.Unit == unit })
}

// Empty reports whether the host matches already.
func (p *Plan) Empty() bool {
	return len(p.Files)+len(p.Values)+len(p.Steps) == 0 && p.Needs == v1alpha1.NoDisruption
}

// Stale reports, cheaply, whether anything has changed that a new plan was made from.
func (p *Plan) Stale() bool {
	for in, stamp := range p.stamps {
		if in.stamp(p.fs) != stamp {
			return true
		}
	}
	return !p.until.IsZero() && time.Now().After(p.until)
}

// Summary names what changes in a few words, with no content.
func (p *Plan) Summary() string {
	var names []string
	told := map[string]bool{}
	for _, k := range p.Keys {
		names, told[k.File] = append(names, k.Name), true
	}
	for _, f := range p.Files {
		told[path.Dir(f.Path)] = true // a folder that comes or goes with what is in it
	}
	for _, s := range p.Steps {
		if !slices.Contains(names, s.Name) {
			names = append(names, s.Name)
		}
	}
	for _, v := range p.Values {
		names = append(names, v.Family+" "+v.Name)
	}
	for _, f := range p.Files {
		if !told[f.Path] {
			names = append(names, f.Path)
		}
	}
	if len(names) == 0 {
		return p.NeededFor
	}
	return Few(names)
}

// Few joins the first names and counts the rest.
func Few(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}
