package draft

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// A View is the host's files, as they are or with changes laid over them.
type View struct {
	disk *disk
	over map[string]hostfs.Entry
}

// Disk returns a view of the files as they are. It remembers what it has read.
func (m *Machine) Disk() View {
	return View{disk: &disk{
		fs: m.FS, entries: map[string]hostfs.Entry{}, stamps: map[input]string{}, room: heldBytes, lost: map[string]bool{},
	}}
}

// Resolve returns the path that name leads to.
func (v View) Resolve(name string) (string, error) { return hostfs.Resolve(v.stat, name, true) }

// Lstat returns what is at a path, without following it if it is a link.
func (v View) Lstat(name string) (hostfs.Entry, error) {
	resolved, err := hostfs.Resolve(v.stat, name, false)
	if err != nil {
		return hostfs.Entry{}, err
	}
	return v.stat(resolved)
}

// Exists reports whether a path leads to anything.
func (v View) Exists(name string) bool {
	resolved, err := v.Resolve(name)
	if err != nil {
		return false
	}
	e, err := v.stat(resolved)
	return err == nil && e.Type != hostfs.Absent
}

// ReadFile returns the content that a path leads to.
func (v View) ReadFile(name string) ([]byte, error) {
	resolved, err := v.Resolve(name)
	if err != nil {
		return nil, err
	}
	switch e, err := v.read(resolved); {
	case err != nil:
		return nil, err
	case e.Type == hostfs.File:
		return e.Text(name)
	case e.Type == hostfs.Absent:
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	default:
		return nil, fmt.Errorf("%s is a %s", name, e.Type)
	}
}

// Parse returns the keys of the file that a path leads to.
func (v View) Parse(format keyfile.Format, name string) (keyfile.Doc, error) {
	text, err := v.ReadFile(name)
	if err != nil {
		return nil, err
	}
	doc, err := format.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return doc, nil
}

// List returns the sorted names in a folder, and none for anything else.
func (v View) List(dir string) ([]string, error) {
	dir, err := v.Resolve(dir)
	if err != nil {
		return nil, err
	}
	v.disk.note(input{dir, true})
	names, err := v.disk.fs.List(dir)
	names = slices.DeleteFunc(names, func(name string) bool {
		_, replaced := v.over[path.Join(dir, name)]
		return replaced
	})
	for name, e := range v.over {
		if e.Type != hostfs.Absent && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names, err
}

func (v View) stat(name string) (hostfs.Entry, error) {
	if e, ok := v.over[name]; ok {
		return e, nil
	}
	return v.disk.get(name, false)
}

// read returns an entry with its content, unless that is a blob.
func (v View) read(name string) (hostfs.Entry, error) {
	e, err := v.identify(name)
	if err != nil {
		return e, err
	}
	return v.disk.fs.Load(name, e)
}

// identify returns an entry that can be compared and put back. It may lack its content.
func (v View) identify(name string) (hostfs.Entry, error) {
	e, err := v.stat(name)
	if err != nil || !e.Unread {
		return e, err
	}
	onDisk, err := v.disk.get(name, true)
	return e.WithBody(onDisk), err
}

// heldBytes is how much of the host's files a plan holds. Of the others it knows the SHA-256.
const heldBytes = 2 << 20

// disk reads each path once, so that a plan rests on one picture of the host.
type disk struct {
	fs      *hostfs.FS
	entries map[string]hostfs.Entry
	stamps  map[input]string
	// room is what is left of heldBytes.
	room int
	// lost holds the owned paths whose original is damaged or missing in the store.
	lost map[string]bool
}

// An input is a path that a plan depends on.
type input struct {
	path   string
	listed bool
}

func (d *disk) get(name string, content bool) (hostfs.Entry, error) {
	if e, ok := d.entries[name]; ok && (!content || !e.Unread) {
		return e, nil
	}
	d.note(input{path: name})
	get := d.fs.Stat
	if content {
		get = d.readIfRoom
	}
	e, err := get(name)
	if err == nil {
		d.entries[name] = e
	}
	return e, err
}

func (d *disk) readIfRoom(name string) (hostfs.Entry, error) {
	const large = 256 << 10 // a few programs must not take the room of all configuration
	e, err := d.fs.ReadUpTo(name, min(d.room, large))
	d.room = max(0, d.room-len(e.Content))
	return e, err
}

// note must come before the read, so that a change during the read shows later.
func (d *disk) note(in input) {
	if _, ok := d.stamps[in]; !ok {
		d.stamps[in] = in.stamp(d.fs)
	}
}

func (in input) stamp(f *hostfs.FS) string {
	if strings.HasPrefix(in.path, "/proc/sys/") || in.listed && (strings.HasPrefix(in.path, "/sys/") || in.path == "/proc/swaps") { // the kernel keeps no times there
		content, _ := f.ReadFile(in.path)
		return string(content)
	}
	return f.Stamp(in.path, in.listed)
}
