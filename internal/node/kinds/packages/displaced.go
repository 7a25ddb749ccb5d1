package packages

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Both package managers overwrite a file that belongs to no package without a word, and delete it with the
// package. So such a file is copied first, and put back once no package has its path.

// openCopies returns the host's root with the store that holds those copies.
func openCopies(m *draft.Machine) (*hostfs.FS, error) {
	root, err := hostfs.Open(m.FS.Dir())
	if err != nil {
		return nil, err
	}
	if root.Store, err = root.Resolve(ledgerDir + "/files"); err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// entryAt returns where a path of a package is on the host, and what is there. A link at its end is not followed.
func entryAt(root *hostfs.FS, name string) (string, hostfs.Entry, error) {
	at, err := hostfs.Resolve(root.Stat, name, false)
	if err != nil {
		return "", hostfs.Entry{}, err
	}
	e, err := root.Stat(at)
	return at, e, err
}

// keepDisplaced copies the files of no package that an order is about to overwrite.
func (j *job) keepDisplaced(ctx context.Context, o order) error {
	if len(o.install) == 0 {
		return nil
	}
	paths, err := j.contents(ctx, o, j.effects)
	if err != nil {
		return fmt.Errorf("list the packages' files: %w", err)
	}
	root, err := openCopies(j.machine)
	if err != nil {
		return err
	}
	defer root.Close()
	paths = slices.DeleteFunc(paths, func(name string) bool {
		_, e, _ := entryAt(root, name)
		return e.Type != hostfs.File && e.Type != hostfs.Symlink
	})
	if paths, err = j.unpackaged(ctx, paths); err != nil {
		return err
	}
	for _, name := range paths {
		e, err := copyOf(root, name)
		if err != nil {
			return fmt.Errorf("keep a copy of %s, which belongs to no package: %w", name, err)
		}
		j.ledger.Displaced[name] = e
	}
	return nil
}

func copyOf(root *hostfs.FS, name string) (hostfs.Entry, error) {
	at, e, err := entryAt(root, name)
	if err != nil || e.Type != hostfs.File {
		return e, err
	}
	file, err := root.OpenFile(at, os.O_RDONLY, 0)
	if err != nil {
		return e, err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	if err != nil {
		return e, err
	}
	e.Unread, e.Blob = false, fmt.Sprintf("%x", sum.Sum(nil))
	return e, root.AddBlob(e.Blob, io.NewSectionReader(file, 0, size))
}

// forgetGone gives up the displaced files whose paths were deleted between two jobs, and so not by a package manager of ours.
func (j *job) forgetGone() {
	maps.DeleteFunc(j.ledger.Displaced, func(name string, _ hostfs.Entry) bool {
		_, e, err := entryAt(j.machine.FS, name)
		return err == nil && e.Type == hostfs.Absent
	})
}

// putBack restores the displaced files whose paths no package has any more. If something else is there, then
// in a rollback it is what an interrupted run left, and at any other time a person's, which stays.
func (j *job) putBack(ctx context.Context) error {
	root, err := openCopies(j.machine)
	if err != nil {
		return err
	}
	defer root.Close()
	var due, present []string
	for _, name := range slices.Sorted(maps.Keys(j.ledger.Displaced)) {
		if _, e, _ := entryAt(root, name); e.Type == hostfs.Absent {
			due = append(due, name)
		} else {
			present = append(present, name)
		}
	}
	strays, err := j.unpackaged(ctx, present)
	if err != nil {
		return err
	}
	if j.rollsBack {
		due = append(due, strays...)
	}
	if err := j.restore(ctx, root, due); err != nil {
		return err
	}
	for _, name := range slices.Concat(due, strays) {
		delete(j.ledger.Displaced, name)
	}
	if err := j.ledger.write(j.machine); err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, e := range j.ledger.Displaced {
		needed[e.Blob] = true
	}
	return root.KeepBlobs(needed)
}

func (j *job) restore(ctx context.Context, root *hostfs.FS, names []string) error {
	for _, name := range names {
		at, _, err := entryAt(root, name)
		if err == nil {
			err = root.MakeDir(path.Dir(at), 0o755)
		}
		if err == nil {
			err = root.Put(at, j.ledger.Displaced[name])
		}
		if err != nil {
			return fmt.Errorf("put back %s, which a package had replaced: %w", name, err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	_, err := systemd.Ctl(ctx, j.machine, "daemon-reload") // one of them may be a unit's
	return err
}
