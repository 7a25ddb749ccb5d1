package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// drive takes the open transaction as far as it can go. The caller holds the lock. An error means
// that the journal was left for a later attempt; the transaction's own failure is in its result.
func (h *Host) drive(ctx context.Context, j *journal) error {
	if j.Open == nil {
		return nil
	}
	tx := j.Open
	switch sameBoot := tx.Boot == h.boot; {
	case tx.Phase == requested:
		return h.begin(ctx, j)
	case tx.Phase == staged && sameBoot:
		return h.reconsider(ctx, j)
	case tx.Phase == unstaging:
		return h.unstage(ctx, j)
	case (tx.Phase == rebooting || tx.Phase == undoReboot) && sameBoot:
		return h.reboot(ctx, j)
	case tx.Phase == staged || tx.Phase == rebooting:
		return h.afterReboot(ctx, j)
	case tx.Phase == undoReboot:
		h.reassert(ctx, j.Base.Owned)
		return h.proveUndone(ctx, j, h.setValues(ctx, j.Open.Plan, backward, anyValue))
	case tx.Phase == undoing:
		return h.undo(ctx, j)
	case !h.Live:
		return h.apply(ctx, j) // in a folder every step can be repeated
	default:
		// The change itself may be what killed the process or the machine.
		return h.fail(ctx, j, errInterrupted)
	}
}

var errInterrupted = errors.New("the transaction was interrupted before the host was proven healthy")

// judge plans the open request, and ends it if that takes no change to the host.
func (h *Host) judge(ctx context.Context, j *journal) (ended bool, err error) {
	tx := j.Open
	if tx.Request.Repair {
		tx.Request.State = j.Base.State
	}
	h.Secrets, h.Inherited, h.GoesBack = tx.Request.Secrets, tx.Request.Inherited, tx.Request.GoesBack
	h.CatchesUp, h.MissedKeeps = tx.Request.CatchesUp, tx.Request.MissedKeeps
	plan, err := h.plan(ctx, j, tx.Request.State)
	if ctx.Err() != nil {
		return true, ctx.Err()
	} else if err != nil {
		return true, h.end(j, Refused, err.Error())
	}
	tx.Plan = plan
	switch admitted := tx.Request.admits(plan); {
	case !admitted && tx.Request.rehearses(plan):
		return false, nil // that takes the host's own process, with its network and its CAs
	case !admitted:
		return true, h.end(j, NeedsMore, needs(plan))
	case plan.Empty() && len(plan.Expectations) == 0 && j.illness() == nil:
		if err := h.stock(ctx, plan, tx.Request.State); err != nil {
			return true, h.end(j, Refused, err.Error())
		}
		return true, h.commit(j)
	}
	return false, nil
}

func needs(p *draft.Plan) string {
	return fmt.Sprintf("%s needs a %s", p.NeededFor, strings.ToLower(string(p.Needs)))
}

func (r Request) stages(p *draft.Plan) bool { return p.Needs == v1alpha1.Reboot && r.NoReboot }

// admits reports whether a plan may begin. If not, the plan's Needs is what to ask for.
func (r Request) admits(p *draft.Plan) bool {
	if r.stages(p) && p.DrainFor != "" && v1alpha1.Drain.Exceeds(r.Allow) {
		p.Needs, p.NeededFor = v1alpha1.Drain, p.DrainFor
	}
	return r.stages(p) || !p.Needs.Exceeds(r.Allow)
}

