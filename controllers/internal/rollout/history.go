package rollout

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// chronicle is the history of changes, and how far it has been stored.
type chronicle struct {
	*changes.History
	stored     *changes.History
	storeAfter time.Time
	// recorded holds the fleet from which each source's assignments were last taken.
	recorded map[string]*desired.Fleet
}

// recordChanges adds to the history what the live objects say, for each source that can be trusted.
func (p *pass) recordChanges(ctx context.Context, live *desired.Fleet) error {
	if p.history.History == nil {
		if err := p.loadHistory(ctx); err != nil {
			return err
		}
	}
	h := &p.history
	var assignments map[string][]changes.Assignment
	for _, name := range p.sourceNames {
		if s := p.sets[name]; !s.applied() || s.fault != "" || h.recorded[name] == live {
			continue
		}
		if assignments == nil {
			assignments = live.Assignments()
		}
		h.History, h.recorded[name] = h.Record(name, assignments[name], p.now), live
	}
	if assignments == nil {
		return nil
	}
	for _, name := range h.Sources() {
		if p.sets[name] == nil {
			h.History = h.Record(name, nil, p.now)
			delete(h.recorded, name)
		}
	}
	return nil
}

// loadHistory begins anew, from the kept sets, if the cluster has no history that can be read.
func (p *pass) loadHistory(ctx context.Context) error {
	stored, err := p.keeper.LoadHistory(ctx)
	if err != nil {
		return err
	}
	p.history = chronicle{History: stored, stored: stored, recorded: map[string]*desired.Fleet{}}
	if stored != nil {
		return nil
	}
	inherited := map[string][][]changes.Assignment{}
	for name, s := range p.sets {
		for _, objects := range p.goodSets(ctx, s) {
			fleet, _ := desired.Compile(objects) // they were valid when they rolled out
			inherited[name] = append(inherited[name], fleet.WithSecrets(p.shelf.CopyName).Assignments()[name])
		}
	}
	p.history.History = changes.Inherited(inherited)
	return nil
}

// goodSets returns the sets of a source that have rolled out, the oldest first. If none can be had,
// the live one stands in: the nodes did not begin empty.
func (p *pass) goodSets(ctx context.Context, s *set) (sets [][]v1alpha1.Object) {
	if s.source == nil || len(s.source.Status.RolledOutSets) == 0 {
		return nil
	}
	for _, kept := range slices.Backward(s.source.Status.RolledOutSets) {
		if kept.Digest == s.digest {
			sets = append(sets, s.objects)
		} else if objects, err := p.keeper.Load(ctx, s.name, kept); err == nil {
			sets = append(sets, objects)
		}
	}
	if len(sets) == 0 {
		return [][]v1alpha1.Object{s.objects}
	}
	return sets
}

// noteSoaked remembers what has soaked where, once nothing is under way or in doubt.
func (p *pass) noteSoaked() {
	unsettled := func(g schedule.GroupPlan) bool { return !g.Done || g.Failed > 0 }
	if !slices.ContainsFunc(p.plan.Groups, unsettled) {
		p.history.History = p.history.NoteSoaked(p.plan.Soaked(&p.view))
	}
}

// onHistoryDeleted has the history stored again when one of its ConfigMaps is deleted.
func (r *reconciler) onHistoryDeleted(all reconcile.Request) handler.EventHandler {
	return handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
		if objectset.HoldsHistory(e.Object.GetName()) {
			r.historyDeleted.Store(true)
			queue.Add(all)
		}
	}}
}

// storeHistory holds nothing up by failing. Until it succeeds, a restart forgets the latest changes.
func (p *pass) storeHistory(ctx context.Context) {
	h := &p.history
	if p.historyDeleted.Swap(false) {
		h.stored = nil
	}
	if h.History == h.stored || len(h.Edits) == 0 {
		return
	}
	if p.now.Before(h.storeAfter) {
		p.wakeAt(h.storeAfter)
		return
	}
	if err := p.keeper.KeepHistory(ctx, h.History); err != nil {
		log.FromContext(ctx).Error(err, "cannot store the history of changes")
		h.storeAfter = p.now.Add(keepRetry)
		p.wakeAt(h.storeAfter)
		return
	}
	h.stored = h.History
}
