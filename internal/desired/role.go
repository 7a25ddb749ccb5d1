package desired

import (
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// ControlPlaneRoleLabel is a label that the API server lets no kubelet set.
const ControlPlaneRoleLabel = "node-role.kubernetes.io/control-plane"

// HasControlPlaneRole reports whether the node has the role label, by its present or its old name.
// A node can bring about every other way into the control plane's group by itself.
func (n Node) HasControlPlaneRole() bool {
	_, present := n.Labels[ControlPlaneRoleLabel]
	_, old := n.Labels["node-role.kubernetes.io/master"]
	return present || old
}

// Withheld returns the values in a node's desired state that it must not be given: those that it
// wants only for being in the control plane's group, where it is without the role label.
func (f *Fleet) Withheld(n Node, d *Desired) []v1alpha1.SecretState {
	if d.Group != v1alpha1.ControlPlaneGroup || n.HasControlPlaneRole() {
		return nil
	}
	wanted := Secrets(d.State)
	if len(wanted) == 0 {
		return nil
	}
	allowed := Secrets(f.outsideControlPlane(n).State)
	return slices.DeleteFunc(wanted, func(want v1alpha1.SecretState) bool {
		return slices.ContainsFunc(allowed, func(s v1alpha1.SecretState) bool { return s.Name == want.Name && s.Key == want.Key })
	})
}

// outsideControlPlane returns what a node with no role label would have if nothing put it into that group.
func (f *Fleet) outsideControlPlane(n Node) *Desired {
	labels := maps.Clone(n.Labels)
	for _, label := range []string{v1alpha1.ApplyGroupLabel, shturvalGroupLabel} {
		if labels[label] == v1alpha1.ControlPlaneGroup {
			delete(labels, label)
		}
	}
	others := *f
	others.groups = slices.DeleteFunc(slices.Clone(f.groups), func(g *object) bool { return g.Name == v1alpha1.ControlPlaneGroup })
	return others.For(Node{Labels: labels})
}
