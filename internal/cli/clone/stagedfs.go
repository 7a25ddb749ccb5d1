package clone

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"time"
)

// The file system shows what the controller's snapshot of the commit will: it follows no link, and
// a submodule has fs.ModeIrregular.
var _ interface {
	fs.ReadDirFS
	fs.ReadLinkFS
	fs.StatFS
} = (*staged)(nil)

// at applies do to the entry at name, and gives any error the form that package fs asks for.
func at[T any](s *staged, op, name string, do func(indexEntry) (T, error)) (result T, err error) {
	entry, err := s.find(name)
	if err == nil {
		result, err = do(entry)
	}
	if err != nil {
		return result, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, nil
}

// ContentID returns a file's Git object id, which spares reading it to compare it with a commit's.
func (s *staged) ContentID(name string) (string, error) {
	return at(s, "stat", name, func(entry indexEntry) (string, error) { return entry.id, nil })
}

func (s *staged) Lstat(name string) (fs.FileInfo, error) {
	return at(s, "stat", name, func(entry indexEntry) (fs.FileInfo, error) {
		size, err := s.size(entry)
		return fileInfo{path.Base(name), entry.mode, size}, err
	})
}

func (s *staged) Stat(name string) (fs.FileInfo, error) { return s.Lstat(name) }

func (s *staged) ReadLink(name string) (string, error) {
	return at(s, "readlink", name, func(entry indexEntry) (string, error) {
		if entry.mode.Type() != fs.ModeSymlink {
			return "", fs.ErrInvalid
		}
		target, err := s.content(entry)
		return string(target), err
	})
}

func (s *staged) ReadDir(name string) ([]fs.DirEntry, error) {
	return at(s, "readdir", name, func(entry indexEntry) ([]fs.DirEntry, error) {
		if !entry.mode.IsDir() {
			return nil, fs.ErrInvalid
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		var list []fs.DirEntry
		for _, base := range s.folders[name] {
			child := dirEntry{s, path.Join(name, base), fs.ModeDir}
			if entry, ok := s.entries[child.path]; ok {
				child.kind = entry.mode.Type()
			}
			list = append(list, child)
		}
		return list, nil
	})
}

func (s *staged) Open(name string) (fs.File, error) {
	return at(s, "open", name, func(entry indexEntry) (fs.File, error) {
		opened := &openFile{staged: s, path: name}
		var err error
		if entry.mode.IsDir() {
			opened.unlisted, err = s.ReadDir(name)
			return opened, err
		}
		data, err := s.content(entry)
		opened.content = bytes.NewReader(data)
		return opened, err
	})
}

// dirEntry asks git nothing until Info is called.
type dirEntry struct {
	staged *staged
	path   string
	kind   fs.FileMode
}

func (e dirEntry) Name() string               { return path.Base(e.path) }
func (e dirEntry) IsDir() bool                { return e.kind.IsDir() }
func (e dirEntry) Type() fs.FileMode          { return e.kind }
func (e dirEntry) Info() (fs.FileInfo, error) { return e.staged.Lstat(e.path) }

type fileInfo struct {
	name string
	mode fs.FileMode
	size int64
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) Sys() any           { return nil }

// openFile is a file with its content, or a folder with its entries.
type openFile struct {
	staged   *staged
	path     string
	content  *bytes.Reader
	unlisted []fs.DirEntry
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.staged.Lstat(f.path) }
func (f *openFile) Close() error               { return nil }

func (f *openFile) Read(buffer []byte) (int, error) {
	if f.content == nil {
		return 0, &fs.PathError{Op: "read", Path: f.path, Err: fs.ErrInvalid}
	}
	return f.content.Read(buffer)
}

func (f *openFile) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(f.unlisted) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unlisted) {
		n = len(f.unlisted)
	}
	list := f.unlisted[:n:n]
	f.unlisted = f.unlisted[n:]
	return list, nil
}
