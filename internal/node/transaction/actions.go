package transaction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// stepTimeout bounds one step, which may download and install packages.
const stepTimeout = 20 * time.Minute

// lastStart is how far into a transaction slow work may still begin. The controller gives a turn up
// after an hour and lets the next node go, so this one must not go on to restart or reboot by then.
// What has begun keeps its own limit, since a package manager that is cut short does harm.
const lastStart = 30 * time.Minute

// late returns an error if it is too late to begin a step, command or download.
func (h *Host) late() error {
	if h.began.IsZero() || time.Since(h.began) < lastStart {
		return nil
	}
	return fmt.Errorf("not begun, as the change has taken over %.0f minutes already; split it into smaller commits", lastStart.Minutes())
}

func actionNamed(name string) *draft.Action {
	for _, kind := range kinds {
		for _, action := range kind.Actions {
			if action.Name == name {
				return action
			}
		}
	}
	return nil
}

func (h *Host) runStep(ctx context.Context, p *draft.Plan, step draft.Step, dir direction) error {
	action := actionNamed(step.Action)
	if action == nil {
		return fmt.Errorf("%s was planned by a newer Nodeseal", step)
	}
	deed := side(dir, action.Undo, action.Do)
	if deed == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := deed(ctx, h.Machine, p, step.Payload); err != nil {
		return fmt.Errorf("%s%s: %w", side(dir, "undo: ", ""), step, err)
	}
	return nil
}

// doSteps journals each step of a stage before it begins.
func (h *Host) doSteps(ctx context.Context, j *journal, stage draft.Stage) error {
	tx := j.Open
	for i, step := range tx.Plan.Steps {
		if step.Stage != stage || step.Done {
			continue
		}
		if err := h.late(); err != nil && stage != draft.AfterRestarts { // by then, ending is quicker than undoing
			return fmt.Errorf("%s: %w", step, err)
		}
		h.Log.Info("step", "does", step.String())
		tx.Begun = append(tx.Begun, step)
		if err := h.save(j); err != nil {
			return err
		}
		if err := h.runStep(ctx, tx.Plan, step, forward); err != nil {
			return err
		}
		tx.Plan.Steps[i].Done = stage == draft.Ground
	}
	return nil
}

// undoSteps takes back those of the steps that were begun that belong to the stages, last first.
func (h *Host) undoSteps(ctx context.Context, tx *transaction, stages ...draft.Stage) error {
	return each(tx.Begun, backward, func(step draft.Step) error {
		if !slices.Contains(stages, step.Stage) {
			return nil
		}
		return h.runStep(ctx, tx.Plan, step, backward)
	})
}

// layGround carries out the Ground steps, and plans the rest on the host as they leave it. Until
// then the journal holds only the files that come first, since a package may bring the others.
func (h *Host) layGround(ctx context.Context, j *journal) error {
	tx := j.Open
	first := tx.Plan
	first.Files = slices.DeleteFunc(first.Files, func(f draft.FileChange) bool { return !f.First })
	first.Values = nil
	if err := errors.Join(h.save(j), h.stock(ctx, first, tx.Request.State)); err != nil {
		return err
	}
	if err := h.protect(ctx, j); err != nil {
		return err
	}
	if err := h.putFiles(ctx, first, forward); err != nil {
		return err
	}
	if err := h.doSteps(ctx, j, draft.Ground); err != nil {
		return err
	}
	second, err := draft.Replan(ctx, h.Machine, kinds, j.Base, tx.Request.State, first)
	if err == nil && !second.LaysGround() {
		err = h.prepare(ctx, second, tx.Request.State)
	}
	if err != nil {
		return err
	}
	if !tx.Request.admits(second) {
		tx.Wanting = second.Needs
		return errors.New(needs(second))
	}
	tx.Plan = second
	return errors.Join(h.reserve(j), h.save(j))
}

// prepare checks a plan, and fetches what the plan needs.
func (h *Host) prepare(ctx context.Context, p *draft.Plan, state v1alpha1.NodeState) error {
	if err := h.check(ctx, p); err != nil {
		return err
	}
	return h.stock(ctx, p, state)
}

// check lets each kind refuse a plan for a live host.
func (h *Host) check(ctx context.Context, p *draft.Plan) error {
	for _, kind := range kinds {
		if kind.Check != nil && h.Live {
			if err := kind.Check(ctx, h.Machine, p); err != nil {
				return err
			}
		}
	}
	return nil
}
