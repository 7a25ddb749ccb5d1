package draft

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// noteName records the name that led to a path, and the same for the folders that were made for it.
// If the link is later replaced by what it led to, only that name finds them again.
func (d *Draft) noteName(resolved, name string) {
	for name = path.Clean(name); resolved != name; {
		d.plan.Owned.trace(resolved, func(t *Trace) { t.Name = name })
		sameBase := path.Base(resolved) == path.Base(name)
		resolved, name = path.Dir(resolved), path.Dir(name)
		if _, made := d.plan.Owned.Paths[resolved]; !made || !sameBase {
			return
		}
	}
}

// Moves holds, by its old name, the new name of each owned path that others have moved. It is ""
// for a folder that has given way to a link: both the link and what it leads to are theirs.
type Moves map[string]string

// A moveSearch looks for the paths of a base and its plans.
type moveSearch struct {
	fs *hostfs.FS
	// names holds each path, with the name that it was asked for by.
	names map[string]string
	// whole paths are replaced if they are links. The others stand for what they lead to.
	whole   map[string]bool
	folders map[string]bool
	// barred are the paths at which a link is no sign of a move: we put or take one there, or hold an original.
	barred map[string]bool
	// written holds the whole paths at which we have left a file.
	written map[string]bool
	seen    map[string]hostfs.Entry
}

// FindMoves compares the paths of a base and of its open plans with the disk.
func FindMoves(fs *hostfs.FS, base Base, plans ...*Plan) Moves {
	s := moveSearch{
		fs: fs, names: map[string]string{}, whole: map[string]bool{}, folders: map[string]bool{}, barred: map[string]bool{},
		written: map[string]bool{}, seen: map[string]hostfs.Entry{},
	}
	for _, f := range base.State.Files {
		if f.Kind == v1alpha1.FileDirectory {
			name, _ := hostfs.Resolve(s.stat, f.Path, false)
			s.folders[name] = true
		}
	}
	s.addOwned(base.Owned)
	for _, p := range plans {
		s.addOwned(p.Owned)
		s.addChanges(p.Files)
	}
	moves := Moves{}
	for old := range s.names {
		if now := s.find(old); now != old {
			moves[old] = now
		}
	}
	return moves
}

func (s moveSearch) add(name, askedAs string) {
	s.names[name] = cmp.Or(askedAs, s.names[name])
	for dir := path.Dir(name); dir != "/" && dir != "."; dir = path.Dir(dir) {
		s.folders[dir] = true
	}
}

func (s moveSearch) addOwned(o Owned) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(o.Shared)), slices.Collect(maps.Keys(o.Attributes))) {
		s.add(name, o.Traces[name].Name)
	}
	for name, original := range o.Paths {
		s.add(name, o.Traces[name].Name)
		s.whole[name], s.written[name] = true, o.Traces[name].Written != ""
		if original.Type == hostfs.File || original.Type == hostfs.Symlink {
			s.barred[name] = true
		}
	}
}

func (s moveSearch) addChanges(changes []FileChange) {
	for _, f := range changes {
		s.add(f.Path, "")
		if f.Before.Type == hostfs.Symlink || f.After.Type == hostfs.Symlink {
			s.barred[f.Path] = true
		} else if f.Before.Type == hostfs.Directory || f.After.Type == hostfs.Directory {
			s.folders[f.Path] = true
		}
	}
}

// find returns where a path is now.
func (s moveSearch) find(old string) string {
	if s.whole[old] && s.folders[old] && s.leadsToFolder(old) {
		return ""
	}
	follow := !s.whole[old]
	now, err := hostfs.Resolve(s.statTheirs, old, follow)
	if err != nil {
		return old
	}
	if s.names[old] == "" {
		return now
	}
	named, err := hostfs.Resolve(s.statUnbarred, s.names[old], follow || s.folders[old])
	if err != nil || named == now || !s.wentTo(now, named) {
		return now
	}
	if s.whole[old] && !s.written[old] && s.isStillRemoved(now, named) {
		return now
	}
	return named
}

