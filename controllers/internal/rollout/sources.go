package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// writeSources tells each GitSource how far its objects have got, and keeps a set that is done.
func (p *pass) writeSources(ctx context.Context) error {
	var errs []error
	for _, s := range p.sets {
		if s.applied() || s.leave() != "" {
			err := p.keepSets(ctx, s)
			if err == nil {
				err = p.writeSource(ctx, s)
			}
			if err := client.IgnoreNotFound(err); err != nil {
				errs = append(errs, fmt.Errorf("record the rollout of %s: %w", s.name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (p *pass) writeSource(ctx context.Context, s *set) error {
	var concerned []int
	for i, n := range p.nodes {
		if slices.Contains(n.sources, s.name) {
			concerned = append(concerned, i)
		}
	}
	old, src := s.source, s.source.DeepCopy()
	recordRollout(src, s, p.plan.Progress(&p.view, s.name, concerned))
	if conditions.IsTrue(src, v1alpha1.RolledOutCondition) {
		p.history.History = p.history.Prove(s.name, p.now)
	}

	setsChanged := !slices.Equal(old.Status.RolledOutSets, src.Status.RolledOutSets)
	if setsChanged && s.rollback == nil {
		if err := p.keepLive(ctx, s, src); err != nil {
			src, setsChanged = old.DeepCopy(), false
			conditions.MarkFalse(src, v1alpha1.RolledOutCondition, "NotKept", "%s", cluster.Brief("the nodes are done, but: "+err.Error()))
			p.wakeAt(p.now.Add(10 * time.Second))
		}
	}
	sameCommit := old.Status.LastRolledOutRevision == src.Status.LastRolledOutRevision
	mereProgress := sameCommit && !setsChanged && p.canWait(old.Status.Conditions, src.Status.Conditions)
	if !mereProgress && !equality.Semantic.DeepEqual(old.Status, src.Status) {
		if err := p.client.Status().Patch(ctx, src, cluster.Locked(old)); err != nil {
			return err
		}
		p.writes.Wrote(src)
		if setsChanged {
			if s.rollback == nil {
				p.recorder.Eventf(src, nil, corev1.EventTypeNormal, "RolledOut", "Rollout", "%s: %s",
					objectset.Short(src.Status.LastRolledOutRevision), conditions.GetMessage(src, v1alpha1.RolledOutCondition))
			}
			if err := p.keeper.Prune(ctx, src); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordRollout puts into src's status how its nodes stand.
func recordRollout(src *v1alpha1.GitSource, s *set, nodes schedule.Summary) {
	status, message := &src.Status, nodes.Wait.Message
	if !nodes.Done {
		message = fmt.Sprintf("%d of %d nodes updated; %s", nodes.Updated, nodes.Nodes, message)
	}
	notDone := func(reason, message string) {
		conditions.MarkFalse(src, v1alpha1.RolledOutCondition, reason, "%s", cluster.Brief(message))
	}
	switch {
	case s.fault != "":
		notDone(string(schedule.ReasonFrozen), s.fault)
	case s.leave() != "":
		recordLeave(src, nodes, message)
	case s.rollback != nil:
		// What was rolled back is no longer a good set to give a joining node, or to go back to.
		status.RolledOutSets = status.RolledOutSets[max(0, slices.Index(status.RolledOutSets, *s.rollback)):]
		reason, verb := "RollingBack", "rolling"
		if nodes.Done {
			reason, verb, status.LastRolledOutRevision = "RolledBack", "rolled", s.rollback.Revision
		}
		notDone(reason, fmt.Sprintf("%s back to %s until Git changes %s: %s", verb, objectset.Short(s.rollback.Revision), s.left, message))
	case !nodes.Done:
		notDone(string(nodes.Wait.Reason), message)
	default:
		status.LastRolledOutRevision = status.LastAppliedRevision
		if len(status.RolledOutSets) == 0 || status.RolledOutSets[0].Digest != s.digest {
			older := slices.DeleteFunc(status.RolledOutSets, func(k v1alpha1.KeptSet) bool { return k.Digest == s.digest })
			status.RolledOutSets = append([]v1alpha1.KeptSet{s.liveSet()}, older...)
		}
		conditions.MarkTrue(src, v1alpha1.RolledOutCondition, string(schedule.ReasonDone), "%s", cluster.Brief(message))
	}
}
