package trust

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/merge"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// judge goes up the first-parent line a step at a time. Each step is judged by the keys that the
// steps before it put in force, which is why no commit can vouch for itself.
type judge struct {
	policy Policy
	graph  *history.Graph
	pulls  *pulls
	now    time.Time
	anchor *history.Commit // or nil
	old    *history.Ancestors
	steps  []history.Step

	step           history.Step // the one being judged
	keys           *Keys        // in force at that step
	newestApproved *record

	// records holds the tip's ancestors so far and, during a step, the commits of its pull requests.
	// Those are judged afresh in each step that brings them in, by that step's keys; copies has them all.
	records   map[*history.Commit]*record
	copies    map[objects.ID][]*record
	added     []*history.Commit // to records, during this step
	oldRecord *record
	changes   map[change][]*history.Commit
	folders   folders
}

func (j *judge) complete(ctx context.Context, commits ...*history.Commit) error {
	return j.graph.Complete(ctx, append(commits, j.anchor)...)
}

// record returns nil for a commit that is still to be judged.
func (j *judge) record(c *history.Commit) *record {
	if r := j.records[c]; r != nil {
		return r
	}
	if j.old.Has(c) {
		return j.oldRecord
	}
	return nil
}

func (j *judge) judgeSteps(ctx context.Context, tip *history.Commit) (err error) {
	if j.steps == nil {
		if j.steps, err = j.graph.Since(ctx, tip, j.anchor); err != nil {
			return err
		}
	}
	for i, step := range j.steps {
		j.step = step
		if err := j.judgeAll(ctx, step.Brings, true); err != nil {
			return err
		}
		r := j.records[step.Commit]
		if step.Descends {
			r.step = i + 1
			j.settle(r)
		}
		j.endStep(step.Brings)
		if err := j.rotateKeys(ctx, r, j.steps[i+1:]); err != nil {
			return err
		}
	}
	return nil
}

// judgeAll judges the commits, which come parents first. Those that are lasting are ancestors of the tip.
func (j *judge) judgeAll(ctx context.Context, commits []*history.Commit, lasting bool) error {
	for _, c := range commits {
		if j.records[c] == nil {
			if err := j.judgeCommit(ctx, c); err != nil {
				return err
			}
		}
		if lasting && len(c.Parents) > 0 {
			at := change{c.Parents[0], c.Tree}
			j.changes[at] = append(j.changes[at], c)
		}
	}
	return nil
}

// endStep forgets the commits that only a pull request has.
func (j *judge) endStep(lasting []*history.Commit) {
	kept := make([]*record, len(lasting))
	for i, c := range lasting {
		kept[i] = j.records[c]
	}
	for _, c := range j.added {
		delete(j.records, c)
	}
	for _, r := range kept {
		j.records[r.commit] = r
	}
	j.added = nil
}

func (j *judge) newRecord(c *history.Commit, text *history.Text) *record {
	r := &record{commit: c, subject: subject(text.Message), keys: j.keys}
	j.copies[c.ID] = append(j.copies[c.ID], r)
	return r
}

func (j *judge) judgeCommit(ctx context.Context, c *history.Commit) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	text, err := j.graph.Text(c)
	if err != nil {
		return err
	}
	r := j.newRecord(c, text)
	j.records[c], j.added = r, append(j.added, c)
	if r.vote, r.unsigned, err = j.ownVote(ctx, c, text); err != nil {
		return err
	}
	if r.badFolder, err = j.checkFolder(c); err != nil {
		return err
	}
	j.inheritTree(r, c.Parents)
	if err := j.accept(ctx, r.vote, c, text); err != nil {
		return err
	}
	switch {
	case text.Ambiguous != nil:
	case c.IsMerge():
		err = j.judgeMerge(ctx, r)
	case len(c.Parents) == 1 && !j.approvesAlone(r.vote):
		err = j.judgeSquash(ctx, r, pullRefs(text.Message))
	}
	j.settle(r)
	return err
}

func (j *judge) approvesAlone(v *vote) bool {
	return v != nil && v.lapsed == nil && j.policy.Threshold == 1
}

// inheritTree links r to the parent with its tree, if that parent has all the others.
// Without that condition, git merge -s ours would let one person go back to any approved tree.
func (j *judge) inheritTree(r *record, parents []*history.Commit) {
	for _, p := range parents {
		if p.Tree != r.commit.Tree {
			continue
		}
		below := history.AncestorsOf(p)
		if !slices.ContainsFunc(parents, func(other *history.Commit) bool { return other != p && !below.Has(other) }) {
			r.sameTree = append(r.sameTree, j.record(p))
			r.dependOn(j.record(p))
		}
	}
}

func (j *judge) judgeMerge(ctx context.Context, r *record) error {
	parents := r.commit.Parents
	fork := history.Compare(parents[:1], parents[1:])
	j.vouch(r, fork.Brought)
	if j.approvesAlone(r.vote) {
		return nil
	}
	if len(parents) > 2 {
		r.inexact = faultf(ReasonInexactMerge, "it merges more than two parents")
		return nil
	}
	err := merge.Check(ctx, j.graph.DB, r.commit.Tree, parents[0], parents[1], fork.Bases)
	if why := merge.Inexact(""); errors.As(err, &why) {
		r.inexact = faultf(ReasonInexactMerge, "it is not an exact merge: %.400s", why)
		return nil
	}
	if err == nil {
		j.setExact(r, parents[1], fork, "")
	}
	return err
}

func (j *judge) setExact(r *record, second *history.Commit, fork history.Fork, pull string) {
	m := &exactMerge{sides: [2]*record{j.record(r.commit.Parents[0]), j.record(second)}, pull: pull}
	for _, c := range fork.Brought {
		if brought := j.record(c); brought.passes == "" {
			m.waiting = append(m.waiting, brought)
		}
	}
	r.merge, r.inexact = m, nil
	r.dependOn(m.sides[:]...)
	r.dependOn(m.waiting...)
}

// vouch lets the commits pass that a signed merge brings in.
func (j *judge) vouch(r *record, brought []*history.Commit) {
	if r.vote == nil {
		return
	}
	for _, c := range brought {
		for _, target := range j.copies[c.ID] {
			if target.passes == "" {
				target.excused = WayMerged
				j.settle(target)
			}
		}
	}
}

// accept counts the trailers of a signed commit towards the ancestors that they name.
func (j *judge) accept(ctx context.Context, v *vote, c *history.Commit, text *history.Text) error {
	if v == nil {
		return nil
	}
	var below *history.Ancestors
	for _, id := range acceptedCommits(text.Message) {
		for _, target := range j.copies[id] {
			if target.passes != "" {
				continue
			}
			if below == nil {
				if err := j.complete(ctx, c); err != nil {
					return err
				}
				below = history.AncestorsOf(c)
			}
			if !below.Has(target.commit) {
				continue
			}
			target.accepts = append(target.accepts, v.key.id)
			if len(j.keys.people(target.accepts)) >= j.policy.Threshold {
				target.excused = WayAccepted
				j.settle(target)
			}
		}
	}
	return nil
}
