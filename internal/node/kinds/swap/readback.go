package swap

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ReadBack asks the kernel which areas it swaps to.
// Swap that is held off for the kubelet's sake has its own warning, and is left out.
func ReadBack(_ context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	if state.Swap == nil || owned.Notes[heldTopic] != nil {
		return nil, nil
	}
	active, _ := read(m)
	r := draft.Reading{Setting: desired.Setting{Area: "swap", Name: "enabled"}, Found: "false"}
	r.InForce = *state.Swap == (len(active) > 0)
	if len(active) > 0 {
		r.Found = "true, on " + strings.Join(slices.Sorted(maps.Keys(active)), ", ")
	}
	return []draft.Reading{r}, nil
}
