package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/rollback"
)

// keepRetry is the pause after the API server has refused to read or write a kept set.
const keepRetry = 10 * time.Second

// onKeptSetChange asks for a pass when a ConfigMap changes in the namespace of the kept sets.
func (r *reconciler) onKeptSetChange(all reconcile.Request) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, configMap client.Object) []reconcile.Request {
		r.keeper.Changed(configMap.GetName())
		return []reconcile.Request{all}
	})
}

// keepLive stores the set that has just rolled out, which is the first in src's status. Of the others
// there, it leaves those that a rollback may go to.
func (p *pass) keepLive(ctx context.Context, s *set, src *v1alpha1.GitSource) error {
	nodes := make([]desired.Node, len(p.nodes))
	for i, n := range p.nodes {
		nodes[i] = n.Traits()
	}
	sets, older := []v1alpha1.KeptSet{src.Status.RolledOutSets[0]}, src.Status.RolledOutSets[1:]
	differences, err := p.newFleetCache().compareKept(ctx, s, p.inPlaceOf(s, s.objects), older, nodes)
	if err != nil {
		return err
	}
	for _, i := range rollback.WorthKeeping(differences) {
		sets = append(sets, older[i])
	}
	src.Status.RolledOutSets = sets
	return p.keeper.Keep(ctx, src, s.objects)
}

// keepSets makes sure of the copies that a source's status names. A damaged one is written again if its
// objects are at hand. Otherwise it stays in the status, or a rollback would silently go to another set.
//
// It must come before the status says that a rollback has begun, which the lever takes for a yes.
func (p *pass) keepSets(ctx context.Context, s *set) error {
	src := s.source.DeepCopy()
	wayBack := src.Status.WayBack()
	named := src.Status.RolledOutSets
	if r := src.ActiveRollback(); r != nil && r.From.Digest != s.digest {
		named = append(slices.Clone(named), r.From)
	}
	var damage error
	for _, kept := range named {
		if err := p.keepSet(ctx, s, kept); wayBack != nil && kept == *wayBack {
			damage = err
		}
	}
	if damage == nil {
		conditions.Delete(src, v1alpha1.RollbackUnavailableCondition)
	} else {
		conditions.MarkTrue(src, v1alpha1.RollbackUnavailableCondition, "KeptSetLost", "%s", cluster.Brief(describeDamage(*wayBack, damage)))
	}
	if equality.Semantic.DeepEqual(s.source.Status, src.Status) {
		return nil
	}
	if err := p.client.Status().Patch(ctx, src, cluster.Locked(s.source)); err != nil {
		return err
	}
	p.writes.Wrote(src)
	s.source = src
	return nil
}

// keepSet returns why a kept set cannot be had, if it cannot.
func (p *pass) keepSet(ctx context.Context, s *set, kept v1alpha1.KeptSet) error {
	objects, atHand := p.kept[s.name+" "+kept.Digest]
	if kept.Digest == s.digest {
		objects, atHand = s.objects, true
	}
	if !atHand && s.rollback != nil && *s.rollback == kept {
		// This pass could not load it, and the watch may not have told of that yet.
		p.keeper.Doubt(s.name, kept)
	}
	err := p.keeper.Check(ctx, s.name, kept)
	switch lost := isLost(err); {
	case lost && atHand:
		p.keepAgain(ctx, s, kept, objects)
	case err != nil && !lost:
		p.wakeAt(p.now.Add(keepRetry))
	case err == nil:
		p.reseal(ctx, s, kept)
	}
	if atHand {
		return nil
	}
	return err
}

// reseal holds nothing up by failing, since the set can be used as it is.
func (p *pass) reseal(ctx context.Context, s *set, kept v1alpha1.KeptSet) {
	if err := p.keeper.Reseal(ctx, s.source, kept); err != nil {
		log.FromContext(ctx).Error(err, "cannot seal a kept set", "revision", kept.Revision)
		p.wakeAt(p.now.Add(keepRetry))
	}
}

func (p *pass) keepAgain(ctx context.Context, s *set, kept v1alpha1.KeptSet, objects []v1alpha1.Object) {
	revision := objectset.Short(kept.Revision)
	if err := p.keeper.KeepAs(ctx, s.source, kept.Digest, objects); err != nil {
		p.recorder.Eventf(s.source, nil, corev1.EventTypeWarning, "NotKept", "Rollout", "%s", cluster.Brief(revision+": "+err.Error()))
		p.wakeAt(p.now.Add(keepRetry))
		return
	}
	p.recorder.Eventf(s.source, nil, corev1.EventTypeWarning, "KeptAgain", "Rollout", "the kept objects of %s were lost, and are written again", revision)
}

func describeDamage(kept v1alpha1.KeptSet, err error) string {
	cause := err.Error()
	if lost, ok := errors.AsType[*objectset.LostError](err); ok {
		cause = "its kept objects " + lost.How
	}
	return "there is no going back to " + kept.Revision + ": " + cause + "; revert the commit in Git"
}