// leadsToFolder reports whether a path is somebody else's link to a folder.
func (s moveSearch) leadsToFolder(name string) bool {
	link, err := hostfs.Resolve(s.statTheirs, name, false)
	if err != nil {
		return false
	}
	target, err := hostfs.Resolve(s.statTheirs, name, true)
	e, _ := s.stat(cmp.Or(target, "/"))
	return err == nil && target != link && e.Type == hostfs.Directory
}

// wentTo tells a path that was moved or copied from one whose link now leads to another file.
func (s moveSearch) wentTo(from, to string) bool {
	left, err := s.fs.ReadUpTo(from, 0)
	if err != nil || left.Type == hostfs.Absent {
		return err == nil
	}
	arrived, err := s.fs.ReadUpTo(to, 0)
	return err == nil && arrived.SameBody(left)
}

// isStillRemoved tells the gap that we have left in a folder from one that a move has left: the folder
// is still there, and the name leads into no folder, or to a file that is not ours.
func (s moveSearch) isStillRemoved(from, to string) bool {
	if left, _ := s.stat(from); left.Type != hostfs.Absent || !s.fs.Exists(path.Dir(from)) {
		return false
	}
	arrived, _ := s.stat(to)
	return arrived.Type == hostfs.File || !s.fs.Exists(path.Dir(to))
}

// statTheirs sees only the links that others have made.
func (s moveSearch) statTheirs(name string) (hostfs.Entry, error) {
	if s.barred[name] {
		return hostfs.Entry{}, nil
	}
	return s.stat(name)
}

var errBarred = errors.New("where the name leads is up to Nodeseal")

func (s moveSearch) statUnbarred(name string) (hostfs.Entry, error) {
	if s.barred[name] {
		return hostfs.Entry{}, errBarred
	}
	return s.stat(name)
}

func (s moveSearch) stat(name string) (e hostfs.Entry, err error) {
	e, known := s.seen[name]
	if !known {
		if e, err = s.fs.Stat(name); err == nil {
			s.seen[name] = e
		}
	}
	return e, err
}

// Follow returns what is owned under its new names.
func (m Moves) Follow(o Owned) Owned {
	if len(m) == 0 {
		return o
	}
	o.Traces = maps.Clone(o.Traces)
	for old := range m {
		_, whole := o.Paths[old]
		_, shared := o.Shared[old]
		_, attributes := o.Attributes[old]
		if whole || shared || attributes {
			o.trace(old, func(t *Trace) { t.Name = cmp.Or(t.Name, old) }) // it may be moved back
		}
	}
	o.Paths, o.Attributes, o.Shared = renamed(o.Paths, m), renamed(o.Attributes, m), renamed(o.Shared, m)
	o.FromLinks, o.Private, o.Traces = renamed(o.FromLinks, m), renamed(o.Private, m), renamed(o.Traces, m)
	return o
}

// renamed lets a path that has stayed keep its record, if another is moved onto it.
func renamed[T any](byPath map[string]T, m Moves) map[string]T {
	out := map[string]T{}
	for _, old := range slices.Sorted(maps.Keys(byPath)) {
		now, moved := m[old]
		if !moved {
			out[old] = byPath[old]
		} else if _, taken := out[now]; now != "" && !taken {
			out[now] = byPath[old]
		}
	}
	return out
}

// Follow gives a plan's paths their new names.
func (p *Plan) Follow(m Moves) {
	if len(m) == 0 {
		return
	}
	p.Owned = m.Follow(p.Owned)
	var files []FileChange
	for _, f := range p.Files {
		if now, moved := m[f.Path]; moved {
			f.Path = now
		}
		if f.Path != "" {
			files = append(files, f)
		}
	}
	p.Files = files
	for i, key := range p.Keys {
		p.Keys[i].File = cmp.Or(m[key.File], key.File)
	}
}
