package schedule

import (
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// mostVanished bounds the vanished nodes that a group remembers. It is a fifth of the largest cluster.
const mostVanished = 1000

// gaveNotice reports whether the node that had a trial was seen to give notice. The trial may be nil.
func (p *pass) gaveNotice(name string, t *v1alpha1.Trial) bool {
	registered, gave := p.GaveNotice[name]
	return gave && (t == nil || !registered.After(t.Began.Time))
}

// noteDeletedInTurn takes the record of a node that is gone.
func (p *pass) noteDeletedInTurn(g *group, r *turn.Record) {
	state := r.State
	if state == "" {
		state = turn.Applying // the NodeConfig that could tell went with its Node
	}
	if r.Trial == nil || r.Excused || p.gaveNotice(r.Node, r.Trial) || !state.Allows(turn.Delete) {
		return
	}
	p.noteVanished(g, r.Node, r.Turn, r.Trial)
}

// noteDeletedWithMark takes a mark of a node that is gone.
func (p *pass) noteDeletedWithMark(g *group, m v1alpha1.Mark) {
	switch {
	case g.retries(m.Node, nil):
	case m.Trial == nil && (m.Kind == v1alpha1.DownInSoak || m.Kind == v1alpha1.Vanished):
		// Such a mark from a release with no trials halts the rollout for as long as its revision is to come.
		lacks := func(n *node) bool { return n.Frozen != "" || n.Target == m.Revision && n.Status.Revision != m.Revision }
		if m.Kind, m.Halts = v1alpha1.Vanished, true; slices.ContainsFunc(g.nodes, lacks) {
			g.vanished = append(g.vanished, m)
		}
	case m.Kind == v1alpha1.Vanished:
		if m.Trial = p.stillSuspect(m.Trial); m.Trial != nil && (m.Halts || p.isFuture(m.Trial.Began.Add(recently))) {
			g.vanished = append(g.vanished, m)
		}
	case turn.IsFailure(m.Kind) && m.Trial != nil && !p.gaveNotice(m.Node, m.Trial):
		p.noteVanished(g, m.Node, m.Turn, m.Trial)
	}
}

func (p *pass) noteVanished(g *group, name string, number int64, t *v1alpha1.Trial) {
	// While one group hands a turn over to another, both store it, and the heir may have begun its soak since.
	same := func(m v1alpha1.Mark) bool {
		return m.Node == name && m.Turn == number && !began(m).Before(t.Began.Time)
	}
	if slices.ContainsFunc(p.groups, func(other *group) bool { return slices.ContainsFunc(other.vanished, same) }) {
		return
	}
	if t = p.stillSuspect(t); t != nil && !g.retries(name, nil) {
		g.vanished = append(g.vanished, v1alpha1.Mark{Node: name, Turn: number, Kind: v1alpha1.Vanished, Trial: t})
		g.justVanished = append(g.justVanished, t)
	}
}

// stillSuspect returns a trial less the edits that have been amended since, which may be the fix.
// It is nil once all have been, or one was reverted. It returns t itself if none has.
func (p *pass) stillSuspect(t *v1alpha1.Trial) *v1alpha1.Trial {
	since := t.Began.Add(time.Second).UnixMilli() // it is cut to whole seconds
	var suspects []int64
	for _, edit := range t.Edits {
		if p.History.AmendedAt(edit) < since {
			suspects = append(suspects, edit)
		} else if sequel := p.sequel(edit); sequel.UndoneAt >= since {
			return nil
		} else if sequel.AmendedAt < since {
			suspects = append(suspects, edit)
		}
	}
	switch len(suspects) {
	case len(t.Edits):
		return t
	case 0:
		return nil
	default:
		return &v1alpha1.Trial{Began: t.Began, Edits: suspects, Changes: t.Changes, Canary: t.Canary}
	}
}

// sequel says what became of an edit on the nodes that are left. So deleting the object of a host
// that is gone, or adding one for a new host, amends nothing.
func (p *pass) sequel(edit int64) changes.Sequel {
	all, known := p.sequels[edit]
	if known {
		return all
	}
	for i := range p.Nodes {
		s := p.Nodes[i].Past.Sequel(edit)
		all = changes.Sequel{Changed: all.Changed || s.Changed, AmendedAt: max(all.AmendedAt, s.AmendedAt), UndoneAt: max(all.UndoneAt, s.UndoneAt)}
	}
	if !all.Changed {
		all.AmendedAt = p.History.RevaluedAt(edit) // its nodes may be here still, in a group with a new name
	}
	if p.sequels == nil {
		p.sequels = map[int64]changes.Sequel{}
	}
	p.sequels[edit] = all
	return all
}

func began(m v1alpha1.Mark) time.Time {
	if m.Trial == nil {
		return time.Time{}
	}
	return m.Trial.Began.Time
}

// noteSoaked ends the row of vanished canaries of the changes that have now soaked.
func (g *group) noteSoaked(t *v1alpha1.Trial) {
	for i, m := range g.vanished {
		if t == nil || m.Halts || m.Trial == nil || !m.Trial.Canary || !overlap(m.Trial.Changes, t.Changes) {
			continue
		}
		g.vanished[i].Trial = m.Trial.DeepCopy()
		g.vanished[i].Trial.Canary = false
	}
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(x T) bool { return slices.Contains(b, x) })
}

