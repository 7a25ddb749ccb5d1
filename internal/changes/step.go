package changes

import (
	"slices"
	"time"
)

// A Step is the changes that take a node from one revision to another. It is shared, so do not change it.
type Step struct {
	Changes []Made
	// Edits made those changes, the newest first.
	Edits []int64
	// Etcd is set if the step can restart etcd.
	Etcd bool
	// TakesAway is set if a value that the node has is removed or replaced.
	TakesAway bool
	// ByLabels is set if it loses a value that Git still gives to others, and no commit on its way explains that.
	ByLabels bool

	// Returns is set if every setting goes back to a value that it had.
	Returns bool
	// LeftAt is the earliest time at which one of those values was left, of the times that are known.
	// Undated is set if one is known only from the node's last good revision.
	LeftAt  time.Time
	Undated bool
	// Unproven is set if one of them was overtaken by a new value before it had finished rolling out.
	Unproven bool
}

// Made is a change, with the edit that made it for the node. That is 0 if none did.
type Made struct {
	Change
	Edit int64
}

// Step judges the way between two revisions. lastGood is the last one that was good on the node
// itself, or nil.
func (p *Past) Step(from, to, lastGood *Outline) *Step {
	key := [3]*Outline{from, to, lastGood}
	if p.steps[key] != nil {
		return p.steps[key]
	}
	diff := Diff(from, to)
	s := &Step{Changes: make([]Made, len(diff)), Returns: len(diff) > 0}
	for i, e := range diff {
		tenures, had := p.tenures(e.Setting), from.Value(e.Setting)
		s.Changes[i] = Made{e.Change, madeBy(tenures, e.Value)}
		s.Edits = append(s.Edits, s.Changes[i].Edit)
		s.Etcd = s.Etcd || e.Etcd
		s.TakesAway = s.TakesAway || had != Absent
		s.ByLabels = s.ByLabels || p.isOthers(tenures, Change{e.Setting, had})
		if s.Returns {
			p.judgeReturn(s, tenures, had, e.Change, lastGood)
		}
	}
	s.Edits = NewestFirst(s.Edits)
	if p.steps == nil {
		p.steps = map[[3]*Outline]*Step{}
	}
	p.steps[key] = s
	return s
}

// NewestFirst takes over edits, and returns each once, in a slice that holds on to no more memory than that.
func NewestFirst(edits []int64) []int64 {
	slices.Sort(edits)
	slices.Reverse(edits)
	return slices.Clone(slices.Compact(edits))
}

// lastWith returns the place of the latest tenure of a value, or -1.
func lastWith(tenures []tenure, value uint64) int {
	for i, t := range slices.Backward(tenures) {
		if t.value == value {
			return i
		}
	}
	return -1
}

func isLayered(t tenure) bool { return t.layered }

func madeBy(tenures []tenure, value uint64) int64 {
	if i := lastWith(tenures, value); i >= 0 {
		return tenures[i].edit
	}
	return tenures[len(tenures)-1].edit
}

// isOthers reports whether a value is one that Git gave to other nodes, so that no edit which is
// still rolling out takes it from these.
func (p *Past) isOthers(tenures []tenure, c Change) bool {
	if c.Value == Absent || slices.ContainsFunc(tenures, isLayered) {
		return false
	}
	x, last := p.history.index(), len(tenures)-1
	switch i := lastWith(tenures, c.Value); i {
	case -1:
		return len(x.byChange[c]) > 0 || x.standing[c.Setting] && tenures[last].value == Absent
	case last:
		return false
	default:
		return x.standing[c.Setting] && p.history.Edit(tenures[i+1].edit).ProvenAt != 0
	}
}

// judgeReturn adds one change to what a step says of going back.
func (p *Past) judgeReturn(s *Step, tenures []tenure, had uint64, c Change, lastGood *Outline) {
	goodOnNode := lastGood != nil && lastGood.Value(c.Setting) == c.Value
	leftAt, proven := p.leftAt(tenures, had, c.Value, goodOnNode)
	s.Unproven = s.Unproven || leftAt != 0 && !proven
	switch {
	case leftAt < undated && goodOnNode:
		s.Undated = true
	case leftAt == 0:
		s.Returns = false
	case s.LeftAt.IsZero() || leftAt < s.LeftAt.UnixMilli():
		s.LeftAt = time.UnixMilli(leftAt)
	}
}

// leftAt returns the edit that took a setting from the value to which Git has now returned it,
// and on its way to the value that the node has. It is 0 if there was no such way, or if that value was
// itself reverted before it had rolled out.
func (p *Past) leftAt(tenures []tenure, had, wanted uint64, goodOnNode bool) (edit int64, proven bool) {
	now, earlier := tenures[len(tenures)-1], tenures[:len(tenures)-1]
	if now.value != wanted && !now.layered {
		return 0, false
	}
	present := lastWith(earlier, had)
	if present < 0 && slices.ContainsFunc(tenures, isLayered) {
		present = len(earlier) - 1
	}
	for i := present - 1; i >= 0; i-- {
		if tenures[i].value != now.value {
			continue
		}
		if goodOnNode || p.wasGood(tenures, i) {
			return tenures[i+1].edit, true
		}
		if reverted := lastWith(tenures[:i], tenures[i+1].value) >= 0; !reverted {
			edit = tenures[i+1].edit
		}
	}
	return edit, false
}
