package decide

import "github.com/nodeseal/nodeseal/api/v1alpha1"

// CatchesUp reports whether the turn gives a new node what has soaked on others. A joining node that owes a soak is a canary.
func CatchesUp(nc *v1alpha1.NodeConfig) bool {
	if nc.Spec.Purpose == v1alpha1.Join {
		return nc.Spec.Soak == ""
	}
	return nc.Spec.Purpose == v1alpha1.CatchUp
}
