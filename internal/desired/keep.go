package desired

import (
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// Kept returns the part of a node's state that stays on the host when a later state lacks it: the
// settings that have "onremove: keep", and those whose IDs are in missed.
func Kept(state v1alpha1.NodeState, missed []string) v1alpha1.NodeState {
	kept := Empty()
	for _, a := range assignments(state) {
		if a.keeps || slices.Contains(missed, changes.SettingID(a.Hash())) {
			a.addTo(&kept)
		}
	}
	return kept
}

func (a assignment) onRemove() changes.OnRemove {
	switch {
	case a.keeps:
		return changes.Keep
	case a.given.onRemove:
		return changes.Restore
	default:
		return ""
	}
}
