package transaction

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/grub"
)

// fail undoes the transaction, unless the cause is that this process is being ended.
func (h *Host) fail(ctx context.Context, j *journal, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	j.Open.Cause = j.redact(cause.Error())
	h.Log.Error("rolling back", "cause", j.Open.Cause)
	if h.mayHaveEncrypted(ctx, j.Open, cause) {
		h.fallBack(j)
	}
	// The undoing must not depend on a disk that may be the cause.
	if err := errors.Join(h.FS.Remove(h.path(reserveFile)), h.enter(j, undoing)); err != nil {
		h.Log.Error("cannot write the journal", "error", err)
	}
	return h.undo(ctx, j)
}

func (h *Host) undo(ctx context.Context, j *journal) error {
	tx, pick := j.Open, anyValue
	again := tx.Rebooted && !tx.Request.NoReboot
	if again {
		pick = lasting
	}
	stuck, trouble := h.restore(ctx, j, pick)
	if stuck == nil && again {
		if ctx.Err() != nil {
			return ctx.Err() // steps were cut short, and the next phase would not repeat them
		} else if trouble != nil {
			tx.Trouble = j.redact(trouble.Error())
		}
		if err := h.enter(j, undoReboot); err != nil {
			return err
		}
		return h.reboot(ctx, j)
	}
	if stuck == nil || tx.Stuck == 0 {
		trouble = errors.Join(trouble, h.reactivate(ctx, j))
	}
	if stuck != nil && ctx.Err() == nil {
		tx.Stuck++
		j.fallIll(stuck, false)
		h.record(j, RollbackFailed, fmt.Sprintf("%s; then the rollback failed: %v", tx.Cause, stuck))
		return h.save(j)
	}
	if tx.Rebooted {
		j.RebootOwed = h.boot
	}
	return h.proveUndone(ctx, j, trouble)
}

// reactivate is activate on the way back. Until a person reboots, restarts are also the best that
// can be done for a node that is unwell after a staged change.
func (h *Host) reactivate(ctx context.Context, j *journal) error {
	tx := j.Open
	if tx.Restarted || tx.Rebooted {
		if err := h.restart(ctx, tx.Plan, backward); err != nil {
			h.Log.Error("restart after the rollback", "error", j.redact(err.Error()))
		}
	}
	// A boot spares the restarts but not these, which may have files of their own to put back.
	trouble := h.undoSteps(ctx, tx, draft.AfterRestarts)
	if tx.Restarted || tx.Rebooted || len(tx.Begun) > 0 {
		h.revive(ctx, j)
	}
	return trouble
}

// restore puts back all that it can. It returns what went wrong with files, which keeps the
// journal open, apart from what went wrong with values.
func (h *Host) restore(ctx context.Context, j *journal, pick valueFilter) (stuck, trouble error) {
	tx := j.Open
	trouble = errors.Join(h.withdrawBoot(), h.setValues(ctx, tx.Plan, backward, pick.early()))
	if err := tx.Plan.Rebase(h.FS, j.Base.Owned); err != nil {
		h.Log.Warn("others' edits of a shared file may be lost", "error", err)
	}
	stuck = h.putFiles(ctx, tx.Plan, backward)
	trouble = errors.Join(trouble, h.setValues(ctx, tx.Plan, backward, pick.late()))
	due := stuck == nil || tx.Stuck == 0 // an attempt that is stuck again repeats nothing
	if due {
		trouble = errors.Join(trouble, h.undoSteps(ctx, tx, draft.AfterFiles, draft.Ground))
	}
	if tx.Commanded && due {
		// A command may fail on the way back as it did on the way out. Health decides.
		if err := h.runCommands(ctx, j, backward); err != nil {
			h.Log.Error("command of the rollback", "error", j.redact(err.Error()))
		}
	}
	if stuck == nil && ctx.Err() == nil {
		trouble = h.standDown(ctx, tx, trouble)
	}
	return stuck, trouble
}

// afterUndoReboot tries again what kept GRUB on the old entry, since the trial's boot may have been
// too broken for it.
func (h *Host) afterUndoReboot(ctx context.Context, j *journal) error {
	tx := j.Open
	var trouble error
	if grub.Find(h.Machine).Holds() {
		tx.Trouble, trouble = "", h.undoSteps(ctx, tx, draft.AfterFiles, draft.Ground)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		trouble = h.standDown(ctx, tx, trouble)
	}
	h.reassert(ctx, j.Base.Owned)
	return h.proveUndone(ctx, j, errors.Join(trouble, h.setValues(ctx, tx.Plan, backward, anyValue)))
}

func (h *Host) proveUndone(ctx context.Context, j *journal, trouble error) error {
	tx := j.Open
	if tx.Trouble != "" {
		trouble = errors.Join(errors.New(tx.Trouble), trouble)
	}
	restored, provable := trouble == nil, !h.rebootOwed(j)
	if restored && provable && h.Live {
		trouble = h.prove(ctx, j, j.Base.State, false)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if trouble != nil {
		j.fallIll(trouble, restored)
		return h.end(j, RollbackFailed, fmt.Sprintf("%s; after the rollback: %v", tx.Cause, trouble))
	}
	if provable && j.illness() != nil {
		j.Illness = nil
	}
	if tx.Wanting != v1alpha1.NoDisruption {
		tx.Plan.Needs = tx.Wanting
		return h.end(j, NeedsMore, tx.Cause)
	}
	return h.end(j, RolledBack, tx.Cause)
}
