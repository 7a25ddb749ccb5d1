package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// writeNodes carries out the plan for each node. One node's error holds up no other.
func (p *pass) writeNodes(ctx context.Context) error {
	strays := cluster.Each(p.strays, func(config *v1alpha1.NodeConfig) error {
		p.writes.Deleted(config)
		return client.IgnoreNotFound(p.client.Delete(ctx, config.DeepCopy(), client.Preconditions{UID: &config.UID}))
	})

	items := map[*desired.Desired][]string{}
	var writes []func() error
	for _, n := range p.nodes {
		p.describeSpec(n, items)
		p.planKeeps(n)
		if n.Config == nil || !reflect.DeepEqual(&n.plan.Spec, &n.Config.Spec) {
			writes = append(writes, func() error { return p.writeNodeConfig(ctx, n) })
		}
		if n.plan.Cordon {
			writes = append(writes, func() error { return p.cordonAgain(ctx, n) })
		}
		if n.plan.Uncordon || n.plan.Untaint {
			writes = append(writes, func() error { return p.release(ctx, n) })
		}
	}
	return errors.Join(strays, cluster.Each(writes, func(write func() error) error { return write() }))
}

// describeSpec adds to the planned spec the fields that say where its revision comes from.
func (p *pass) describeSpec(n *node, items map[*desired.Desired][]string) {
	spec := &n.plan.Spec
	revision := spec.Revision
	if revision == "" {
		revision = emptyRevision
	}
	offer, offered := n.offer(revision)
	if !offered {
		if spec.Revision != n.view.Spec.Revision { // it goes back from a check that failed
			spec.Commit = cmp.Or(p.stored[revision], revisionMetadata(revision)).Annotations[v1alpha1.CommitAnnotation]
		}
		return
	}
	// The planned spec starts with the stored list itself, which DeepEqual then need not go through.
	if n.listed != offer.Desired {
		if items[offer.Desired] == nil {
			items[offer.Desired] = itemNames(offer.Objects)
		}
		if slices.Equal(spec.NodeConfigItems, items[offer.Desired]) {
			n.listed = offer.Desired
		} else {
			spec.NodeConfigItems = items[offer.Desired]
		}
	}
	// A source that no longer selects the node concerns it until its settings are undone.
	spec.Sources = n.sources
	if n.plan.AtTarget {
		spec.Sources = union(n.live.Sources, offer.Sources)
	}
	if spec.Revision != n.view.Spec.Revision {
		spec.Commit = offer.from.commit(n.sources)
	}
}

// planKeeps adds to a new turn the settings whose "onremove: keep" the node has missed.
func (p *pass) planKeeps(n *node) {
	spec := &n.plan.Spec
	if spec.Turn == n.view.Spec.Turn {
		return
	}
	spec.Keep = nil
	from, to := p.revisions.outlines[n.view.Status.Revision], p.revisions.outlines[spec.Revision]
	if from != nil && to != nil {
		spec.Keep = n.past.MissedKeeps(from, to)
	}
}

func itemNames(objects []desired.Ref) (names []string) {
	for _, ref := range objects[:min(len(objects), listedNames)] {
		name := ref.String()
		if ref.Kind == v1alpha1.NodeConfigItemKind {
			name = ref.Name
		}
		names = append(names, name)
	}
	return names
}

func (p *pass) writeNodeConfig(ctx context.Context, n *node) error {
	spec := &n.plan.Spec
	var config *v1alpha1.NodeConfig
	var err error
	if n.Config == nil {
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: n.Node.Name, UID: n.Node.UID, Controller: ptr.To(true)}
		config = &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: n.Node.Name, OwnerReferences: []metav1.OwnerReference{owner}}}
		spec.DeepCopyInto(&config.Spec)
		err = p.client.Create(ctx, config)
	} else {
		config = n.Config.DeepCopy()
		spec.DeepCopyInto(&config.Spec)
		// One empty entry ends the tracking of fields' owners, which nothing here uses and every write would pay for.
		config.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		err = p.client.Patch(ctx, config, cluster.Locked(n.Config))
	}
	if err != nil {
		return client.IgnoreNotFound(fmt.Errorf("write NodeConfig %s: %w", n.Node.Name, err))
	}
	p.writes.Wrote(config)

	switch old := n.view.Spec; {
	case spec.Withdrawn && (!old.Withdrawn || spec.Turn > old.Turn):
		p.recorder.Eventf(config, nil, corev1.EventTypeWarning, "TurnWithdrawn", "Withdraw", "turn %d was withdrawn before the agent took it up", spec.Turn)
	case spec.Turn > old.Turn:
		turnsGiven.WithLabelValues(n.view.Group, string(spec.Purpose)).Inc()
		// An ordinary turn shows in the NodeConfig, and thousands of events would bury the ones that matter.
		if spec.Allow.Exceeds(v1alpha1.Restart) {
			p.recorder.Eventf(config, nil, corev1.EventTypeNormal, "TurnGiven", string(spec.Purpose), "turn %d for %s allows a %s", spec.Turn, spec.Commit, spec.Allow)
		}
	}
	return nil
}

// release lifts our cordon and the startup taint, as the plan says.
func (p *pass) release(ctx context.Context, n *node) error {
	node := n.Node.DeepCopy()
	if n.plan.Uncordon {
		if err := p.uncordon(ctx, n, node); err != nil {
			return client.IgnoreNotFound(fmt.Errorf("uncordon %s: %w", node.Name, err))
		}
	}
	if n.plan.Untaint {
		base := node.DeepCopy()
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isStartupTaint)
		if err := p.client.Patch(ctx, node, cluster.Locked(base)); err != nil {
			return client.IgnoreNotFound(fmt.Errorf("lift the startup taint of %s: %w", node.Name, err))
		}
		p.recorder.Eventf(n.regarding(), nil, corev1.EventTypeNormal, "Configured", "Untaint", "the startup taint is lifted")
	}
	p.writes.Wrote(node)
	return nil
}

// regarding is the object that a node's events hang on.
func (n *node) regarding() client.Object {
	if n.Config != nil {
		return n.Config
	}
	return n.Node
}
