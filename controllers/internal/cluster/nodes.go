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
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Member is a Node with its NodeConfig, which is nil until it has one. Both belong to the cache.
type Member struct {
	Node   *corev1.Node
	Config *v1alpha1.NodeConfig
}

// Traits returns what decides the node's group and desired state.
func (m Member) Traits() desired.Node {
	return desired.Node{Labels: m.Node.Labels, ControlPlane: m.Config != nil && m.Config.Status.ControlPlane}
}

// TraitsOf returns the Traits of each member.
func TraitsOf(members []Member) []desired.Node {
	traits := make([]desired.Node, len(members))
	for i, m := range members {
		traits[i] = m.Traits()
	}
	return traits
}

// A Roster pairs the cache's Nodes with their NodeConfigs. The cache replaces an object and never
// changes it, so a Roster that is asked again reads only those at new addresses.
type Roster struct {
	members []Member
	// places holds the index in members of each Node and NodeConfig there.
	places map[client.Object]int
}

// Members returns the nodes by name, and the NodeConfigs whose Node is gone or is a new one.
// The caller must not change the result.
func (r *Roster) Members(ctx context.Context, informers cache.Informers) (members []Member, strays []*v1alpha1.NodeConfig, err error) {
	configs, err := cached(ctx, informers, &v1alpha1.NodeConfig{})
	if err != nil {
		return nil, nil, err
	}
	nodes, err := cached(ctx, informers, &corev1.Node{})
	if err != nil {
		return nil, nil, err
	}
	members, strays = r.pair(nodes, configs)
	return members, strays, nil
}

func (r *Roster) pair(nodes, configs []any) (members []Member, strays []*v1alpha1.NodeConfig) {
	if members = r.inKnownPlaces(nodes); members == nil {
		for _, node := range nodes {
			members = append(members, Member{Node: node.(*corev1.Node)})
		}
		slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Node.Name, b.Node.Name) })
		r.members, r.places = members, make(map[client.Object]int, 2*len(members))
	}
	for _, config := range configs {
		config := config.(*v1alpha1.NodeConfig)
		if i, found := r.find(config); found && (r.members[i] == Member{members[i].Node, config} || metav1.IsControlledBy(config, members[i].Node)) {
			members[i].Config = config
		} else {
			strays = append(strays, config)
		}
	}
	r.members = members
	clear(r.places)
	for i, m := range members {
		r.places[m.Node], r.places[m.Config] = i, i
	}
	return members, strays
}

// inKnownPlaces puts the nodes in order if they have the same names as the last time, or else returns nil.
func (r *Roster) inKnownPlaces(nodes []any) []Member {
	if len(nodes) != len(r.members) || len(nodes) == 0 {
		return nil
	}
	members := make([]Member, len(nodes))
	for _, node := range nodes {
		i, found := r.find(node.(*corev1.Node))
		if !found {
			return nil
		}
		members[i].Node = node.(*corev1.Node)
	}
	return members
}

// find returns the index of the member that has the object's name.
func (r *Roster) find(obj client.Object) (int, bool) {
	if i, found := r.places[obj]; found {
		return i, true
	}
	return slices.BinarySearchFunc(r.members, obj.GetName(), func(m Member, name string) int { return strings.Compare(m.Node.Name, name) })
}

// cached returns the cache's own objects of a kind, once it has them all. A List copies each, even when told not to copy deeply.
func cached(ctx context.Context, informers cache.Informers, kind client.Object) ([]any, error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer).GetStore().List(), nil // NewInformer made it
}
