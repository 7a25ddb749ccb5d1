package draft

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Stage is the place of a step in a transaction.
type Stage int

// The values of Stage. Within one, steps run in the order in which they were asked for.
const (
	// Ground steps come first. The host is then planned again, with what they have made.
	Ground Stage = iota
	// AfterFiles steps follow files and values, and come before commands and restarts.
	AfterFiles
	// AfterRestarts steps come last, on the way back too. A reboot takes their place.
	AfterRestarts
)

// An Action is an effect that is neither a file nor a value. Do and Undo may be repeated or cut
// short, and Undo may follow a Do that did nothing. Undo runs once the files are back, and may be nil.
type Action struct {
	// Name is the action's name in the journal.
	Name     string
	Stage    Stage
	Do, Undo Deed
	// OnlyMenu says that it changes nothing but the boot loader's entries, so that a boot of the old one has none of it.
	OnlyMenu bool
	// Rehearse, which may be nil, and Brings count only for the stage Ground.
	Rehearse DryRun
	Brings   Brings
}

// A Deed is one direction of an Action.
type Deed func(ctx context.Context, m *Machine, p *Plan, payload json.RawMessage) error

// With makes a Deed of a function that takes a payload of its own type.
func With[T any](do func(ctx context.Context, m *Machine, p *Plan, payload T) error) Deed {
	return func(ctx context.Context, m *Machine, p *Plan, raw json.RawMessage) error {
		var payload T
		if err := json.Unmarshal(raw, &payload); err != nil {
			return err
		}
		return do(ctx, m, p, payload)
	}
}

// A Step is one use of an Action.
type Step struct {
	// Verb and Name say what is done, as in "install" and "package chrony". They hold nothing secret.
	Verb string `json:"verb"`
	Name string `json:"name"`
	// Lasting says that Undo cannot take it all back.
	Lasting bool `json:"lasting,omitempty"`

	// The rest is filled in by Draft.Step.
	Action  string          `json:"action"`
	Stage   Stage           `json:"stage"`
	Payload json.RawMessage `json:"payload"`
	// Done marks a Ground step that an earlier plan of the transaction carried out.
	Done bool `json:"done,omitempty"`
}

func (s Step) repeats(done Step) bool {
	return done.Done && s.Action == done.Action && s.Verb == done.Verb && s.Name == done.Name
}

func (s Step) String() string { return s.Verb + " " + s.Name }

// Step has an action carried out with a payload, which goes into the journal. In a folder it is left out.
func (d *Draft) Step(action *Action, step Step, payload any, needs v1alpha1.Disruption) (err error) {
	if !d.Live {
		d.LeaveOut("%s", step)
		return nil
	}
	step.Action, step.Stage = action.Name, action.Stage
	if d.Grounded() && slices.ContainsFunc(d.first.Steps, step.repeats) {
		return nil
	}
	if step.Payload, err = json.Marshal(payload); err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	d.plan.Steps = append(d.plan.Steps, step)
	d.Need(needs, step.Name)
	return nil
}

// Provisional reports whether Ground steps are pending, so that the host may lack what they bring.
func (d *Draft) Provisional() bool { return d.plan.LaysGround() }

// Grounded reports whether this plan follows Ground steps of the same transaction. It sees the files
// that were put first as they were before, and drops a step that repeats one that is done.
func (d *Draft) Grounded() bool { return d.first != nil }

// LaysGround reports whether the plan has Ground steps that are not done.
func (p *Plan) LaysGround() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Stage == Ground && !s.Done })
}

// PutFirst has the changes at and beneath a path written before the Ground steps.
func (d *Draft) PutFirst(name string) { d.putFirst = append(d.putFirst, d.follow(name)) }

// PutLast has a live host get a boot file only once the values that it holds are proven.
func (d *Draft) PutLast(name string) { d.putLast = append(d.putLast, d.follow(name)) }

