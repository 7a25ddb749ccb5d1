package schedule

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// ClosedUntil reports whether a group's drains and reboots wait at present, and when its next window opens.
func ClosedUntil(g *v1alpha1.ApplyGroup, now time.Time) (opens time.Time, closed bool) {
	if until, _ := g.OpenUntil(); now.Before(until) {
		return opens, false
	}
	next := nextWindow(g.Spec.Windows, now)
	return next.opens, !next.open
}

// followOpening keeps the window open for a node that has left a group which a person opened. That
// goes by a mark, since the other nodes of its new group were not meant. What a person says of the
// new group replaces it.
func (p *pass) followOpening(n *node) {
	if n.former != nil && p.isFuture(n.former.openUntil) {
		m := n.newMark(v1alpha1.Opened)
		m.Until = &metav1.Time{Time: n.former.openUntil}
		n.setMark(m)
	}
	m := n.mark(v1alpha1.Opened)
	switch {
	case m == nil:
	case n.group.opened || !p.isFuture(m.Until.Time):
		n.dropMarks(v1alpha1.Opened)
	default:
		p.wakeAt(m.Until.Time)
	}
}

// mayDrainNow reports whether a window, or a person, lets a drain of the node start.
func (p *pass) mayDrainNow(n *node) bool {
	if n.Urgent || p.isFuture(n.group.openUntil) || n.mark(v1alpha1.Opened) != nil {
		return true
	}
	return n.group.windowAt(p.Now).open
}
