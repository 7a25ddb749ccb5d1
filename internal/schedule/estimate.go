package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Load is what a change asks of one group.
type Load struct {
	Group *v1alpha1.ApplyGroup
	// Changing and Settled count the group's nodes by target revision: those that must take a turn,
	// and those that have it already.
	Changing, Settled map[string]int
}

// A Pace is how a group takes a change when no node is down or held, and none fails.
type Pace struct {
	Group string
	Order int32
	// Nodes take a turn, Canaries of them ahead of the rest, and Budget at a time.
	Nodes, Canaries, Budget int
	// Waves counts the rounds of turns, those of the canaries included.
	Waves int
	// Soak is the time spent soaking: after the canaries, and after the last wave.
	Soak   time.Duration
	Paused bool
}

// Estimate returns the pace of each group that has turns to give, in the order of rollout, and the
// least time that all of it takes, which is that of a rollout whose turns take none.
func Estimate(loads []Load) (paces []Pace, least time.Duration) {
	longest := map[int32]time.Duration{}
	for _, load := range loads {
		if pace := load.pace(); pace.Nodes > 0 {
			paces = append(paces, pace)
			longest[pace.Order] = max(longest[pace.Order], pace.Soak)
		}
	}
	for _, soak := range longest {
		least += soak
	}
	slices.SortFunc(paces, func(a, b Pace) int { return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Group, b.Group)) })
	return paces, least
}

func (l Load) pace() Pace {
	g := newGroup(l.Group)
	p := Pace{Group: g.name, Order: g.order, Soak: g.soak, Paused: g.paused}
	if g.mode == v1alpha1.Observe {
		return p
	}
	size := 0
	for _, n := range l.Settled {
		size += n
	}
	// Each revision has canaries of its own. Where they are all of its nodes, no one waits for them.
	first := 0
	for revision, n := range l.Changing {
		size, p.Nodes = size+n, p.Nodes+n
		if canaries := g.canary - l.Settled[revision]; canaries > 0 && canaries < n {
			p.Canaries, first = p.Canaries+canaries, first+canaries
		} else {
			first += n
		}
	}
	g.nodes = make([]*node, size)
	p.Budget = g.budget()
	waves := func(n int) int { return (n + p.Budget - 1) / p.Budget }
	p.Waves = waves(first) + waves(p.Nodes-first)
	if p.Canaries > 0 {
		p.Soak += g.soak
	}
	return p
}
