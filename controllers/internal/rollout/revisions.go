package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/turn"
)

var emptyRevision = desired.Digest(desired.Empty())

// revisions is what is remembered of the revisions that nodes have, had or are to have, by name.
type revisions struct {
	outlines map[string]*changes.Outline
	secrets  map[string][]v1alpha1.SecretState
	// fileSecrets are by revision, then by path.
	fileSecrets map[string]map[string]v1alpha1.SecretState
}

func newRevisions() revisions {
	r := revisions{map[string]*changes.Outline{}, map[string][]v1alpha1.SecretState{}, map[string]map[string]v1alpha1.SecretState{}}
	r.learn(emptyRevision, desired.Empty())
	return r
}

func (r revisions) learn(name string, state v1alpha1.NodeState) {
	if _, known := r.secrets[name]; !known {
		r.outlines[name], r.secrets[name] = desired.Outline(state), desired.Secrets(state)
		r.fileSecrets[name] = fileSecrets(state)
	}
}

func revisionMetadata(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeConfigRevision"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
}

// readRevisions learns the revisions that NodeConfigs name: from the cluster, or else from the agent that has one.
// It then freezes the nodes that cannot have their values.
func (p *pass) readRevisions(ctx context.Context) error {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeConfigRevisionList"))
	if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	p.stored = make(map[string]*metav1.PartialObjectMetadata, len(list.Items))
	unread := map[string]bool{}
	for i, revision := range list.Items {
		p.stored[revision.Name] = &list.Items[i]
		if _, known := p.revisions.secrets[revision.Name]; !known {
			unread[revision.Name] = true
		}
	}
	var mu sync.Mutex
	err := cluster.Each(slices.Collect(maps.Keys(unread)), func(name string) error {
		var revision v1alpha1.NodeConfigRevision
		if err := p.api.Get(ctx, client.ObjectKey{Name: name}, &revision); err != nil {
			return client.IgnoreNotFound(err)
		}
		mu.Lock()
		defer mu.Unlock()
		p.revisions.learn(name, revision.Spec)
		return nil
	})
	for _, n := range p.nodes {
		previous, status := n.view.Spec.PreviousRevision, &n.view.Status
		n.view.PreviousIsStored = previous == emptyRevision || p.stored[previous] != nil
		if status.Found == nil || status.Revision == "" || p.revisions.outlines[status.Revision] != nil {
			continue
		}
		if outline, err := changes.DecodeOutline(status.Found.Outline); err == nil {
			p.revisions.outlines[status.Revision] = outline
		}
	}
	p.freezeForValues()
	return err
}

// revisionsInUse returns those that nodes are told of, or may be without another look at the objects.
func (p *pass) revisionsInUse() map[string]bool {
	inUse := map[string]bool{}
	for _, n := range p.nodes {
		inUse[n.view.Spec.Revision], inUse[n.plan.Spec.Revision] = true, true
		if n.plan.MayGoBack {
			inUse[n.plan.Spec.PreviousRevision] = true
		}
	}
	for _, g := range p.plan.Groups {
		for _, turns := range g.Reserved {
			inUse[turns.Revision] = true
		}
	}
	return inUse
}

// lendSecrets keeps the values that present and next revisions use, and adds each node's own to its planned spec.
func (p *pass) lendSecrets(ctx context.Context, inUse map[string]bool) error {
	wanted := map[string][]v1alpha1.SecretState{}
	for name := range inUse {
		wanted[name] = p.revisions.secrets[name]
	}
	origins, shared := p.keyOrigins()
	wanted["encryption keys"] = p.keyValues(origins)
	p.planEncryptionKeys(shared)
	err := p.lender.Lend(ctx, p.shelf, wanted, &p.writes)
	for _, n := range p.nodes {
		p.sealValues(n)
	}
	return err
}

// createRevisions creates those that nodes are told of.
func (p *pass) createRevisions(ctx context.Context) error {
	missing := map[string]*v1alpha1.NodeConfigRevision{}
	for _, n := range p.nodes {
		if name := n.plan.Spec.Revision; p.stored[name] == nil && missing[name] == nil {
			if revision := n.revision(name); revision != nil {
				missing[name] = revision
			}
		}
	}
	return cluster.Each(slices.Collect(maps.Values(missing)), func(r *v1alpha1.NodeConfigRevision) error { return p.createRevision(ctx, r) })
}

// pruneRevisions deletes and forgets those that nothing needs. Like progress, it makes way for turns.
func (p *pass) pruneRevisions(ctx context.Context, inUse map[string]bool) error {
	if p.holdProgress {
		return nil
	}
	needed, remembered := maps.Clone(inUse), map[string]bool{emptyRevision: true}
	for _, n := range p.nodes {
		needed[n.view.Status.Revision], needed[n.view.Target] = true, true
		remembered[n.plan.Spec.PreviousRevision], remembered[n.view.LastGood] = true, true
	}
	origins, _ := p.keyOrigins()
	for _, origin := range origins {
		needed[origin.Revision] = true
	}
	for name := range p.revisions.outlines {
		if !needed[name] && !remembered[name] && p.stored[name] == nil {
			delete(p.revisions.outlines, name)
			delete(p.revisions.secrets, name)
			delete(p.revisions.fileSecrets, name)
		}
	}
	var unused []string
	for name := range p.stored {
		if !needed[name] {
			unused = append(unused, name)
		}
	}
	if p.busy && len(unused) > progressBatch {
		unused = unused[:progressBatch]
		p.wakeAt(p.progressDueAt)
	}
	return cluster.Each(unused, func(name string) error { return p.deleteRevision(ctx, name) })
}

// revision returns the object for a state that the node is offered, or nil.
func (n *node) revision(name string) *v1alpha1.NodeConfigRevision {
	revision := &v1alpha1.NodeConfigRevision{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: desired.Empty()}
	if o, offered := n.offer(name); offered {
		revision.Annotations, revision.Spec = map[string]string{v1alpha1.CommitAnnotation: o.from.commit(n.sources)}, *o.State.DeepCopy()
	} else if name != emptyRevision || n.plan.Turn != turn.Offered {
		return nil
	}
	return revision
}

func (p *pass) createRevision(ctx context.Context, revision *v1alpha1.NodeConfigRevision) error {
	commit := revision.Annotations[v1alpha1.CommitAnnotation]
	if err := p.client.Create(ctx, revision); err != nil {
		return fmt.Errorf("create the revision for %s: %w", commit, err)
	}
	written := revisionMetadata(revision.Name)
	written.ResourceVersion = revision.ResourceVersion
	p.writes.Wrote(written)
	return nil
}

func (p *pass) deleteRevision(ctx context.Context, name string) error {
	unused := revisionMetadata(name)
	unused.UID = p.stored[name].UID
	p.writes.Deleted(unused)
	return client.IgnoreNotFound(p.client.Delete(ctx, unused))
}
