// Package merge tells whether a tree is just the three-way merge of two commits.
package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// Bounds on the work that a pushed merge can cause. Past them it needs a signature.
const (
	maxFileSize = 4 << 20
	maxBases    = 16
	maxNesting  = 256
)

// Inexact says why a tree is not the merge of two commits.
type Inexact string

func (e Inexact) Error() string { return string(e) }

func inexactf(format string, args ...any) error { return Inexact(fmt.Sprintf(format, args...)) }

// merger keeps the trees and files that it makes, which the repository may not have.
type merger struct {
	db      *objects.DB
	trees   map[objects.ID]objects.Tree
	blobs   map[objects.ID][]byte
	merged  map[[3]objects.ID]objects.ID
	ofBases map[string]objects.ID
}

// Check returns nil if tree is the conflict-free merge of ours and theirs over their merge bases,
// Inexact if it is not, and any other error if it cannot tell. It does not detect renames.
func Check(ctx context.Context, db *objects.DB, tree objects.ID, ours, theirs *history.Commit, bases []*history.Commit) error {
	m := &merger{
		db: db, trees: map[objects.ID]objects.Tree{}, blobs: map[objects.ID][]byte{},
		merged: map[[3]objects.ID]objects.ID{}, ofBases: map[string]objects.ID{},
	}
	err := m.check(ctx, tree, ours.Tree, theirs.Tree, bases)
	if errors.Is(err, objects.ErrMalformed) {
		return Inexact(err.Error())
	}
	return err
}

func (m *merger) check(ctx context.Context, tree, ours, theirs objects.ID, bases []*history.Commit) error {
	if len(bases) == 0 {
		return Inexact("the two sides have no common ancestor")
	}
	base, err := m.base(ctx, bases, 0)
	if why := Inexact(""); errors.As(err, &why) {
		return inexactf("its merge bases do not merge: %s", why)
	} else if err != nil {
		return err
	}
	want, err := m.folder(ctx, "", 0, base, ours, theirs)
	if err != nil || want == tree {
		return err
	}
	name, err := m.firstDifference(want, tree)
	if err != nil {
		return err
	}
	return inexactf("%q is not what merging the two sides gives", name)
}

// base returns the tree of the one merge base, or the merge of several.
func (m *merger) base(ctx context.Context, bases []*history.Commit, nesting int) (objects.ID, error) {
	switch {
	case len(bases) == 0:
		return objects.EmptyTree, nil
	case len(bases) > maxBases || nesting > maxNesting:
		return objects.ID{}, Inexact("there are too many")
	}
	key := ""
	for _, b := range bases {
		key += b.ID.String()
	}
	if tree, ok := m.ofBases[key]; ok {
		return tree, nil
	}
	tree := bases[0].Tree
	for i := 1; i < len(bases); i++ {
		below, err := m.base(ctx, history.Compare(bases[:i], bases[i:i+1]).Bases, nesting+1)
		if err != nil {
			return tree, err
		}
		if tree, err = m.folder(ctx, "", 0, below, tree, bases[i].Tree); err != nil {
			return tree, err
		}
	}
	m.ofBases[key] = tree
	return tree, ctx.Err()
}

// pick merges values that cannot be divided. It fails if both sides changed the value, differently.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

func (m *merger) folder(ctx context.Context, dir string, nesting int, base, ours, theirs objects.ID) (objects.ID, error) {
	key := [3]objects.ID{base, ours, theirs}
	id, ok := pick(base, ours, theirs)
	if !ok {
		id, ok = m.merged[key]
	}
	if ok {
		return id, nil
	}
	if nesting > maxNesting {
		return id, Inexact("its folders are nested too deeply")
	}
	sides, names, err := m.read(base, ours, theirs)
	if err != nil {
		return id, err
	}
	var result objects.Tree
	for _, name := range names {
		e, err := m.entry(ctx, path.Join(dir, name), nesting, [3]objects.Entry{sides[0].Find(name), sides[1].Find(name), sides[2].Find(name)})
		if err != nil {
			return id, err
		}
		if e != (objects.Entry{}) {
			result = append(result, e)
		}
	}
	id = result.ID()
	m.trees[id], m.merged[key] = result, id
	return id, ctx.Err()
}

