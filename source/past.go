package source

import (
	"iter"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/history"
)

// FirstParents yields the hash and the files of a commit of the snapshot's repository, and then of its
// first parents, as far as they can be read. No signature is checked. They last until s is closed.
func (s *Snapshot) FirstParents(commit string) iter.Seq2[string, *Snapshot] {
	return func(yield func(string, *Snapshot) bool) {
		graph := history.New(s.db)
		c, err := graph.Commit(plumbing.NewHash(commit))
		for err == nil && yield(c.ID.String(), newSnapshot(s.db, c.Tree, func() error { return nil })) {
			if graph.Link(c) != nil || len(c.Parents) == 0 {
				return
			}
			c = c.Parents[0]
		}
	}
}
