package draft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// File returns a file with the mode and owner that its path has, or the defaults.
func File(content []byte) hostfs.Entry {
	return hostfs.Entry{Type: hostfs.File, Content: content, Mode: hostfs.Any, UID: hostfs.Any, GID: hostfs.Any}
}

// Link returns a symbolic link.
func Link(target string) hostfs.Entry {
	return hostfs.Entry{Type: hostfs.Symlink, Target: target, Mode: hostfs.Any, UID: hostfs.Any, GID: hostfs.Any}
}

// Own claims a whole path, and makes its folders. A link at the path is replaced, unless a folder
// is wanted and it leads to one. An attribute that is Any stays, or gets the default on a new path.
// For a file in place of a link, see inPlaceOfLink.
func (d *Draft) Own(name string, want hostfs.Entry) error {
	resolved, err := d.claimable(name, false)
	if err != nil {
		return err
	}
	if want.Type == hostfs.Directory && !d.madeByUs(resolved) {
		if e, err := d.Lstat(d.follow(name)); err == nil && e.Type == hostfs.Directory && !d.madeByUs(d.follow(name)) {
			return d.OwnAttributes(name, want.Mode, want.UID, want.GID)
		}
	}
	have, err := d.stat(resolved)
	if err != nil {
		return err
	}
	if d.disk.lost[resolved] {
		have = d.before.Paths[resolved] // for its mode and owner
	}
	full, err := d.holdsAnything(resolved)
	switch {
	case err != nil:
		return err
	case d.claimed[resolved] && name == resolved:
		return fmt.Errorf("%s is set twice, by files and by a block that writes it too; keep one", name)
	case d.claimed[resolved]:
		return fmt.Errorf("%s is set twice, the second time as %s", resolved, name)
	case have.Type == hostfs.Special:
		return fmt.Errorf("%s is a device, socket or pipe, which could not be put back", name)
	case full && want.Type != hostfs.Directory:
		return fmt.Errorf("%s is a folder that is not empty, which could not be put back", name)
	}
	if want.Type != hostfs.Absent {
		if err := d.makeParents(resolved, true); err != nil {
			return err
		}
		if have.Type == hostfs.Symlink && want.Type == hostfs.File {
			have = d.inPlaceOfLink(resolved)
		} else if have.Type != want.Type || d.madeByUs(resolved) {
			have = d.fresh(want.Type)
		}
		d.modeGiven[resolved] = want.Mode != hostfs.Any
		want = have.WithBody(want).With(want.Mode, want.UID, want.GID)
	}
	original, known := d.before.Paths[resolved]
	if !known {
		if original, err = d.released.identify(resolved); err != nil {
			return err
		}
	}
	d.claimed[resolved], d.over[resolved], d.plan.Owned.Paths[resolved] = true, want, original
	d.noteName(resolved, name)
	return nil
}

// OwnAttributes claims those attributes of an existing path that are not Any.
func (d *Draft) OwnAttributes(name string, mode, uid, gid int) error {
	resolved, err := d.claimable(name, true)
	if err != nil {
		return err
	}
	e, err := d.stat(resolved)
	if err != nil {
		return err
	}
	if e.Type == hostfs.Absent && d.Provisional() {
		return nil
	} else if e.Type == hostfs.Absent {
		return fmt.Errorf("%s does not exist, and there is no content to make it from", name)
	}
	if _, whole := d.plan.Owned.Paths[resolved]; !whole {
		// Through a link, a path can be claimed twice. The first claim saw the original.
		was, again := d.plan.Owned.Attributes[resolved]
		if !again {
			was = hostfs.Entry{Type: e.Type, Mode: hostfs.Any, UID: hostfs.Any, GID: hostfs.Any}
		}
		original := func(recorded, wanted, have int) int {
			if recorded == hostfs.Any && wanted != hostfs.Any {
				return have
			}
			return recorded
		}
		d.plan.Owned.Attributes[resolved] = was.With(original(was.Mode, mode, e.Mode), original(was.UID, uid, e.UID), original(was.GID, gid, e.GID))
	}
	d.over[resolved] = e.With(mode, uid, gid)
	d.noteName(resolved, name)
	d.modeGiven[resolved] = d.modeGiven[resolved] || mode != hostfs.Any
	return nil
}

// OwnKeys claims keys in a file that others write too. A missing file starts as seed.
func (d *Draft) OwnKeys(name string, format keyfile.Format, seed string, keys []v1alpha1.KeyState) error {
	resolved, err := d.claimable(name, true)
	if err != nil {
		return err
	}
	original, err := d.read(resolved)
	if err != nil {
		return err
	}
	e := original
	if e.Type == hostfs.Absent {
		e = d.fresh(hostfs.File)
		e.Content = []byte(seed)
	} else if e.Type != hostfs.File {
		return fmt.Errorf("%s is a %s", name, e.Type)
	}
	if _, err := e.Text(name); err != nil {
		return err
	}
	if err := d.makeParents(resolved, true); err != nil {
		return err
	}
	if e.Content, err = format.Set(e.Content, keys); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	d.over[resolved] = e
	if !d.claimed[resolved] {
		d.plan.Owned.Shared[resolved] = Shared{Format: format, Keys: keys, Original: original}
		d.noteName(resolved, name)
	}
	return nil
}

