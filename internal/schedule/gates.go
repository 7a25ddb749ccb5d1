package schedule

import (
	"cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// gates say what in earlier groups keeps a node from going forward, back, and far back. Zero is open.
type gates struct{ forward, back, revert Wait }

func (g gates) of(purpose v1alpha1.Purpose) Wait {
	switch purpose {
	case v1alpha1.GoBack:
		return g.back
	case v1alpha1.Revert:
		return cmp.Or(g.back, g.revert)
	default:
		return g.forward
	}
}

// after returns the gates behind a tier of groups.
//
// A gate names the nearest tier that closes it, and not what that waits for. Else each turn of one
// group, and each group that finishes, would change the status of all that follow.
func (g gates) after(tier []*group) gates {
	var forward, back, revert bool
	var pause Wait
	for _, member := range tier {
		if member.paused {
			pause = cmp.Or(pause, paused(member))
		}
		forward = forward || !member.summary.Done
		for _, n := range member.nodes {
			back = back || n.plan.HoldsGate && n.plan.Wait.Reason.holdsRevert()
			revert = revert || n.plan.HoldsGate && n.plan.State == Soaking && n.purpose() == v1alpha1.Revert
		}
	}
	shut := func(gate Wait, closes bool) Wait {
		switch {
		case gate.Reason == ReasonPaused:
			return gate
		case pause != Wait{}:
			return pause
		case closes:
			return behind(tier)
		default:
			return gate
		}
	}
	return gates{shut(g.forward, forward), shut(g.back, back), shut(g.revert, revert)}
}
