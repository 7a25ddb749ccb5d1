package transaction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/encryption"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// planFallback prepares the undoing of a plan that puts a new encryption key first. The API server
// writes with that key as soon as it starts, so the way back leads to the old state with the key.
func (h *Host) planFallback(ctx context.Context, j *journal) error {
	tx := j.Open
	setup, found := encryption.NewWriter(h.Machine, tx.Plan)
	if !h.Live || !found {
		return nil
	}
	m := *h.Machine
	m.Inherited, m.GoesBack = []draft.EncryptionSetup{setup}, true
	fallback, err := draft.NewPlan(ctx, &m, kinds, j.Base, j.Base.State)
	if err == nil {
		tx.Fallback = fallback
	} else if !tx.Request.GoesBack {
		return fmt.Errorf("a failure could not be undone without losing the new encryption key: %w", err)
	}
	return nil
}

// mayHaveEncrypted reports whether the API server can have run with the plan's keys, given why the plan failed.
func (h *Host) mayHaveEncrypted(ctx context.Context, tx *transaction, cause error) bool {
	if tx.Fallback == nil || errors.Is(cause, staticpods.ErrNeverServed) {
		return false
	}
	return !encryption.PluginFails(ctx, tx.Plan)
}

// fallBack makes the fallback the old side of the open transaction, if the new key has reached the
// API server's files. It must come before any file is put back, and the caller saves the journal.
func (h *Host) fallBack(j *journal) {
	tx := j.Open
	fallback := tx.Fallback
	if tx.Fallback = nil; fallback == nil || !encryption.Written(h.Machine, tx.Plan) {
		return
	}
	for _, f := range fallback.Files {
		if f.After.Blob != "" {
			continue // the repair of a download, which has not been fetched
		}
		if i := slices.IndexFunc(tx.Plan.Files, func(own draft.FileChange) bool { return own.Path == f.Path }); i >= 0 {
			tx.Plan.Files[i].Before = f.After
		} else {
			tx.Plan.Files = append(tx.Plan.Files, draft.FileChange{Path: f.Path, Before: f.After, After: f.Before, Private: f.Private})
		}
	}
	slices.SortFunc(tx.Plan.Files, inUndoOrder)
	owned := &j.Base.Owned
	owned.Paths, owned.Shared, owned.Encryption = fallback.Owned.Paths, fallback.Owned.Shared, fallback.Owned.Encryption
	tx.Begun = append(tx.Begun, staticpods.Redirect(tx.Plan, fallback, tx.Begun)...)
}

// inUndoOrder sorts files that are put back last first: removals from the deepest path up, then the
// rest from the shallowest down.
func inUndoOrder(a, b draft.FileChange) int {
	aGoes, bGoes := a.Before.Type == hostfs.Absent, b.Before.Type == hostfs.Absent
	switch {
	case aGoes && bGoes:
		return strings.Compare(a.Path, b.Path)
	case aGoes:
		return 1
	case bGoes:
		return -1
	default:
		return strings.Compare(b.Path, a.Path)
	}
}
