package schedule

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// A Load is what a change asks of one group.
type Load struct {
	Group   *v1alpha1.ApplyGroup
	Cohorts []Cohort
}

// A Cohort is nodes that have one revision and want another, or the same.
type Cohort struct {
	From, To *changes.Outline
	Nodes    []string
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

// pace plays the rollout in rounds: all nodes go that the canaries allow, and then they soak.
func (l Load) pace() Pace {
	g := newGroup(l.Group)
	p := Pace{Group: g.name, Order: g.order, Paused: g.paused}
	if g.mode == v1alpha1.Observe {
		return p
	}
	var cohorts []*progress
	var queue []member
	size, past := 0, new(changes.History).Of(labels.Set{})
	for _, c := range l.Cohorts {
		cohort := &progress{Cohort: c, step: past.Step(c.From, c.To, nil)}
		cohorts, size = append(cohorts, cohort), size+len(c.Nodes)
		for _, name := range c.Nodes {
			if len(cohort.step.Changes) > 0 {
				queue = append(queue, member{name, cohort})
			}
		}
	}
	slices.SortFunc(queue, func(a, b member) int { return strings.Compare(a.name, b.name) })
	p.Nodes, p.Budget = len(queue), g.budgetFor(size)
	for len(queue) > 0 {
		waiting, canaries := round(g.trials.canary, cohorts, queue)
		if len(waiting) > 0 {
			p.Canaries += canaries
		}
		p.Waves += (len(queue) - len(waiting) + p.Budget - 1) / p.Budget
		p.Soak += g.soak
		queue = waiting
	}
	return p
}

// progress is how many of a cohort's nodes are done.
type progress struct {
	Cohort
	step *changes.Step
	done int
}

type member struct {
	name   string
	cohort *progress
}

// round lets the nodes go that need not wait for a canary. It returns the rest, and how many went as canaries.
func round(canary int, cohorts []*progress, queue []member) (waiting []member, canaries int) {
	t := trials{canary: canary}
	for _, c := range cohorts {
		t.want(c.step, len(c.Nodes)-c.done)
	}
	for _, c := range cohorts {
		t.addSoaked(c.From, noStep, len(c.Nodes)-c.done)
		t.addSoaked(c.To, c.step, c.done)
	}
	for _, m := range queue {
		v := t.judge(m.cohort.step, false)
		if v.awaited(false) != nil {
			waiting = append(waiting, m)
			continue
		}
		if v.holdsOthers() {
			canaries++
		}
		t.addTrying(m.name, m.cohort.step, false)
		m.cohort.done++
	}
	return waiting, canaries
}
