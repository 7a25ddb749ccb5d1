package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Claimed returns a copy of nc whose open turn is taken up. Its Report starts the clock of ClaimedAt,
// also if the turn before it never ended.
func Claimed(nc *v1alpha1.NodeConfig) *v1alpha1.NodeConfig {
	claimed := nc.DeepCopy()
	claimed.Status.StartedTurn = nc.Spec.Turn
	meta.RemoveStatusCondition(&claimed.Status.Conditions, reconcilingCondition)
	return claimed
}

// ClaimedAt returns when the open turn was taken up, by the node's own clock, or zero if that is not known.
func ClaimedAt(nc *v1alpha1.NodeConfig) time.Time {
	if c := meta.FindStatusCondition(nc.Status.Conditions, reconcilingCondition); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}
