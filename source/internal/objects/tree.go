package objects

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Entry is a name in a tree. The zero Entry stands for a name that is absent.
type Entry object.TreeEntry

// IsDir reports whether the entry is a folder.
func (e Entry) IsDir() bool { return e.Mode == filemode.Dir }

// IsFile reports whether the entry is a plain file, executable or not.
func (e Entry) IsFile() bool { return e.Mode.IsRegular() || e.Mode == filemode.Executable }

// Tree is a folder's entries, sorted by name.
type Tree []Entry

// EmptyTree is the tree with no entries, which every repository has without storing it.
var EmptyTree = plumbing.ComputeHash(plumbing.TreeObject, nil)

// Find returns the entry of that name, or the zero Entry.
func (t Tree) Find(name string) Entry {
	i, ok := slices.BinarySearchFunc(t, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return Entry{}
	}
	return t[i]
}

// Tree reads a folder.
func (db *DB) Tree(id ID) (Tree, error) {
	if id == EmptyTree {
		return nil, nil
	}
	data, err := db.Read(plumbing.TreeObject, id)
	if err != nil {
		return nil, err
	}
	tree, err := parseTree(data)
	if err != nil {
		return nil, fmt.Errorf("tree %s is %w: %w", id, ErrMalformed, err)
	}
	return tree, nil
}

// parseTree refuses the trees that two readers could read differently.
func parseTree(data []byte) (Tree, error) {
	var decoded object.Tree
	if err := decoded.Decode(Encoded(plumbing.TreeObject, data)); err != nil {
		return nil, err
	}
	tree := make(Tree, len(decoded.Entries))
	for i, e := range decoded.Entries {
		if e.Name == "." || e.Name == ".." || strings.Contains(e.Name, "/") {
			return nil, fmt.Errorf("it holds the name %q", e.Name)
		}
		tree[i] = Entry(e)
	}
	slices.SortFunc(tree, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(tree); i++ {
		if tree[i].Name == tree[i-1].Name {
			return nil, fmt.Errorf("it holds %q twice", tree[i].Name)
		}
	}
	return tree, nil
}

// ID returns the id that git would give the tree.
func (t Tree) ID() ID {
	// Git sorts a folder as if its name ended in a slash.
	key := func(e Entry) string {
		if e.IsDir() {
			return e.Name + "/"
		}
		return e.Name
	}
	var data []byte
	for _, e := range slices.SortedFunc(slices.Values(t), func(a, b Entry) int { return strings.Compare(key(a), key(b)) }) {
		data = append(fmt.Appendf(data, "%o %s\x00", uint32(e.Mode), e.Name), e.Hash[:]...)
	}
	return plumbing.ComputeHash(plumbing.TreeObject, data)
}
