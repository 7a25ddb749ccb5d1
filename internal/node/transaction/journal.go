package transaction

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// journalFormat goes up when an older program could not safely settle what a newer one wrote.
const journalFormat = 1

// Files in the state folder.
const (
	journalFile = "journal.json"
	lockFile    = "lock"
	holdFile    = "hold"
	// reserveFile takes up, while a transaction is open, the disk space that undoing it needs.
	reserveFile = "reserve"
	// storeDir holds downloads, and originals that are too large for the journal.
	storeDir = "store"
	// passiveFile keeps the boot unit from putting anything back.
	passiveFile = "passive"
	// sourcesFile names the GitSources that the applied revision came from, one a line.
	sourcesFile = "sources"
)

// The journal is one file, so that every step of a transaction, its end too, is one rename.
type journal struct {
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
	// Supply lasts until a request ends with no need for more.
	Supply *supply `json:"supply,omitempty"`
}

// redact takes the secret values of the old and the new state out of what a program said.
func (j *journal) redact(message string) string {
	message = draft.Redact(message, j.Open.Request.State, j.Open.Request.Secrets)
	return draft.Redact(message, j.Base.State, j.Base.Owned.Secrets)
}

func (h *Host) path(file string) string { return path.Join(h.stateDir, file) }

func (h *Host) load() (*journal, error) {
	j := &journal{Format: journalFormat, Base: draft.Base{State: desired.Empty()}}
	data, err := h.FS.ReadFile(h.path(journalFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	j.Format = 0
	if err := json.Unmarshal(data, j); j.Format > journalFormat {
		return nil, fmt.Errorf("%s has format %d, written by a newer Nodeseal; this one reads %d", h.path(journalFile), j.Format, journalFormat)
	} else if err != nil || j.Format == 0 {
		return nil, fmt.Errorf("%s is damaged; restore it, or move it away and so give up the originals in it", h.path(journalFile))
	}
	h.inferIllness(j)
	return j, nil
}

func (h *Host) save(j *journal) error {
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return h.FS.Write(h.path(journalFile), 0o600, bytes.NewReader(data))
}

// enter saves a new phase.
func (h *Host) enter(j *journal, p phase) error {
	j.Open.Phase, j.Open.Boot = p, h.boot
	return h.save(j)
}

// reserve claims room for a second copy of the journal and for the old files, which the journal
// also holds.
func (h *Host) reserve(j *journal) error {
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	const block = 4096
	size := 2*len(data) + block*(len(j.Open.Plan.Files)+4)
	return h.FS.Write(h.path(reserveFile), 0o600, bytes.NewReader(make([]byte, size)))
}

// take waits for the lock, and returns the journal as it is then.
func (h *Host) take(ctx context.Context) (j *journal, unlock func(), err error) {
	if unlock, err = h.lock(ctx, true); err != nil {
		return nil, nil, err
	}
	if j, err = h.load(); err != nil {
		unlock()
	}
	return j, unlock, err
}

// errBusy is what lock returns in place of waiting.
var errBusy = errors.New("another transaction is under way")

// lock lets one process at a time change the host. The kernel lifts it when the process ends.
func (h *Host) lock(ctx context.Context, wait bool) (unlock func(), err error) {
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
