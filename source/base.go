package source

import (
	"context"
	"errors"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// Files returns the hash and the files of the commit that rev names. No signature is checked.
func (l *Local) Files(rev string) (commit string, files *Snapshot, err error) {
	c, err := l.commit(rev)
	if err != nil {
		return "", nil, err
	}
	return c.ID.String(), newSnapshot(l.graph.DB, c.Tree, func() error { return nil }), nil
}

// MergeBase returns the hash of a latest commit that both revisions descend from. It is empty if
// they share none, or if the clone is too shallow to tell.
func (l *Local) MergeBase(ctx context.Context, a, b string) (string, error) {
	left, leftErr := l.commit(a)
	right, rightErr := l.commit(b)
	if err := errors.Join(leftErr, rightErr); err != nil {
		return "", err
	}
	if err := l.graph.Complete(ctx, left, right); errors.Is(err, objects.ErrDamaged) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	bases := history.Compare([]*history.Commit{left}, []*history.Commit{right}).Bases
	if len(bases) == 0 {
		return "", nil
	}
	return bases[len(bases)-1].ID.String(), nil
}

func (l *Local) commit(rev string) (*history.Commit, error) {
	_, id, err := l.revision(rev)
	if err != nil {
		return nil, err
	}
	c, _, err := l.graph.Peel(id)
	return c, err
}
