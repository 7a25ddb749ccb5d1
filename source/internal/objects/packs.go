package objects

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// ErrTooLarge marks a pack that does not fit the limit.
var ErrTooLarge = errors.New("too large")

// bytesPerObject is about what indexing one object costs in memory. It counts against the limit,
// or a pack of tiny objects would exhaust memory long before it filled its room on disk.
const bytesPerObject = 256

// Packs is a DB that grows by fetched packs. Their indexes are in memory alone, so no later
// process can be misled by a file that this one left half-written.
type Packs struct {
	*DB
	dir   string
	limit int64
	used  int64
	list  packList
	cache cache.Object
}

// NewPacks returns an empty set that keeps up to limit bytes in dir, which it owns.
func NewPacks(dir string, limit int64) *Packs {
	p := &Packs{dir: dir, limit: limit, cache: cache.NewObjectLRU(16 * cache.MiByte)}
	p.DB = New(&p.list)
	return p
}

// Len returns the number of packs.
func (p *Packs) Len() int { return len(p.list) }

// HalfFull reports whether more than half of the limit is used.
func (p *Packs) HalfFull() bool { return p.used > p.limit/2 }

// Add stores the pack that download writes. Reads may go on meanwhile; another Add may not.
func (p *Packs) Add(ctx context.Context, download func(io.Writer) error) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	dir := osfs.New(p.dir)
	file, err := dir.TempFile(".", "pack-")
	if err != nil {
		return err
	}
	w := &cappedWriter{to: file, room: p.limit - p.used}
	var index idxfile.Index
	if err = download(w); err == nil {
		index, err = p.index(ctx, file)
	}
	if err != nil {
		return errors.Join(err, file.Close(), dir.Remove(file.Name()))
	}
	p.used = p.limit - w.room
	p.mu.Lock()
	defer p.mu.Unlock()
	p.list = append(p.list, packfile.NewPackfileWithCache(index, nil, file, p.cache, 0))
	return nil
}

// Delete closes the packs and removes their folder. Later reads fail.
func (p *Packs) Delete() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, pack := range p.list {
		errs = append(errs, pack.Close())
	}
	p.list = nil
	return errors.Join(append(errs, os.RemoveAll(p.dir))...)
}

func (p *Packs) index(ctx context.Context, file billy.File) (idxfile.Index, error) {
	r := cancellable{ctx, file}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	if err := p.vet(packfile.NewScanner(r)); err != nil {
		return nil, fmt.Errorf("read the pack: %w", err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	var w idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(r), &w)
	if err == nil {
		_, err = parser.Parse()
	}
	if err != nil {
		return nil, fmt.Errorf("index the pack: %w", err)
	}
	return w.Index()
}

// vet refuses a pack that is small only while compressed: go-git holds each object whole in memory.
func (p *Packs) vet(scanner *packfile.Scanner) error {
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if int64(count) > p.limit/bytesPerObject {
		return fmt.Errorf("%w: %d objects", ErrTooLarge, count)
	}
	largest := uint64(p.limit / 4)
	var delta bytes.Buffer
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		size := uint64(header.Length)
		if header.Type.IsDelta() && size <= largest {
			delta.Reset()
			if _, _, err := scanner.NextObject(&delta); err != nil {
				return err
			}
			// A delta starts with the sizes of its base and of its result.
			if _, err := binary.ReadUvarint(&delta); err != nil {
				return err
			}
			if size, err = binary.ReadUvarint(&delta); err != nil {
				return err
			}
		}
		if size > largest {
			return fmt.Errorf("%w: an object of %d bytes", ErrTooLarge, size)
		}
	}
	return nil
}

type cappedWriter struct {
	to   io.Writer
	room int64
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	if w.room -= int64(len(data)); w.room < 0 {
		return 0, ErrTooLarge
	}
	return w.to.Write(data)
}

// cancellable gives a deadline to go-git's pack parser, which takes no context.
type cancellable struct {
	ctx context.Context
	io.ReadSeeker
}

func (r cancellable) Read(data []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.ReadSeeker.Read(data)
}

// packList is the backend of Packs, oldest pack first.
type packList []*packfile.Packfile

func (l *packList) find(id ID) (*packfile.Packfile, int64, error) {
	for _, pack := range slices.Backward(*l) {
		if offset, err := pack.FindOffset(id); err == nil {
			return pack, offset, nil
		}
	}
	return nil, 0, plumbing.ErrObjectNotFound
}

func (l *packList) HasEncodedObject(id ID) error {
	_, _, err := l.find(id)
	return err
}

func (l *packList) EncodedObject(_ plumbing.ObjectType, id ID) (plumbing.EncodedObject, error) {
	pack, _, err := l.find(id)
	if err != nil {
		return nil, err
	}
	return pack.Get(id)
}

func (l *packList) EncodedObjectSize(id ID) (int64, error) {
	pack, offset, err := l.find(id)
	if err != nil {
		return 0, err
	}
	return pack.GetSizeByOffset(offset)
}

func (l *packList) HashesWithPrefix(prefix []byte) ([]ID, error) {
	var found []ID
	for _, pack := range *l {
		entries, err := pack.Entries()
		if err != nil {
			return nil, err
		}
		for {
			entry, err := entries.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			if bytes.HasPrefix(entry.Hash[:], prefix) {
				found = append(found, entry.Hash)
			}
		}
	}
	return found, nil
}
