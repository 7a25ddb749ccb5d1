package desired

import (
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// A keepingArea may have entries with "onremove: keep".
type keepingArea interface {
	addKept(kept, state *v1alpha1.NodeState, isMissed func(Setting) bool)
}

// Kept returns the part of a node's state that stays on the host when a later state lacks it: the
// settings that have "onremove: keep", and those whose IDs are in missed. Every look for drift asks, so it hashes no value.
func Kept(state v1alpha1.NodeState, missed []string) v1alpha1.NodeState {
	isMissed := func(s Setting) bool { return len(missed) > 0 && slices.Contains(missed, changes.SettingID(s.Hash())) }
	kept := Empty()
	for _, f := range state.Files {
		if f.Keep || isMissed(Setting{fileArea, f.Path}) {
			kept.Files = append(kept.Files, f)
		}
	}
	for _, a := range areas {
		if list, mayKeep := a.(keepingArea); mayKeep {
			list.addKept(&kept, &state, isMissed)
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
