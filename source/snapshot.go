package source

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// Snapshot is the files of one commit. It is immutable, safe for concurrent use, and reads a file only when asked.
//
// It follows no symbolic link: a link has fs.ModeSymlink and a submodule fs.ModeIrregular, and
// reading either, or a path through either, is an error. fs.ErrNotExist always means that the
// commit has no such file, never that an object is lost.
type Snapshot struct {
	db      *objects.DB
	root    objects.ID
	release func() error
	trees   sync.Map // objects.ID to objects.Tree
}

var _ interface {
	fs.ReadDirFS
	fs.ReadLinkFS
	fs.StatFS
} = (*Snapshot)(nil)

var (
	errSymlink   = errors.New("a symbolic link is in the way")
	errSubmodule = errors.New("a submodule is in the way")
	errIsFolder  = errors.New("it is a folder")
	errNotFolder = errors.New("it is not a folder")
)

func newSnapshot(db *objects.DB, root objects.ID, release func() error) *Snapshot {
	return &Snapshot{db: db, root: root, release: sync.OnceValue(release)}
}

// Close lets the cache behind the snapshot go. It may be called more than once, and on nil.
func (s *Snapshot) Close() error {
	if s == nil {
		return nil
	}
	return s.release()
}

func (s *Snapshot) tree(e objects.Entry) (objects.Tree, error) {
	if !e.IsDir() {
		return nil, notPlain(e, errNotFolder)
	}
	if tree, ok := s.trees.Load(e.Hash); ok {
		return tree.(objects.Tree), nil
	}
	tree, err := s.db.Tree(e.Hash)
	if err == nil {
		s.trees.Store(e.Hash, tree)
	}
	return tree, err
}

// notPlain names a link or a submodule as the cause, and anything else as otherwise.
func notPlain(e objects.Entry, otherwise error) error {
	switch e.Mode {
	case filemode.Symlink:
		return errSymlink
	case filemode.Submodule:
		return errSubmodule
	}
	return otherwise
}

func (s *Snapshot) find(name string) (objects.Entry, error) {
	e := objects.Entry{Name: ".", Mode: filemode.Dir, Hash: s.root}
	if !fs.ValidPath(name) {
		return e, fs.ErrInvalid
	}
	if name == "." {
		return e, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if e.IsFile() {
			return e, fs.ErrNotExist
		}
		tree, err := s.tree(e)
		if err != nil {
			return e, err
		}
		if e = tree.Find(part); e == (objects.Entry{}) {
			return e, fs.ErrNotExist
		}
	}
	return e, nil
}

// at applies do to the entry at name, and gives any error the form that package fs asks for.
func at[T any](s *Snapshot, op, name string, do func(objects.Entry) (T, error)) (result T, err error) {
	e, err := s.find(name)
	if err == nil {
		result, err = do(e)
	}
	if err != nil {
		return result, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, nil
}

// ContentID returns the Git object id of a file or folder, which changes exactly when its content does.
func (s *Snapshot) ContentID(name string) (string, error) {
	return at(s, "stat", name, func(e objects.Entry) (string, error) { return e.Hash.String(), nil })
}

// Lstat describes a file without reading it.
func (s *Snapshot) Lstat(name string) (fs.FileInfo, error) {
	return at(s, "stat", name, func(e objects.Entry) (fs.FileInfo, error) { return entry{s, e}.Info() })
}

// Stat is Lstat.
func (s *Snapshot) Stat(name string) (fs.FileInfo, error) { return s.Lstat(name) }

// ReadLink returns the target of a symbolic link.
func (s *Snapshot) ReadLink(name string) (string, error) {
	return at(s, "readlink", name, func(e objects.Entry) (string, error) {
		const maxTarget = 4096
		if e.Mode != filemode.Symlink {
			return "", fs.ErrInvalid
		}
		if size, err := s.db.Size(e.Hash); err != nil || size > maxTarget {
			return "", cmp.Or(err, fs.ErrInvalid)
		}
		target, err := s.db.Blob(e.Hash)
		return string(target), err
	})
}

// ReadDir lists a folder, sorted by name.
func (s *Snapshot) ReadDir(name string) ([]fs.DirEntry, error) {
	return at(s, "readdir", name, func(e objects.Entry) ([]fs.DirEntry, error) {
		tree, err := s.tree(e)
		var list []fs.DirEntry
		for _, child := range tree {
			list = append(list, entry{s, child})
		}
		return list, err
	})
}

// Open opens a file or a folder.
func (s *Snapshot) Open(name string) (fs.File, error) {
	return at(s, "open", name, func(e objects.Entry) (fs.File, error) { return &file{entry: entry{s, e}, path: name}, nil })
}

// entry is an fs.DirEntry.
type entry struct {
	snapshot *Snapshot
	git      objects.Entry
}

func (e entry) Name() string      { return e.git.Name }
func (e entry) IsDir() bool       { return e.git.IsDir() }
func (e entry) Type() fs.FileMode { return e.Mode().Type() }

func (e entry) Mode() fs.FileMode {
	switch e.git.Mode {
	case filemode.Dir:
		return fs.ModeDir | 0o755
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Submodule:
		return fs.ModeIrregular
	case filemode.Executable:
		return 0o755
	}
	return 0o644
}

func (e entry) Info() (fs.FileInfo, error) {
	if e.IsDir() || e.git.Mode == filemode.Submodule {
		return info{entry: e}, nil
	}
	size, err := e.snapshot.db.Size(e.git.Hash)
	if err != nil {
		return nil, err
	}
	return info{e, size}, nil
}

type info struct {
	entry
	size int64
}

func (i info) Size() int64        { return i.size }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) Sys() any           { return nil }

// file is an fs.ReadDirFile that loads its content or its entries at the first read.
type file struct {
	entry   entry
	path    string
	content *bytes.Reader
	listed  bool
	unread  []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.entry.Info() }
func (f *file) Close() error               { return nil }

func (f *file) Read(buffer []byte) (int, error) {
	if f.content == nil {
		data, err := at(f.entry.snapshot, "read", f.path, func(e objects.Entry) ([]byte, error) {
			if !e.IsFile() {
				return nil, notPlain(e, errIsFolder)
			}
			return f.entry.snapshot.db.Blob(e.Hash)
		})
		if err != nil {
			return 0, err
		}
		f.content = bytes.NewReader(data)
	}
	return f.content.Read(buffer)
}

func (f *file) ReadDir(n int) ([]fs.DirEntry, error) {
	if !f.listed {
		list, err := f.entry.snapshot.ReadDir(f.path)
		if err != nil {
			return nil, err
		}
		f.unread, f.listed = list, true
	}
	if n > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	list := f.unread[:n:n]
	f.unread = f.unread[n:]
	return list, nil
}