func (h *Host) begin(ctx context.Context, j *journal) error {
	if h.Live {
		h.began = time.Now()
		defer func() { h.began = time.Time{} }()
	}
	if ended, err := h.judge(ctx, j); ended {
		return err
	}
	tx := j.Open
	if !tx.Request.admits(tx.Plan) {
		return h.askForDrain(ctx, j)
	}
	if !tx.Plan.LaysGround() { // else the plan that counts is the second
		if err := h.prepare(ctx, tx.Plan, tx.Request.State); err != nil && ctx.Err() == nil {
			return h.end(j, Refused, err.Error())
		}
	}
	if err := h.planFallback(ctx, j); err != nil && ctx.Err() == nil {
		return h.end(j, Refused, err.Error())
	}
	if h.Live {
		tx.Baseline = h.baseline(ctx, tx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	tx.Began = time.Now()
	err := h.reserve(j)
	if err == nil {
		err = h.enter(j, applying)
	}
	if err != nil {
		return h.end(j, Refused, "write the journal: "+err.Error())
	}
	return h.apply(ctx, j)
}

func (h *Host) apply(ctx context.Context, j *journal) error {
	tx := j.Open
	h.Log.Info("applying", "changes", tx.Plan.Summary(), "needs", tx.Plan.Needs)
	for tx.Plan.LaysGround() { // each round has steps that none before had
		if err := h.layGround(ctx, j); err != nil {
			return h.fail(ctx, j, err)
		}
	}
	if tx.Plan.Needs != v1alpha1.Reboot {
		err := h.change(ctx, j, anyValue)
		if err == nil && h.Live {
			err = h.activate(ctx, j)
		}
		return h.conclude(ctx, j, err)
	}
	if err := h.change(ctx, j, lasting); err != nil {
		return h.fail(ctx, j, err)
	}
	return h.askForReboot(ctx, j)
}

// change makes every change but the restarts, with those of the values that pick accepts.
func (h *Host) change(ctx context.Context, j *journal, pick valueFilter) error {
	tx := j.Open
	if err := h.setValues(ctx, tx.Plan, forward, pick.early()); err != nil {
		return err
	}
	if err := h.putFiles(ctx, tx.Plan, forward); err != nil {
		return err
	}
	if err := h.setValues(ctx, tx.Plan, forward, pick.late()); err != nil {
		return err
	}
	if err := h.doSteps(ctx, j, draft.AfterFiles); err != nil || len(tx.Plan.Commands) == 0 {
		return err
	}
	tx.Commanded = true
	if err := h.save(j); err != nil {
		return err
	}
	return cmp.Or(h.runCommands(ctx, j, forward), ctx.Err()) // one that may fail may also have been cut short
}

func (h *Host) activate(ctx context.Context, j *journal) error {
	j.Open.Restarted = true
	if err := h.save(j); err != nil {
		return err
	}
	if err := h.restart(ctx, j.Open.Plan, forward); err != nil {
		return err
	}
	return h.doSteps(ctx, j, draft.AfterRestarts)
}

// conclude proves and commits a change that went well so far, and undoes any other.
func (h *Host) conclude(ctx context.Context, j *journal, err error) error {
	if err == nil && h.Live {
		err = h.prove(ctx, j, j.Open.Request.State, true)
	}
	if err == nil {
		committed := *j
		if err = h.commit(&committed); err == nil {
			*j = committed
			return nil
		}
	}
	return h.fail(ctx, j, err)
}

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
	reboots := tx.Rebooted && !tx.Request.NoReboot
	if reboots {
		pick = lasting
	}
	stuck, trouble := h.restore(ctx, j, pick)
	if stuck == nil && reboots {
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
	trouble = h.setValues(ctx, tx.Plan, backward, pick.early())
	stuck = h.putFiles(ctx, tx.Plan, backward)
	trouble = errors.Join(trouble, h.setValues(ctx, tx.Plan, backward, pick.late()))
	if stuck == nil || tx.Stuck == 0 {
		trouble = errors.Join(trouble, h.undoSteps(ctx, tx, draft.AfterFiles, draft.Ground))
	}
	if tx.Commanded && (stuck == nil || tx.Stuck == 0) {
		// A command may fail on the way back as it did on the way out. Health decides.
		if err := h.runCommands(ctx, j, backward); err != nil {
			h.Log.Error("command of the rollback", "error", j.redact(err.Error()))
		}
	}
	return stuck, trouble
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

func (h *Host) commit(j *journal) error {
	tx := j.Open
	if !h.Live {
		tx.Plan.Owned.Values, tx.Plan.Owned.Notes = j.Base.Owned.Values, j.Base.Owned.Notes // a live host's disk may be mounted as a folder
	}
	j.Replaced = replaced(j, tx.Request.State)
	j.Base = draft.Base{State: tx.Request.State, Owned: tx.Plan.Owned, Baked: !h.Live}
	message := h.done(tx.Plan) + tx.excuses()
	if !tx.Request.Repair {
		j.Applied = Applied{
			Revision: desired.Digest(tx.Request.State), Commit: tx.Request.Commit,
			At: time.Now().Truncate(time.Microsecond), Message: Line(message), PassedChecks: tx.passed,
		}
		j.Illness = nil
	}
	return h.end(j, Committed, message)
}

func (h *Host) record(j *journal, outcome Outcome, message string) {
	tx := j.Open
	r := &Result{
		ID: tx.Request.ID, Revision: desired.Digest(tx.Request.State), Outcome: outcome, Message: Line(j.redact(message)),
		Report: Describe(new(draft.Plan), false),
	}
	if slices.Contains([]Outcome{NeedsMore, Staged}, outcome) {
		r.Needs = tx.Plan.Needs
	}
	if outcome == Committed || outcome == Staged {
		r.Report = Describe(tx.Plan, false)
	}
	if tx.Request.Repair {
		j.LastRepair = r
	} else {
		j.Last = r
	}
	h.Log.Info("transaction ended", "outcome", outcome, "message", r.Message)
}

// end closes the transaction. A request that waited behind a staged one takes its place.
func (h *Host) end(j *journal, outcome Outcome, message string) error {
	message = j.redact(message)
	h.record(j, outcome, message)
	if outcome != NeedsMore && !j.Open.Request.Repair {
		j.Supply = nil
	}
	next := j.Open.Next
	if j.Open = nil; next != nil {
		j.Open = &transaction{Request: *next, Phase: requested}
	}
	if outcome == Committed { // the reserve must outlast a commit that fails
		if err := h.save(j); err != nil {
			return err
		}
		_ = h.FS.Remove(h.path(reserveFile)) // the next transaction replaces it
		h.sweepStore(j)
		return nil
	}
	if err := errors.Join(h.FS.Remove(h.path(reserveFile)), h.save(j)); err != nil {
		return fmt.Errorf("%s; write the journal: %w", message, err)
	}
	if outcome != NeedsMore { // the turn that allows more will want the same downloads
		h.sweepStore(j)
	}
	return nil
}
