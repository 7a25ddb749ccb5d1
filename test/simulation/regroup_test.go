package simulation

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// This file is the commits that change groups, the levers that people pull on groups, and the controller's writes of both.

// retiredGroup is the place in objects.groups of one that a commit has removed. It is nil if there is none.
const retiredGroup = groups

var gpuNames = []string{"gpu", "gpu-b", "gpu-c"}

// placeOf returns the place of a group in o.groups, or -1.
func (o *objects) placeOf(name string) int {
	return slices.IndexFunc(o.groups[:], func(g *v1alpha1.ApplyGroup) bool { return g != nil && g.Name == name })
}

// renameGroup retires the gpu group, and makes one like it. If the last one is still retired, that comes back.
func (w *world) renameGroup(*node) {
	old, next := w.groups[gpuGroup], w.groups[retiredGroup]
	if next == nil {
		next = new(v1alpha1.ApplyGroup)
		for next.Name = old.Name; next.Name == old.Name; {
			next.Name = pick(w, gpuNames...)
		}
	} else {
		w.count("retired groups that come back")
	}
	w.groups[gpuGroup], w.groups[retiredGroup] = next, old
	w.editGroup(gpuGroup, func(g *v1alpha1.ApplyGroup) { g.Spec = old.Spec })
	w.annotate(gpuGroup, v1alpha1.RetiredAnnotation, nil)
	w.annotate(retiredGroup, v1alpha1.RetiredAnnotation, new(""))
	if value, paused := old.Annotations[v1alpha1.PausedInGitAnnotation]; paused {
		w.annotate(gpuGroup, v1alpha1.PausedInGitAnnotation, &value)
		w.annotate(retiredGroup, v1alpha1.PausedInGitAnnotation, nil)
	}
	w.log("%s is now %s", old.Name, next.Name)
	w.oracle.groupIsRemoved(old)
}

// mergeGroups removes the gpu group, so that its nodes are workers. An empty one takes its place.
func (w *world) mergeGroups(*node) {
	w.renameGroup(nil)
	w.moveNodes(gpuGroup, 1)
}

// splitGroup gives about half of a group's nodes to the other one.
func (w *world) splitGroup(n *node) {
	if !n.controlPlane {
		w.moveNodes(n.homeGroup(), 2)
	}
}

func (w *world) moveNodes(from, oneIn int) {
	for name, n := range w.nodes {
		if n != nil && n.homeGroup() == from && w.oneIn(oneIn) {
			w.editNode(name, func(n *node) { n.regrouped = !n.regrouped })
			w.log("%s moves to %s", nodeNames[name], w.groups[w.nodes[name].homeGroup()].Name)
		}
	}
}

func (w *world) togglePause(n *node) {
	switch g := n.homeGroup(); {
	case w.oneIn(6):
		w.annotate(g, v1alpha1.PausedInGitAnnotation, pick(w, nil, new("true")))
	case w.oneIn(3):
		w.resume(g)
	default:
		w.annotate(g, v1alpha1.PausedAnnotation, new(""))
		w.log("%s is paused", w.groups[g].Name)
	}
}

func (w *world) resume(g int) {
	w.annotate(g, v1alpha1.PausedAnnotation, nil)
	w.oracle.groupIsResumed(g)
}

func (w *world) openWindow(n *node) {
	until := w.now.Add(pick(w, time.Second, 2*time.Minute, 2*time.Hour))
	w.annotate(n.homeGroup(), v1alpha1.OpenUntilAnnotation, new(until.Format(time.RFC3339)))
}

// writeGroups reports whether every write succeeded.
func (c *controllers) writeGroups(w *world) bool {
	for i := range c.plan.Groups {
		plan := &c.plan.Groups[i]
		g := c.cache.placeOf(plan.Name)
		old := &c.cache.groups[g].Status
		same := sameTurns(old.Reserved, plan.Reserved) && sameTurns(old.Soaking, plan.Soaking) && slices.EqualFunc(old.Marks, plan.Marks, sameMark)
		writesStatus := !same || plan.Confirm || plan.TookRetry || g != retiredGroup && len(old.Conditions) > 0
		writesLevers := plan.TookRetry || plan.Closes || plan.TakesPauseOf != ""
		if !writesStatus && !writesLevers && !plan.Delete {
			continue
		}
		if w.placeOf(plan.Name) != g || c.cache.groups[g] != w.groups[g] && !w.noLock {
			w.count("writes that meet a lock")
			w.log("the write of %s meets its lock", plan.Name)
			return false
		}
		if c.crashes(w) {
			return false
		}
		if plan.Delete {
			w.log("  %s is deleted", plan.Name)
			w.groups[g] = nil
		} else if writesStatus {
			w.storeLedger(g, plan)
			w.oracle.ledgerIsStored(g, old, &w.groups[g].Status)
		}
		if writesLevers && !plan.Delete {
			if c.crashes(w) {
				return false
			}
			w.storeLevers(g, plan)
		}
		c.cache.groups[g], c.due = w.groups[g], true
	}
	return true
}

func (w *world) storeLedger(g int, plan *schedule.GroupPlan) {
	w.editGroup(g, func(group *v1alpha1.ApplyGroup) {
		group.Status = v1alpha1.ApplyGroupStatus{Reserved: plan.Reserved, Soaking: plan.Soaking, Marks: plan.Marks, AsOf: &metav1.MicroTime{Time: plan.AsOf}}
		if g == retiredGroup { // the scheduler reads no other group's condition
			group.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ReadyCondition, Reason: string(plan.Wait.Reason)}}
		}
	})
	if w.tracing() {
		w.log("  %s stores %s", plan.Name, describeLedger(&w.groups[g].Status))
	}
}

func (w *world) storeLevers(g int, plan *schedule.GroupPlan) {
	if plan.TookRetry {
		w.annotate(g, v1alpha1.RetryAnnotation, nil)
	}
	if plan.Closes {
		w.annotate(g, v1alpha1.OpenUntilAnnotation, nil)
	}
	if plan.TakesPauseOf != "" {
		w.log("  %s takes over the pause of %s", plan.Name, plan.TakesPauseOf)
		w.annotate(g, v1alpha1.PausedAnnotation, new(""))
	}
}

// sameTurns relies on the key of an entry, which is a hash of all but its nodes.
func sameTurns(a, b map[string]v1alpha1.Reservations) bool {
	if len(a) != len(b) || len(a) == 0 {
		return len(a) == len(b)
	}
	return maps.EqualFunc(a, b, func(a, b v1alpha1.Reservations) bool { return maps.Equal(a.Nodes, b.Nodes) })
}

func sameMark(a, b v1alpha1.Mark) bool {
	if (a.Trial == nil) != (b.Trial == nil) || a.Trial != nil && a.Trial.Canary != b.Trial.Canary || !a.Until.Equal(b.Until) {
		return false
	}
	a.Trial, a.Until = b.Trial, b.Until
	return a == b
}
