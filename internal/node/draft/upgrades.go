package draft

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/shipped"
)

// An Origin says how an original stood to the host's packages when it was taken.
type Origin struct {
	// Shipped is the digest of the package's file then, and empty if no package had the path.
	Shipped shipped.Digest `json:"shipped,omitempty"`
	// Edited says that the original is somebody's own, which a package manager would not have replaced unasked.
	Edited bool `json:"edited,omitempty"`
}

func (m *Machine) findShipped(paths []string) (map[string]shipped.File, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var rpm shipped.RPM
	if m.Live && m.Has("rpm") {
		rpm = func(ctx context.Context, args ...string) (string, error) { return m.Run(ctx, "rpm", args...) }
	}
	return shipped.Find(ctx, m.FS, rpm, paths)
}

// takeUpgrades makes the original of a whole file what its package has brought since. Only the package
// manager's own digest counts, so an edit by anyone else stays drift.
func (d *Draft) takeUpgrades() {
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(d.before.Paths)) {
		if d.mayBeUpgraded(name) {
			paths = append(paths, name)
		}
	}
	if len(paths) == 0 {
		return
	}
	files, err := d.findShipped(paths)
	d.before.Paths, d.before.Traces = maps.Clone(d.before.Paths), maps.Clone(d.before.Traces)
	for _, name := range paths {
		file, packaged := files[name]
		if !packaged && err != nil {
			continue
		}
		if original, upgraded := d.upgradeOf(name, file); upgraded {
			d.before.Paths[name] = original
			d.before.trace(name, func(t *Trace) { t.Origin = &Origin{Shipped: file.Digest} })
		}
	}
}

// TakeUpgrades is Rebase for the whole files that a package has overwritten since the plan was made.
// The package's file becomes the old side and the original, before either side is written over it.
func (p *Plan) TakeUpgrades(m *Machine, base Owned) {
	d := newDraft(m, Base{Owned: p.Owned}, v1alpha1.NodeState{})
	var paths []string
	for _, f := range p.Files {
		have, err := d.Host.identify(f.Path)
		_, whole := p.Owned.Paths[f.Path]
		_, wasWhole := base.Paths[f.Path]
		overwritten := err == nil && !have.SameBody(f.Before) && !have.SameBody(f.After)
		ours := whole || wasWhole
		if ours && overwritten {
			paths = append(paths, f.Path)
		}
	}
	files, _ := m.findShipped(paths) // what it does not find is drift
	for i, f := range p.Files {
		file, packaged := files[f.Path]
		have, _ := d.Host.identify(f.Path)
		if !packaged || !d.hasDigest(f.Path, have, file.Digest) {
			continue
		}
		if _, whole := p.Owned.Paths[f.Path]; !whole {
			p.Files[i].Before, p.Files[i].After = have, have // the original that was to return is out of date
		} else if original, upgraded := d.upgradeOf(f.Path, file); upgraded {
			p.Files[i].Before, p.Owned.Paths[f.Path] = have, original
			p.Owned.trace(f.Path, func(t *Trace) { t.Origin = &Origin{Shipped: file.Digest} })
		}
	}
}

// mayBeUpgraded spares an idle agent the package database.
func (d *Draft) mayBeUpgraded(name string) bool {
	have, err := d.Host.identify(name)
	original, trace := d.before.Paths[name], d.before.Traces[name]
	switch {
	case err != nil || have.Type == hostfs.Directory:
		return false
	case have.Type != hostfs.File:
		return trace.Written != "" || len(d.setAside(name)) > 0
	case have.Sum() != trace.Written || len(d.setAside(name)) > 0:
		return true
	default: // the package may have come to ship just what we wrote
		return original.Type == hostfs.File && d.losesItsLine(name)
	}
}

func (d *Draft) losesItsLine(name string) bool {
	if d.Repairs() {
		return false
	}
	asked := d.before.Traces[name].Name
	isIt := func(f v1alpha1.FileState) bool { return f.Path == name || f.Path == asked }
	return !slices.ContainsFunc(d.Want.Files, isIt) && slices.ContainsFunc(d.Base.State.Files, isIt)
}

func (d *Draft) setAside(name string) (found []string) {
	for _, ending := range shipped.SetAside {
		if d.FS.Stamp(name+ending, false) != "" {
			found = append(found, name+ending)
		}
	}
	return found
}

