package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// MaxContent bounds a file that can be read into memory. A larger one is a blob.
const MaxContent = 4 << 20

// tempName is where a path is prepared, in its own folder. One name is enough because one
// transaction runs at a time, and it lets the next write clear what a crash left. The kubelet
// skips it in its manifest folder because of the dot.
const tempName = ".nodeseal-new"

// An FS is the root of a host. Its methods take absolute paths. All but Resolve, ReadFile and Real
// take resolved ones, and treat what lies beneath a link as absent.
type FS struct {
	root *os.Root
	// Owners is false for an ordinary user, who can give no file away. All ids then read as Any.
	Owners bool
	// Store is the folder that holds blobs, each under its SHA-256.
	Store string
	// sums holds, by path, the last large file that was read there.
	sums sync.Map
}

// Open returns the FS whose root is dir.
func Open(dir string) (*FS, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &FS{root: root, Owners: os.Geteuid() == 0}, nil
}

// Close releases the root.
func (f *FS) Close() error { return f.root.Close() }

// Dir returns the root as this process names it.
func (f *FS) Dir() string { return f.root.Name() }

// Resolve is the function Resolve on the disk, following the last part too.
func (f *FS) Resolve(name string) (string, error) { return Resolve(f.Stat, name, true) }

// Real returns the name by which this process reaches a path, such as a socket to dial.
func (f *FS) Real(name string) (string, error) {
	resolved, err := f.Resolve(name)
	return strings.TrimSuffix(f.Dir(), "/") + resolved, err
}

// Exists reports whether a path leads to anything.
func (f *FS) Exists(name string) bool {
	resolved, err := f.Resolve(name)
	if err != nil {
		return false
	}
	e, err := f.Stat(resolved)
	return err == nil && e.Type != Absent
}

// OpenFile is os.OpenFile.
func (f *FS) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	file, err := f.root.OpenFile("."+name, flag, perm)
	return file, named(name, err)
}

// ReadFile returns the content that a path leads to.
func (f *FS) ReadFile(name string) ([]byte, error) {
	resolved, err := f.Resolve(name)
	if err != nil {
		return nil, err
	}
	data, err := f.root.ReadFile("." + resolved)
	return data, named(name, err)
}

// Stat returns an entry without its content.
func (f *FS) Stat(name string) (Entry, error) {
	if name == "/" {
		return Entry{Type: Directory, Mode: Any, UID: Any, GID: Any}, nil
	}
	if parent, err := f.Stat(path.Dir(name)); err != nil || parent.Type != Directory {
		return Entry{}, err
	}
	info, err := os.Lstat(f.Dir() + name) // every part above is known to be a folder
	if errors.Is(err, fs.ErrNotExist) {
		return Entry{}, nil
	} else if err != nil {
		return Entry{}, named(name, err)
	}
	sys := info.Sys().(*syscall.Stat_t)
	e := Entry{Type: Special, Mode: int(sys.Mode & 0o7777), UID: Any, GID: Any}
	if f.Owners {
		e.UID, e.GID = int(sys.Uid), int(sys.Gid)
	}
	switch info.Mode().Type() {
	case 0:
		e.Type, e.Unread = File, true
		e.Xattrs, err = readXattrs(f.Dir() + name)
	case fs.ModeDir:
		e.Type = Directory
	case fs.ModeSymlink:
		e.Type, e.Mode = Symlink, Any
		e.Target, err = f.root.Readlink("." + name)
	}
	return e, named(name, err)
}

// Read returns an entry with its content.
func (f *FS) Read(name string) (Entry, error) { return f.ReadUpTo(name, MaxContent) }

// ReadUpTo is Read, but gives only the SHA-256 of a file that has more bytes than most.
func (f *FS) ReadUpTo(name string, most int) (Entry, error) {
	e, err := f.Stat(name)
	if err != nil || e.Type != File {
		return e, err
	}
	file, err := f.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return e, err
	}
	defer file.Close()
	e.Unread = false
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Size() > MaxContent:
		e.Blob, err = f.sumOf(name, file, info)
	case info.Size() > int64(most):
		e.Stored, err = f.sumOf(name, file, info)
	default:
		content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		_, err = content.ReadFrom(file)
		e.Content = slices.Clip(content.Bytes())
	}
	return e, named(name, err)
}

// List returns the sorted names in a folder, and none for anything else.
func (f *FS) List(dir string) ([]string, error) {
	if e, err := f.Stat(dir); err != nil || e.Type != Directory {
		return nil, err
	}
	file, err := f.OpenFile(dir, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == tempName }), named(dir, err)
}

// Stamp returns a text that changes when the path does, at the cost of one system call. That of a
// folder covers the names in it only if listed is set.
func (f *FS) Stamp(name string, listed bool) string {
	info, err := os.Lstat(f.Dir() + name)
	if err != nil {
		return ""
	}
	sys := info.Sys().(*syscall.Stat_t)
	if info.IsDir() && !listed {
		return fmt.Sprint(sys.Ino, sys.Mode, sys.Uid, sys.Gid)
	}
	return fmt.Sprint(sys.Ino, sys.Mode, sys.Uid, sys.Gid, sys.Size, info.ModTime().UnixNano())
}

