package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/grub"
)

// No boot depends on a change that is not proven, but for one trial. A boot file whose values can be
// set live waits for the proof. The guard stands over the other files, and GRUB holds the old entry.

// wentDown is the cause of a rollback after a boot that was not asked for.
const wentDown = "the host went down before it was proven healthy"

func reboots(p *draft.Plan) bool { return p.Needs == v1alpha1.Reboot }

// waits reports whether a file is written only after the proof. With a reboot, that boot is its proof.
func waits(p *draft.Plan, f draft.FileChange) bool { return f.Last && !reboots(p) }

// NoTrialBoot returns why a live host's boot loader cannot try a change for one boot, or "".
func (h *Host) NoTrialBoot(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if why := grub.Obstacle(ctx, h.Machine); why != nil && h.Live {
		return Line(why.Error())
	}
	return ""
}

// protect must come before anything of the open plan touches the host. It can be repeated.
func (h *Host) protect(ctx context.Context, j *journal) error {
	if !h.Live {
		return nil
	}
	return h.judgeProtection(ctx, j, errors.Join(h.guard().arm(j), h.holdOldEntry(ctx, j.Open.Plan)))
}

// judgeProtection returns a failure to protect a boot, unless the change must go on without.
func (h *Host) judgeProtection(ctx context.Context, j *journal, err error) error {
	if err == nil {
		return nil
	}
	// The host has had such a state before, and a full disk must not keep it away.
	if request := j.Open.Request; request.GoesBack || request.Repair {
		h.Log.Warn("the next boot is not protected", "error", err)
		return ctx.Err()
	}
	return fmt.Errorf("protect the next boot: %w", err)
}

func (h *Host) holdOldEntry(ctx context.Context, p *draft.Plan) error {
	if !reboots(p) {
		return nil
	}
	if why := grub.Obstacle(ctx, h.Machine); why != nil {
		h.Log.Info("the boot loader cannot try the change for one boot", "cause", why)
		return ctx.Err()
	}
	return grub.Find(h.Machine).Hold(ctx, p.ChangesKernel())
}

// keepHook follows the writing of files, of which the host's custom.cfg may be one.
func (h *Host) keepHook(ctx context.Context, files []draft.FileChange) error {
	if !slices.ContainsFunc(files, func(f draft.FileChange) bool { return path.Base(f.Path) == grub.CustomFile }) {
		return nil
	}
	if loader := grub.Find(h.Machine); loader.Holds() {
		return loader.Hook(ctx)
	}
	return nil
}

// offerBoot gives the change the next boot, and only that.
func (h *Host) offerBoot(ctx context.Context, tx *transaction) error {
	h.flush(ctx, tx)
	if h.guard().has(guardScript) {
		if err := h.guard().write("ticket", ""); err != nil {
			return err
		}
	}
	if loader := grub.Find(h.Machine); loader.Holds() {
		return loader.Offer(ctx)
	}
	return nil
}

// withdrawBoot takes back offerBoot.
func (h *Host) withdrawBoot() error {
	err := h.FS.Remove(h.guard().at("ticket"))
	if loader := grub.Find(h.Machine); loader.Holds() {
		err = errors.Join(err, loader.Withdraw())
	}
	return err
}

// confirm gives every boot to a change that is proven. If the commit then never comes, the host boots
// all the same, and rolls back.
func (h *Host) confirm(ctx context.Context, j *journal) error {
	tx := j.Open
	h.flush(ctx, tx)
	if cause := h.guard().verdict(); cause != "" {
		return errors.New(cause)
	}
	loader := grub.Find(h.Machine)
	if tx.Rebooted && grub.BootedFrom(h.Machine) == grub.Trial && !loader.Holds() {
		return errors.New("GRUB's folder is no longer where it was before the reboot; is /boot mounted?")
	}
	if err := h.judgeProtection(ctx, j, h.standOver(j)); err != nil {
		return err
	}
	if err := h.guard().disarm(); err != nil {
		return err
	}
	for _, f := range tx.Plan.Files {
		if waits(tx.Plan, f) {
			if err := h.FS.Put(f.Path, f.After); err != nil {
				return err
			}
		}
	}
	if loader != nil && reboots(tx.Plan) {
		return loader.Release(ctx)
	}
	return nil
}