// upgradeOf returns what a path would hold by now without Nodeseal, if its package has changed it.
func (d *Draft) upgradeOf(name string, file shipped.File) (_ hostfs.Entry, upgraded bool) {
	original, trace := d.before.Paths[name], d.before.Traces[name]
	have, _ := d.Host.identify(name) // mayBeUpgraded has read it
	switch {
	case trace.Origin != nil && trace.Origin.Shipped == file.Digest:
		return original, false
	case file.Digest == "":
		wentWithItsPackage := trace.Origin != nil && trace.Written != "" && have.Type == hostfs.Absent
		return hostfs.Entry{}, wentWithItsPackage
	}
	if d.hasDigest(name, have, file.Digest) {
		asWritten := d.wrote(name, have)
		if asWritten && !d.wasAsShipped(name, name) {
			return original, false
		}
		return newVersion(original, have, file.KeepsMode || asWritten), true
	}
	for _, aside := range d.setAside(name) {
		e, err := d.FS.Read(aside)
		if err == nil && e.Blob == "" && d.hasDigest(aside, e, file.Digest) && d.wasAsShipped(name, aside) {
			return newVersion(original, e, file.KeepsMode), true
		}
	}
	return original, false
}

// wrote reports whether a file is as the last transaction left it. With a journal of format 1, only its state tells.
func (d *Draft) wrote(name string, have hostfs.Entry) bool {
	if written := d.before.Traces[name].Written; written != "" {
		return have.Sum() == written
	}
	return slices.ContainsFunc(d.Base.State.Files, func(f v1alpha1.FileState) bool {
		return f.Kind == v1alpha1.FileContent && d.follow(f.Path) == name && cmp.Or(f.SHA256, sum(f.Content)) == have.Sum()
	})
}

// wasAsShipped reports whether the package manager would have replaced the original with a new version.
// A journal of format 1 does not tell, but a version that came before our file was kept from the original.
func (d *Draft) wasAsShipped(name, version string) bool {
	if origin := d.before.Traces[name].Origin; origin != nil {
		return !origin.Edited
	}
	return d.FS.Touched(version).After(d.FS.Touched(name))
}

func newVersion(original, version hostfs.Entry, keepsMode bool) hostfs.Entry {
	if keepsMode && original.Type == hostfs.File {
		return original.WithBody(version)
	}
	return version
}

// hasDigest reads content that an entry does not hold from the store, or else from its path.
func (d *Draft) hasDigest(name string, e hostfs.Entry, digest shipped.Digest) bool {
	if e.Type != hostfs.File || digest == "" {
		return false
	}
	if e.StoreName() == "" {
		return digest.Matches(bytes.NewReader(e.Content))
	}
	if d.FS.HasBlob(e.StoreName()) {
		name = d.FS.Store + "/" + e.StoreName()
	}
	file, err := d.FS.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	return digest.Matches(file)
}

// traceFiles notes what each whole file is left with, and where its original came from.
func (d *Draft) traceFiles() {
	var fresh, asked []string
	for name, original := range d.plan.Owned.Paths {
		e := d.over[name]
		if e.Type == hostfs.Directory {
			continue
		}
		origin := d.before.Traces[name].Origin
		d.plan.Owned.trace(name, func(t *Trace) {
			if t.Origin = origin; e.Type == hostfs.File {
				t.Written = e.Sum()
			}
		})
		if origin != nil {
			continue
		}
		if fresh = append(fresh, name); original.Type == hostfs.File || len(d.setAside(name)) > 0 {
			asked = append(asked, name)
		}
	}
	files, err := d.findShipped(asked)
	for _, name := range fresh {
		original, digest := d.plan.Owned.Paths[name], files[name].Digest
		if err != nil && digest == "" && slices.Contains(asked, name) {
			continue // it stays unknown
		}
		existed := original.Type != hostfs.Absent || digest != ""
		origin := &Origin{Shipped: digest, Edited: existed && !d.hasDigest(name, original, digest)}
		d.plan.Owned.trace(name, func(t *Trace) { t.Origin = origin })
	}
}

// TakeTraces gives o, which has none, the traces of a plan that owns the same and changes nothing,
// with the originals that they speak of.
func (o *Owned) TakeTraces(planned Owned) {
	o.Traces = planned.Traces
	for name := range o.Paths {
		if original, owned := planned.Paths[name]; owned {
			o.Paths[name] = original
		}
	}
}
