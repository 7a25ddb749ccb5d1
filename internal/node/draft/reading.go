package draft

import (
	"cmp"
	"context"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// A Reading is what the program that uses a setting says of it.
type Reading struct {
	Setting desired.Setting
	// InForce says that the program runs with the wanted value, however it spells it.
	InForce bool
	// Found is the program's own value. It holds nothing secret.
	Found string
	// Winner names the file or flag that Found comes from, if that is known and not Nodeseal's.
	Winner string
	// Stale is set to the unit whose restart would put the wanted value in force.
	Stale string
	// Needs is what that restart takes, if it is more than Restart.
	Needs v1alpha1.Disruption
}

// Difference says in a sentence what is wrong with a reading that is not in force.
func (r Reading) Difference() string {
	text := r.Setting.String() + " is not in force: found " + cmp.Or(r.Found, "nothing")
	if r.Winner != "" {
		text += ", from " + r.Winner
	}
	if r.Stale != "" {
		text += ", until " + r.Stale + " restarts"
	}
	return text
}

// A ReadBack asks a live host's programs for the values of one kind's settings in state. It leaves
// out a setting that no program tells of. An error means that a program could not be asked just now.
type ReadBack func(ctx context.Context, m *Machine, state v1alpha1.NodeState, owned Owned) ([]Reading, error)
