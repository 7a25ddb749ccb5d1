package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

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
	defer h.transcribe(j)()
	tx := j.Open
	if cause := h.failedBoot(tx); cause != "" { // the boot unit has not run
		h.turnBack(j, cause)
		if err := h.save(j); err != nil {
			h.Log.Error("cannot write the journal", "error", err)
		}
	}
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
		return h.afterUndoReboot(ctx, j)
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
	if err == nil {
		err = h.heedPrograms(ctx, j.Base, tx.Request, plan)
	}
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

// requestLife is how long the controller keeps a turn for a node that is away. After that, its drain
// and its place in the budget are gone, and the request must not act on them.
const requestLife = 10 * time.Minute

func (r Request) lapsed() bool {
	if r.At.IsZero() {
		return r.Lapsed
	}
	return r.Lapsed || time.Since(r.At) > requestLife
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
	if h.Live && j.Open.Request.lapsed() {
		return h.end(j, Refused, "the host went down or stalled before the change began, and the request has lapsed")
	}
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
	if err := h.getReady(ctx, j); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return h.end(j, Refused, err.Error())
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

// getReady does all that comes before the first change. An error refuses the request.
func (h *Host) getReady(ctx context.Context, j *journal) error {
	tx := j.Open
	planCounts := !tx.Plan.LaysGround() // else that is the second
	if planCounts {
		if err := h.stock(ctx, tx.Plan, tx.Request.State); err != nil {
			return err
		}
	}
	if err := h.planFallback(ctx, j); err != nil || !h.Live {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if planCounts {
		group.Go(func() error { return h.check(ctx, tx.Plan) })
	}
	passing, answers := h.baseline(ctx, tx)
	if err := group.Wait(); err != nil {
		return err
	}
	tx.Baseline = passing
	noteAnswers(tx.Plan, answers)
	return nil
}

func (h *Host) apply(ctx context.Context, j *journal) error {
	tx := j.Open
	h.Log.Info("applying", "changes", tx.Plan.Summary(), "needs", tx.Plan.Needs)
	h.tellChanges(tx.Plan)
	for tx.Plan.LaysGround() { // each round has steps that none before had
		if err := h.layGround(ctx, j); err != nil {
			return h.fail(ctx, j, err)
		}
	}
	if err := h.protect(ctx, j); err != nil {
		return h.fail(ctx, j, err)
	}
	if !reboots(tx.Plan) {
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
	// The boot files are still the old ones, and a command such as "sysctl --system" goes by them.
	if err := h.setValues(ctx, j.Open.Plan, forward, provenLive); err != nil {
		return err
	}
	return h.doSteps(ctx, j, draft.AfterRestarts)
}

// conclude proves and commits a change that went well so far, and undoes any other.
func (h *Host) conclude(ctx context.Context, j *journal, err error) error {
	if err == nil && h.Live {
		err = h.prove(ctx, j, j.Open.Request.State, true)
	}
	if err == nil && h.Live {
		err = h.confirm(ctx, j)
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
		j.Illness, j.FailedStart = nil, nil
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
	h.Log.Info("transaction ended", "outcome", outcome, "message", j.redact(message))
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
