package transaction

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

func (h *Host) askForReboot(ctx context.Context, j *journal) error {
	tx, next := j.Open, staged
	if err := h.offerBoot(ctx, tx); err != nil {
		return h.fail(ctx, j, err)
	}
	switch {
	case tx.Request.stages(tx.Plan):
		h.record(j, Staged, needs(tx.Plan)+"; it is staged, so reboot the node")
	case tx.Request.Allow != v1alpha1.Reboot:
		h.record(j, NeedsMore, needs(tx.Plan))
	default:
		next = rebooting
	}
	if err := h.enter(j, next); err != nil {
		return h.fail(ctx, j, err)
	} else if next == staged {
		return nil
	}
	return h.reboot(ctx, j)
}

// rebootTimeout is how long a reboot that was accepted may take to end this process.
const rebootTimeout = 20 * time.Minute

// reboot does not return in the boot that asked for it, unless the host will not go down.
func (h *Host) reboot(ctx context.Context, j *journal) error {
	h.Log.Info("rebooting")
	_, err := systemd.Ctl(ctx, h.Machine, "reboot")
	if state, _ := systemd.Ctl(ctx, h.Machine, "is-system-running"); err == nil || strings.TrimSpace(state) == "stopping" {
		if err := sleep(ctx, rebootTimeout); err != nil {
			return err
		}
		err = errors.New("the host did not reboot")
	}
	if j.Open.Phase == undoReboot {
		j.RebootOwed = h.boot
		return h.proveUndone(ctx, j, err)
	}
	return h.fail(ctx, j, err)
}

func (h *Host) afterReboot(ctx context.Context, j *journal) error {
	tx := j.Open
	tx.Rebooted = true
	err := h.enter(j, proving)
	if err == nil {
		err = h.awaitValues(ctx, tx.Plan)
	}
	if err == nil {
		err = h.setValues(ctx, tx.Plan, forward, anyValue)
		h.reassert(ctx, tx.Plan.Owned)
	}
	return h.conclude(ctx, j, err)
}

// reconsider answers a request that came while a change is staged.
func (h *Host) reconsider(ctx context.Context, j *journal) error {
	tx := j.Open
	if tx.Next == nil {
		return nil
	}
	if desired.Digest(tx.Next.State) != desired.Digest(tx.Request.State) {
		if err := tx.Plan.Rebase(h.FS, j.Base.Owned); err != nil {
			return err
		}
		h.fallBack(j)
		if err := h.enter(j, unstaging); err != nil {
			return err
		}
		return h.unstage(ctx, j)
	}
	if tx.Request, tx.Next = *tx.Next, nil; tx.Request.lapsed() {
		tx.Request.Allow = v1alpha1.NoDisruption // it asks for another turn
	}
	return h.askForReboot(ctx, j)
}

func (h *Host) unstage(ctx context.Context, j *journal) error {
	if stuck, _ := h.restore(ctx, j, lasting); stuck != nil || ctx.Err() != nil {
		j.Open.Request, j.Open.Next = *j.Open.Next, nil
		return h.fail(ctx, j, errors.Join(stuck, ctx.Err()))
	}
	j.Open = &transaction{Request: *j.Open.Next}
	if err := h.enter(j, requested); err != nil {
		return err
	}
	return h.begin(ctx, j)
}
