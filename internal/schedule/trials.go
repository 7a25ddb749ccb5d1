package schedule

import (
	"cmp"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// trials counts how far the changes that a group's nodes want have been tried in it.
//
// Each change needs its canaries. So does each edit, or one that gives every node a change of its
// own would make them all canaries at once.
type trials struct {
	canary int
	// soakedBefore tells of changes that soaked in the group on nodes that may be gone. It may be nil.
	soakedBefore func(changes.Change) bool

	byChange map[changes.Change]*count
	byEdit   map[int64]*count
	// removals holds the changes that take a setting away, by their ID.
	removals map[string]changes.Change
	verdicts map[question]*verdict
}

// count is of the nodes that want a change or an edit, that have soaked on it, and that are trying it.
type count struct {
	wanting, soaked, trying int
	// staged wait for a person's reboot. They are the canaries only of others that would.
	staged int
	// first is one of those that are trying it, or have staged it.
	first string
	// last keeps a node from counting twice for its steps.
	last trier
}

type trier struct {
	name   string
	staged bool
}

// want notes that some nodes want a step. All steps must be noted before any node is counted.
func (t *trials) want(step *changes.Step, nodes int) {
	if t.byChange == nil {
		t.byChange, t.byEdit, t.verdicts = map[changes.Change]*count{}, map[int64]*count{}, map[question]*verdict{}
		t.removals = map[string]changes.Change{}
	}
	for _, c := range step.Changes {
		if c.Value == changes.Absent && t.byChange[c.Change] == nil {
			t.removals[c.ID()] = c.Change
		}
		countOf(t.byChange, c.Change).wanting += nodes
	}
	for _, edit := range step.Edits {
		countOf(t.byEdit, edit).wanting += nodes
	}
}

func countOf[K comparable](counts map[K]*count, key K) *count {
	if counts[key] == nil {
		counts[key] = new(count)
	}
	return counts[key]
}

// addSoaked counts nodes that have soaked on a revision, and came to it by a step. Having a value
// proves it. Lacking one proves nothing about taking it away, so there the step counts.
func (t *trials) addSoaked(has *changes.Outline, took *changes.Step, nodes int) {
	for _, e := range has.Entries {
		if c := t.byChange[e.Change]; c != nil {
			c.soaked += nodes
		}
	}
	for _, made := range took.Changes {
		if made.Value != changes.Absent {
			continue
		}
		if c := t.byChange[made.Change]; c != nil {
			c.soaked += nodes
		}
	}
	for _, edit := range took.Edits {
		if c := t.byEdit[edit]; c != nil {
			c.soaked += nodes
		}
	}
}

// addUnsoaked counts nodes whose last step had no soak. Of its values they prove only those that
// have soaked in the group before.
func (t *trials) addUnsoaked(has *changes.Outline, took *changes.Step, nodes int) {
	t.addSoaked(has, noStep, nodes)
	for _, made := range took.Changes {
		if c := t.byChange[made.Change]; c != nil && made.Value != changes.Absent && !t.soakedBefore(made.Change) {
			c.soaked -= nodes
		}
	}
}

// addTrying counts a node that is taking a step, or soaking after it.
func (t *trials) addTrying(name string, step *changes.Step, staged bool) {
	for _, made := range step.Changes {
		t.byChange[made.Change].addTrying(name, staged)
	}
	for _, edit := range step.Edits {
		t.byEdit[edit].addTrying(name, staged)
	}
}

// addTryingRemovals counts a node for what its trial takes away and its step does not show: a value
// that it never soaked on is in no revision that the step goes by.
func (t *trials) addTryingRemovals(name string, trial *v1alpha1.Trial, staged bool) {
	if trial == nil {
		return
	}
	for _, id := range trial.Changes {
		if removal, wanted := t.removals[id]; wanted {
			t.byChange[removal].addTrying(name, staged)
		}
	}
	// The others of a trial's edits may be those of a soak that it cut short.
	if len(trial.Edits) > 0 {
		t.byEdit[trial.Edits[0]].addTrying(name, staged)
	}
}

func (c *count) addTrying(name string, staged bool) {
	if c == nil || c.last == (trier{name, staged}) {
		return
	}
	c.first, c.last = cmp.Or(c.first, name), trier{name, staged}
	if staged {
		c.staged++
	} else {
		c.trying++
	}
}

type question struct {
	step     *changes.Step
	newcomer bool
}

// A verdict says what is untried about a step.
type verdict struct {
	canary  int
	untried []changes.Made
	// open holds the counts, of changes and of edits, that lack soaked nodes.
	open []*count
}

var nothingUntried = new(verdict)

// judge takes a step that was noted by want, once all soaked nodes are counted. A newcomer may rely
// on nodes that have gone since, or a pool that scales from zero would have a canary each time.
func (t *trials) judge(step *changes.Step, newcomer bool) *verdict {
	if len(step.Changes) == 0 {
		return nothingUntried
	}
	if v := t.verdicts[question{step, newcomer}]; v != nil {
		return v
	}
	v, enough := &verdict{canary: t.canary}, max(t.canary, 1)
	var edits []int64
	for _, made := range step.Changes {
		c := t.byChange[made.Change]
		if c.soaked >= enough || newcomer && t.soakedBefore != nil && t.soakedBefore(made.Change) {
			continue
		}
		v.untried, v.open = append(v.untried, made), append(v.open, c)
		if !slices.Contains(edits, made.Edit) && t.byEdit[made.Edit].soaked < enough {
			edits, v.open = append(edits, made.Edit), append(v.open, t.byEdit[made.Edit])
		}
	}
	t.verdicts[question{step, newcomer}] = v
	return v
}

func (v *verdict) proven() bool { return len(v.untried) == 0 }

// awaited returns the count of something untried that has all the canaries it may have, or nil.
func (v *verdict) awaited(stages bool) *count {
	for _, c := range v.open {
		canaries := c.soaked + c.trying
		if stages {
			canaries += c.staged
		}
		if v.canary > 0 && canaries >= v.canary {
			return c
		}
	}
	return nil
}

// holdsOthers reports whether other nodes would wait for one that takes the step.
func (v *verdict) holdsOthers() bool {
	return v.canary > 0 && slices.ContainsFunc(v.open, func(c *count) bool { return c.wanting > 1 })
}
