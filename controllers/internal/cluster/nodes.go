package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/nodestate"
)

// Member is a Node with its NodeConfig, which is nil until it has one. Both belong to the cache.
type Member struct {
	Node   *corev1.Node
	Config *v1alpha1.NodeConfig
}

// Traits returns what decides the node's group and desired state.
func (m Member) Traits() nodestate.Node {
	return nodestate.Node{Labels: m.Node.Labels, ControlPlane: m.Config != nil && m.Config.Status.ControlPlane}
}

// Members returns the nodes by name, and the NodeConfigs whose Node is gone or is a new one.
func Members(ctx context.Context, informers cache.Informers) (members []Member, strays []*v1alpha1.NodeConfig, err error) {
	configs, err := cached(ctx, informers, &v1alpha1.NodeConfig{})
	if err != nil {
		return nil, nil, err
	}
	nodes, err := cached(ctx, informers, &corev1.Node{})
	if err != nil {
		return nil, nil, err
	}
	members = make([]Member, len(nodes))
	for i, node := range nodes {
		members[i].Node = node.(*corev1.Node)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	byName := make(map[string]*Member, len(members))
	for i := range members {
		byName[members[i].Node.Name] = &members[i]
	}
	for _, config := range configs {
		config := config.(*v1alpha1.NodeConfig)
		if m := byName[config.Name]; m != nil && metav1.IsControlledBy(config, m.Node) {
			m.Config = config
		} else {
			strays = append(strays, config)
		}
	}
	return members, strays, nil
}

// cached returns the cache's own objects of a kind, once it has them all. A List copies each, even when told not to copy deeply.
func cached(ctx context.Context, informers cache.Informers, kind client.Object) ([]any, error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer).GetStore().List(), nil // NewInformer made it
}
