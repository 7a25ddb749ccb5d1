package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// This file is the trace of one seed. A revision is spelt with a letter for each setting's value, or a dot for none.

// tracing guards the calls of log whose arguments cost something.
func (w *world) tracing() bool { return w.trace != nil }

func (w *world) log(format string, args ...any) {
	if w.tracing() {
		fmt.Fprintf(w.trace, "%s %s\n", clock(w.now), fmt.Sprintf(format, args...))
	}
}

func clock(t time.Time) string { return t.Format("002+15:04:05.000") }

var flawNames = [...]string{"", "rolls back", "fails its rollback", "fails a check", "kills in the turn", "kills in the soak", "kills kubelet"}

func (w *world) describe(s *set) string {
	var parts []string
	for scope, values := range s {
		if values == (state{}) {
			continue
		}
		parts = append(parts, fmt.Sprintf("{%s} %s", selectors[scope], w.revision(values).name))
		for _, v := range values {
			if w.flaws[v] != harmless {
				parts = append(parts, fmt.Sprintf("(%c %s)", '@'+v, flawNames[w.flaws[v]]))
			}
		}
	}
	return strings.Join(parts, " ")
}

// flags lists those names whose condition holds.
func flags(set map[string]bool) string {
	maps.DeleteFunc(set, func(_ string, on bool) bool { return !on })
	return strings.Join(slices.Sorted(maps.Keys(set)), " ")
}

func describeStatus(s *v1alpha1.NodeConfigStatus) string {
	return fmt.Sprintf("%s on %q, turn %d of %d %s", turn.Reason(s), s.Revision, s.Turn, s.StartedTurn, flags(map[string]bool{
		"needs:" + string(s.Needs): s.Needs != "", "failed:" + s.FailedRevision: s.FailedRevision != "", "unhealthy": s.Unhealthy,
		"found": s.Found != nil, "rewound": s.Found != nil && s.Found.Rewound,
		"check": s.FailingCheck != nil, "timed-out": s.FailingCheck != nil && s.FailingCheck.TimedOut,
	}))
}

func describeSpec(s *v1alpha1.NodeConfigSpec) string {
	return fmt.Sprintf("turn %d %s %s to %q, previous %q %s", s.Turn, s.Purpose, s.Allow, s.Revision, s.PreviousRevision, flags(map[string]bool{
		"withdrawn": s.Withdrawn, "hold": s.Hold, "rescue": s.Rescue, "observe": s.Mode == v1alpha1.Observe, "acknowledged": s.Acknowledged != "",
	}))
}

func describeLedger(status *v1alpha1.ApplyGroupStatus) string {
	var parts []string
	for _, r := range turn.Records(status) {
		parts = append(parts, fmt.Sprintf("[%s/%d %s %s %s %s]", r.Node, r.Turn, r.Purpose, r.Revision, r.State, flags(map[string]bool{
			"trial": r.Trial != nil, "canary": r.Trial != nil && r.Trial.Canary, "excused": r.Excused,
		})))
	}
	for _, m := range status.Marks {
		parts = append(parts, fmt.Sprintf("<%s/%d %s %s %s>", m.Node, m.Turn, m.Kind, m.Revision, flags(map[string]bool{"trial": m.Trial != nil, "halts": m.Halts})))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func (w *world) logPlan(seen *objects) {
	c := &w.controllers
	var parts []string
	for i, plan := range c.plan.Nodes {
		n := &c.cluster.Nodes[i]
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintf("%s(%.1s) %s/%s %s %s", n.Name, n.Group, plan.State, plan.Turn, plan.Wait.Reason, flags(map[string]bool{
			"down": !n.Ready, "tainted": n.Unconfigured, "cordoned": n.Unschedulable, "leaving": n.Leaving, "held": n.Hold != nil,
		}))), " "))
	}
	w.log("pass %s: %s", flags(map[string]bool{"stale": *seen != w.objects, "done": c.progress.Done, "rollback": seen.source.rollback != nil}), strings.Join(parts, " | "))
}
