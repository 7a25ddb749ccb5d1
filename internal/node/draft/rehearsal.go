package draft

import (
	"context"
	"encoding/json"
)

// A Rehearsal finds out, before a node is drained for a plan, whether the plan would fail. It may
// fill caches, and leaves the host's configuration alone.
type Rehearsal struct {
	Plan *Plan
	// Pending is what the earlier steps would have brought by now. A failure that one of them might
	// prevent is no reason to refuse.
	Pending Brings
	// Notes are handed, by topic and name, to the plan of the turn that follows the drain.
	Notes map[string]map[string]string
}

// Brings is what an action can give the steps after it.
type Brings struct {
	// Trust is other CAs.
	Trust bool
	// Programs is other programs and modules, or anything else that a script may do.
	Programs bool
}

// And returns what b and other bring together.
func (b Brings) And(other Brings) Brings {
	return Brings{Trust: b.Trust || other.Trust, Programs: b.Programs || other.Programs}
}

// Keep spares the next turn a download: its plan finds the value among Draft.Noted.
func (r *Rehearsal) Keep(topic, name, value string) {
	r.Notes = withNote(r.Notes, topic, name, value)
}

// A DryRun returns an error only if its step is sure to fail.
type DryRun func(ctx context.Context, m *Machine, r *Rehearsal, payload json.RawMessage) error

// Dry is With for a DryRun.
func Dry[T any](try func(ctx context.Context, m *Machine, r *Rehearsal, payload T) error) DryRun {
	return func(ctx context.Context, m *Machine, r *Rehearsal, raw json.RawMessage) error {
		var payload T
		if err := json.Unmarshal(raw, &payload); err != nil {
			return err
		}
		return try(ctx, m, r, payload)
	}
}
