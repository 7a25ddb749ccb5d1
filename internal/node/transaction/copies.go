package transaction

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A journal is a JSON object whose first member is the SHA-256 of all bytes after that member's comma.
const (
	sumOpens  = `{"sha256":"`
	sumCloses = `",`
)

func withSum(rest []byte) []byte {
	return fmt.Appendf(nil, "%s%x%s%s", sumOpens, sha256.Sum256(rest), sumCloses, rest)
}

func encodeJournal(j *journal) ([]byte, error) {
	data, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	return withSum(append(data[1:], '\n')), nil
}

var (
	errDamaged = errors.New("is damaged")
	errMissing = errors.New("is missing")
)

// newerFormat is the error for a journal that is whole, but not for this program to read.
type newerFormat int

func (f newerFormat) Error() string {
	return fmt.Sprintf("has format %d, written by a newer Nodeseal; this one reads %d", int(f), journalFormat)
}

func decodeJournal(data []byte) (*journal, error) {
	summed := bytes.HasPrefix(data, []byte(sumOpens))
	if _, rest, _ := bytes.Cut(data, []byte(sumCloses)); summed && !bytes.Equal(data, withSum(rest)) {
		return nil, errDamaged
	}
	j := newJournal()
	err := json.Unmarshal(data, j)
	switch {
	case j.Format > journalFormat:
		return nil, newerFormat(j.Format)
	case err != nil:
		return nil, errDamaged
	case summed:
		return j, nil
	case j.Format == 1: // it had neither a sum nor a copy
		j.Copied = false
		return j, nil
	default:
		return nil, errDamaged
	}
}

func newJournal() *journal { return &journal{Base: draft.Base{State: desired.Empty()}} }

func (h *Host) readCopy(file string) (*journal, error) {
	data, err := h.FS.ReadFile(h.path(file))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = errMissing
	} else if err != nil {
		return nil, err
	}
	var j *journal
	if err == nil {
		j, err = decodeJournal(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", h.path(file), err)
	}
	return j, nil
}

// readCopies returns the journal, or its copy if the journal cannot be used.
func (h *Host) readCopies() (*journal, error) {
	j, err := h.readCopy(journalFile)
	if errors.As(err, new(newerFormat)) {
		return nil, err
	} else if err == nil && !j.Copied {
		return j, nil
	}
	copied, copyErr := h.readCopy(copyFile)
	switch {
	case err == nil && copyErr != nil:
		h.noteDamage(j, fmt.Sprintf("%v; the journal itself is whole, but check the disk", copyErr))
		return j, nil
	case err == nil:
		return j, nil
	case errors.Is(err, errMissing) && errors.Is(copyErr, errMissing):
		return newJournal(), nil
	case copyErr != nil:
		return nil, fmt.Errorf("%w, and %w; restore one, or move both away and so give up the originals", err, copyErr)
	}
	if j, err := h.readCopy(journalFile); err == nil {
		return j, nil // another process has just written both for the first time
	}
	h.noteDamage(copied, fmt.Sprintf("%v; its copy was used and nothing is lost, but check the disk", err))
	return copied, nil
}

// writeCopies writes the copy first, so that it is never behind. It may be one step ahead, which is
// as good: a step is saved before its work begins.
func (h *Host) writeCopies(j *journal) error {
	next := *j
	next.Format, next.damaged = journalFormat, false
	if !j.Copied {
		// A first journal comes before its copy, lest a kill in between look like the loss of one of them.
		if err := h.writeEach(&next, journalFile); err != nil {
			return err
		}
		*j = next
	}
	next.Copied = true
	switch err := h.writeEach(&next, copyFile, journalFile); {
	case err == nil:
		*j = next
	case j.Copied:
		return err
	default:
		h.Log.Warn("the journal has no copy yet", "error", err)
	}
	return nil
}

func (h *Host) writeEach(j *journal, files ...string) error {
	data, err := encodeJournal(j)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := h.FS.Write(h.path(file), 0o600, bytes.NewReader(data)); err != nil {
			return err
		}
	}
	return nil
}

// A damage is that of one copy of the journal.
type damage struct {
	What  string    `json:"what"`
	Found time.Time `json:"found"`
}

// damageNews is how long plans, and so the node's status, tell of damage that has been mended.
const damageNews = 24 * time.Hour

func (h *Host) noteDamage(j *journal, what string) {
	j.Damage, j.damaged = damage{What: what, Found: time.Now()}, true
	if h.status != nil && !h.status.needsUpkeep {
		h.status = nil // a failing disk changes no stamp
	}
	if h.logged != what {
		h.logged = what
		h.Log.Error(what)
	}
}
