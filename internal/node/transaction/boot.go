package transaction

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Boot runs before containerd and the kubelet, so that they never start on half a change. It deals
// with files only. What has to wait for services is left to the transaction's process.
func (h *Host) Boot(ctx context.Context) error {
	if err := h.dismissStanding(); err != nil {
		h.Log.Error("the guard stays", "error", err)
	}
	j, unlock, err := h.take(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := h.noteFailedStart(j); err != nil {
		h.Log.Error("cannot note the boot that failed", "error", err)
	}
	tx := j.Open
	if tx != nil && tx.Phase != requested && tx.Boot != h.boot {
		h.forgetContainers(ctx)
	}
	switch {
	case tx == nil:
		err = errors.Join(h.guard().disarm(), h.putBack(ctx, j))
	case tx.Phase == requested:
		tx.Request.Lapsed = true
		err = errors.Join(h.save(j), h.putBack(ctx, j))
	case tx.Boot == h.boot: // started by hand, not by a boot
	default:
		err = h.settleFiles(ctx, j)
	}
	if j.Open == nil {
		return err
	}
	return errors.Join(err, h.launch(ctx))
}

// settleFiles puts in place the side of an open transaction on which this boot is to run.
func (h *Host) settleFiles(ctx context.Context, j *journal) error {
	tx, dir := j.Open, backward
	if tx.Next != nil {
		tx.Next.Lapsed = true
	}
	var err error
	switch cause := h.failedBoot(tx); {
	case cause != "" || tx.Phase == undoing:
		h.turnBack(j, cause)
		err = h.FS.Remove(h.path(reserveFile))
	case tx.Phase == staged || tx.Phase == rebooting:
		dir = forward
	}
	return errors.Join(err, tx.Plan.Rebase(h.FS, j.Base.Owned), h.save(j), h.putAtBoot(ctx, tx, dir))
}

// forgetContainers removes the kubelet's record of the CPUs and memory that containers held before a
// boot. A boot may bring other amounts of either, and the kubelet does not start on a record that differs.
func (h *Host) forgetContainers(ctx context.Context) {
	c, _ := kubelet.Read(ctx, h.Machine, h.Disk()) // the files' folder comes from a flag
	if err := h.remove(c.ManagerStates()); err != nil {
		h.Log.Warn("the kubelet's state files stay", "error", err)
	}
}

// putAtBoot writes one side of a plan's files, and restarts the units that were quicker than that.
func (h *Host) putAtBoot(ctx context.Context, tx *transaction, dir direction) error {
	err := h.clearState(tx.Plan)
	if h.hasFiles(tx.Plan, dir) {
		return err
	}
	err = errors.Join(err, h.putFiles(ctx, tx.Plan, dir))
	units := slices.Clone(tx.Plan.Reloads)
	for _, r := range tx.Plan.Restarts {
		units = append(units, r.Unit)
	}
	for _, unit := range units {
		if status, _ := systemd.Show(ctx, h.Machine, unit); status.Running() {
			_, restartErr := systemd.Ctl(ctx, h.Machine, "try-restart --no-block", unit)
			err = errors.Join(err, restartErr)
		}
	}
	return err
}

// putBack restores the files of the applied state that the boot has overwritten, as cloud images
// do. A repair with a command or step waits for the agent, since that may need the node to be up.
func (h *Host) putBack(ctx context.Context, j *journal) error {
	if h.Held() || h.FS.Exists(h.path(passiveFile)) || j.Applied.Revision == "" {
		return nil
	}
	plan, err := h.plan(ctx, j, j.Base.State)
	if err != nil || len(plan.Files) == 0 || len(plan.Commands)+len(plan.Steps) > 0 {
		return err
	}
	if len(j.FailedStart.changedBy(plan)) > 0 {
		return nil
	}
	if err := h.stock(ctx, plan, j.Base.State); err != nil {
		return err
	}
	h.Log.Info("putting back what the boot overwrote", "changes", plan.Summary())
	tx := &transaction{Request: Request{ID: rand.Text(), State: j.Base.State, Repair: true}, Plan: plan}
	if j.Open != nil {
		tx.Next = &j.Open.Request
	}
	j.Open = tx
	if err := h.enter(j, applying); err != nil {
		return err
	}
	for i := range plan.Files {
		plan.Files[i].Last = false // they have had their proof
	}
	if err := h.putAtBoot(ctx, tx, forward); err != nil {
		return err
	}
	return h.commit(j)
}
