package trust

import (
	"fmt"
	"slices"
	"strings"
)

func rewound(v *Verdict) *Refusal {
	return &Refusal{
		Commit: v.Tip, Reason: ReasonRewound,
		Cause:  fmt.Sprintf("it does not descend from the anchor %s, so the branch was rewound or force-pushed, or the anchor is on another branch", v.Deploy),
		WayOut: "push a commit that descends from the anchor (git revert undoes a change), or have an administrator set verify.since (--since) to a reviewed commit of this history",
	}
}

// refusal explains a commit that does not pass or is not approved.
func (j *judge) refusal(r *record) *Refusal {
	why := r.whyRefused()
	approve := "review the changes and run `nodeseal approve --keys <trusted keys>`"
	if j.policy.Threshold > 1 {
		approve = fmt.Sprintf("have %s review the changes and run `nodeseal approve --keys <trusted keys>`", countPeople(j.policy.Threshold))
	}
	wayOut := fmt.Sprintf("%s, which signs a commit with the trailer \"%s: %s\"; push that, or open a pull request with it", approve, AcceptTrailer, r.commit.ID)
	switch {
	case r.badFolder != nil:
		wayOut = "repair the folder in a new commit, then " + wayOut
	case r.passes != "":
		why = j.whyNotApproved(r)
		wayOut = "have another person with a valid key review the changes and run `nodeseal approve --keys <trusted keys>` (or git commit --allow-empty -S); push that, or open a pull request with it"
	case why.reason == ReasonUnknownKey && !r.commit.IsMerge():
		wayOut = "if this is a person's key, add it to the trusted keys; otherwise " + wayOut
	}
	if j.anchor == nil && r.passes == "" {
		wayOut += ". There is no anchor, so history is judged from its root: to start later, set verify.since (--since) to a commit that you have reviewed"
	}
	return &Refusal{Commit: r.commit.ID.String(), Reason: why.reason, Cause: why.cause, WayOut: wayOut}
}

// whyRefused is meaningful for a commit that does not pass, or leaves the keys unusable.
func (r *record) whyRefused() *fault {
	switch {
	case r.badFolder != nil || r.passes != "":
		return r.badFolder
	case r.merge != nil:
		first := r.merge.waiting[0]
		why := first.ownFault()
		if r.merge.pull != "" {
			return faultf(why.reason, "it is a squash of %s, whose commit %s is refused: %s", r.merge.pull, first.commit.ID, why.cause)
		}
		return faultf(why.reason, "it merges commit %s, which is refused: %s", first.commit.ID, why.cause)
	}
	return r.ownFault()
}

func (r *record) ownFault() *fault {
	switch {
	case r.badFolder != nil:
		return r.badFolder
	case r.inexact == nil:
		return r.unsigned
	case r.unsigned.reason == ReasonUnsigned || r.unsigned.reason == ReasonUnknownKey:
		return faultf(r.inexact.reason, "%s, and %s", r.unsigned.cause, r.inexact.cause)
	}
	return faultf(r.unsigned.reason, "%s, and %s", r.unsigned.cause, r.inexact.cause)
}

func (j *judge) whyNotApproved(r *record) *fault {
	signers := r.signers(today)
	lacking := j.policy.Threshold - len(signers)
	cause := fmt.Sprintf("it is signed by %s and lacks %d of %d signatures", strings.Join(signers, ", "), lacking, j.policy.Threshold)
	if len(signers) == 0 {
		cause = fmt.Sprintf("nobody with a valid key has signed its tree, so it lacks %d of %d signatures", lacking, j.policy.Threshold)
	}
	if r.standing[then].approved {
		if lapsed := j.lapsedSigner(r); lapsed != nil {
			return faultf(lapsed.reason, "%s; %s", lapsed.cause, cause)
		}
	}
	if people := len(r.keys.everyone()); people < j.policy.Threshold {
		cause += fmt.Sprintf("; the keys of only %s are trusted", countPeople(people))
	}
	return faultf(ReasonNotApproved, "%s", cause)
}

// lapsedSigner explains one of the signatures that once approved r and no longer count.
func (j *judge) lapsedSigner(r *record) *fault {
	signers := slices.Concat(r.standing[then].signers, r.standing[then].backers)
	var found *fault
	for _, copies := range j.copies {
		for _, other := range copies {
			v := other.vote
			if v != nil && v.lapsed != nil && slices.Contains(signers, v.key.id) && (found == nil || v.lapsed.cause < found.cause) {
				found = v.lapsed
			}
		}
	}
	return found
}

func countPeople(n int) string {
	if n == 1 {
		return "1 person"
	}
	return fmt.Sprintf("%d people", n)
}

// reports lists what the mode looks at: in Head, the tip alone.
func (j *judge) reports() []Commit {
	if j.policy.Mode == ModeHead {
		return []Commit{j.report(j.records[j.steps[len(j.steps)-1].Commit])}
	}
	var commits []Commit
	for _, step := range j.steps {
		for _, c := range step.Brings {
			commits = append(commits, j.report(j.records[c]))
		}
	}
	return commits
}

func (j *judge) report(r *record) Commit {
	c := Commit{
		Hash: r.commit.ID.String(), Subject: r.subject, Passes: r.passes,
		Approved: r.standing[today].approved, Signers: r.signers(today),
	}
	if r.vote != nil {
		c.Signer, c.Fingerprint = r.vote.key.person, r.vote.key.primary
	}
	if r.passes == "" {
		c.Refusal = j.refusal(r)
	}
	return c
}
