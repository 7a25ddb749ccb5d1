package hostfs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
)

// MaxBlob bounds a download, and a file that can be replaced and put back.
const MaxBlob = 2 << 30

var errTooLarge = fmt.Errorf("larger than %d GiB, the most that a node keeps", MaxBlob>>30)

type knownSum struct{ stamp, sum string }

// sumOf reads a large file only when it has changed, since the agent plans every minute.
func (f *FS) sumOf(name string, file io.Reader, info fs.FileInfo) (string, error) {
	if info.Size() > MaxBlob {
		return "", errTooLarge
	}
	stamp := f.Stamp(name, false)
	if known, ok := f.sums.Load(name); ok && known.(knownSum).stamp == stamp {
		return known.(knownSum).sum, nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	f.sums.Store(name, knownSum{stamp, sum})
	return sum, nil
}

// HasBlob reports whether the store holds a blob.
func (f *FS) HasBlob(sum string) bool { return f.Stamp(path.Join(f.Store, sum), false) != "" }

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

// KeepBlobs removes all blobs but those named.
func (f *FS) KeepBlobs(sums []string) error {
	names, err := f.List(f.Store)
	for _, name := range names {
		if !slices.Contains(sums, name) {
			err = errors.Join(err, f.Remove(path.Join(f.Store, name)))
		}
	}
	return err
}

func (f *FS) putBlob(name string, have, e Entry) error {
	blob, err := f.OpenFile(path.Join(f.Store, e.Blob), os.O_RDONLY, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer blob.Close()
	return f.replace(name, have, e, &checker{content: blob, want: e.Blob, hash: sha256.New()})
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
