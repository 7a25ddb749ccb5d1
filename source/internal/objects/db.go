// Package objects reads Git objects, from fetched packs or from a repository on disk, and checks each against its id.
package objects

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// ID names an object.
type ID = plumbing.Hash

var (
	// ErrDamaged marks an object that should be there and is missing or corrupt. Fetching again may help.
	ErrDamaged = errors.New("missing or damaged")
	// ErrMalformed marks an object that is intact but is not what it should be. Fetching again does not help.
	ErrMalformed = errors.New("malformed")
)

// backend need not be safe for concurrent use: nothing in go-git is, not even for reading.
type backend interface {
	HasEncodedObject(ID) error
	EncodedObject(plumbing.ObjectType, ID) (plumbing.EncodedObject, error)
	EncodedObjectSize(ID) (int64, error)
	HashesWithPrefix([]byte) ([]ID, error)
}

// DB is a set of objects. It is safe for concurrent use.
type DB struct {
	mu      sync.Mutex
	backend backend
	damaged bool
}

// New returns the objects of a go-git storage.
func New(b backend) *DB { return &DB{backend: b} }

// Damaged reports whether any read has ended in ErrDamaged.
func (db *DB) Damaged() bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.damaged
}

// Has reports whether the object is there.
func (db *DB) Has(id ID) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.backend.HasEncodedObject(id) == nil {
		return true
	}
	// go-git looks in a repository's alternates only for whole objects.
	_, err := db.backend.EncodedObject(plumbing.AnyObject, id)
	return err == nil
}

// Size returns an object's length without reading it.
func (db *DB) Size(id ID) (int64, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	size, err := db.backend.EncodedObjectSize(id)
	if err == nil {
		return size, nil
	}
	obj, err := db.backend.EncodedObject(plumbing.AnyObject, id) // as in Has
	if err != nil {
		return 0, db.damage(id, err)
	}
	return obj.Size(), nil
}

// ReadAny returns an object's type and content.
func (db *DB) ReadAny(id ID) (plumbing.ObjectType, []byte, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	obj, err := db.backend.EncodedObject(plumbing.AnyObject, id)
	if err != nil {
		return 0, nil, db.damage(id, err)
	}
	r, err := obj.Reader()
	if err != nil {
		return 0, nil, db.damage(id, err)
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return 0, nil, db.damage(id, err)
	}
	if plumbing.ComputeHash(obj.Type(), data) != id {
		return 0, nil, db.damage(id, errors.New("its content has another hash"))
	}
	return obj.Type(), data, nil
}

// Read returns the content of an object of the given type.
func (db *DB) Read(kind plumbing.ObjectType, id ID) ([]byte, error) {
	found, data, err := db.ReadAny(id)
	if err == nil && found != kind {
		return nil, fmt.Errorf("object %s is %w: a %s in place of a %s", id, ErrMalformed, found, kind)
	}
	return data, err
}

// Blob returns a file's content.
func (db *DB) Blob(id ID) ([]byte, error) { return db.Read(plumbing.BlobObject, id) }

// damage keeps only the text of cause, which may be fs.ErrNotExist: a caller must never take a
// lost object for a file that the commit does not have.
func (db *DB) damage(id ID, cause error) error {
	db.damaged = true
	return fmt.Errorf("object %s is %w: %s", id, ErrDamaged, cause.Error())
}

// MinPrefix is the length of the shortest abbreviated hash.
const MinPrefix = 7

// IsPrefix reports whether s is a full or an abbreviated hash.
func IsPrefix(s string) bool {
	return len(s) >= MinPrefix && len(s) <= 40 && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}

// Commits returns the commits whose hashes start with prefix, for which IsPrefix must hold.
func (db *DB) Commits(prefix string) ([]ID, error) {
	padded := plumbing.NewHash(prefix + strings.Repeat("0", 40-len(prefix)))
	candidates := []ID{padded}
	if len(prefix) < 40 {
		var err error
		db.mu.Lock()
		candidates, err = db.backend.HashesWithPrefix(padded[:len(prefix)/2])
		db.mu.Unlock()
		if err != nil {
			return nil, fmt.Errorf("look up %s: %w", prefix, err)
		}
	}
	var found []ID
	for _, id := range candidates {
		if !strings.HasPrefix(id.String(), strings.ToLower(prefix)) || slices.Contains(found, id) || !db.Has(id) {
			continue
		}
		kind, _, err := db.ReadAny(id)
		if err != nil {
			return nil, err
		}
		if kind == plumbing.CommitObject {
			found = append(found, id)
		}
	}
	return found, nil
}

// Encoded wraps raw content for go-git's decoders.
func Encoded(kind plumbing.ObjectType, data []byte) *plumbing.MemoryObject {
	obj := &plumbing.MemoryObject{}
	obj.SetType(kind)
	_, _ = obj.Write(data) // appends to a slice
	return obj
}
