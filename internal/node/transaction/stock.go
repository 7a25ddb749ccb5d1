package transaction

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// stock puts into the store every blob that carrying out a plan, undoing it or a later removal needs.
// It also settles the modes that depend on what a download holds.
func (h *Host) stock(ctx context.Context, p *draft.Plan, state v1alpha1.NodeState) error {
	if err := h.stowOriginals(p.Owned); err != nil {
		return err
	}
	for i, f := range p.Files {
		var err error
		if p.Files[i].Before, err = h.FS.Stow(f.Path, f.Before); err != nil {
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

// stow is FS.Stow for content that may be lost. The plans tell of that, and it must stop no journal.
func (h *Host) stow(name string, e hostfs.Entry) (hostfs.Entry, error) {
	if !h.FS.CanPut(name, e) {
		return e, nil
	}
	return h.FS.Stow(name, e)
}

func (h *Host) stowOriginals(owned draft.Owned) (err error) {
	for name, original := range owned.Paths {
		if owned.Paths[name], err = h.stow(name, original); err != nil {
			return err
		}
	}
	return nil
}

// stowBodies moves to the store what the journal would hold of the host's own files. It leaves the
// revision's content, and the originals of shared files, which are few and which every plan reads.
func (h *Host) stowBodies(j *journal) (err error) {
	keep := func(name string, e hostfs.Entry) hostfs.Entry {
		stored := e.StoreName() != "" && h.FS.Size(e) > 0 // stock has looked for damage
		if err == nil && !stored {
			e, err = h.stow(name, e)
		}
		return e
	}
	keepAll := func(owned draft.Owned) {
		for name, original := range owned.Paths {
			owned.Paths[name] = keep(name, original)
		}
	}
	keepAll(j.Base.Owned)
	for _, p := range j.plans() {
		keepAll(p.Owned)
		for i, f := range p.Files {
			p.Files[i].Before = keep(f.Path, f.Before)
			if original, owned := j.Base.Owned.Paths[f.Path]; owned && original.SameBody(f.After) {
				p.Files[i].After = keep(f.Path, f.After)
			}
		}
	}
	return err
}

// giveUpLostFiles lets a rollback end that has been stuck on a file whose old content the store has
// lost. It would otherwise keep the journal open, and every later revision out.
func (h *Host) giveUpLostFiles(j *journal) {
	if j.Open == nil || j.Open.Stuck == 0 {
		return
	}
	var lost []string
	for i, f := range j.Open.Plan.Files {
		if !h.FS.CanPut(f.Path, f.Before) {
			lost = append(lost, f.Path)
			j.Open.Plan.Files[i].Before = hostfs.Entry{Type: hostfs.File, Unread: true, Mode: hostfs.Any, UID: hostfs.Any, GID: hostfs.Any}
		}
	}
	if len(lost) > 0 {
		j.Open.Trouble = fmt.Sprintf("the store has lost the old content of %s; restore it from a backup or its package",
			draft.Few(lost))
	}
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
	sums := map[string]bool{}
	for _, sum := range j.Replaced {
		sums[sum] = true
	}
	for _, original := range j.Base.Owned.Paths {
		sums[original.StoreName()] = true
	}
	for _, f := range j.Base.State.Files {
		sums[f.SHA256] = true
	}
	if j.Supply != nil {
		for _, sum := range j.Supply.Blobs {
			sums[sum] = true
		}
	}
	for _, p := range j.plans() {
		for _, original := range p.Owned.Paths {
			sums[original.StoreName()] = true
		}
		for _, f := range p.Files {
			sums[f.Before.StoreName()], sums[f.After.StoreName()] = true, true
		}
	}
	if err := h.FS.KeepBlobs(sums); err != nil {
		h.Log.Warn("cannot tidy the store", "error", err)
	}
}
