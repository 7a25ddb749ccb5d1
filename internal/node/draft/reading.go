package draft

import (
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
}

// A ReadBack asks a live host's programs for the values of one kind's settings in state. It leaves
// out a setting that no program tells of. An error means that a program could not be asked just now.
type ReadBack func(ctx context.Context, m *Machine, state v1alpha1.NodeState, owned Owned) ([]Reading, error)
