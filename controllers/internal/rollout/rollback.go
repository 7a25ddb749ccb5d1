package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/rollback"
)

// listedSettings bounds status.rollback.settingsLeft.
const listedSettings = 100

// followRollbacks begins, carries on and ends each source's rollback. What it decides is stored
// before any node hears of it.
func (c *fleetCache) followRollbacks(ctx context.Context, members []cluster.Member) error {
	for _, name := range c.sourceNames {
		s := c.sets[name]
		if !s.applied() || s.fault != "" {
			continue
		}
		r, err := c.rollbackOf(ctx, s, members)
		if err != nil {
			s.fault = err.Error()
			c.wakeAt(c.now.Add(keepRetry))
			continue
		}
		if err := c.storeRollback(ctx, s, r); err != nil {
			return fmt.Errorf("record the rollback of %s: %w", name, err)
		}
		if r != nil {
			s.rollback, s.left = &r.To, rollback.Name(r.SettingsLeft, int(r.SettingsLeftCount))
			c.retain(s, r.From)
		}
	}
	return nil
}

// rollbackOf returns the rollback that is to be in force, or nil. It looks at the settings only once
// for each applied set, so neither a restart nor a node that comes or goes can end a rollback.
func (c *fleetCache) rollbackOf(ctx context.Context, s *set, members []cluster.Member) (*v1alpha1.Rollback, error) {
	if s.source.Annotations[v1alpha1.RollbackAnnotation] == "" {
		return nil, nil
	}
	r := s.source.ActiveRollback().DeepCopy()
	if r != nil && r.ObservedDigest == s.digest {
		return r, nil
	}
	nodes := cluster.TraitsOf(members)
	if r == nil {
		var err error
		if r, err = c.beginRollback(ctx, s, nodes); r == nil {
			return nil, err
		}
	}
	return c.reviewRollback(ctx, s, r, nodes)
}

// beginRollback chooses the set to go to. It returns nil if none would take anything back.
func (c *fleetCache) beginRollback(ctx context.Context, s *set, nodes []desired.Node) (*v1alpha1.Rollback, error) {
	request := s.source.Annotations[v1alpha1.RollbackAnnotation]
	r := &v1alpha1.Rollback{Request: request, From: s.liveSet()}
	if request != s.digest { // a commit came in before the request was seen
		r.From = v1alpha1.KeptSet{Digest: request}
	}
	from, err := c.loadFrom(ctx, s, r)
	if err != nil {
		return nil, err
	}
	older := slices.DeleteFunc(slices.Clone(s.source.Status.RolledOutSets), func(k v1alpha1.KeptSet) bool { return k.Digest == request })
	differences, err := c.compareKept(ctx, s, c.inPlaceOf(s, from), older, nodes)
	if err != nil {
		return nil, err
	}
	back := rollback.WayBack(differences)
	if len(older) > 0 && s.source.Status.Rollback == nil && isRollingBack(s.source) {
		back = 0 // a controller that kept no such record has sent the nodes there
	}
	if back < 0 {
		return nil, nil
	}
	r.To = older[back]
	return r, nil
}

func isRollingBack(src *v1alpha1.GitSource) bool {
	reason := conditions.GetReason(src, v1alpha1.RolledOutCondition)
	return reason == "RollingBack" || reason == "RolledBack"
}

// reviewRollback works out the settings left under the live set. It returns nil if Git has changed them all.
func (c *fleetCache) reviewRollback(ctx context.Context, s *set, r *v1alpha1.Rollback, nodes []desired.Node) (*v1alpha1.Rollback, error) {
	toObjects, err := c.load(ctx, s, r.To)
	if isLost(err) {
		return r, nil // its nodes are frozen, and say why
	} else if err != nil {
		return nil, err
	}
	fromObjects, err := c.loadFrom(ctx, s, r)
	if err != nil {
		return nil, err
	}
	// A priority may have beaten another source's value, which shows only beside that source's objects.
	var left []string
	sameAsFrom := true
	for _, compile := range []func(*set, []v1alpha1.Object) *desired.Fleet{c.alone, c.inPlaceOf} {
		to, from, git := compile(s, toObjects), compile(s, fromObjects), compile(s, s.objects)
		left = union(left, rollback.SettingsLeft(to, from, git, nodes))
		sameAsFrom = sameAsFrom && rollback.Compare(from, git, nodes) == rollback.None
	}
	committed := s.digest != r.Request || r.ObservedDigest != ""
	if len(left) == 0 && committed {
		return nil, nil
	}
	if sameAsFrom {
		r.From = s.liveSet() // the next commit is then held against the selectors as they are spelt now
	}
	r.ObservedDigest, r.SettingsLeft, r.SettingsLeftCount = s.digest, left[:min(len(left), listedSettings)], int32(len(left))
	return r, nil
}

// loadFrom returns the objects that a rollback left. If they are lost, the live ones become its From:
// it then takes back more than it did, and so cannot end too soon.
func (c *fleetCache) loadFrom(ctx context.Context, s *set, r *v1alpha1.Rollback) ([]v1alpha1.Object, error) {
	objects, err := c.load(ctx, s, r.From)
	if isLost(err) {
		r.From = s.liveSet()
		return s.objects, nil
	}
	return objects, err
}