// entry merges what base, ours and theirs have under one name. As in git, a file and a folder
// of that name are merged apart, and at most one of them may remain.
func (m *merger) entry(ctx context.Context, name string, nesting int, sides [3]objects.Entry) (objects.Entry, error) {
	if e, ok := pick(sides[0], sides[1], sides[2]); ok {
		return e, nil
	}
	folders := [3]objects.ID{objects.EmptyTree, objects.EmptyTree, objects.EmptyTree}
	for i, e := range sides {
		if e.IsDir() {
			folders[i], sides[i] = e.Hash, objects.Entry{}
		}
	}
	file, err := m.file(name, sides)
	if err != nil {
		return file, err
	}
	folder, err := m.folder(ctx, name, nesting+1, folders[0], folders[1], folders[2])
	switch {
	case err != nil || folder == objects.EmptyTree:
		return file, err
	case file != objects.Entry{}:
		return file, conflict(name)
	}
	return objects.Entry{Name: path.Base(name), Mode: filemode.Dir, Hash: folder}, nil
}

func conflict(name string) error { return inexactf("the two sides conflict in %q", name) }

func (m *merger) file(name string, sides [3]objects.Entry) (objects.Entry, error) {
	e, ok := pick(sides[0], sides[1], sides[2])
	if ok {
		return e, nil
	}
	if sides[1] == (objects.Entry{}) || sides[2] == (objects.Entry{}) {
		return e, inexactf("the two sides conflict in %q, which one changed and the other moved or deleted (renames are not followed)", name)
	}
	if !sides[0].IsFile() || !sides[1].IsFile() || !sides[2].IsFile() {
		return e, conflict(name)
	}
	e.Mode, _ = pick(sides[0].Mode, sides[1].Mode, sides[2].Mode) // of two modes, three cannot all differ
	if e.Hash, ok = pick(sides[0].Hash, sides[1].Hash, sides[2].Hash); ok {
		return e, nil
	}
	var texts [3]string
	for i, side := range sides {
		data, err := m.text(name, side.Hash)
		if err != nil {
			return e, err
		}
		texts[i] = string(data)
	}
	text, ok := mergeLines(texts[0], texts[1], texts[2])
	if !ok {
		return e, conflict(name)
	}
	e.Hash = plumbing.ComputeHash(plumbing.BlobObject, text)
	m.blobs[e.Hash] = text
	return e, nil
}

func (m *merger) text(name string, id objects.ID) ([]byte, error) {
	if data, ok := m.blobs[id]; ok {
		return data, nil
	}
	size, err := m.db.Size(id)
	if err != nil {
		return nil, err
	}
	if size > maxFileSize {
		return nil, inexactf("both sides changed %q, which is over %d MiB", name, maxFileSize>>20)
	}
	data, err := m.db.Blob(id)
	// Git's test for a binary file, which it does not merge.
	if bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0 {
		return nil, conflict(name)
	}
	return data, err
}

// read returns the trees and, in order, every name in any of them.
func (m *merger) read(ids ...objects.ID) ([]objects.Tree, []string, error) {
	var trees []objects.Tree
	var names []string
	for _, id := range ids {
		tree, ok := m.trees[id]
		if !ok {
			var err error
			if tree, err = m.db.Tree(id); err != nil {
				return nil, nil, err
			}
		}
		trees = append(trees, tree)
		for _, e := range tree {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return trees, slices.Compact(names), nil
}

func (m *merger) firstDifference(a, b objects.ID) (string, error) {
	found := "."
	for range maxNesting {
		trees, names, err := m.read(a, b)
		if err != nil {
			return "", err
		}
		i := slices.IndexFunc(names, func(name string) bool { return trees[0].Find(name) != trees[1].Find(name) })
		if i < 0 {
			break
		}
		found = path.Join(found, names[i])
		inA, inB := trees[0].Find(names[i]), trees[1].Find(names[i])
		if !inA.IsDir() || !inB.IsDir() {
			break
		}
		a, b = inA.Hash, inB.Hash
	}
	return found, nil
}