// standDown follows an undoing that has put every file back, with the trouble that it had otherwise.
// The old entry stays the default unless the host's own can be trusted again.
func (h *Host) standDown(ctx context.Context, tx *transaction, trouble error) error {
	if !h.Live {
		return trouble
	}
	h.flush(ctx, tx)
	trouble = errors.Join(trouble, h.guard().disarm())
	loader := grub.Find(h.Machine)
	if loader == nil || !reboots(tx.Plan) {
		return trouble
	}
	if trouble = errors.Join(trouble, loader.CheckKernel(ctx)); trouble != nil && loader.Holds() {
		return fmt.Errorf("%w; GRUB keeps to the old entry while %s is there", trouble, loader.HeldBy())
	}
	return errors.Join(trouble, loader.Release(ctx))
}

// failedBoot returns why the open transaction has failed by what a boot found, or "".
func (h *Host) failedBoot(tx *transaction) string {
	awaited := tx.Phase == staged || tx.Phase == rebooting
	cut := tx.Phase == applying || tx.Phase == proving
	switch verdict := h.guard().verdict(); {
	case !h.Live || tx.Boot == h.boot:
		return ""
	case !awaited && !cut:
		return ""
	case verdict != "" && verdict != wentDown:
		return verdict
	case cut:
		return wentDown
	case grub.BootedFrom(h.Machine) == grub.Old:
		return grub.Find(h.Machine).WhyOld()
	default:
		return verdict
	}
}

// turnBack has a new boot undo the open transaction. The caller saves the journal.
func (h *Host) turnBack(j *journal, cause string) {
	tx := j.Open
	if tx.Phase != undoing {
		tx.Phase, tx.Cause = undoing, cause
		h.fallBack(j)
	}
	tx.Restarted, tx.Rebooted = false, h.bootedOnChange(tx)
}

// bootedOnChange reports whether this boot may have taken in a part of a change that needs a reboot,
// so that undoing it needs another. It must come before the boot unit puts any file back.
func (h *Host) bootedOnChange(tx *transaction) bool {
	if !reboots(tx.Plan) || tx.Request.Repair { // a repair has no right to reboot
		return false
	}
	onOldEntry := grub.BootedFrom(h.Machine) == grub.Old
	for _, step := range tx.Begun {
		if action := actionNamed(step.Action); action == nil || !action.OnlyMenu || !onOldEntry {
			return true
		}
	}
	return tx.Commanded || h.guard().verdict() == "" || !h.hasFiles(tx.Plan, backward)
}

// lateValues is how long after a boot a module or device may take to bring a value.
const lateValues = 2 * time.Minute

// awaitValues waits for the values that a boot has not brought yet, as those of nf_conntrack come
// with the kubelet's first rule. One that stays away comes and goes, and must not fail the rest.
func (h *Host) awaitValues(ctx context.Context, p *draft.Plan) error {
	missing := func(family, name string) bool {
		values := familyNamed(family)
		if values == nil {
			return false
		}
		_, err := values.Get(ctx, h.Machine, name)
		return errors.Is(err, fs.ErrNotExist)
	}
	began := time.Now()
	for family, values := range p.Owned.Values {
		for name := range values {
			for missing(family, name) && time.Since(began) < lateValues {
				if err := sleep(ctx, pause(began)); err != nil {
					return err
				}
			}
		}
	}
	for i, v := range p.Values {
		p.Values[i].Drift = v.Drift || missing(v.Family, v.Name)
	}
	return nil
}

// flush has the disks hold what the transaction's programs have written. Nodeseal's own files need none of it.
func (h *Host) flush(ctx context.Context, tx *transaction) {
	ranPrograms := tx.Commanded || len(tx.Begun) > 0 || len(enablements(tx.Plan)) > 0
	if !ranPrograms || !h.Has("sync") {
		return
	}
	mounts, _ := h.FS.ReadFile("/proc/1/mounts") // the root is flushed in any case
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if _, err := h.Run(ctx, "sync", append([]string{"-f"}, ownDisks(string(mounts))...)...); err != nil {
		h.Log.Warn("a file system cannot be flushed", "error", err) // one bad disk must not block every change
	}
}

// ownDisks returns a mount point for each of the host's writable disks. It leaves out pods' volumes and
// network file systems, whose flushing can hang for good.
func ownDisks(mounts string) []string {
	points, seen := []string{"/"}, map[string]bool{}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		source, point, format, options := fields[0], unescape.Replace(fields[1]), fields[2], fields[3]
		isDisk := strings.HasPrefix(source, "/dev/") || format == "zfs"
		isVolume := strings.Contains(point, "/kubelet/") || strings.HasPrefix(point, "/run/")
		if !isDisk || isVolume || seen[source] || !strings.HasPrefix(options, "rw") {
			continue
		}
		if seen[source] = true; point != "/" {
			points = append(points, point)
		}
	}
	return points
}
