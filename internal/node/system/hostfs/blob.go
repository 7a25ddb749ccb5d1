package hostfs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// MaxBlob bounds a download, and a file that can be replaced and put back.
const MaxBlob = 2 << 30

var errTooLarge = fmt.Errorf("larger than %d GiB, the most that a node keeps", MaxBlob>>30)

type knownSum struct{ stamp, sum string }

// sumOf reads a large file only when it has changed, since the agent plans every minute. A file
// that is still young may be written again and keep its stamp, so its sum is not remembered.
func (f *FS) sumOf(name string, file io.Reader, info fs.FileInfo) (string, error) {
	const large = 256 << 10
	if info.Size() > MaxBlob {
		return "", errTooLarge
	}
	stamp := f.Stamp(name, false)
	if known, ok := f.sums.Load(name); ok && known.(knownSum).stamp == stamp {
		return known.(knownSum).sum, nil
	}
	settled := time.Since(info.ModTime()).Abs() > time.Second
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	if settled && info.Size() > large {
		f.sums.Store(name, knownSum{stamp, sum})
	}
	return sum, nil
}

// HasBlob reports whether the store holds a blob, undamaged.
func (f *FS) HasBlob(sum string) bool {
	e, err := f.ReadUpTo(path.Join(f.Store, sum), 0)
	return err == nil && e.Type == File && e.Sum() == sum
}

// CanPut reports whether the content of an entry is at hand: in itself, in the store, or at its path.
func (f *FS) CanPut(name string, e Entry) bool {
	if e.Unread || e.StoreName() == "" || f.HasBlob(e.StoreName()) {
		return true
	}
	have, err := f.ReadUpTo(name, 0)
	return err == nil && have.SameBody(e)
}

// Load returns an entry with its Stored content, which it takes from the entry's path or from the store.
func (f *FS) Load(name string, e Entry) (Entry, error) {
	if e.Stored == "" {
		return e, nil
	}
	for _, source := range []string{name, path.Join(f.Store, e.Stored)} {
		if have, err := f.Read(source); err == nil && have.SameBody(e) {
			return e.WithBody(have), nil
		}
	}
	return e, fmt.Errorf("%s has changed since it was first read", name)
}

// Stow makes sure that the store has an entry's content, and returns the entry without it. Content
// that the entry does not hold is taken from its path.
func (f *FS) Stow(name string, e Entry) (Entry, error) {
	isEmpty := len(e.Content) == 0 && e.StoreName() == ""
	if e.Unread || isEmpty {
		return e, nil
	}
	stowed := e
	if e.Blob == "" {
		stowed.Stored, stowed.Content = e.Sum(), nil
	}
	if f.HasBlob(stowed.StoreName()) {
		return stowed, nil
	}
	var content io.Reader = bytes.NewReader(e.Content)
	if e.StoreName() != "" {
		file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return e, err
		}
		defer file.Close()
		content = file
	}
	if err := f.AddBlob(stowed.StoreName(), content); err != nil {
		return e, fmt.Errorf("keep a copy of %s: %w", name, err)
	}
	return stowed, nil
}

// AddBlob stores content, unless it has another SHA-256 than sum.
func (f *FS) AddBlob(sum string, content io.Reader) error {
	if err := f.MakeDir(f.Store, 0o700); err != nil {
		return err
	}
	checked := &checker{content: content, want: sum, hash: sha256.New()}
	err := f.Write(path.Join(f.Store, sum), 0o600, checked)
	if checked.err != nil {
		return checked.err
	}
	return err
}

// StartOfBlob returns up to n bytes of a blob in the store.
func (f *FS) StartOfBlob(sum string, n int64) ([]byte, error) {
	blob, err := f.OpenFile(path.Join(f.Store, sum), os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, n))
}

// KeepBlobs removes all blobs but those named. The store may be a link to a folder that holds other files too.
func (f *FS) KeepBlobs(sums map[string]bool) error {
	names, err := f.List(f.Store)
	for _, name := range names {
		if isSum(name) && !sums[name] {
			err = errors.Join(err, f.Remove(path.Join(f.Store, name)))
		}
	}
	return errors.Join(err, f.Sweep(f.Store))
}

func isSum(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == sha256.Size
}

func (f *FS) putBlob(name string, have, e Entry) error {
	copied := path.Join(f.Store, e.StoreName())
	blob, err := f.OpenFile(copied, os.O_RDONLY, 0)
	if err != nil {
		return fmt.Errorf("%s: its copy cannot be read: %w", name, err)
	}
	defer blob.Close()
	checked := &checker{content: blob, want: e.StoreName(), hash: sha256.New()}
	err = f.replace(name, have, e, checked)
	if checked.err != nil {
		return fmt.Errorf("%s: its copy %s is damaged", name, copied)
	}
	return err
}

// A checker ends with an error if what passed through it was too large, or not what was wanted.
type checker struct {
	content io.Reader
	want    string
	hash    hash.Hash
	size    int64
	err     error
}

func (c *checker) Read(p []byte) (int, error) {
	n, err := c.content.Read(p)
	c.hash.Write(p[:n])
	switch c.size += int64(n); {
	case c.size > MaxBlob:
		c.err = errTooLarge
	case !errors.Is(err, io.EOF):
		c.err = err
	case fmt.Sprintf("%x", c.hash.Sum(nil)) != c.want:
		c.err = fmt.Errorf("has the SHA-256 %x, not %s", c.hash.Sum(nil), c.want)
	default:
		return n, err
	}
	return n, c.err
}
