package tree

import (
	"crypto/sha256"
	"io/fs"
	"strings"
)

// contentIDer is a repository that can name a file's content without reading it.
type contentIDer interface {
	ContentID(name string) (string, error)
}

// fingerprint is an Entry in little space.
type fingerprint struct {
	path, refusal, names string
	missing, dir         bool
	sum                  [sha256.Size]byte
	contentID            string
}

func fingerprintOf(e Entry) fingerprint {
	return fingerprint{
		path: e.Path, refusal: e.Refusal, names: strings.Join(e.Names, "/"),
		missing: e.Missing, dir: e.Dir, sum: sha256.Sum256(e.Data),
	}
}

// Record holds every answer that a Tree gave, but not the repository.
type Record struct {
	maxFileSize int64
	seen        map[Request]fingerprint
}

// Record returns the answers so far.
func (t *Tree) Record() Record { return Record{t.maxFileSize, t.seen} }

func (t *Tree) record(req Request, entry Entry) (err error) {
	found := fingerprintOf(entry)
	found.contentID, err = t.contentID(req, entry)
	t.seen[req] = found
	return err
}

func (t *Tree) contentID(req Request, entry Entry) (string, error) {
	if repo, ok := t.repo.(contentIDer); ok && !req.List && entry.isFile() {
		return repo.ContentID(entry.Path)
	}
	return "", nil
}

// Matches reports whether repo gives the same answers. An empty Record matches nothing, and
// neither does a repository that cannot be read.
func (r Record) Matches(repo fs.FS) bool {
	t := New(repo, r.maxFileSize)
	for req, want := range r.seen {
		if !t.gives(req, want) {
			return false
		}
	}
	return len(r.seen) > 0
}

func (t *Tree) gives(req Request, want fingerprint) bool {
	entry, err := t.resolve(req.Path)
	if err != nil || entry.Path != want.path {
		return false
	}
	id, err := t.contentID(req, entry)
	if err != nil {
		return false
	}
	if id != "" && want.contentID != "" {
		return id == want.contentID
	}
	want.contentID = ""
	return t.fill(req, &entry) == nil && fingerprintOf(entry) == want
}
