// Package hostfs reads and writes the paths of a host through one folder, which nothing leads out of.
package hostfs

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"
)

// Type is what a path holds.
type Type string

// The values of Type.
const (
	Absent    Type = ""
	File      Type = "file"
	Directory Type = "directory"
	Symlink   Type = "symlink"
	// Special is a device, a socket or a pipe.
	Special Type = "special file"
)

// Any as a mode or an id matches every value, and is not written.
const Any = -1

// An Entry is all that is kept of one path. The zero Entry is an absent path.
type Entry struct {
	Type Type `json:"type,omitempty"`
	// Mode holds the twelve Unix permission bits.
	Mode    int    `json:"mode,omitempty"`
	UID     int    `json:"uid,omitempty"`
	GID     int    `json:"gid,omitempty"`
	Content []byte `json:"content,omitempty"`
	// Stored is the SHA-256 of content that is left out to spare memory. FS.Load brings it back.
	Stored string `json:"stored,omitempty"`
	// Blob is the SHA-256 of content that is never held here: a download, or more than MaxContent.
	// It can be written once it is in the store.
	Blob string `json:"blob,omitempty"`
	// Unread stands for whatever content the file has on disk.
	Unread bool   `json:"unread,omitempty"`
	Target string `json:"target,omitempty"`
	// Xattrs are a file's extended attributes. They go along when it is written, and are never compared.
	Xattrs map[string][]byte `json:"xattrs,omitempty"`
}

// SameBody reports whether two entries differ at most in mode and owner.
func (e Entry) SameBody(other Entry) bool {
	return e.Type == other.Type && e.Target == other.Target &&
		(e.Unread || other.Unread || e.sameContent(other))
}

func (e Entry) sameContent(other Entry) bool {
	if e.StoreName() == "" && other.StoreName() == "" {
		return bytes.Equal(e.Content, other.Content)
	}
	return e.Sum() == other.Sum()
}

// StoreName returns the name in the store of content that the entry does not hold, or else "".
func (e Entry) StoreName() string { return cmp.Or(e.Stored, e.Blob) }

// WithBody returns e with the content or target of other.
func (e Entry) WithBody(other Entry) Entry {
	e.Content, e.Stored, e.Blob, e.Unread, e.Target = other.Content, other.Stored, other.Blob, other.Unread, other.Target
	return e
}

// Sum returns the SHA-256 of a file's content.
func (e Entry) Sum() string {
	if name := e.StoreName(); name != "" {
		return name
	}
	return fmt.Sprintf("%x", sha256.Sum256(e.Content))
}

// Text returns the content of a file that is loaded, unless it is a blob.
func (e Entry) Text(name string) ([]byte, error) {
	if e.Blob != "" {
		return nil, fmt.Errorf("%s cannot be read as configuration: it is a download, or larger than %d MiB", name, MaxContent>>20)
	}
	return e.Content, nil
}

// Equal reports whether writing one entry over the other would change nothing.
func (e Entry) Equal(other Entry) bool {
	same := func(a, b int) bool { return a == b || a == Any || b == Any }
	return e.SameBody(other) &&
		(e.Type == Absent || same(e.Mode, other.Mode) && same(e.UID, other.UID) && same(e.GID, other.GID))
}

// With returns e with those of the attributes that are not Any.
func (e Entry) With(mode, uid, gid int) Entry {
	if mode != Any && e.Type != Symlink {
		e.Mode = mode
	}
	if uid != Any {
		e.UID = uid
	}
	if gid != Any {
		e.GID = gid
	}
	return e
}

func fileMode(mode int) fs.FileMode {
	m := fs.FileMode(mode & 0o777)
	for bit, flag := range map[int]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if mode&bit != 0 {
			m |= flag
		}
	}
	return m
}

// maxLinks is the kernel's own bound on the links in one look-up.
const maxLinks = 40

// Resolve returns name with every link followed as a process confined to the root would follow it:
// an absolute target starts at the root, and ".." stops there. The last part is followed only if
// follow is set. Parts need not exist.
func Resolve(stat func(string) (Entry, error), name string, follow bool) (string, error) {
	at, rest, links := "/", strings.Split(path.Clean("/"+name), "/"), 0
	for len(rest) > 0 {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if next == at {
			continue
		}
		if len(rest) == 0 && !follow {
			return next, nil
		}
		e, err := stat(next)
		if err != nil {
			return "", err
		}
		if e.Type != Symlink {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s: %w", name, syscall.ELOOP)
		}
		if path.IsAbs(e.Target) {
			at = "/"
		}
		rest = append(strings.Split(e.Target, "/"), rest...)
	}
	return at, nil
}
