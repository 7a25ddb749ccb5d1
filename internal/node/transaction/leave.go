package transaction

import (
	"context"
	"errors"
	"path"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Leave takes Nodeseal's program and boot unit off the host. To restore, it removes the journal
// too, which must then own nothing. It can be repeated.
func (h *Host) Leave(ctx context.Context, how v1alpha1.Leave) error {
	if h.FS.Stamp(h.stateDir, false) == "" {
		return nil
	}
	j, unlock, err := h.take(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	switch {
	case j.Open != nil:
		return errors.New("a change is under way, or staged for a reboot")
	case how == v1alpha1.LeaveRestore && desired.Digest(j.Base.State) != desired.Digest(desired.Empty()):
		return errors.New("the host still has settings, whose originals are in the journal")
	}
	if how == v1alpha1.LeaveRestore {
		// Only the journal knows what is unmet. A host that cannot be planned for may still leave.
		if p, _ := h.plan(ctx, j, desired.Empty()); len(p.Unmet) > 0 {
			return errors.New(p.Unmet[0])
		}
	}
	if err := h.standing().disarm(); err != nil { // only the boot unit would take it away
		return err
	}
	if err := h.removeBootUnit(ctx); err != nil {
		return err
	}
	if how == v1alpha1.LeaveRestore {
		return h.FS.RemoveAll(h.stateDir)
	}
	return errors.Join(h.FS.Remove(h.path(programSumFile)), h.FS.Remove(h.path(programFile)), h.FS.Remove(h.path(passiveFile)))
}

func (h *Host) removeBootUnit(ctx context.Context) error {
	dir, err := h.FS.Resolve(desired.UnitDir)
	if err != nil || !h.FS.Exists(path.Join(dir, bootUnit)) {
		return err
	}
	if err := errors.Join(h.FS.Remove(path.Join(dir, bootWants, bootUnit)), h.FS.Remove(path.Join(dir, bootUnit))); err != nil || !h.Live {
		return err
	}
	_, _ = systemd.Ctl(ctx, h.Machine, "stop", bootUnit) // fails unless it ran in this boot
	_, err = systemd.Ctl(ctx, h.Machine, "daemon-reload")
	return err
}
