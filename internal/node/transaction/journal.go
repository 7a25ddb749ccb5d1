package transaction

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// journalFormat goes up when an older program could not safely settle what a newer one wrote.
const journalFormat = 2

// Files in the state folder.
const (
	journalFile = "journal.json"
	// copyFile is a second journal, for when the first is damaged.
	copyFile = "journal.copy.json"
	lockFile = "lock"
	holdFile = "hold"
	// reserveFile takes up, while a transaction is open, the disk space that undoing it needs.
	reserveFile = "reserve"
	// storeDir holds originals and downloads, each under its SHA-256.
	storeDir = "store"
	// passiveFile keeps the boot unit from putting anything back.
	passiveFile = "passive"
	// sourcesFile names the GitSources that the applied revision came from, one a line.
	sourcesFile = "sources"
)

// Every step of a transaction, its end too, is one rename of the journal.
type journal struct {
	// Format is 0 until a new journal is saved.
	Format  int        `json:"format"`
	Applied Applied    `json:"applied"`
	Base    draft.Base `json:"base"`
	// Replaced holds, by path, the SHA-256 of the download before the one in use.
	Replaced map[string]string `json:"replaced,omitempty"`
	// Node is what the last request's sender knew of the node, for the host's own process.
	Node draft.Node `json:"node,omitzero"`
	// Last is the result of the last request that was not a repair.
	Last       *Result `json:"last,omitempty"`
	LastRepair *Result `json:"lastRepair,omitempty"`
	// RebootOwed is the id of a boot that still runs on a revision whose files were rolled back.
	RebootOwed string       `json:"rebootOwed,omitempty"`
	Open       *transaction `json:"open,omitempty"`
	// Illness is set from a rollback that failed until the host is proven healthy.
	Illness *illness `json:"illness,omitempty"`
	// FailedStart is set from a boot that the standing guard has undone until the next commit.
	FailedStart *failedStart `json:"failedStart,omitempty"`
	// Supply lasts until a request ends with no need for more.
	Supply *supply `json:"supply,omitempty"`
	// Copied says that copyFile has been written, so that it is missed if it is not there.
	Copied bool `json:"copied,omitempty"`
	// Damage is the last that was found in one of the two.
	Damage damage `json:"damage,omitzero"`

	// damaged says that it is still there.
	damaged bool
}

// redact takes the secret values of the old and the new state out of what a program said.
func (j *journal) redact(message string) string {
	message = draft.Redact(message, j.Open.Request.State, j.Open.Request.Secrets)
	return draft.Redact(message, j.Base.State, j.Base.Owned.Secrets)
}

func (h *Host) path(file string) string { return path.Join(h.stateDir, file) }

// locate finds the state folder, which a person may move behind a link while the agent runs.
func (h *Host) locate() error {
	dir, err := h.FS.Resolve(desired.StateDir)
	if err != nil {
		return err
	}
	store, err := h.FS.Resolve(path.Join(dir, storeDir))
	if err != nil {
		return err
	}
	if dir != h.stateDir || store != h.FS.Store { // probes may be reading them
		h.stateDir, h.FS.Store = dir, store
	}
	return nil
}

// plans returns all that the journal holds of plans that may still write files.
func (j *journal) plans() []*draft.Plan {
	if j.Open == nil {
		return nil
	}
	return slices.DeleteFunc([]*draft.Plan{j.Open.Plan, j.Open.Fallback}, func(p *draft.Plan) bool { return p == nil })
}

// followMoves gives each path the name that it has since a folder above it moved.
func (h *Host) followMoves(j *journal) {
	moves := draft.FindMoves(h.FS, j.Base, j.plans()...)
	j.Base.Owned = moves.Follow(j.Base.Owned)
	for _, p := range j.plans() {
		p.Follow(moves)
	}
}

// load writes nothing, and needs no lock.
func (h *Host) load() (*journal, error) {
	if err := h.locate(); err != nil {
		return nil, err
	}
	j, err := h.readCopies()
	if err != nil {
		return nil, err
	}
	for _, p := range j.plans() {
		p.Attach(h.FS)
	}
	h.followMoves(j)
	h.inferIllness(j)
	return j, nil
}

// save takes the bodies of files out of j. They are in the store before the journal names them.
func (h *Host) save(j *journal) error {
	if err := h.locate(); err != nil {
		return err
	}
	if j.Format < journalFormat {
		if err := h.renewProgram(); err != nil {
			return err
		}
	}
	h.followMoves(j)
	if err := h.stowBodies(j); err != nil {
		return err
	}
	return h.writeCopies(j)
}

// enter saves a new phase.
func (h *Host) enter(j *journal, p phase) error {
	j.Open.Phase, j.Open.Boot = p, h.boot
	return h.save(j)
}

// reserve claims the room that undoing the open transaction needs. Where the disk is too full for
// that, the way back to an earlier revision makes do with room for the journal.
func (h *Host) reserve(j *journal) error {
	if err := h.stowBodies(j); err != nil {
		return err
	}
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	const block = 4096
	least := int64(3*len(data) + block*(len(j.Open.Plan.Files)+6))
	err = h.FS.Write(h.path(reserveFile), 0o600, io.LimitReader(zeros{}, least+h.roomToUndo(j.Open.Plan)))
	if err != nil && j.Open.Request.GoesBack {
		return h.FS.Write(h.path(reserveFile), 0o600, io.LimitReader(zeros{}, least))
	}
	return err
}

// roomToUndo counts on each old file being written beside the new one, which then gives its room back.
func (h *Host) roomToUndo(p *draft.Plan) int64 {
	var growth, overlap uint64
	for _, f := range p.Files {
		if !f.Before.SameBody(f.After) {
			old := h.FS.Size(f.Before)
			shared := min(old, h.FS.Size(f.After))
			growth, overlap = growth+old-shared, max(overlap, shared)
		}
	}
	return int64(growth + overlap) //nolint:gosec // each file is within MaxBlob
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// take waits for the lock, and returns the journal as it is then.
func (h *Host) take(ctx context.Context) (j *journal, unlock func(), err error) {
	if unlock, err = h.lock(ctx, true); err != nil {
		return nil, nil, err
	}
	if j, err = h.load(); err != nil {
		unlock()
		return nil, nil, err
	}
	h.giveUpLostFiles(j)
	if j.Open != nil && j.Open.Phase == staged { // it may have waited for days
		j.Open.Plan.TakeUpgrades(h.Machine, j.Base.Owned)
	}
	return j, unlock, nil
}

// errBusy is what lock returns in place of waiting.
var errBusy = errors.New("another transaction is under way")

// lock lets one process at a time change the host. The kernel lifts it when the process ends.
func (h *Host) lock(ctx context.Context, wait bool) (unlock func(), err error) {
	if err := h.locate(); err != nil {
		return nil, err
	}
	if err := h.FS.MakeDir(h.stateDir, 0o700); err != nil {
		return nil, err
	}
	file, err := h.FS.OpenFile(h.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if err = errBusy; wait {
				err = sleep(ctx, 20*time.Millisecond)
			}
		}
		if err != nil {
			file.Close()
			return nil, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