// Put makes a path hold e, durably. A reader sees a file wholly old or wholly new. A path that
// matches is not written, so Put can be repeated after a crash. A folder that holds anything is
// left in place of an absent entry.
func (f *FS) Put(name string, e Entry) error {
	if err := f.Sweep(path.Dir(name)); err != nil {
		return err
	}
	have, err := f.Stat(name)
	if err == nil && e.Type == File && !e.Unread {
		have, err = f.ReadUpTo(name, len(e.Content))
	}
	switch {
	case err != nil || have.Equal(e):
		return err
	case e.Type == Absent:
		if err = f.root.Remove("." + name); errors.Is(err, syscall.ENOTEMPTY) {
			return nil
		}
	case have.SameBody(e):
		err = f.setAttributes(name, e)
	case e.Unread || e.Type == Special:
		return nil // only attributes were asked for, and their bearer is gone
	case e.StoreName() != "":
		return f.putBlob(name, have, e)
	default:
		return f.replace(name, have, e, bytes.NewReader(e.Content))
	}
	if err != nil {
		return named(name, err)
	}
	return f.sync(path.Dir(name))
}

// Write replaces a path with a file of this process's user, as Put does but with no comparison.
func (f *FS) Write(name string, mode int, content io.Reader) error {
	if err := f.Sweep(path.Dir(name)); err != nil {
		return err
	}
	return f.replace(name, Entry{}, Entry{Type: File, Mode: mode, UID: Any, GID: Any}, content)
}

// MakeDir makes a folder with the given mode, and missing parents with 0755.
func (f *FS) MakeDir(dir string, mode int) error {
	if e, err := f.Stat(dir); err != nil || e.Type == Directory {
		return err
	} else if e.Type != Absent {
		return named(dir, syscall.ENOTDIR)
	}
	if err := f.MakeDir(path.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := f.root.Mkdir("."+dir, fileMode(mode)); err != nil && !errors.Is(err, fs.ErrExist) {
		return named(dir, err)
	}
	if err := f.root.Chmod("."+dir, fileMode(mode)); err != nil {
		return named(dir, err)
	}
	return f.sync(path.Dir(dir))
}

// Remove removes a file, if it is there.
func (f *FS) Remove(name string) error {
	if e, err := f.Stat(name); err != nil || e.Type == Absent {
		return err
	}
	return named(name, f.root.Remove("."+name))
}

// RemoveAll removes a folder with all that it holds.
func (f *FS) RemoveAll(dir string) error { return named(dir, f.root.RemoveAll("."+dir)) }

// Rename gives a path another name in its folder.
func (f *FS) Rename(from, to string) error {
	if err := f.root.Rename("."+from, "."+to); err != nil {
		return named(from, err)
	}
	return f.sync(path.Dir(to))
}

// Trial runs try on a passing copy of content in the folder dir, for a program to check.
func (f *FS) Trial(dir string, content []byte, try func(name string) error) error {
	temp := path.Join(dir, tempName)
	err := errors.Join(f.Sweep(dir), named(dir, f.root.WriteFile("."+temp, content, 0o600)))
	if err == nil {
		err = try(temp)
	}
	return errors.Join(err, f.Sweep(dir))
}

// Sweep removes what an interrupted write left in a folder.
func (f *FS) Sweep(dir string) error { return f.Remove(path.Join(dir, tempName)) }

func (f *FS) replace(name string, have, e Entry, content io.Reader) error {
	dir := path.Dir(name)
	if parent, err := f.Stat(dir); err != nil {
		return err
	} else if parent.Type != Directory {
		return fmt.Errorf("%s: %s is not a folder", name, dir)
	}
	temp := path.Join(dir, tempName)
	err := f.create(temp, e.inheriting(have), content)
	// A rename cannot put a folder in the place of anything else, or the reverse.
	if err == nil && have.Type != Absent && (have.Type == Directory || e.Type == Directory) {
		err = f.root.Remove("." + name)
	}
	if err == nil {
		err = f.root.Rename("."+temp, "."+name)
	}
	if err != nil {
		return errors.Join(named(name, err), f.Sweep(dir))
	}
	return f.sync(dir)
}

func (f *FS) create(name string, e Entry, content io.Reader) error {
	if e.Type != File {
		var err error
		if e.Type == Directory {
			err = f.root.Mkdir("."+name, 0o700)
		} else {
			err = f.root.Symlink(e.Target, "."+name)
		}
		if err != nil {
			return err
		}
		return f.setAttributes(name, e)
	}
	file, err := f.root.OpenFile("."+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	// A new owner clears capabilities, and an ACL sets the mode, so they go between the two.
	if err := f.setAttributes(name, Entry{Mode: Any, UID: e.UID, GID: e.GID}); err != nil {
		return err
	}
	if err := writeXattrs(file, e.Xattrs); err != nil {
		return err
	}
	if err := f.setAttributes(name, Entry{Mode: e.Mode, UID: Any, GID: Any}); err != nil {
		return err
	}
	return file.Sync()
}

// setAttributes sets the owner first, because that clears the setuid bit.
func (f *FS) setAttributes(name string, e Entry) error {
	if f.Owners && (e.UID != Any || e.GID != Any) {
		if err := f.root.Lchown("."+name, e.UID, e.GID); err != nil {
			return err
		}
	}
	if e.Mode == Any {
		return nil
	}
	return f.root.Chmod("."+name, fileMode(e.Mode))
}

func (f *FS) sync(dir string) error {
	file, err := f.OpenFile(dir, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return named(dir, file.Sync())
}

// named gives an error the path as the host knows it, in place of this process's name for it.
func named(name string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("%s: %w", name, err)
}
