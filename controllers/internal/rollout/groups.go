package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// readGroups finds the groups that count. If it had to mend a built-in one, the pass ends there.
func (p *pass) readGroups(ctx context.Context) (ready bool, err error) {
	for _, obj := range p.objects {
		if g, ok := obj.(*v1alpha1.ApplyGroup); ok && takesPart(g) {
			p.groups = append(p.groups, g)
		}
	}
	ready = true
	for _, name := range []string{v1alpha1.ControlPlaneGroup, v1alpha1.WorkersGroup} {
		g := &v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: name}}
		switch old := p.group(name); {
		case old == nil:
			err = p.client.Create(ctx, g)
		case objectset.Owner(old) == "" && !equality.Semantic.DeepEqual(old.Spec, g.Spec) && !p.anyMismatch():
			g = old.DeepCopy()
			g.Spec = v1alpha1.ApplyGroupSpec{}
			err = p.client.Patch(ctx, g, cluster.Locked(old))
		default:
			continue
		}
		if err != nil {
			return false, fmt.Errorf("restore group %s: %w", name, err)
		}
		p.writes.Wrote(g)
		ready = false
	}
	return ready, nil
}

func takesPart(g *v1alpha1.ApplyGroup) bool {
	return objectset.Owner(g) != "" || desired.IsBuiltIn(g.Name) || g.Retired()
}

func (p *pass) group(name string) *v1alpha1.ApplyGroup {
	if i := slices.IndexFunc(p.groups, func(g *v1alpha1.ApplyGroup) bool { return g.Name == name }); i >= 0 {
		return p.groups[i]
	}
	return nil
}

// writeGroups stores each group's ledger and progress, earliest group first.
func (p *pass) writeGroups(ctx context.Context) error {
	for _, plan := range p.plan.Groups {
		old := p.group(plan.Name)
		if plan.Delete {
			if err := p.deleteGroup(ctx, old); err != nil {
				return err
			}
			continue
		}
		g := old.DeepCopy()
		g.Status = groupStatus(g, plan)
		if plan.Confirm || p.worthWriting(&old.Status, &g.Status) {
			g.Status.AsOf = &metav1.MicroTime{Time: plan.AsOf}
			if err := p.client.Status().Patch(ctx, g, cluster.Locked(old)); err != nil {
				return fmt.Errorf("reserve turns in group %s: %w", g.Name, err)
			}
			p.writes.Wrote(g)
			p.announceGroup(old, g)
			p.announceVanished(old, g)
		}
		if err := p.writeLevers(ctx, g, plan); err != nil {
			return err
		}
	}
	return nil
}

// worthWriting reports whether a group's new status is: at once if its ledger differs, else at the pace of progress.
func (p *pass) worthWriting(before, after *v1alpha1.ApplyGroupStatus) bool {
	same := equality.Semantic.DeepEqual
	if !same(before.Reserved, after.Reserved) || !same(before.Soaking, after.Soaking) || !same(before.Marks, after.Marks) {
		return true
	}
	return !p.canWait(before.Conditions, after.Conditions) && !same(before, after)
}

func groupStatus(g *v1alpha1.ApplyGroup, plan schedule.GroupPlan) v1alpha1.ApplyGroupStatus {
	status := v1alpha1.ApplyGroupStatus{
		ObservedGeneration: g.Generation, Order: g.Order(),
		Reserved: plan.Reserved, Soaking: plan.Soaking, Marks: plan.Marks, AsOf: g.Status.AsOf,
		Nodes: int32(plan.Nodes), Updated: int32(plan.Updated), Updating: int32(plan.Updating), Failed: int32(plan.Failed),
		Conditions: g.Status.Conditions,
	}
	for i := range status.Marks {
		status.Marks[i].Message = cluster.Brief(status.Marks[i].Message)
	}
	setReady(&status.Conditions, g.Generation, plan.Done, string(plan.Wait.Reason), plan.Wait.Message)
	return status
}

// setReady sets Ready, and the condition by which kstatus tells progress from a standstill.
func setReady(conditions *[]metav1.Condition, generation int64, ready bool, reason, message string) {
	c := metav1.Condition{Status: metav1.ConditionTrue, ObservedGeneration: generation, Reason: reason, Message: cluster.Brief(message)}
	stalled := reason == string(schedule.ReasonHalted) || reason == reasonNotFromGit
	for _, abnormal := range []string{fluxmeta.StalledCondition, fluxmeta.ReconcilingCondition} {
		if c.Type = abnormal; !ready && stalled == (abnormal == fluxmeta.StalledCondition) {
			meta.SetStatusCondition(conditions, c)
		} else {
			meta.RemoveStatusCondition(conditions, abnormal)
		}
	}
	if c.Type = v1alpha1.ReadyCondition; !ready {
		c.Status = metav1.ConditionFalse
	}
	meta.SetStatusCondition(conditions, c)
}

// announceGroup records an event when a group finishes or comes to a stop.
func (p *pass) announceGroup(old, g *v1alpha1.ApplyGroup) {
	before, after := meta.FindStatusCondition(old.Status.Conditions, v1alpha1.ReadyCondition), meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ReadyCondition)
	if before == nil || before.Reason == after.Reason {
		return
	}
	switch schedule.Reason(after.Reason) {
	case schedule.ReasonHalted, schedule.ReasonControlPlaneDown, schedule.ReasonNodesDown, schedule.ReasonDrainBlocked, schedule.ReasonFrozen,
		schedule.ReasonQuorum, schedule.ReasonRelabelled, schedule.ReasonGit:
		p.recorder.Eventf(g, nil, corev1.EventTypeWarning, after.Reason, "Rollout", "%s", after.Message)
	case schedule.ReasonDone, schedule.ReasonPaused, schedule.ReasonWindow, schedule.ReasonRebootPending:
		if g.Status.Nodes > 0 {
			p.recorder.Eventf(g, nil, corev1.EventTypeNormal, after.Reason, "Rollout", "%s", after.Message)
		}
	}
}

func (p *pass) announceVanished(old, g *v1alpha1.ApplyGroup) {
	known := map[string]bool{}
	for _, m := range old.Status.Marks {
		known[m.Node] = known[m.Node] || m.Kind == v1alpha1.Vanished
	}
	for _, m := range g.Status.Marks {
		if m.Kind == v1alpha1.Vanished && !known[m.Node] {
			p.recorder.Eventf(g, nil, corev1.EventTypeWarning, "Vanished", "Rollout", "%s was deleted, with no notice, before it had soaked", m.Node)
		}
	}
}

// writeIgnoredGroups tells the groups that no source applied why they have no nodes.
func (p *pass) writeIgnoredGroups(ctx context.Context) error {
	var errs []error
	for _, obj := range p.objects {
		old, ok := obj.(*v1alpha1.ApplyGroup)
		if !ok || p.group(old.Name) != nil {
			continue
		}
		g := old.DeepCopy()
		g.Status = v1alpha1.ApplyGroupStatus{ObservedGeneration: g.Generation, Order: g.Order(), Conditions: g.Status.Conditions}
		setReady(&g.Status.Conditions, g.Generation, false, reasonNotFromGit, notFromGit)
		if !equality.Semantic.DeepEqual(old.Status, g.Status) {
			errs = append(errs, p.client.Status().Patch(ctx, g, cluster.Locked(old)))
		}
	}
	return errors.Join(errs...)
}
