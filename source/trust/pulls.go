package trust

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/merge"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// pulls remembers the heads of pull requests, so that one verdict rests on one view of them.
type pulls struct {
	fetch func(ctx context.Context, refs []string) (map[string]objects.ID, error)
	heads map[string]objects.ID // zero for a ref that does not exist
	all   bool
}

func (p *pulls) load(ctx context.Context, refs []string) error {
	found, err := p.fetch(ctx, refs)
	for _, ref := range slices.Concat(refs, slices.Collect(maps.Keys(found))) {
		if _, known := p.heads[ref]; !known {
			p.heads[ref] = found[ref]
		}
	}
	return err
}

// head returns the complete head of a pull request, or nil. Anyone can open one, so a head that
// is no proper commit counts as absent.
func (j *judge) head(ctx context.Context, ref string) (*history.Commit, error) {
	id := j.pulls.heads[ref]
	if id.IsZero() {
		return nil, nil
	}
	head, err := j.graph.Commit(id)
	if err == nil {
		err = j.complete(ctx, head)
	}
	if errors.Is(err, objects.ErrMalformed) {
		return nil, nil
	}
	return head, err
}

// loadHints gets the refs and, the first time and in the same request, all that the new commits name.
func (j *judge) loadHints(ctx context.Context, refs []string) error {
	if !slices.ContainsFunc(refs, func(ref string) bool { _, known := j.pulls.heads[ref]; return !known }) {
		return nil
	}
	if len(j.pulls.heads) == 0 {
		refs = slices.Clone(refs)
		for _, step := range j.steps {
			for _, c := range step.Brings {
				text, err := j.graph.Text(c)
				if err != nil {
					return err
				}
				if !c.IsMerge() {
					refs = append(refs, pullRefs(text.Message)...)
				}
			}
		}
	}
	return j.pulls.load(ctx, refs)
}

// judgeSquash looks among refs for the pull request of which r is the exact merge.
func (j *judge) judgeSquash(ctx context.Context, r *record, refs []string) error {
	if err := j.loadHints(ctx, refs); err != nil {
		return err
	}
	for _, ref := range refs {
		why, err := j.trySquash(ctx, r, ref)
		if why == nil {
			return err
		}
		if r.inexact == nil {
			r.inexact = why
		}
	}
	return nil
}

func (j *judge) trySquash(ctx context.Context, r *record, ref string) (*fault, error) {
	head, err := j.head(ctx, ref)
	if err != nil {
		return nil, err
	}
	if head == nil {
		return faultf(r.unsignedReason(), "%s, of which it may be a squash, is missing or was not fetched", ref), nil
	}
	if err := j.complete(ctx, r.commit); err != nil {
		return nil, err
	}
	parent := r.commit.Parents[0]
	fork := history.Compare([]*history.Commit{parent}, []*history.Commit{head})
	switch {
	case slices.ContainsFunc(fork.Brought, j.old.Has):
		return faultf(ReasonInexactMerge, "as a squash of %s it would bring back commits that were deployed before", ref), nil
	case slices.Contains(fork.Brought, r.commit):
		return faultf(ReasonInexactMerge, "it is not a squash of %s, which contains it", ref), nil
	}
	err = merge.Check(ctx, j.graph.DB, r.commit.Tree, parent, head, fork.Bases)
	if why := merge.Inexact(""); errors.As(err, &why) {
		return faultf(ReasonInexactMerge, "it is not an exact squash of %s: %.400s", ref, why), nil
	} else if err != nil {
		return nil, err
	}
	if err := j.judgeAll(ctx, fork.Brought, false); err != nil {
		return nil, err
	}
	j.inheritTree(r, []*history.Commit{parent, head})
	j.vouch(r, fork.Brought)
	j.setExact(r, head, fork, ref)
	return nil, nil
}

func (r *record) unsignedReason() Reason {
	if r.unsigned == nil {
		return ReasonInexactMerge
	}
	return r.unsigned.reason
}

// hearPulls counts the approvals and trailers in pull requests, merged or not, whose heads are wanted.
func (j *judge) hearPulls(ctx context.Context, wanted func(head *history.Commit) bool) error {
	if !j.pulls.all {
		if err := j.pulls.load(ctx, nil); err != nil {
			return err
		}
		j.pulls.all = true
	}
	var heads []*history.Commit
	for _, ref := range slices.Sorted(maps.Keys(j.pulls.heads)) {
		head, err := j.head(ctx, ref)
		if err != nil {
			return err
		}
		if head != nil && wanted(head) {
			heads = append(heads, head)
		}
	}
	for _, c := range history.Walk(heads, func(c *history.Commit) bool { return j.record(c) != nil }) {
		if err := j.hear(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// hear checks a signature only if it can bear on a commit that has been judged.
func (j *judge) hear(ctx context.Context, c *history.Commit) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	text, err := j.graph.Text(c)
	if err != nil {
		return err
	}
	judged := func(id objects.ID) bool { return len(j.copies[id]) > 0 }
	approves := c.IsEmpty() && judged(c.Parents[0].ID)
	if !approves && !slices.ContainsFunc(acceptedCommits(text.Message), judged) {
		return nil
	}
	v, _, err := j.vote(ctx, j.keys, c, text)
	if err != nil {
		return err
	}
	if approves {
		r := j.newRecord(c, text)
		r.vote, r.sameTree = v, slices.Clone(j.copies[c.Parents[0].ID])
		r.dependOn(r.sameTree...)
		j.settle(r)
	}
	return j.accept(ctx, v, c, text)
}