// countVanished decides, as each node vanishes, whether too many have. The answer is stored: a
// fleet that later grows or shrinks neither lifts a halt nor makes one.
func (p *pass) countVanished() {
	for _, g := range p.groups {
		for _, t := range g.justVanished {
			if t.Canary {
				inARow := vanishedWith([]*group{g}, func(other *v1alpha1.Trial) bool { return other.Canary && overlap(other.Edits, t.Edits) })
				haltBy(inARow, 0)
			}
			for _, edit := range t.Edits {
				if marks := vanishedWith(p.groups, func(other *v1alpha1.Trial) bool { return slices.Contains(other.Edits, edit) }); len(marks) > 1 {
					haltBy(marks, p.countTakers(func(n *node) bool { return p.tookEdit(n, edit) }))
				}
			}
			for _, id := range t.Changes {
				if marks := vanishedWith(p.groups, func(other *v1alpha1.Trial) bool { return slices.Contains(other.Changes, id) }); len(marks) > 1 {
					haltBy(marks, p.countTakers(func(n *node) bool { return p.tookChange(n, id) }))
				}
			}
		}
	}
	p.reconcileHalts()
	for _, g := range p.groups {
		g.forgetOldestVanished()
	}
}

func vanishedWith(groups []*group, matches func(*v1alpha1.Trial) bool) (marks []*v1alpha1.Mark) {
	for _, g := range groups {
		for i, m := range g.vanished {
			if m.Trial != nil && matches(m.Trial) {
				marks = append(marks, &g.vanished[i])
			}
		}
	}
	return marks
}

// haltBy halts if at least two nodes vanished, and over a tenth of those that took the same.
func haltBy(marks []*v1alpha1.Mark, survivors int) {
	if len(marks) < 2 || 10*len(marks) <= len(marks)+survivors {
		return
	}
	for _, m := range marks {
		m.Halts = true
	}
}

// reconcileHalts lifts a halt once all but one of its nodes are retried or no longer count. It counts
// the nodes that are not marked too, since a crash may have left the halt stored in only one group.
func (p *pass) reconcileHalts() {
	for _, m := range vanishedWith(p.groups, func(*v1alpha1.Trial) bool { return true }) {
		if !m.Halts {
			continue
		}
		peers := vanishedWith(p.groups, func(other *v1alpha1.Trial) bool {
			return overlap(other.Edits, m.Trial.Edits) || overlap(other.Changes, m.Trial.Changes)
		})
		m.Halts = len(peers) > 1
	}
}

func (g *group) forgetOldestVanished() {
	if len(g.vanished) > mostVanished {
		slices.SortStableFunc(g.vanished, func(a, b v1alpha1.Mark) int { return began(b).Compare(began(a)) })
		g.vanished = g.vanished[:mostVanished]
	}
}

// countTakers counts the nodes that have, or are being changed to, a revision of which took is true.
func (p *pass) countTakers(took func(*node) bool) (count int) {
	type class struct {
		past            *changes.Past
		step            *changes.Step
		previous, given string
	}
	answers := map[class]bool{}
	for i := range p.nodes {
		n := &p.nodes[i]
		if n.applied != n.given && !n.atWork() {
			continue
		}
		c := class{n.Past, n.step, n.Spec.PreviousRevision, n.given}
		if _, known := answers[c]; !known {
			answers[c] = took(n)
		}
		if answers[c] {
			count++
		}
	}
	return count
}

func (p *pass) tookEdit(n *node, edit int64) bool {
	if slices.Contains(p.took(n).Edits, edit) {
		return true
	}
	return n.step != nil && !slices.Contains(n.step.Edits, edit) && n.Past.Sequel(edit).Changed
}

func (p *pass) tookChange(n *node, id string) bool {
	return slices.ContainsFunc(p.outline(n.given).Entries, func(e changes.Entry) bool { return e.ID() == id }) ||
		slices.ContainsFunc(p.took(n).Changes, func(m changes.Made) bool { return m.ID() == id })
}

// sourcesOf returns the sources whose edits a vanished node was trying, with "" for one that is not known.
func (p *pass) sourcesOf(m v1alpha1.Mark) (sources []string) {
	if m.Trial == nil {
		return []string{""}
	}
	for _, edit := range m.Trial.Edits {
		sources = append(sources, p.History.Edit(edit).Source)
	}
	return sources
}

// halting returns a group's vanished nodes that halt the rollout. Those of objects that a rollback
// or a restore has set aside do so again when the objects return.
func (p *pass) halting(g *group) (marks []v1alpha1.Mark) {
	for _, m := range g.vanished {
		if m.Halts && !overlap(p.sourcesOf(m), p.SetAside) {
			marks = append(marks, m)
		}
	}
	return marks
}

// haltOf returns why a step may not be taken, if nodes have vanished on one of its edits.
func (p *pass) haltOf(edits []int64) Wait {
	for _, g := range p.groups {
		if marks := p.halting(g); slices.ContainsFunc(marks, func(m v1alpha1.Mark) bool { return m.Trial != nil && overlap(m.Trial.Edits, edits) }) {
			return haltedByVanished(g, marks)
		}
	}
	return Wait{}
}

func (p *pass) haltedSources() (bySource map[string]Wait) {
	for _, g := range slices.Backward(p.groups) {
		marks := p.halting(g)
		if len(marks) > 0 && bySource == nil {
			bySource = map[string]Wait{}
		}
		for _, m := range marks {
			for _, source := range p.sourcesOf(m) {
				bySource[source] = g.vanishHalt
			}
		}
	}
	return bySource
}
