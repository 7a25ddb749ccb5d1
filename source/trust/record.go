package trust

import (
	"slices"

	"github.com/nodeseal/nodeseal/source/internal/history"
)

// era says which signatures count towards approval.
type era int

const (
	then  era = iota // all that were valid in their time; this decides whose keys are in force
	today            // only those still valid; this decides what is deployed
)

// record is what is known of one commit. Later commits can speak for it, so what follows from
// the facts is worked out again whenever they grow. Nothing is ever taken back: the result does not
// depend on the order, and records that rest only on each other never pass.
type record struct {
	commit  *history.Commit
	subject string
	keys    *Keys // those in force where it joins the first-parent line
	step    int   // its place on that line from 1, if it is on it and descends from the anchor

	vote      *vote
	unsigned  *fault // why there is no vote
	badFolder *fault // what is wrong with the keys that it leaves
	sameTree  []*record
	merge     *exactMerge
	inexact   *fault   // why a merge or a squash is not exact
	excused   Way      // WayMerged or WayAccepted, once a later commit has spoken for it
	accepts   []string // the keys that named it in a trailer

	passes     Way
	standing   [2]standing // by era
	dependents []*record
}

// exactMerge is a merge or a squash that adds nothing of its own.
type exactMerge struct {
	sides   [2]*record
	pull    string    // the ref of a squash
	waiting []*record // the commits it brings in, from the first that has not passed
}

// standing is how near a commit's tree is to approval.
type standing struct {
	signers  []string // keys, in order
	settled  bool     // it inherits a whole approval, whose signers may be unknown
	backed   bool     // a run of empty commits on top of it reaches the threshold
	backers  []string // the keys of that run
	approved bool
}

// oldRecord stands for the anchor and each of its ancestors.
func oldRecord() *record {
	return &record{passes: WaySigned, standing: [2]standing{{approved: true}, {approved: true}}}
}

func (r *record) dependOn(others ...*record) {
	for _, other := range others {
		other.dependents = append(other.dependents, r)
	}
}

// way applies the rules of passing.
func (r *record) way() Way {
	if m := r.merge; m != nil {
		for len(m.waiting) > 0 && m.waiting[0].passes != "" {
			m.waiting = m.waiting[1:]
		}
	}
	switch {
	case r.badFolder != nil:
		return r.excused
	case r.vote != nil:
		return WaySigned
	case r.merge == nil || len(r.merge.waiting) > 0:
		return r.excused
	case r.merge.pull != "":
		return WayExactSquash
	}
	return WayExactMerge
}

// stand applies the rules of approval.
func (r *record) stand(e era, threshold int) standing {
	s := standing{backed: r.standing[e].backed, backers: r.standing[e].backers}
	if r.vote != nil && (e == then || r.vote.lapsed == nil) {
		s.signers = []string{r.vote.key.id}
	}
	inherit := func(from *record) {
		s.signers = append(s.signers, from.standing[e].signers...)
		s.settled = s.settled || from.standing[e].settled || from.standing[e].approved
	}
	for _, parent := range r.sameTree {
		inherit(parent)
	}
	if r.merge != nil {
		for i, side := range r.merge.sides {
			if side.standing[e].approved {
				inherit(r.merge.sides[1-i])
			}
		}
	}
	slices.Sort(s.signers)
	s.signers = slices.Compact(s.signers)
	s.approved = r.passes != "" && r.badFolder == nil && s.suffices(r.keys, threshold)
	return s
}

// suffices counts people by one set of keys, so that nobody counts twice under an old name and a new one.
func (s standing) suffices(keys *Keys, threshold int) bool {
	return s.settled || s.backed || len(keys.people(s.signers)) >= threshold
}

// update works the record out again, and reports whether others may be affected.
func (r *record) update(threshold int) bool {
	passed := r.passes != ""
	r.passes = r.way()
	changed := passed != (r.passes != "")
	for e, before := range r.standing {
		s := r.stand(era(e), threshold)
		changed = changed || s.approved != before.approved || s.settled != before.settled || len(s.signers) != len(before.signers)
		r.standing[e] = s
	}
	return changed
}

// settle works out the records and whatever follows from them.
func (j *judge) settle(todo ...*record) {
	todo = slices.Clone(todo)
	for len(todo) > 0 {
		r := todo[0]
		todo = todo[1:]
		if r.update(j.policy.Threshold) {
			todo = append(todo, r.dependents...)
		}
		if r.standing[then].approved && r.step > j.newestApproved.step {
			j.newestApproved = r
		}
		if r.commit.IsEmpty() {
			todo = append(todo, j.back(r)...)
		}
	}
}

// back lets an empty commit with enough signers approve the commit beneath it.
func (j *judge) back(r *record) (changed []*record) {
	for e, s := range r.standing {
		if !s.suffices(r.keys, j.policy.Threshold) {
			continue
		}
		for _, below := range j.copies[r.commit.Parents[0].ID] {
			if !below.standing[e].backed && !below.standing[e].approved {
				below.standing[e].backed = true
				below.standing[e].backers = slices.Concat(s.signers, s.backers)
				changed = append(changed, below)
			}
		}
	}
	return changed
}

// signers names the people who stand behind the commit's tree.
func (r *record) signers(e era) []string {
	return r.keys.people(slices.Concat(r.standing[e].signers, r.standing[e].backers))
}
