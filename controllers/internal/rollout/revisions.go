package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func revisionMetadata(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeConfigRevision"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
}

// writeRevisions creates the revisions that nodes are told of, and deletes those that nothing needs.
func (p *pass) writeRevisions(ctx context.Context) error {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeConfigRevisionList"))
	if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	exists, needed := map[string]bool{}, map[string]bool{}
	for _, revision := range list.Items {
		exists[revision.Name] = true
	}

	var errs []error
	for _, n := range p.nodes {
		name := n.plan.Spec.Revision
		needed[name], needed[n.view.Spec.Revision], needed[n.view.Status.Revision], needed[n.view.Target] = true, true, true, true
		if offer, known := n.offer(name); known && !exists[name] {
			exists[name] = true
			errs = append(errs, p.createRevision(ctx, offer, offer.from.commit(n.sources)))
		}
	}
	for _, g := range p.plan.Groups {
		for _, turn := range g.Turns {
			needed[turn.Revision] = true
		}
	}
	for _, revision := range list.Items {
		if !needed[revision.Name] {
			unused := revisionMetadata(revision.Name)
			unused.UID = revision.UID
			p.writes.Deleted(unused)
			errs = append(errs, client.IgnoreNotFound(p.client.Delete(ctx, unused)))
		}
	}
	maps.DeleteFunc(p.states, func(name string, _ v1alpha1.NodeState) bool { return !needed[name] })
	return errors.Join(errs...)
}

func (p *pass) createRevision(ctx context.Context, o offer, commit string) error {
	revision := &v1alpha1.NodeConfigRevision{
		ObjectMeta: metav1.ObjectMeta{Name: o.Revision, Annotations: map[string]string{v1alpha1.CommitAnnotation: commit}},
		Spec:       *o.State.DeepCopy(),
	}
	if err := p.client.Create(ctx, revision); err != nil {
		return fmt.Errorf("create the revision for %s: %w", commit, err)
	}
	p.states[o.Revision] = o.State
	written := revisionMetadata(revision.Name)
	written.ResourceVersion = revision.ResourceVersion
	p.writes.Wrote(written)
	return nil
}

// state returns what a revision holds. One that is gone counts as empty: nothing of it is known.
func (p *pass) state(ctx context.Context, name string) (v1alpha1.NodeState, error) {
	if name == "" {
		return nodestate.Empty(), nil
	}
	if _, known := p.states[name]; !known {
		var revision v1alpha1.NodeConfigRevision
		if err := p.api.Get(ctx, client.ObjectKey{Name: name}, &revision); client.IgnoreNotFound(err) != nil {
			return v1alpha1.NodeState{}, err
		}
		p.states[name] = revision.Spec
	}
	return p.states[name], nil
}
