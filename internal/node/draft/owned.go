package draft

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// Owned is what Nodeseal holds on a host, with what each thing was before. Paths are resolved.
type Owned struct {
	// Paths are owned whole. That includes the folders made for them.
	Paths map[string]hostfs.Entry `json:"paths,omitempty"`
	// Attributes holds only a mode and ids, and Any for those that are not owned.
	Attributes map[string]hostfs.Entry `json:"attributes,omitempty"`
	Shared     map[string]Shared       `json:"shared,omitempty"`
	// FromLinks holds the mode and ids that each file took when it replaced a link.
	FromLinks map[string]hostfs.Entry `json:"fromLinks,omitempty"`
	// Private holds the files that were closed to others for a credential in them.
	Private map[string]bool `json:"private,omitempty"`
	// Traces tell what has become of the paths above since they were claimed.
	Traces map[string]Trace `json:"traces,omitempty"`
	// Values are by family, then by name.
	Values map[string]map[string]Value `json:"values,omitempty"`
	// Notes are the kinds' own memory, by topic, then by name.
	Notes map[string]map[string]string `json:"notes,omitempty"`
	// Secrets are the values in use, by the name of their copy, so that a repair needs no cluster.
	Secrets Secrets `json:"secrets,omitempty"`
	// Encryption is nil on a host whose API server has never had an EncryptionConfiguration.
	Encryption *Encryption `json:"encryption,omitempty"`
}

// Shared is a file in which only some keys are owned.
type Shared struct {
	Format   keyfile.Format      `json:"format"`
	Keys     []v1alpha1.KeyState `json:"keys"`
	Original hostfs.Entry        `json:"original"`
	// Written is the SHA-256 of the file as the last transaction left it.
	Written string `json:"written"`
}

// A Trace is what is known of an owned path besides its original.
type Trace struct {
	// Name is how the path was asked for, if that led through a link.
	Name string `json:"name,omitempty"`
	// Written is the SHA-256 of a file that is owned whole, as the last transaction left it.
	Written string `json:"written,omitempty"`
	// Origin is nil for all but such a file, and for one that a journal of format 1 holds.
	Origin *Origin `json:"origin,omitempty"`
}

func (o *Owned) trace(name string, edit func(*Trace)) {
	if o.Traces == nil {
		o.Traces = map[string]Trace{}
	}
	trace := o.Traces[name]
	edit(&trace)
	o.Traces[name] = trace
}

// Value is one owned member of a family of Values.
type Value struct {
	Original string `json:"original"`
	Wanted   string `json:"wanted"`
	// Seen is how Wanted read back, which the kernel may spell in its own way.
	Seen string `json:"seen"`
}

func sum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// release lays over the disk what the host would have without what it owns.
func (d *Draft) release() error {
	if d.Grounded() { // a package or a script may have moved a folder
		d.before = FindMoves(d.FS, d.Base, d.first).Follow(d.before)
	}
	d.takeUpgrades()
	for name, shared := range d.before.Shared {
		if err := d.releaseKeys(name, shared); err != nil {
			return err
		}
	}
	for name, was := range d.before.Attributes {
		e, err := d.stat(name)
		if err != nil {
			return err
		}
		if e.Type == was.Type {
			d.over[name] = e.With(was.Mode, was.UID, was.GID)
		}
	}
	// Deepest first, so that a folder is judged after what was put in it is gone.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(d.before.Paths))) {
		if full, err := d.holdsAnything(name); err != nil {
			return err
		} else if full {
			continue
		}
		if original := d.before.Paths[name]; d.FS.CanPut(name, original) {
			d.over[name] = original
		} else {
			d.disk.lost[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.over)) {
		if d.over[name].Type != hostfs.Absent && d.makeParents(name, false) != nil {
			delete(d.over, name) // its folder has become something else, so it has no place to return to
		}
	}
	return nil
}

// releaseKeys gives the file as it was, or, if someone has written it since, theirs less our values.
func (d *Draft) releaseKeys(name string, shared Shared) error {
	e, err := d.read(name)
	if err != nil || e.Type != hostfs.File || e.Blob != "" {
		return err
	}
	switch {
	case sum(e.Content) != shared.Written:
		// A file that no longer parses is left for the kind that wants it to refuse.
		if content, err := shared.Format.Unset(e.Content, shared.Original.Content, shared.Keys); err == nil {
			e.Content = content
		}
	case shared.Original.Type == hostfs.Absent:
		e = hostfs.Entry{}
	default:
		e.Content = shared.Original.Content
	}
	d.over[name] = e
	return nil
}

func (d *Draft) holdsAnything(name string) (bool, error) {
	if e, err := d.stat(name); err != nil || e.Type != hostfs.Directory {
		return false, err
	}
	names, err := d.List(name)
	return len(names) > 0, err
}

// finish follows the last claim.
func (d *Draft) finish() error {
	d.tellOfLostOriginals()
	if err := d.keepLayouts(); err != nil {
		return err
	}
	d.traceFiles()
	return d.protectCredentials()
}

// keepLayouts leaves alone a shared file that already says what it should, in whatever words.
func (d *Draft) keepLayouts() error {
	all := map[string]Shared{}
	maps.Copy(all, d.before.Shared)
	maps.Copy(all, d.plan.Owned.Shared)
	for name, shared := range all {
		if _, whole := d.plan.Owned.Paths[name]; whole {
			continue
		}
		have, err := d.Host.read(name)
		if err != nil {
			return err
		}
		e, changed := d.over[name]
		if changed && have.Type == hostfs.File && e.Type == hostfs.File && d.sameKeys(shared.Format, have.Content, e.Content) {
			e = e.WithBody(have)
			d.over[name] = e
		}
		if shared, ok := d.plan.Owned.Shared[name]; ok {
			shared.Written = sum(e.Content)
			d.plan.Owned.Shared[name] = shared
		}
	}
	return nil
}

// sameKeys takes 1 for 1.0 on a live host, whose program has started with what the file has.
func (d *Draft) sameKeys(format keyfile.Format, a, b []byte) bool {
	docA, errA := format.Parse(a)
	docB, errB := format.Parse(b)
	return errA == nil && errB == nil && slices.EqualFunc(docA.Keys(), docB.Keys(), func(a, b v1alpha1.KeyState) bool {
		return slices.Equal(a.Path, b.Path) && (a.Value == b.Value || d.Live && docB.Has(a))
	})
}
