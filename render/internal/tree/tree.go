// Package tree answers a render's questions about a repository, and remembers the answers.
// It follows symbolic links itself, so that a folder and a Git snapshot behave alike.
package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// maxLinks is how many symbolic links one path may pass through, as on Linux.
const maxLinks = 40

// Request asks about a clean path from the repository's root.
type Request struct {
	Path string
	// List asks for the entries of a folder that can hold manifests, instead of a file's bytes.
	List bool
}

// Entry is what a path holds.
type Entry struct {
	// Path has no symbolic link left in it.
	Path    string
	Missing bool
	// Refusal says why a render may not use the path.
	Refusal string
	Dir     bool
	Data    []byte
	Names   []string
}

// Tree reads one repository. Its errors are faults of reading, never of the content.
type Tree struct {
	repo        fs.FS
	maxFileSize int64
	folders     map[string]bool // known to be plain folders
	seen        map[Request]fingerprint
}

// New returns a Tree that refuses files larger than maxFileSize.
func New(repo fs.FS, maxFileSize int64) *Tree {
	return &Tree{repo, maxFileSize, map[string]bool{}, map[Request]fingerprint{}}
}

// Answer looks a path up and records what it found.
func (t *Tree) Answer(req Request) (Entry, error) {
	entry, err := t.resolve(req.Path)
	if err == nil {
		err = t.fill(req, &entry)
	}
	if err == nil {
		err = t.record(req, entry)
	}
	if err != nil {
		return Entry{}, fmt.Errorf("read %s: %w", req.Path, err)
	}
	return entry, nil
}

// IsManifest reports whether a folder with no kustomization renders a file of this name.
func IsManifest(name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return ext == ".yaml" || ext == ".yml"
}

func (e Entry) isFile() bool { return !e.Dir && !e.Missing && e.Refusal == "" }

func refuse(format string, args ...any) (Entry, error) {
	return Entry{Refusal: fmt.Sprintf(format, args...)}, nil
}

// resolve walks name one part at a time, so that repo is never asked to follow a link.
func (t *Tree) resolve(name string) (Entry, error) {
	at, rest := Entry{Path: ".", Dir: true}, strings.Split(name, "/")
	link, links := "", 0
	for len(rest) > 0 {
		part := rest[0]
		rest = rest[1:]
		next := path.Join(at.Path, part)
		switch {
		case next == "..":
			return refuse("the symbolic link %s leaves the repository", link)
		case !at.Dir || part == ".git" || !fs.ValidPath(next) || len(part) > 255 || strings.Contains(part, "\x00"):
			return Entry{Missing: true}, nil
		}
		mode, err := t.mode(next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return Entry{Missing: true}, nil
		case err != nil:
			return Entry{}, err
		case mode.IsDir() || mode.IsRegular():
			at = Entry{Path: next, Dir: mode.IsDir()}
			continue
		case mode&fs.ModeIrregular != 0:
			return refuse("%s is a Git submodule, whose files are not part of the signed commit; copy them into the repository", next)
		case mode&fs.ModeSymlink == 0:
			return refuse("%s is neither a file nor a folder", next)
		}
		target, err := fs.ReadLink(t.repo, next)
		if err != nil {
			return Entry{}, err
		}
		if link, links = next, links+1; links > maxLinks {
			return refuse("the symbolic link %s loops", link)
		}
		if path.IsAbs(target) {
			return refuse("the symbolic link %s leaves the repository", link)
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// mode returns the type of name. A submodule that is checked out looks as it does in a snapshot.
func (t *Tree) mode(name string) (fs.FileMode, error) {
	if name == "." || t.folders[name] {
		return fs.ModeDir, nil
	}
	info, err := fs.Lstat(t.repo, name)
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		if _, err := fs.Lstat(t.repo, name+"/.git"); !errors.Is(err, fs.ErrNotExist) {
			return fs.ModeIrregular, err
		}
		t.folders[name] = true
	}
	return info.Mode(), nil
}

// fill adds the listing or the bytes that req asks for.
func (t *Tree) fill(req Request, entry *Entry) error {
	switch {
	case req.List && entry.Dir:
		return t.list(entry)
	case !req.List && entry.isFile():
		return t.read(entry)
	}
	return nil
}

func (t *Tree) list(dir *Entry) error {
	entries, err := fs.ReadDir(t.repo, dir.Path)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") && (IsManifest(e.Name()) || !e.Type().IsRegular()) {
			dir.Names = append(dir.Names, e.Name())
		}
	}
	return err
}

func (t *Tree) read(file *Entry) error {
	// Opening a file of a snapshot may load all of it, so the size comes first.
	info, err := fs.Lstat(t.repo, file.Path)
	if err != nil {
		return err
	}
	if info.Size() > t.maxFileSize {
		file.Refusal = fmt.Sprintf("%s has %d bytes, over the limit of %s for one file; --max-file-size raises it",
			file.Path, info.Size(), FormatSize(t.maxFileSize))
		return nil
	}
	f, err := t.repo.Open(file.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	if file.Data, err = io.ReadAll(io.LimitReader(f, info.Size()+1)); err != nil {
		return err
	}
	if int64(len(file.Data)) != info.Size() {
		return errors.New("the file changed while it was read")
	}
	return nil
}

// FormatSize writes a number of bytes in the largest unit that divides it.
func FormatSize(n int64) string {
	units := []string{"bytes", "KiB", "MiB", "GiB"}
	for len(units) > 1 && n > 0 && n%1024 == 0 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", n, units[0])
}