// OwnValue claims one of a family of Values. In a folder it is left out.
func (d *Draft) OwnValue(ctx context.Context, family *Values, name, value string) error {
	if !d.Live {
		d.LeaveOut("%s %s = %s", family.Name, name, value)
		return nil
	}
	owned, known := d.before.Values[family.Name][name]
	have, err := d.getValue(ctx, family, name)
	wantedBefore := known && owned.Wanted == value
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && wantedBefore:
		have = value // it comes and goes with a module or an interface, and must not block the rest
	case missing && d.Provisional():
		d.Need(family.Needs, family.Name+" "+name)
		return nil
	case err != nil:
		return err
	}
	if !known {
		owned.Original = have
	}
	if !wantedBefore {
		owned.Wanted, owned.Seen = value, value
	}
	if have != value && have != owned.Seen {
		d.changeValue(family, ValueChange{Name: name, Before: have, After: value, Drift: wantedBefore && !d.Repairs()})
	}
	if d.plan.Owned.Values[family.Name] == nil {
		d.plan.Owned.Values[family.Name] = map[string]Value{}
	}
	d.plan.Owned.Values[family.Name][name] = owned
	return nil
}

// releaseValues puts back the values that were owned and have not been claimed again.
func (d *Draft) releaseValues(ctx context.Context, family *Values) error {
	for _, name := range slices.Sorted(maps.Keys(d.before.Values[family.Name])) {
		if _, claimed := d.plan.Owned.Values[family.Name][name]; claimed || !d.Live {
			continue
		}
		have, err := d.getValue(ctx, family, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if original := d.before.Values[family.Name][name].Original; have != original {
			d.changeValue(family, ValueChange{Name: name, Before: have, After: original, Release: true})
		}
	}
	return nil
}

func (d *Draft) getValue(ctx context.Context, family *Values, name string) (string, error) {
	d.disk.note(input{path: family.Sign(name), listed: true})
	value, err := family.Get(ctx, d.Machine, name)
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", family.Name, name, err)
	}
	return value, nil
}

func (d *Draft) changeValue(family *Values, change ValueChange) {
	change.Family = family.Name
	d.plan.Values = append(d.plan.Values, change)
	d.Need(family.Needs, family.Name+" "+change.Name)
}

func (d *Draft) claimable(name string, follow bool) (string, error) {
	resolved, err := hostfs.Resolve(d.stat, name, follow)
	if err != nil {
		return "", err
	}
	if resolved == "/" || strings.HasPrefix(resolved+"/", d.follow(desired.StateDir)+"/") {
		return "", fmt.Errorf("%s cannot be set: it is the root, or Nodeseal's own", name)
	}
	return resolved, nil
}

// follow is Resolve for callers that have no use for a path that cannot be resolved.
func (d *Draft) follow(name string) string {
	if resolved, err := d.Resolve(name); err == nil {
		return resolved
	}
	return name
}

// madeByUs reports whether a path had no folder before Nodeseal made one. Such a folder can
// outlast its release, because others have put files in it.
func (d *Draft) madeByUs(name string) bool {
	was, ok := d.before.Paths[name]
	e, _ := d.stat(name)
	return ok && was.Type != hostfs.Directory && e.Type == hostfs.Directory
}

func (d *Draft) makeParents(name string, own bool) error {
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		e, err := d.stat(dir)
		switch {
		case err != nil:
			return err
		case e.Type == hostfs.Absent && d.claimed[dir]:
			return fmt.Errorf("%s lies beneath %s, which is to be removed", name, dir)
		case e.Type == hostfs.Absent:
			// A folder made on an earlier occasion keeps the attributes that it has.
			if d.over[dir], err = d.Host.stat(dir); err != nil {
				return err
			} else if d.over[dir].Type != hostfs.Directory {
				d.over[dir] = d.fresh(hostfs.Directory)
			}
		case e.Type != hostfs.Directory:
			return fmt.Errorf("%s lies beneath %s, which is a %s", name, dir, e.Type)
		case !d.madeByUs(dir):
			continue
		}
		if _, recorded := d.plan.Owned.Paths[dir]; own && !recorded {
			d.plan.Owned.Paths[dir] = hostfs.Entry{}
		}
	}
	return nil
}

// fresh returns the attributes of a new path.
func (d *Draft) fresh(t hostfs.Type) hostfs.Entry {
	e := hostfs.Entry{Type: t, Mode: map[hostfs.Type]int{hostfs.File: 0o644, hostfs.Directory: 0o755, hostfs.Symlink: hostfs.Any}[t]}
	if !d.FS.Owners {
		e.UID, e.GID = hostfs.Any, hostfs.Any
	}
	return e
}
