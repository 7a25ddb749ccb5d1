package schedule

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

const (
	// mostNamed bounds the edits, and the changes, that one Trial names.
	mostNamed = 8
	// manyChanges is where a Trial stops naming a change that is one node's alone, to keep the ledger small.
	manyChanges = 100
)

// countTrials fills a group's trials from its nodes.
func (p *pass) countTrials(g *group) {
	wanted := map[*changes.Step]int{}
	for _, n := range g.nodes {
		if n.step != nil && len(n.step.Changes) > 0 {
			wanted[n.step]++
		}
		if n.step != nil && n.Unconfigured && n.LastGood != "" && n.LastGood != n.wanted {
			wanted[p.stepTo(n, n.LastGood)]++
		}
	}
	if len(wanted) == 0 {
		return
	}
	g.trials.soakedBefore = func(c changes.Change) bool { return p.History.SoakedIn(g.name, c) }
	for step, nodes := range wanted {
		g.trials.want(step, nodes)
	}

	soaked := map[way]int{}
	for _, n := range g.nodes {
		if n.plan.Soaked {
			soaked[p.wayOf(n)]++
		} else if step := p.trying(n); step != nil {
			g.trials.addTrying(n.Name, step, n.state == turn.Staged)
			if n.applied != n.given && n.record.Revision == n.given { // its last good revision may be older, or unknown
				g.trials.addTrying(n.Name, p.stepTo(n, n.given), n.state == turn.Staged)
			}
			g.trials.addTryingRemovals(n.Name, n.record.Trial, n.state == turn.Staged)
		}
	}
	for w, nodes := range soaked {
		if w.skipped {
			g.trials.addUnsoaked(w.has, w.took, nodes)
		} else {
			g.trials.addSoaked(w.has, w.took, nodes)
		}
	}
}

// A way is the revision that a soaked node has, and how it came to it.
type way struct {
	has  *changes.Outline
	took *changes.Step
	// skipped is set if no soak followed that step.
	skipped bool
}

func (p *pass) wayOf(n *node) way {
	switch has := p.outline(n.applied); n.Spec.Purpose {
	case v1alpha1.CatchUp: // its values had soaked, and it must stand in for those nodes when they go
		return way{has, noStep, false}
	case v1alpha1.GoBack:
		return way{has, p.took(n), true}
	default:
		return way{has, p.took(n), false}
	}
}

// trying returns the step that a node is taking or soaking after, if it can count as a canary.
func (p *pass) trying(n *node) *changes.Step {
	switch r := n.record; {
	case r == nil || r.Excused:
		return nil
	case r.Turn > n.Spec.Turn && r.Revision != "":
		return p.stepTo(n, r.Revision)
	case n.Spec.Revision == "" && n.Status.Found != nil: // its NodeConfig was rebuilt
		return p.stepTo(n, n.applied)
	case r.Turn > n.Spec.Turn: // its NodeConfig is stale, or gone or blank, which is also the first sign of a deleted Node
		return cmp.Or(n.step, noStep)
	default:
		return p.took(n)
	}
}

// trialOf names the changes of a step.
func (p *pass) trialOf(n *node, step *changes.Step) *v1alpha1.Trial {
	t := &v1alpha1.Trial{Began: metav1.NewTime(later(p.Now, n.Registered).Truncate(time.Second))}
	for _, made := range step.Changes[:min(len(step.Changes), mostNamed)] {
		t.Changes = append(t.Changes, made.ID())
	}
	t.Edits = step.Edits[:min(len(step.Edits), mostNamed)]
	return t
}

// newTrial says what the node's next turn tries out. It is nil if no soak is to follow.
func (p *pass) newTrial(n *node, purpose v1alpha1.Purpose) *v1alpha1.Trial {
	trials := &n.group.trials
	v := trials.judge(n.step, n.Unconfigured || p.isNewcomer(n))
	triesNothing := !owesSoak(purpose) && (purpose != v1alpha1.Join || v.proven())
	if triesNothing && !p.keepsUnsoaked(n) {
		return nil
	}
	tried := n.step.Changes
	isNew := n.fresh() || n.applied == p.Empty
	if isNew && !v.proven() {
		tried = v.untried // it takes every setting, and most have been on other nodes for long
	}
	var named changes.Step
	for _, made := range tried {
		c := trials.byChange[made.Change]
		if isNew || c.wanting+c.soaked > 1 || len(trials.byChange) < manyChanges {
			named.Changes = append(named.Changes, made)
		}
		named.Edits = append(named.Edits, made.Edit)
	}
	if n.record != nil && n.record.Trial != nil { // this turn cuts the soak of another short
		named.Edits = append(named.Edits, n.record.Trial.Edits...)
	}
	named.Edits = changes.NewestFirst(named.Edits)

	t := p.trialOf(n, &named)
	t.Canary = v.holdsOthers() || isNew && !v.proven() && trials.canary > 0
	return t
}

// keepsUnsoaked reports whether the node's next turn leaves it a value that it has not soaked on.
// A soak must then follow, whatever the turn is for, or the node would vouch for that value at once.
func (p *pass) keepsUnsoaked(n *node) bool {
	if n.Rollback || !n.fresh() && n.provenOnApplied() {
		return false
	}
	good, wanted := p.outline(n.Spec.PreviousRevision), p.outline(n.wanted)
	if n.fresh() { // what was found on the host is fit to go back to, but nobody has seen it soak
		good = p.outline(p.Empty)
	}
	return slices.ContainsFunc(slices.Concat(p.outline(n.applied).Entries, changes.Diff(good, p.outline(n.applied))), func(e changes.Entry) bool {
		if wanted.Value(e.Setting) != e.Value || p.History.SoakedIn(n.group.name, e.Change) {
			return false
		}
		// Its last good revision may be one that was found on it, so the rest of the group is asked too.
		others := n.group.trials.byChange[e.Change]
		return good.Value(e.Setting) != e.Value || others != nil && others.soaked == 0
	})
}
