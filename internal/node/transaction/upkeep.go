package transaction

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

func (j *journal) needsUpkeep() bool {
	lacksCopy := j.Format > 0 && !j.Copied
	return j.damaged || lacksCopy
}

// Upkeep writes a journal anew that has an earlier format, or lacks a good copy. Any transaction does
// that too, but a node may go for months without one. It changes nothing else, and is cheap to repeat.
func (h *Host) Upkeep(ctx context.Context) error {
	status, err := h.Status()
	if err != nil {
		return nil // the node's status tells of a journal that cannot be read
	}
	if !status.needsUpkeep || status.Unsettled || h.Held() || time.Now().Before(h.upkeepAfter) {
		return nil
	}
	unlock, err := h.lock(ctx, false)
	if errors.Is(err, errBusy) {
		return nil
	}
	if err == nil {
		defer unlock()
		err = h.rewrite(ctx)
	}
	if err != nil {
		h.upkeepAfter = time.Now().Add(time.Minute)
	}
	return err
}

func (h *Host) rewrite(ctx context.Context) error {
	j, err := h.load()
	if err != nil || !j.needsUpkeep() {
		return err
	}
	if j.Format < journalFormat && j.Open == nil {
		// Format 1 has no traces. A plan that changes nothing finds them as the last transaction would have.
		if p, err := h.plan(ctx, j, j.Base.State); err == nil && p.Empty() {
			j.Base.Owned.TakeTraces(p.Owned)
		}
	}
	if err := h.save(j); err != nil {
		return err
	}
	h.logged = ""
	h.sweepStore(j)
	return nil
}

// renewProgram comes before a journal's first write in this format, since a boot must not meet one
// that the host's program cannot read. A folder may be the disk of another kind of machine, so it
// loses that program instead, and its boot unit rests until an agent brings another.
func (h *Host) renewProgram() error {
	if !h.FS.Exists(program) {
		return nil
	}
	if !h.Live {
		if h.hasOwnProgram() {
			return nil
		}
		return h.FS.Put(h.path(programFile), hostfs.Entry{})
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // a journal is also saved while the process ends
	defer cancel()
	if err := h.installProgram(ctx); err != nil && !h.hasOwnProgram() {
		return fmt.Errorf("install %s: %w", program, err)
	}
	return nil
}

func (h *Host) hasOwnProgram() bool {
	own, err := ownSum()
	if err != nil {
		return false
	}
	if noted, _ := h.FS.ReadFile(h.path(programSumFile)); bytes.Equal(noted, own) {
		return true
	}
	have, err := h.FS.ReadUpTo(h.path(programFile), 0)
	return err == nil && have.Sum() == strings.TrimSpace(string(own))
}
