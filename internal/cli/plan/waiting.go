package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// A Backlog is what a cluster has yet to get past before a new commit can reach all its nodes.
type Backlog struct {
	// Paused are the groups that a person has paused.
	Paused []string
	// Waiting are by their names.
	Waiting []WaitingNode
}

// A WaitingNode needs a drain or a reboot for an earlier commit, and its group's window is closed.
type WaitingNode struct {
	Name  string
	Needs v1alpha1.Disruption
	// Changes are those that need it, as far as that is known.
	Changes []desired.Change
	Opens   time.Time
}

// warnOfPauses names the pauses by a person that the change meets, or hands to other groups.
func (c *Cluster) warnOfPauses(before, after *side, nodes Nodes) {
	pausedAs := map[string]string{}
	for i, n := range nodes.List {
		if was := before.of(i, n).Group; slices.Contains(nodes.Backlog.Paused, was) {
			pausedAs[after.of(i, n).Group] = was
		}
	}
	for _, g := range after.inOrder() {
		switch from := pausedAs[g.Name]; {
		case slices.Contains(nodes.Backlog.Paused, g.Name):
			if c.changesFrom(g, nil) {
				c.warn("the group %s is paused in the cluster, so the rollout waits there until 'nodeseal resume %[1]s'", g.Name)
			}
		case from != "":
			c.warn("the group %s takes nodes of %s, which is paused, so it is paused too until 'nodeseal resume %[1]s'", g.Name, from)
		}
	}
}

// warnOfWindows says which drains and reboots the change waits behind, and which it calls off.
func (c *Cluster) warnOfWindows(before, after *side, nodes Nodes) {
	waiting := map[string]WaitingNode{}
	for _, w := range nodes.Backlog.Waiting {
		waiting[w.Name] = w
	}
	byGroup, spared := map[string][]WaitingNode{}, 0
	planned := map[[2]*desired.Desired][]desired.Change{}
	for i, n := range nodes.List {
		was, is := before.of(i, n), after.of(i, n)
		w, waits := waiting[n.Name]
		if !waits || was.Err != nil || is.Err != nil {
			continue
		}
		pair := [2]*desired.Desired{was, is}
		if _, known := planned[pair]; !known {
			planned[pair] = desired.Forecast(was.State, is.State)
		}
		if w.revertedBy(planned[pair]) {
			spared++
		} else if slices.Equal(before.groups[was.Group].Spec.Windows, after.groups[is.Group].Spec.Windows) {
			byGroup[is.Group] = append(byGroup[is.Group], w)
		}
	}
	for _, g := range after.inOrder() {
		if len(byGroup[g.Name]) > 0 && c.changesFrom(g, byGroup[g.Name]) {
			c.warn("%s", behindWindow(g.Name, byGroup[g.Name]))
		}
	}
	if spared > 0 {
		c.warn("what this reverts is still waiting for a window on %s, so there it takes no drain or reboot", count(spared, "node"))
	}
}

func (s *side) inOrder() (groups []*v1alpha1.ApplyGroup) {
	for _, g := range s.groups {
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b *v1alpha1.ApplyGroup) int {
		return cmp.Or(cmp.Compare(a.Order(), b.Order()), cmp.Compare(a.Name, b.Name))
	})
	return groups
}

// changesFrom reports whether the change has turns for a later group, or for g: for some nodes of it, or with nil for any.
func (c *Cluster) changesFrom(g *v1alpha1.ApplyGroup, some []WaitingNode) bool {
	if slices.ContainsFunc(c.Rollout, func(s Step) bool { return s.Order > g.Order() }) {
		return true
	}
	names := map[string]bool{}
	for _, w := range some {
		names[w.Name] = true
	}
	for _, class := range c.Classes {
		for _, m := range class.Members {
			if m.Group == g.Name && slices.ContainsFunc(m.Nodes, func(name string) bool { return some == nil || names[name] }) {
				return true
			}
		}
	}
	return false
}

// revertedBy reports whether every setting that the node waits for goes back to what it has.
func (w WaitingNode) revertedBy(planned []desired.Change) bool {
	for _, waits := range w.Changes {
		undoes := func(c desired.Change) bool { return c.Setting == waits.Setting && ptr.Equal(c.After, waits.Before) }
		if !slices.ContainsFunc(planned, undoes) {
			return false
		}
	}
	return len(w.Changes) > 0
}

func behindWindow(group string, nodes []WaitingNode) string {
	needs := v1alpha1.Drain
	var settings []string
	for _, w := range nodes {
		if w.Needs.Exceeds(needs) {
			needs = w.Needs
		}
		for _, c := range w.Changes {
			settings = append(settings, c.Area+" "+c.Name)
		}
	}
	slices.Sort(settings)
	disruption, cause := strings.ToLower(string(needs)), ""
	if len(settings) > 0 {
		cause = " for " + few(slices.Compact(settings), 4)
	}
	return fmt.Sprintf("this change waits until %s, when the next window of %s opens, behind a %s of %s%s; "+
		"later groups wait too. To go on now, revert the change that needs the %[3]s, or run 'nodeseal open %[2]s --for 2h'",
		nodes[0].Opens.UTC().Format(time.RFC3339), group, disruption, count(len(nodes), "node"), cause)
}
