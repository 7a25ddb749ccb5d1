// Package history answers questions of ancestry. It never goes by dates, which signers choose.
package history

import (
	"context"
	"fmt"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// Commit is a node of a Graph, which has one per id. It is complete once all its ancestors are loaded.
type Commit struct {
	ID, Tree objects.ID
	// Parents is set by Graph.Link, in complete commits and in those that Graph.Since returns.
	Parents []*Commit

	parentIDs []objects.ID
	depth     int   // the length of the longest path to a root; 0 until complete
	latest    int64 // the commit's signing time and, once complete, the latest among its ancestors too
}

// LatestSigning returns the latest time claimed by a signature on a complete commit or its ancestors.
func (c *Commit) LatestSigning() time.Time { return time.Unix(c.latest, 0) }

// IsMerge reports whether the commit has several parents.
func (c *Commit) IsMerge() bool { return len(c.parentIDs) > 1 }

// IsEmpty reports whether the commit has one parent and changes nothing.
func (c *Commit) IsEmpty() bool { return len(c.Parents) == 1 && c.Parents[0].Tree == c.Tree }

// Graph keeps the commits read so far, so that a later question costs only what is new.
// It is not safe for concurrent use.
type Graph struct {
	DB      *objects.DB
	commits map[objects.ID]*Commit
}

// New returns the graph of the commits in db.
func New(db *objects.DB) *Graph { return &Graph{DB: db, commits: map[objects.ID]*Commit{}} }

// Commit loads one commit, without its ancestors.
func (g *Graph) Commit(id objects.ID) (*Commit, error) {
	if c := g.commits[id]; c != nil {
		return c, nil
	}
	c, _, err := g.read(id)
	if err == nil {
		g.commits[id] = c
	}
	return c, err
}

// Text reads a commit's message and signature, which the graph does not keep.
func (g *Graph) Text(c *Commit) (*Text, error) {
	_, text, err := g.read(c.ID)
	return text, err
}

func (g *Graph) read(id objects.ID) (*Commit, *Text, error) {
	data, err := g.DB.Read(plumbing.CommitObject, id)
	if err != nil {
		return nil, nil, err
	}
	c, text, err := parseCommit(data)
	if err != nil {
		return nil, nil, fmt.Errorf("commit %s is %w: %w", id, objects.ErrMalformed, err)
	}
	return c, text, nil
}

// Peel returns the commit that id is or leads to, and the tag if id is an annotated one.
func (g *Graph) Peel(id objects.ID) (*Commit, *Tag, error) {
	var outer *Tag
	for {
		kind, data, err := g.DB.ReadAny(id)
		if err != nil {
			return nil, nil, err
		}
		if kind != plumbing.TagObject {
			c, err := g.Commit(id)
			return c, outer, err
		}
		tag, err := parseTag(data)
		if err != nil {
			return nil, nil, fmt.Errorf("tag %s is %w: %w", id, objects.ErrMalformed, err)
		}
		if outer == nil {
			outer = tag
		}
		id = tag.Target
	}
}

// Link loads the parents of c.
func (g *Graph) Link(c *Commit) error {
	for _, id := range c.parentIDs[len(c.Parents):] {
		parent, err := g.Commit(id)
		if err != nil {
			return err
		}
		c.Parents = append(c.Parents, parent)
	}
	return nil
}

// Complete loads every ancestor of the commits, skipping any that is nil.
func (g *Graph) Complete(ctx context.Context, commits ...*Commit) error {
	stack := append([]*Commit(nil), commits...)
	for len(stack) > 0 {
		top := len(stack) - 1
		c := stack[top]
		if c == nil || c.depth > 0 {
			stack = stack[:top]
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := g.Link(c); err != nil {
			return err
		}
		depth := 0
		for _, p := range c.Parents {
			if p.depth == 0 {
				stack = append(stack, p)
			}
			depth, c.latest = max(depth, p.depth), max(c.latest, p.latest)
		}
		if len(stack)-1 == top {
			c.depth = depth + 1
		}
	}
	return nil
}

// Step is a commit of the first-parent line, with what it brings in.
type Step struct {
	Commit *Commit
	// Brings lists, parents first, the commits that neither the anchor nor an earlier step has. Commit is last.
	Brings []*Commit
	// Descends reports whether Commit descends from the anchor. With no anchor, all do.
	Descends bool
}

// Since returns git rev-list --first-parent TIP ^ANCHOR, oldest first. The anchor may be nil.
// If no merge lies between the two, nothing below the anchor is read; otherwise both end up complete.
func (g *Graph) Since(ctx context.Context, tip, anchor *Commit) ([]Step, error) {
	c := tip
	for c != anchor && len(c.parentIDs) == 1 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := g.Link(c); err != nil {
			return nil, err
		}
		c = c.Parents[0]
	}
	known := func(c *Commit) bool { return c == anchor }
	if c != anchor {
		if err := g.Complete(ctx, tip, anchor); err != nil {
			return nil, err
		}
		known = AncestorsOf(anchor).Has
	}
	// A walk that takes first parents first lists each step's commits together, the step last.
	onLine := map[*Commit]bool{}
	for c := tip; !known(c); c = c.Parents[0] {
		onLine[c] = true
		if len(c.Parents) == 0 {
			break
		}
	}
	var steps []Step
	all, start, descends := Walk([]*Commit{tip}, known), 0, anchor == nil
	for i, c := range all {
		for _, p := range c.Parents {
			descends = descends || p == anchor
		}
		if onLine[c] {
			steps = append(steps, Step{Commit: c, Brings: all[start : i+1], Descends: descends})
			start = i + 1
		}
	}
	return steps, nil
}
