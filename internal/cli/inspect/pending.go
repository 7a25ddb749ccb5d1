package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Pending is a drain or a reboot that a node has ahead of it.
type Pending struct {
	Node, Group string
	Needs       v1alpha1.Disruption
	// Unsure is set while the node has not tried the change, so that Needs is only the most that it takes.
	Unsure bool
	// Changes are those that need it. There are none for a repair, or where only the node knows the cause.
	Changes []desired.Change
}

// ReadPending returns the drains and reboots that are yet to start in some groups, by the nodes' names.
func ReadPending(ctx context.Context, c client.Reader, groups ...string) (all []Pending, err error) {
	var configs v1alpha1.NodeConfigList
	if err := list(ctx, c, &configs); err != nil {
		return nil, err
	}
	f, err := newForecaster(ctx, c)
	if err != nil {
		return nil, err
	}
	for i := range configs.Items {
		nc := &configs.Items[i]
		if !slices.Contains(groups, nc.Spec.ApplyGroup) || !awaitsTurn(nc) {
			continue
		}
		p, err := f.pending(ctx, nc)
		if err != nil {
			return nil, err
		}
		leftToPerson := p.Needs == v1alpha1.Reboot && nc.Spec.NoReboot
		if p.Needs.Exceeds(v1alpha1.Restart) && !leftToPerson {
			all = append(all, p)
		}
	}
	return all, nil
}

// awaitsTurn is false for a node that the rollout leaves alone, or whose drain is over.
func awaitsTurn(nc *v1alpha1.NodeConfig) bool {
	if nc.Spec.Hold || nc.Status.Held || nc.Spec.Mode == v1alpha1.Observe {
		return false
	}
	inTurn := nc.Spec.Turn > nc.Status.Turn && !nc.Spec.Withdrawn
	return !inTurn || !nc.Spec.Allow.Exceeds(v1alpha1.Restart)
}

// A forecaster compares nodes with the objects in the cluster, once for all nodes that are alike.
type forecaster struct {
	client client.Reader
	fleet  *desired.Fleet
	labels map[string]map[string]string
	// setAside is true during a rollback or an uninstall, when the objects do not say what nodes get.
	setAside bool

	starts  map[string]*start
	changes map[[2]string][]desired.Change
}

// A start is a state that nodes are on, and the objects as those nodes would get them.
type start struct {
	state v1alpha1.NodeState
	fleet *desired.Fleet
}

func newForecaster(ctx context.Context, c client.Reader) (*forecaster, error) {
	objects, err := readObjects(ctx, c)
	if err != nil {
		return nil, err
	}
	f := &forecaster{client: c, labels: map[string]map[string]string{}, starts: map[string]*start{}, changes: map[[2]string][]desired.Change{}}
	f.fleet, _ = desired.Compile(objects) // an invalid object shows in Err, for the nodes that it selects
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := c.List(ctx, &nodes); err != nil {
		return nil, err
	}
	for _, n := range nodes.Items {
		f.labels[n.Name] = n.Labels
	}
	var sources v1alpha1.GitSourceList
	if err := list(ctx, c, &sources); err != nil {
		return nil, err
	}
	f.setAside = slices.ContainsFunc(sources.Items, func(src v1alpha1.GitSource) bool {
		_, rolledBack := src.Annotations[v1alpha1.RollbackAnnotation]
		return rolledBack || src.Spec.Leave != ""
	})
	return f, nil
}

// pending goes by what a node has asked for, unless a newer commit has yet to be put to it.
func (f *forecaster) pending(ctx context.Context, nc *v1alpha1.NodeConfig) (Pending, error) {
	p := Pending{Node: nc.Name, Group: nc.Spec.ApplyGroup, Needs: nc.Status.Needs}
	if f.setAside {
		return p, nil
	}
	from, err := f.startOf(ctx, nc)
	if err != nil {
		return p, err
	}
	to := from.fleet.For(desired.Node{Labels: f.labels[nc.Name], ControlPlane: nc.Status.ControlPlane})
	if to.Err != nil || to.Revision == nc.Status.FailedRevision {
		return Pending{}, nil //nolint:nilerr // a frozen or failed node gets no turn
	}
	key := [2]string{nc.Status.Revision, to.Revision}
	if _, known := f.changes[key]; !known {
		f.changes[key] = slices.DeleteFunc(desired.Forecast(from.state, to.State), func(c desired.Change) bool { return !c.Needs.Exceeds(v1alpha1.Restart) })
	}
	p.Changes = f.changes[key]
	if nc.Spec.Revision == to.Revision && nc.Status.Needs != v1alpha1.NoDisruption {
		return p, nil
	}
	p.Needs, p.Unsure = v1alpha1.NoDisruption, true
	for _, c := range p.Changes {
		if c.Needs.Exceeds(p.Needs) {
			p.Needs = c.Needs
		}
	}
	return p, nil
}

func (f *forecaster) startOf(ctx context.Context, nc *v1alpha1.NodeConfig) (*start, error) {
	name := nc.Status.Revision
	if f.starts[name] != nil {
		return f.starts[name], nil
	}
	revision := v1alpha1.NodeConfigRevision{Spec: desired.Empty()}
	if name != "" && name != desired.Digest(revision.Spec) {
		if err := f.client.Get(ctx, client.ObjectKey{Name: name}, &revision); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("read the state that %s is on: %w", nc.Name, err)
		}
	}
	f.starts[name] = &start{revision.Spec, withSecretsOf(f.fleet, revision.Spec)}
	return f.starts[name], nil
}
