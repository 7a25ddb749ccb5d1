package transaction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// stock puts into the store every blob that carrying out a plan, undoing it or a later removal needs.
// It also settles the modes that depend on what a download holds.
func (h *Host) stock(ctx context.Context, p *draft.Plan, state v1alpha1.NodeState) error {
	for name, original := range p.Owned.Paths {
		// An original that is no longer there was stored when it was replaced.
		if original.Blob == "" || h.FS.HasBlob(original.Blob) {
			continue
		} else if have, _ := h.FS.Read(name); have.Blob == original.Blob {
			if err := h.stash(name, original.Blob); err != nil {
				return err
			}
		}
	}
	for _, f := range p.Files {
		if err := h.stash(f.Path, f.Before.Blob); err != nil {
			return err
		}
		if f.Before.SameBody(f.After) {
			continue
		}
		for _, wanted := range state.Files {
			if wanted.URL != "" && wanted.SHA256 == f.After.Blob && !h.FS.HasBlob(wanted.SHA256) {
				if err := h.download(ctx, wanted); err != nil {
					return fmt.Errorf("download %s for %s: %w", wanted.URL, wanted.Path, err)
				}
			}
		}
	}
	return p.ProtectDownloads(h.FS)
}

func (h *Host) stash(name, sum string) error {
	if sum == "" || h.FS.HasBlob(sum) {
		return nil
	}
	file, err := h.FS.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := h.FS.AddBlob(sum, file); err != nil {
		return fmt.Errorf("keep a copy of %s: %w", name, err)
	}
	return nil
}

// unreachable is the failure of a download that got no answer.
type unreachable struct{ error }

func (h *Host) download(ctx context.Context, f v1alpha1.FileState) error {
	if err := h.late(); err != nil {
		return err
	}
	h.Log.Info("downloading", "url", f.URL)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", "identity") // else a .gz that is served as gzip would arrive unpacked
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return unreachable{errors.Unwrap(err)} // without the address again
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return h.FS.AddBlob(f.SHA256, resp.Body)
}

// replaced returns the journal's Replaced for its next state. A revert must not depend on a server
// that still has the old file, least of all where the URL has stayed the same.
func replaced(j *journal, next v1alpha1.NodeState) map[string]string {
	had, sums := map[string]string{}, map[string]string{}
	for _, f := range j.Base.State.Files {
		had[f.Path] = f.SHA256
	}
	for _, f := range next.Files {
		sum := had[f.Path]
		if sum == f.SHA256 {
			sum = j.Replaced[f.Path]
		}
		if sum != "" {
			sums[f.Path] = sum
		}
	}
	return sums
}

// sweepStore keeps the originals, and the downloads that a repair or a revert needs.
func (h *Host) sweepStore(j *journal) {
	sums := slices.Collect(maps.Values(j.Replaced))
	for _, original := range j.Base.Owned.Paths {
		sums = append(sums, original.Blob)
	}
	for _, f := range j.Base.State.Files {
		sums = append(sums, f.SHA256)
	}
	if j.Supply != nil {
		sums = append(sums, j.Supply.Blobs...)
	}
	if err := h.FS.KeepBlobs(sums); err != nil {
		h.Log.Warn("cannot tidy the store", "error", err)
	}
}
