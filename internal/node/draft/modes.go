package draft

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

const (
	privateMode = 0o600
	othersRead  = 0o004
	maxKeyFile  = 256 << 10
)

// inPlaceOfLink returns the attributes of a file that replaces a link: the mode and owner of the
// regular file that the link led to, never wider than a new file's. They are recorded, so that nothing
// which later happens to that file counts as drift.
func (d *Draft) inPlaceOfLink(link string) hostfs.Entry {
	e, recorded := d.before.FromLinks[link]
	if !recorded {
		e = d.fresh(hostfs.File)
		if target, found := d.fileBehind(link); found && !d.replacedHarmlessly(link, target) {
			e = e.With(target.Mode&e.Mode, target.UID, target.GID)
		}
	}
	d.plan.Owned.FromLinks[link] = e
	return e
}

// replacedHarmlessly reports whether a journal with no FromLinks has replaced a link to a file that
// all may read. The new file leaks nothing, so another owner is not worth a turn.
func (d *Draft) replacedHarmlessly(link string, target hostfs.Entry) bool {
	if d.before.Paths[link].Type != hostfs.Symlink || target.Mode&othersRead == 0 {
		return false
	}
	e, err := d.Host.stat(link)
	return err == nil && e.Type == hostfs.File
}

// fileBehind returns the regular file that a link of the host's own leads to.
func (d *Draft) fileBehind(link string) (_ hostfs.Entry, found bool) {
	resolved, err := d.released.Resolve(link)
	if err != nil {
		return hostfs.Entry{}, false
	}
	e, err := d.Host.stat(resolved)
	return e, err == nil && e.Type == hostfs.File
}

// LetCredentialClose says that the mode with which a file is claimed does not hold for a credential.
func (d *Draft) LetCredentialClose(name string) { delete(d.modeGiven, d.follow(name)) }

// protectCredentials gives privateMode to each file that gains a private key or a registry's
// password from Nodeseal, unless a mode is given for it.
func (d *Draft) protectCredentials() error {
	for _, name := range slices.Sorted(maps.Keys(d.over)) {
		if d.modeGiven[name] {
			continue
		}
		holds, known := d.writesCredential(name)
		if known && !holds {
			continue
		}
		gains, err := d.gainsCredential(name)
		if err != nil {
			return err
		}
		if !gains {
			continue
		}
		if !known {
			d.plan.Unseen = append(d.plan.Unseen, name)
			continue
		}
		d.plan.Owned.Private[name] = true
		if err := d.OwnAttributes(name, privateMode, hostfs.Any, hostfs.Any); err != nil {
			return err
		}
	}
	return nil
}

// writesCredential does not know the answer for a download that is not in place yet.
func (d *Draft) writesCredential(name string) (holds, known bool) {
	want := d.over[name]
	switch {
	case !d.claimed[name]:
		return slices.ContainsFunc(d.plan.Owned.Shared[name].Keys, desired.PrivateContainerdKey), true
	case want.Blob == "":
		return desired.HoldsCredential(want.Content), true
	}
	have, err := d.Host.identify(name)
	if err != nil || !have.SameBody(want) {
		return false, false
	}
	if have.StoreName() != "" {
		have, err = d.FS.ReadUpTo(name, maxKeyFile)
	}
	return downloadHoldsCredential(have.Content), err == nil
}

// downloadHoldsCredential looks only into small texts. Programs and archives often carry a key for
// their tests, and a program with privateMode could not be run.
func downloadHoldsCredential(content []byte) bool {
	return len(content) <= maxKeyFile && !bytes.Contains(content, []byte{0}) && desired.HoldsCredential(content)
}

// ProtectDownloads gives privateMode to those of Unseen that prove to hold a credential. They must be in the store.
func (p *Plan) ProtectDownloads(fs *hostfs.FS) error {
	for i, f := range p.Files {
		if !slices.Contains(p.Unseen, f.Path) {
			continue
		}
		content, err := fs.StartOfBlob(f.After.Blob, maxKeyFile+1)
		if err != nil {
			return fmt.Errorf("read the download for %s: %w", f.Path, err)
		}
		if !downloadHoldsCredential(content) {
			continue
		}
		if p.Owned.Private == nil { // a plan from the journal has no empty maps
			p.Owned.Private = map[string]bool{}
		}
		p.Files[i].After.Mode, p.Owned.Private[f.Path] = privateMode, true
	}
	return nil
}

// gainsCredential is false where the file may have readers who rely on its mode: if it is on disk
// already as it is wanted, or if the host itself kept a credential there, and kept it from others.
// A mode that is deleted from Git is relied on no longer.
func (d *Draft) gainsCredential(name string) (bool, error) {
	if d.before.Private[name] {
		return true, nil
	}
	want := d.over[name]
	have, err := d.Host.identify(name)
	if err != nil {
		return false, err
	}
	if have.SameBody(want) && have.Mode == want.Mode && !d.hadModeGiven(name) {
		return false, nil
	}
	if want.Mode&othersRead != 0 {
		return true, nil
	}
	original, _ := d.released.ReadFile(name) // a path with no text holds no credential
	return !desired.HoldsCredential(original), nil
}

func (d *Draft) hadModeGiven(name string) bool {
	return slices.ContainsFunc(d.Base.State.Files, func(f v1alpha1.FileState) bool {
		return f.Mode != "" && !f.InheritedMode && d.follow(f.Path) == name
	})
}