// markOrder takes in the folders that lead to the paths that come first.
func (d *Draft) markOrder() {
	for i, f := range d.plan.Files {
		d.plan.Files[i].Last = d.Live && slices.Contains(d.putLast, f.Path)
		done := d.Grounded() && slices.ContainsFunc(d.first.Files, func(was FileChange) bool { return was.Path == f.Path })
		d.plan.Files[i].First = done || slices.ContainsFunc(d.putFirst, func(name string) bool {
			return strings.HasPrefix(f.Path+"/", name+"/") || strings.HasPrefix(name, f.Path+"/")
		})
	}
}

// Noted returns a kind's notes from the last transaction, by name. They must not be changed. In a
// Grounded plan, a Ground action's topic, which is its Name, has the notes of the plan before.
func (d *Draft) Noted(topic string) map[string]string { return d.before.Notes[topic] }

// Note keeps a value for the next transaction.
func (d *Draft) Note(topic, name, value string) { d.plan.Note(topic, name, value) }

// Note is Draft.Note, for the result of an action.
func (p *Plan) Note(topic, name, value string) {
	p.Owned.Notes = withNote(p.Owned.Notes, topic, name, value)
}

// withNote adds to notes, which may be nil, and returns them.
func withNote(notes map[string]map[string]string, topic, name, value string) map[string]map[string]string {
	if notes == nil {
		notes = map[string]map[string]string{}
	}
	if notes[topic] == nil {
		notes[topic] = map[string]string{}
	}
	notes[topic][name] = value
	return notes
}

// Announce says that a live host would get an account, so that a folder need not refuse a file of it.
func (d *Draft) Announce(account string) { d.announced = append(d.announced, account) }

// Announced reports whether an account was announced.
func (d *Draft) Announced(account string) bool { return slices.Contains(d.announced, account) }

// Watch makes the plan stale when a path changes, or the names in a folder do.
func (d *Draft) Watch(name string) { d.disk.note(input{path: d.follow(name), listed: true}) }

// Until makes the plan stale at a time.
func (d *Draft) Until(t time.Time) {
	if d.plan.until.IsZero() || t.Before(d.plan.until) {
		d.plan.until = t
	}
}

// Replan returns the plan that follows first once its Ground steps are done. It holds all that
// first did, so that it alone can undo the transaction.
func Replan(ctx context.Context, m *Machine, kinds []Kind, base Base, want v1alpha1.NodeState, first *Plan) (*Plan, error) {
	d := newDraft(m, base, want)
	d.first = first
	for _, f := range first.Files {
		if f.First {
			d.disk.entries[f.Path] = f.Before
		}
	}
	d.before.Notes = map[string]map[string]string{}
	maps.Copy(d.before.Notes, base.Owned.Notes)
	for _, kind := range kinds {
		for _, action := range kind.Actions {
			if action.Stage == Ground {
				d.before.Notes[action.Name] = first.Owned.Notes[action.Name]
			}
		}
	}
	return d.plan, d.complete(ctx, kinds)
}

// carryOver adds what the first plan did, and what the kinds that laid the ground asked for: they
// now find the host as it should be, and would ask for nothing.
func (d *Draft) carryOver() {
	first, p := d.first, d.plan
	p.Steps = append(slices.DeleteFunc(slices.Clone(first.Steps), func(s Step) bool { return s.Stage != Ground }), p.Steps...)
	for _, r := range first.Restarts {
		d.Restart(r, first.NeededFor)
	}
	for _, unit := range first.Reloads {
		d.Reload(unit, first.NeededFor)
	}
	for _, c := range first.Commands {
		d.Command(c)
	}
	for _, e := range first.Expectations {
		d.Expect(e.Topic, e.Name, e.Value)
	}
	for _, text := range first.LeftOut {
		d.LeaveOut("%s", text)
	}
	d.Need(first.Needs, first.NeededFor)
	p.DrainFor = cmp.Or(first.DrainFor, p.DrainFor)
}