func isLost(err error) bool {
	_, lost := errors.AsType[*objectset.LostError](err)
	return lost
}

func (s *set) liveSet() v1alpha1.KeptSet {
	return v1alpha1.KeptSet{Revision: s.source.Status.LastAppliedRevision, Digest: s.digest}
}

// retain holds on to a set that is in memory, so that a lost copy can be written again.
func (c *fleetCache) retain(s *set, kept v1alpha1.KeptSet) {
	key := s.name + " " + kept.Digest
	if objects, known := c.kept[key]; known {
		c.usedKept[key] = objects
	}
}

// compareKept says how each kept set differs from a fleet, as far as the first that differs for a node.
// A lost set counts as one that does, or a rollback would silently go to an older one.
func (c *fleetCache) compareKept(ctx context.Context, s *set, fleet *desired.Fleet, sets []v1alpha1.KeptSet, nodes []desired.Node) ([]rollback.Difference, error) {
	var differences []rollback.Difference
	for _, kept := range sets {
		difference := rollback.ForNodes
		if objects, err := c.load(ctx, s, kept); err == nil {
			difference = rollback.Compare(fleet, c.inPlaceOf(s, objects), nodes)
		} else if !isLost(err) {
			return nil, err
		}
		if differences = append(differences, difference); difference == rollback.ForNodes {
			break
		}
	}
	return differences, nil
}

// inPlaceOf compiles objects of a source with the live ones of all others, and without Secrets.
func (p *pass) inPlaceOf(s *set, objects []v1alpha1.Object) *desired.Fleet {
	return p.withOthers(s, objects, func(other *set) []v1alpha1.Object { return other.objects })
}

// alone is inPlaceOf with only the groups of the others, since no commit of theirs may end a rollback.
func (p *pass) alone(s *set, objects []v1alpha1.Object) *desired.Fleet {
	return p.withOthers(s, objects, (*set).groups)
}

func (p *pass) withOthers(s *set, objects []v1alpha1.Object, part func(*set) []v1alpha1.Object) *desired.Fleet {
	all := slices.Clone(objects)
	for _, name := range p.sourceNames {
		if name != s.name {
			all = append(all, part(p.sets[name])...)
		}
	}
	fleet, _ := desired.Compile(all) // an invalid object shows on the nodes that it selects
	return fleet
}

// storeRollback makes r the source's rollback. To end one it removes the request first, since a
// request with no record would begin another.
func (p *pass) storeRollback(ctx context.Context, s *set, r *v1alpha1.Rollback) error {
	if _, asked := s.source.Annotations[v1alpha1.RollbackAnnotation]; asked && r == nil {
		src := s.source.DeepCopy()
		delete(src.Annotations, v1alpha1.RollbackAnnotation)
		delete(src.Annotations, v1alpha1.RollbackNowAnnotation)
		if err := p.client.Patch(ctx, src, cluster.Locked(s.source)); err != nil {
			return err
		}
		p.writes.Wrote(src)
		p.announceEnd(s)
		s.source = src
	}
	if equality.Semantic.DeepEqual(s.source.Status.Rollback, r) {
		return nil
	}
	src := s.source.DeepCopy()
	src.Status.Rollback = r
	if r == nil && isRollingBack(src) {
		conditions.MarkFalse(src, v1alpha1.RolledOutCondition, fluxmeta.ProgressingReason, "the rollout is about to start")
	}
	if err := p.client.Status().Patch(ctx, src, cluster.Locked(s.source)); err != nil {
		return err
	}
	p.writes.Wrote(src)
	s.source = src
	return p.keeper.Prune(ctx, src)
}

func (p *pass) announceEnd(s *set) {
	if s.source.ActiveRollback() == nil {
		p.recorder.Eventf(s.source, nil, corev1.EventTypeWarning, "NoRollback", "Rollback", "no kept set has anything to take back")
		return
	}
	p.recorder.Eventf(s.source, nil, corev1.EventTypeNormal, "RollbackEnded", "Rollback",
		"%s has changed the last of the settings that were taken back", objectset.Short(s.source.Status.LastAppliedRevision))
}

// spareNodesThatAreBack makes the next turn an ordinary one for each node that has nothing left to
// take back. Otherwise another source's commit, or a Secret's new value, would skip canary and soak.
func (p *pass) spareNodesThatAreBack() {
	takenBack := map[[2]string][]changes.Entry{}
	for _, n := range p.nodes {
		if !n.view.Rollback || n.live.Err != nil {
			continue
		}
		key, outlines := [2]string{n.live.Revision, n.target.Revision}, p.revisions.outlines
		if takenBack[key] == nil {
			p.revisions.learn(n.live.Revision, n.live.State)
			takenBack[key] = changes.Diff(outlines[key[0]], outlines[key[1]])
		}
		isBack := func(revision string) bool {
			o := outlines[revision]
			return o != nil && !slices.ContainsFunc(takenBack[key], func(e changes.Entry) bool { return o.Value(e.Setting) != e.Value })
		}
		if isBack(n.view.Status.Revision) && isBack(n.view.Spec.Revision) {
			n.view.Rollback, n.view.Urgent = false, false
		}
	}
}
