package transaction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A supply is what a request that needed a drain has fetched for the one that will allow it.
type supply struct {
	Revision string `json:"revision"`
	// Blobs are kept in the store meanwhile.
	Blobs []string                     `json:"blobs,omitempty"`
	Notes map[string]map[string]string `json:"notes,omitempty"`
}

// baseFor returns the journal's base, with the notes that a rehearsal of the state has left.
func (j *journal) baseFor(state v1alpha1.NodeState) draft.Base {
	base := j.Base
	if j.Supply == nil || len(j.Supply.Notes) == 0 || j.Supply.Revision != desired.Digest(state) {
		return base
	}
	base.Owned.Notes = map[string]map[string]string{}
	maps.Copy(base.Owned.Notes, j.Base.Owned.Notes)
	for topic, notes := range j.Supply.Notes {
		merged := maps.Clone(notes)
		maps.Copy(merged, j.Base.Owned.Notes[topic])
		base.Owned.Notes[topic] = merged
	}
	return base
}

// rehearses reports whether a plan that is not allowed is to be rehearsed before it asks for more.
func (r Request) rehearses(p *draft.Plan) bool { return !r.Repair && p.Needs.Exceeds(v1alpha1.Restart) }

// askForDrain ends the open request, whose plan needs a drain or a reboot. Pods leave for that, so
// all that can refuse the plan without touching the host has its say first.
func (h *Host) askForDrain(ctx context.Context, j *journal) error {
	tx := j.Open
	r, revision := &draft.Rehearsal{Plan: tx.Plan}, desired.Digest(tx.Request.State)
	if j.Supply != nil && j.Supply.Revision == revision {
		r.Notes = j.Supply.Notes
	}
	err := h.rehearse(ctx, j, r)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return h.end(j, Refused, err.Error())
	}
	j.Supply = &supply{Revision: revision, Notes: r.Notes}
	for _, f := range tx.Plan.Files {
		if f.After.Blob != "" {
			j.Supply.Blobs = append(j.Supply.Blobs, f.After.Blob)
		}
	}
	return h.end(j, NeedsMore, needs(tx.Plan))
}

func (h *Host) rehearse(ctx context.Context, j *journal, r *draft.Rehearsal) error {
	for _, step := range r.Plan.Steps {
		if step.Stage != draft.Ground {
			continue
		}
		if err := h.rehearseStep(ctx, r, step); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	if !r.Pending.Programs {
		if err := h.check(ctx, r.Plan); err != nil {
			return err
		}
	}
	err := h.stock(ctx, r.Plan, j.Open.Request.State)
	if errors.As(err, new(unreachable)) && r.Pending != (draft.Brings{}) {
		h.Log.Warn("a download waits for the change's own CAs or programs", "error", j.redact(err.Error()))
	} else if err != nil {
		return err
	}
	if err := h.reserve(j); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return h.checkRoom(r.Plan)
}

func (h *Host) rehearseStep(ctx context.Context, r *draft.Rehearsal, step draft.Step) error {
	action := actionNamed(step.Action)
	if action.Rehearse != nil {
		if err := h.late(); err != nil {
			return err
		}
		h.Log.Info("rehearsing", "step", step.String())
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		if err := action.Rehearse(ctx, h.Machine, r, step.Payload); err != nil {
			return err
		}
	}
	r.Pending = r.Pending.And(action.Brings)
	return nil
}

// checkRoom refuses a file that is larger than what its file system has free. It is written beside
// the old one, so that gives no room.
func (h *Host) checkRoom(p *draft.Plan) error {
	for _, f := range p.Files {
		if f.After.Type != hostfs.File || f.Before.SameBody(f.After) {
			continue
		}
		free, known := h.FS.Free(path.Dir(f.Path))
		if size := h.FS.Size(f.After); known && size > free {
			return fmt.Errorf("%s takes %d KiB, and its file system has %d KiB free", f.Path, (size+1023)>>10, free>>10)
		}
	}
	return nil
}
