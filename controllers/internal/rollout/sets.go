package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/controllers/internal/secrets"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// set is the objects in the cluster that carry one source's label.
type set struct {
	name string
	// source is nil for orphans.
	source  *v1alpha1.GitSource
	objects []v1alpha1.Object
	digest  string
	// fault says why the objects cannot be trusted.
	fault string
	// rollback is the kept set that an operator put in their place.
	rollback *v1alpha1.KeptSet
	// left names the settings that Git must change to end that rollback.
	left string
}

func (s *set) applied() bool { return s.source != nil && s.source.Status.AppliedDigest != "" }

// mismatch reports whether a source's objects are not, or not yet, those that it recorded.
func (s *set) mismatch() bool {
	return s.source != nil && s.digest != s.source.Status.AppliedDigest && (s.applied() || len(s.objects) > 0)
}

func (p *pass) anyMismatch() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.sets)), (*set).mismatch)
}

func (p *pass) readSets(ctx context.Context) error {
	var sources v1alpha1.GitSourceList
	if err := p.client.List(ctx, &sources); err != nil {
		return err
	}
	var err error
	if p.objects, err = objectset.List(ctx, p.client); err != nil {
		return err
	}
	if p.shelf, err = secrets.Read(ctx, p.client, p.keeper.Namespace); err != nil {
		return err
	}
	p.sets = map[string]*set{}
	for i, source := range sources.Items {
		p.sets[source.Name] = &set{name: source.Name, source: &sources.Items[i]}
	}
	for _, obj := range p.objects {
		owner := objectset.Owner(obj)
		if owner == "" {
			continue
		}
		if p.sets[owner] == nil {
			p.sets[owner] = &set{name: owner}
		}
		p.sets[owner].objects = append(p.sets[owner].objects, obj)
	}
	for _, s := range p.sets {
		s.digest = objectset.Digest(s.objects, p.digests.Of)
		switch {
		case s.source == nil:
			s.fault = fmt.Sprintf("GitSource %s is gone but its objects remain; create it again, or let another source adopt them", s.name)
		case s.mismatch():
			s.fault = fmt.Sprintf("the objects of GitSource %s are not the ones that it applied; see its Ready condition", s.name)
		}
	}
	p.digests.Sweep()
	p.sourceNames = slices.Sorted(maps.Keys(p.sets))
	return nil
}

// compiled is one choice of objects for every source.
type compiled struct {
	*desired.Fleet
	// commits holds the revision chosen for each source; faults, why a source's choice cannot be had.
	commits, faults map[string]string
}

// choice picks a source's objects: a kept set, or else the live ones, or none.
type choice func(*set) (kept *v1alpha1.KeptSet, live bool)

func liveObjects(*set) (*v1alpha1.KeptSet, bool) { return nil, true }

func afterRollbacks(s *set) (*v1alpha1.KeptSet, bool) {
	if s.leave() == v1alpha1.LeaveRestore {
		return &onlyGroups, false
	}
	return s.rollback, s.rollback == nil
}

func lastRolledOut(s *set) (*v1alpha1.KeptSet, bool) {
	if instead, _ := afterRollbacks(s); instead != nil || s.source == nil || len(s.source.Status.RolledOutSets) == 0 {
		return instead, false
	}
	return &s.source.Status.RolledOutSets[0], false
}

// fleetCache compiles each choice of objects once, and forgets what a pass did not use.
type fleetCache struct {
	*pass
	usedFleets map[string]*desired.Fleet
	usedKept   map[string][]v1alpha1.Object
}

func (p *pass) newFleetCache() *fleetCache {
	return &fleetCache{pass: p, usedFleets: map[string]*desired.Fleet{}, usedKept: map[string][]v1alpha1.Object{}}
}

func (c *fleetCache) compile(ctx context.Context, choose choice) *compiled {
	out := &compiled{commits: map[string]string{}, faults: map[string]string{}}
	var objects []v1alpha1.Object
	var key strings.Builder
	key.WriteString(c.shelf.Version())
	for _, name := range c.sourceNames {
		s := c.sets[name]
		chosen, digest := s.objects, s.digest
		switch kept, live := choose(s); {
		case kept == &onlyGroups:
			chosen, digest, out.commits[name] = s.groups(), "the groups of "+s.digest, kept.Revision
		case kept != nil:
			var err error
			if chosen, err = c.load(ctx, s, *kept); err != nil {
				// The live objects stand in, so that the nodes they select are known, and frozen.
				chosen, out.faults[name] = s.objects, err.Error()
				c.wakeAt(c.now.Add(10 * time.Second))
				break
			}
			digest, out.commits[name] = kept.Digest, kept.Revision
		case !live:
			continue
		case s.applied():
			out.commits[name] = s.source.Status.LastAppliedRevision
		}
		objects = append(objects, chosen...)
		fmt.Fprintln(&key, name, digest)
	}
	if out.Fleet = cmp.Or(c.fleets[key.String()], c.usedFleets[key.String()]); out.Fleet == nil {
		fleet, _ := desired.Compile(objects) // an invalid object freezes the nodes that it selects
		out.Fleet = fleet.WithSecrets(c.shelf.CopyName)
	}
	c.usedFleets[key.String()] = out.Fleet
	return out
}

func (c *fleetCache) load(ctx context.Context, s *set, kept v1alpha1.KeptSet) ([]v1alpha1.Object, error) {
	if kept.Digest == s.digest {
		return s.objects, nil
	}
	key := s.name + " " + kept.Digest
	if objects, used := c.usedKept[key]; used {
		return objects, nil
	}
	objects, known := c.kept[key]
	if !known {
		var err error
		if objects, err = c.keeper.Load(ctx, s.name, kept); err != nil {
			return nil, err
		}
	}
	c.usedKept[key] = objects
	return objects, nil
}

// commit names the commits behind the given sources' objects.
func (c *compiled) commit(sources []string) string {
	var commits []string
	for _, source := range sources {
		if revision := c.commits[source]; revision != "" {
			commits = append(commits, objectset.Short(revision))
		}
	}
	return strings.Join(slices.Compact(commits), ",")
}
