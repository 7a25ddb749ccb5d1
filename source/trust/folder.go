package trust

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// maxFolderSize bounds the keys in a repository as Kubernetes bounds those in a Secret.
const maxFolderSize = 1 << 20

// folder is what a commit has at the keys path. With neither field set, it has nothing there.
type folder struct {
	keys    *Keys
	problem error
}

func (f *folder) exists() bool { return f.keys != nil || f.problem != nil }

// folders gives commits with the same content at the keys path the same *folder.
type folders struct {
	byTree  map[objects.ID]*folder
	byEntry map[objects.Entry]*folder
}

func (j *judge) folder(c *history.Commit) (*folder, error) {
	if j.policy.KeysPath == "" || c == nil {
		return &folder{}, nil
	}
	if f := j.folders.byTree[c.Tree]; f != nil {
		return f, nil
	}
	f, err := j.findFolder(c.Tree)
	if errors.Is(err, objects.ErrMalformed) {
		f, err = &folder{problem: err}, nil
	}
	j.folders.byTree[c.Tree] = f
	return f, err
}

func (j *judge) findFolder(root objects.ID) (*folder, error) {
	entry := objects.Entry{Mode: filemode.Dir, Hash: root}
	for name := range strings.SplitSeq(j.policy.KeysPath, "/") {
		if !entry.IsDir() {
			break
		}
		tree, err := j.graph.DB.Tree(entry.Hash)
		if err != nil {
			return nil, err
		}
		entry = tree.Find(name)
	}
	if f := j.folders.byEntry[entry]; f != nil {
		return f, nil
	}
	f, err := j.readFolder(entry)
	j.folders.byEntry[entry] = f
	return f, err
}

func (j *judge) readFolder(dir objects.Entry) (*folder, error) {
	if dir == (objects.Entry{}) {
		return &folder{}, nil
	}
	if !dir.IsDir() {
		return &folder{problem: fmt.Errorf("%q is not a folder", dir.Name)}, nil
	}
	tree, err := j.graph.DB.Tree(dir.Hash)
	if err != nil {
		return nil, err
	}
	entries, total := map[string][]byte{}, int64(0)
	for _, e := range tree {
		if !e.IsFile() {
			return &folder{problem: fmt.Errorf("key entry %q is not a plain file", e.Name)}, nil
		}
		size, err := j.graph.DB.Size(e.Hash)
		if err != nil {
			return nil, err
		}
		if total += size; total > maxFolderSize {
			return &folder{problem: fmt.Errorf("it holds more than %d MiB", maxFolderSize>>20)}, nil
		}
		if entries[e.Name], err = j.graph.DB.Blob(e.Hash); err != nil {
			return nil, err
		}
	}
	f := &folder{}
	if f.keys, f.problem = parseKeys(entries, j.policy.Keys.revoked); f.problem == nil {
		if people := len(f.keys.everyone()); people < j.policy.Threshold {
			f.problem = fmt.Errorf("it holds the keys of %s, and the threshold is %d", countPeople(people), j.policy.Threshold)
		}
	}
	return f, nil
}

// checkFolder refuses a commit after which nobody could approve another. Off the first-parent line
// a commit answers only for what it changes: its branch may be older than the folder.
func (j *judge) checkFolder(c *history.Commit) (*fault, error) {
	f, err := j.folder(c)
	if err != nil || j.policy.KeysPath == "" || f.exists() && f.problem == nil {
		return nil, err
	}
	onLine := c == j.step.Commit && j.step.Descends
	inherited, expected := false, onLine && j.keys != j.policy.Keys
	for _, parent := range c.Parents {
		before, err := j.folder(parent)
		if err != nil {
			return nil, err
		}
		inherited, expected = inherited || before == f, expected || before.exists()
	}
	switch {
	case inherited && !onLine:
		return nil, nil
	case f.exists():
		return faultf(ReasonKeysUnusable, "it leaves %s unusable: %.400s", j.policy.KeysPath, f.problem), nil
	case expected:
		return faultf(ReasonKeysUnusable, "it leaves no keys in %s", j.policy.KeysPath), nil
	}
	return nil, nil
}

// rotateKeys puts in force the keys of the newest approved step, after r has been judged.
func (j *judge) rotateKeys(ctx context.Context, r *record, later []history.Step) error {
	f, err := j.folder(r.commit)
	if err != nil {
		return err
	}
	// The later steps depend on whether this change of keys was approved before them, in a pull request.
	if f.keys != nil && f.keys != j.keys && !r.standing[then].approved && len(later) > 0 {
		if err := j.complete(ctx, later[0].Commit); err != nil {
			return err
		}
		err := j.hearPulls(ctx, func(head *history.Commit) bool {
			below := history.AncestorsOf(head)
			return below.Has(r.commit) && !below.Has(later[0].Commit)
		})
		if err != nil {
			return err
		}
	}
	j.keys, err = j.keysAt(j.newestApproved.commit)
	return err
}

// keysAt returns the keys that an approved commit puts in force. With nil it returns the anchor's.
func (j *judge) keysAt(c *history.Commit) (*Keys, error) {
	if c == nil {
		c = j.anchor
	}
	f, err := j.folder(c)
	switch {
	case err != nil:
		return nil, err
	case !f.exists():
		return j.policy.Keys, nil
	case f.keys == nil:
		return &Keys{}, nil
	}
	return f.keys, nil
}
