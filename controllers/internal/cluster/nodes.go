package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
func Members(ctx context.Context, cache client.Reader) (members []Member, strays []*v1alpha1.NodeConfig, err error) {
	var configs v1alpha1.NodeConfigList
	if err := cache.List(ctx, &configs, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	var nodes corev1.NodeList
	if err := cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	members = make([]Member, len(nodes.Items))
	for i := range nodes.Items {
		members[i].Node = &nodes.Items[i]
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	for i := range configs.Items {
		config := &configs.Items[i]
		at, found := slices.BinarySearchFunc(members, config.Name, func(m Member, name string) int { return strings.Compare(m.Node.Name, name) })
		if found && metav1.IsControlledBy(config, members[at].Node) {
			members[at].Config = config
		} else {
			strays = append(strays, config)
		}
	}
	return members, strays, nil
}
