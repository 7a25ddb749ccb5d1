package trust_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/trust"
)

func TestUnsignedCommitUnderASignedTip(t *testing.T) {
	m := newTeam(t)
	good := m.edit(m.ana)
	unsigned := m.edit(nil)
	m.edit(m.ana)
	v := m.wantRefused(unsigned, trust.ReasonUnsigned, "Nodeseal-Accept: "+unsigned, good)
	if len(v.Commits) != 3 || v.Commits[1].Refusal == nil || v.Commits[2].Passes != trust.WaySigned || !slices.Equal(v.Signers, []string{"ana"}) {
		t.Errorf("verdict = %+v", v)
	}
	m.policy.Mode = trust.ModeHead
	m.wantTrusted()
	m.policy.Mode, m.since = trust.ModeHistory, unsigned[:10]
	m.wantTrusted()
	m.since = m.root
	m.approve(m.ben, unsigned)
	if v := m.wantTrusted(); v.Commits[1].Passes != trust.WayAccepted {
		t.Errorf("the unsigned commit passes as %q", v.Commits[1].Passes)
	}
}

func TestWithNoAnchorHistoryIsJudgedFromItsRoot(t *testing.T) {
	m := newTeam(t)
	m.since = ""
	m.edit(m.ana)
	m.wantRefused(m.root, trust.ReasonUnsigned, "verify.since", "")
	m.approve(m.ana, m.root)
	m.wantTrusted()
}

func TestTheAnchorIsNotJudgedAgain(t *testing.T) {
	m := newTeam(t)
	m.since = m.edit(m.forge)
	m.policy.Threshold = 2
	if v := m.wantTrusted(); len(v.Commits) != 0 {
		t.Errorf("judged %v", v.Commits)
	}
	m.approve(m.ana) // the same files need no new approval
	m.wantTrusted()
}

func TestRewindsAndForcePushesAreRefusedInEveryModeButNone(t *testing.T) {
	m := newTeam(t)
	older := m.edit(m.ana)
	m.since = m.edit(m.ana)
	for _, tip := range []string{older, m.feature(older, m.ana), m.craft(m.ana, "A new root", older)} {
		m.As(m.ana).Git("tag", "-f", "-m", "Release", "v1", tip)
		m.rev = "v1"
		for _, m.policy.Mode = range []trust.Mode{trust.ModeHistory, trust.ModeHead, trust.ModeTag} {
			m.wantRefused(tip, trust.ReasonRewound, "git revert", m.since)
		}
		m.policy.Mode = trust.ModeNone
		m.wantTrusted()
	}
}

func TestHeadModeDeploysTheTipOrStays(t *testing.T) {
	m := newTeam(t)
	m.policy.Mode = trust.ModeHead
	m.edit(m.ana)
	m.wantRefused(m.edit(nil), trust.ReasonUnsigned, "not signed", m.root)
	base := m.edit(m.ana)
	m.merge(m.forge, m.feature(base, m.ben))
	m.wantTrusted()
	m.policy.Threshold = 2
	m.wantRefused(m.edit(m.ana), trust.ReasonNotApproved, "lacks 1", m.root)
	m.approve(m.ben)
	m.wantTrusted()
}

func TestTagMode(t *testing.T) {
	m := newTeam(t)
	m.policy.Mode = trust.ModeTag
	tip := m.edit(nil)
	m.As(m.ana).Git("tag", "-m", "Release", "v1")
	m.As(m.forge).Git("tag", "-m", "Release", "stranger")
	m.As(m.ana).Git("-c", "advice.nestedTag=false", "tag", "-m", "Release", "nested", "v1")
	m.Git("tag", "-m", "Release", "unsigned")
	m.Git("tag", "light")
	m.Git("update-ref", "refs/tags/v2", "refs/tags/v1")
	changed := strings.Replace(m.Git("cat-file", "tag", "v1"), "tag v1", "tag changed", 1) + "\n"
	m.Git("update-ref", "refs/tags/changed", m.Pipe(changed, "hash-object", "-w", "-t", "tag", "--stdin"))

	m.rev = "v1"
	if v := m.wantTrusted(); !slices.Equal(v.Signers, []string{"ana"}) {
		t.Errorf("signers = %v", v.Signers)
	}
	for name, reason := range map[string]trust.Reason{
		"stranger": trust.ReasonUnknownKey, "unsigned": trust.ReasonUnsigned, "light": trust.ReasonUnsigned,
		"v2": trust.ReasonWrongTag, "nested": trust.ReasonWrongTag, "changed": trust.ReasonBadSignature,
	} {
		m.rev = name
		m.wantRefused(tip, reason, "git tag --sign", m.root)
	}
	m.policy.Mode, m.rev = trust.ModeHistory, "v1" // other modes judge the commit, not the tag
	m.wantRefused(tip, trust.ReasonUnsigned, "not signed", m.root)
	if err := (trust.Policy{Mode: trust.ModeTag, Threshold: 2}).Validate(); err == nil {
		t.Error("mode Tag took a threshold of 2")
	}
}

func TestSignedMergeVouchesForWhatItBringsInOnly(t *testing.T) {
	m := newTeam(t)
	merged := m.merge(m.ana, m.feature(m.root, nil), m.feature(m.root, nil))
	if v := m.wantTrusted(); v.Commits[0].Passes != trust.WayMerged {
		t.Errorf("commits = %+v", v.Commits)
	}
	unsigned := m.edit(nil)
	m.merge(m.ana, m.feature(unsigned, nil))
	m.wantRefused(unsigned, trust.ReasonUnsigned, "not signed", merged)
}

func TestPullMergeHasTheAnchorAsSecondParent(t *testing.T) {
	m := newTeam(t)
	m.since = m.feature(m.root, m.ben)
	local := m.edit(m.ana)
	m.merge(m.ana, m.since)
	m.wantTrusted()

	// The local commit is approved, but lacks the anchor.
	m.wantRefused(m.craft(nil, "Merge", local, local, m.since), trust.ReasonInexactMerge, "file1", m.since)
}

func TestForgeMergesOfSignedWork(t *testing.T) {
	m := newTeam(t)
	first := m.branch(m.root, func() { m.editLine(m.ana, "2", "two") })
	second := m.branch(m.root, func() { m.editLine(m.ben, "9", "nine") })
	third := m.branch(m.root, func() {
		m.Git("update-index", "--chmod=+x", "shared")
		m.As(m.ben).Git("commit", "-qm", "Make it a script")
		m.Git("checkout", "-q", ".")
	})
	m.merge(nil, first)
	m.merge(m.forge, second)
	main := m.merge(m.forge, third)
	m.wantTrusted()

	updated := m.branch(m.root, func() {
		m.editLine(m.ana, "5", "five")
		m.merge(m.forge, main) // "Update branch"
	})
	m.merge(m.forge, updated)
	m.wantTrusted()
	m.since = main
	m.wantTrusted()

	m.squash(m.forge, 12, m.branch(main, func() { m.editLine(m.ben, "7", "seven"); m.edit(m.ana) }))
	if v := m.wantTrusted(); v.Commits[len(v.Commits)-1].Passes != trust.WayExactSquash {
		t.Errorf("commits = %+v", v.Commits)
	}

	// GitLab squashes on the side, then merges.
	head := m.feature(main, m.ana)
	m.Git("update-ref", "refs/merge-requests/13/head", head)
	m.merge(nil, m.branch(main, func() { m.craft(nil, "Tune\n\nSee merge request team/fleet!13", head, main) }))
	m.wantTrusted()
}

func TestForgeMergesOfUnsignedWork(t *testing.T) {
	m := newTeam(t)
	var unsigned string
	head := m.branch(m.root, func() { unsigned = m.edit(nil); m.edit(m.ana) })
	good := m.edit(m.ben)
	merged := m.merge(m.forge, head)
	m.wantRefused(unsigned, trust.ReasonUnsigned, "nodeseal approve", good)
	m.policy.Mode = trust.ModeHead
	m.wantRefused(merged, trust.ReasonUnsigned, "it merges commit "+unsigned, m.root)
	m.policy.Mode = trust.ModeHistory
	m.approve(m.ana, unsigned)
	m.wantTrusted()

	m.Git("checkout", "-q", good)
	squashed := m.squash(m.forge, 1, head)
	m.wantRefused(squashed, trust.ReasonUnsigned, "whose commit "+unsigned, good)
	m.approve(m.ana, squashed)
	m.wantTrusted()
}

func TestMergesThatAddSomething(t *testing.T) {
	for name, tamper := range map[string]func(*team){
		"a file that neither side had": func(m *team) { m.Write("dir/extra", "x") },
		"a line":                       func(m *team) { m.Write("shared", m.Git("show", ":shared")+"\n11\n") },
		"a deletion":                   func(m *team) { m.Remove("file1") },
		"one side's edit dropped":      func(m *team) { m.Git("checkout", "HEAD", "--", "shared") },
		"a mode":                       func(m *team) { m.Git("config", "core.fileMode", "false"); m.Git("add", "--chmod=+x", "shared") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newTeam(t)
			head := m.branch(m.root, func() { m.edit(m.ana); m.editLine(m.ana, "2", "two") })
			good := m.editLine(m.ben, "9", "nine")
			m.Git("merge", "-q", "--no-commit", head)
			tamper(m)
			merged := m.Commit(m.forge, "Merge")
			m.wantRefused(merged, trust.ReasonInexactMerge, "is not what merging the two sides gives", good)
			m.pull(1, head)
			m.wantRefused(m.craft(m.forge, "Squash (#1)", merged, good), trust.ReasonInexactMerge, "not an exact squash of refs/pull/1/head", good)
			m.craft(m.ana, "Merge", merged, good, head)
			m.wantTrusted()
		})
	}
}

func TestMergesThatCannotBeExact(t *testing.T) {
	m := newTeam(t)
	rival := m.branch(m.root, func() { m.editLine(m.ana, "2", "two") })
	good := m.editLine(m.ben, "2", "zwei")
	m.wantRefused(m.merge(m.forge, "-X", "theirs", rival), trust.ReasonInexactMerge, `conflict in "shared"`, good)

	m.Git("checkout", "-q", good)
	m.wantRefused(m.merge(m.forge, m.feature(m.root, m.ana), m.feature(m.root, m.ana)), trust.ReasonInexactMerge, "more than two parents", good)

	m.Git("checkout", "-q", good)
	moved := m.branch(m.root, func() { m.Git("mv", "shared", "moved"); m.Commit(m.ana, "Move") })
	m.wantRefused(m.merge(m.forge, moved), trust.ReasonInexactMerge, `"shared", which one changed and the other moved`, good)

	unrelated := m.craft(m.ana, "Another root", good)
	m.wantRefused(m.craft(nil, "Merge", good, good, unrelated), trust.ReasonInexactMerge, "no common ancestor", good)
}

func TestWebEditAndRebaseMergeAreRecoveredByPullRequest(t *testing.T) {
	m := newTeam(t)
	head := m.feature(m.root, m.ana)
	web := m.edit(m.forge)
	m.Git("cherry-pick", head)
	rebased := m.Head()
	m.pull(1, head)
	m.wantRefused(web, trust.ReasonUnknownKey, "nodeseal approve", m.root)

	approval := m.branch(rebased, func() { m.approve(m.ben, web) })
	m.pull(2, approval)
	m.wantRefused(rebased, trust.ReasonUnsigned, "nodeseal approve", m.root)

	approval = m.branch(approval, func() { m.approve(m.ben, rebased) })
	m.pull(2, approval)
	if v := m.wantTrusted(); !slices.Equal(v.Signers, []string{"ben"}) { // the open pull request is enough
		t.Errorf("signers = %v", v.Signers)
	}
	m.squash(m.forge, 2, approval)
	m.wantTrusted()
	m.Git("checkout", "-q", rebased)
	m.Git("update-ref", "-d", "refs/pull/2/head")
	m.merge(m.forge, approval)
	m.wantTrusted()
}

func TestTrailersThatDoNotCount(t *testing.T) {
	m := newTeam(t)
	unsigned := m.edit(nil)
	refused := func() { t.Helper(); m.wantRefused(unsigned, trust.ReasonUnsigned, "not signed", m.root) }
	m.pull(1, m.branch(m.root, func() { m.approve(m.ana, unsigned) })) // not a descendant
	m.pull(2, m.branch(unsigned, func() { m.approve(m.forge, unsigned); m.approve(nil, unsigned) }))
	m.approve(m.ana, unsigned[:12])
	m.Commit(m.ana, "Explain\n\nDo not write\nNodeseal-Accept: "+unsigned+"\n\nbefore a review.")
	refused()

	m.policy.Threshold = 2
	m.approve(m.ana, unsigned)
	m.approve(m.ana, unsigned)
	m.approve(m.ben)
	refused()
	m.As(m.ben).Git("commit", "-q", "--allow-empty", "-m", "Approve", "-m", "nodeseal-accept: "+unsigned, "-m", "Signed-off-by: Ben")
	m.wantTrusted()
}

func TestStackedPullRequestsHaveTwoMergeBases(t *testing.T) {
	m := newTeam(t)
	lower := m.branch(m.root, func() { m.editLine(m.ana, "2", "two") })
	main := m.editLine(m.ben, "9", "nine")
	upper := m.branch(lower, func() { m.merge(m.forge, main); m.editLine(m.ana, "two", "zwei") })
	m.merge(m.forge, lower)
	m.editLine(m.ben, "nine", "neun")
	if bases := m.Git("merge-base", "--all", "HEAD", upper); len(strings.Fields(bases)) != 2 {
		t.Fatalf("merge bases: %s", bases)
	}
	m.merge(m.forge, upper)
	m.wantTrusted()
}

func TestMergeBasesThatConflict(t *testing.T) {
	m := newTeam(t)
	left := m.branch(m.root, func() { m.editLine(m.ana, "2", "two") })
	right := m.editLine(m.ben, "2", "zwei")
	other := m.craft(m.ana, "Merge", left, left, right)
	good := m.craft(m.ben, "Merge", right, right, left)
	m.wantRefused(m.craft(nil, "Merge", left, good, other), trust.ReasonInexactMerge, "merge bases do not merge", good)
}

func TestARevertedCommitDoesNotComeBack(t *testing.T) {
	m := newTeam(t)
	old := m.edit(m.ana)
	m.As(m.ana).Git("revert", old)
	reverted := m.Head()
	m.since = reverted
	m.pull(1, old)
	m.wantRefused(m.craft(nil, "Again (#1)", old, reverted), trust.ReasonInexactMerge, "file1", reverted)

	aside := m.craft(nil, "Again (#1)", old, m.root)
	m.Git("checkout", "-q", reverted)
	m.merge(nil, aside)
	m.wantRefused(aside, trust.ReasonInexactMerge, "deployed before", reverted)

	// The same signature under another hash.
	m.Git("checkout", "-q", old)
	twin := m.rewrite(func(raw string) string { return strings.Replace(raw, "\ngpgsig ", "\ngpgsig-sha256 x\ngpgsig ", 1) })
	m.Git("checkout", "-q", reverted)
	m.merge(nil, twin)
	m.wantRefused(twin, trust.ReasonReplayed, "copy of commit "+old, reverted)
	m.since = m.root
	m.wantRefused(twin, trust.ReasonReplayed, "copy of commit "+old, reverted)
}

func TestSigningACommitAgainIsNoReplay(t *testing.T) {
	m, cem := newTeam(t), gittest.NewPGPSigner(t, "cem")
	m.trustAlso(cem)
	unsigned := m.edit(nil)
	signAt := func(date string) string {
		return m.branch(unsigned, func() {
			m.resign(func(payload string) string {
				file := filepath.Join(t.TempDir(), "payload")
				if err := os.WriteFile(file, []byte(payload), 0o600); err != nil {
					t.Fatal(err)
				}
				return cem.GPG("--faked-system-time", date, "--armor", "--output", "-", "--detach-sign", file)
			})
		})
	}
	first, again := signAt("20210101T000000!"), signAt("20210102T000000!")
	twin := m.branch(first, func() {
		m.rewrite(func(raw string) string {
			return strings.Replace(raw, "SIGNATURE-----\n", "SIGNATURE-----\n Comment: twin\n", 1)
		})
	})
	m.Git("checkout", "-q", first)
	m.As(m.ana).Git("revert", first)
	reverted := m.Head()
	m.merge(nil, twin)
	m.wantRefused(twin, trust.ReasonReplayed, "copy of commit "+first, reverted)
	m.Git("checkout", "-q", reverted)
	m.merge(nil, again)
	m.wantTrusted()
}

func TestTheNumberOfASquashIsOnlyAHint(t *testing.T) {
	m := newTeam(t)
	head := m.feature(m.root, m.ana)
	squashed := m.craft(nil, `Revert "Tune (#1)" (#2)`, head, m.root)
	m.wantRefused(squashed, trust.ReasonUnsigned, "refs/pull/2/head", m.root)
	m.pull(2, squashed) // it cannot be its own proof
	m.wantRefused(squashed, trust.ReasonInexactMerge, "contains it", m.root)
	m.pull(2, m.feature(m.root, m.ana))
	m.wantRefused(squashed, trust.ReasonInexactMerge, "not an exact squash", m.root)
	m.Git("update-ref", "refs/remotes/origin/pr/1", head)
	m.wantTrusted()

	m.pull(3, m.craft(nil, "One (#4)", head, m.root)) // nor can two be each other's
	other := m.craft(nil, "Other (#3)", head, m.root)
	m.pull(4, other)
	m.wantRefused(other, trust.ReasonUnsigned, "squash of refs/pull/3/head", m.root)
}

func TestSquashIsNoAncestor(t *testing.T) {
	m := newTeam(t)
	m.since = m.feature(m.root, m.ana)
	m.wantRefused(m.squash(nil, 1, m.feature(m.since, m.ana)), trust.ReasonRewound, "does not descend", m.since)
}

func TestThresholdOfTwo(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	tip := m.edit(m.ana)
	m.wantRefused(tip, trust.ReasonNotApproved, "signed by ana and lacks 1 of 2", m.root)
	m.wantRefused(m.approve(m.ana), trust.ReasonNotApproved, "signed by ana and", m.root)
	m.wantRefused(m.edit(m.ben), trust.ReasonNotApproved, "signed by ben and", m.root)
	approved := m.approve(m.ana)
	if v := m.wantTrusted(); !slices.Equal(v.Signers, []string{"ana", "ben"}) {
		t.Errorf("signers = %v", v.Signers)
	}
	m.wantRefused(m.edit(m.ana), trust.ReasonNotApproved, "lacks 1", approved)
}

func TestMergingOursIsNoWayBackForOnePerson(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	m.edit(m.ana)
	old := m.approve(m.ben)
	m.edit(m.ana)
	m.since = m.approve(m.ben)
	m.Git("checkout", "-q", old)
	m.wantRefused(m.merge(m.ana, "-s", "ours", m.since), trust.ReasonNotApproved, "signed by ana and", m.since)
	m.wantRefused(m.craft(m.ana, "Merge", old, m.since, old), trust.ReasonNotApproved, "signed by ana and", m.since)
}

func TestExactMergeInheritsSignersOnlyBesideAnApprovedParent(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	m.edit(m.ana)
	main := m.approve(m.ben)
	m.merge(m.ben, m.feature(m.root, m.ana))
	m.wantTrusted()

	m.Git("checkout", "-q", main)
	m.squash(m.ben, 1, m.feature(m.root, m.ana))
	m.wantTrusted()

	m.Git("checkout", "-q", main)
	m.edit(m.ana)
	m.wantRefused(m.merge(nil, m.feature(m.root, m.ben)), trust.ReasonNotApproved, "lacks 2 of 2", main)
}

func TestApprovalThatLandsAfterAnotherMerge(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	first := m.merge(m.forge, m.feature(m.root, m.ana))
	approval := m.branch(first, func() { m.approve(m.ben) })
	second := m.merge(m.forge, m.branch(m.root, func() { m.edit(m.ben); m.approve(m.ana) }))
	m.wantRefused(second, trust.ReasonNotApproved, "signed by ana and", m.root)

	m.pull(1, approval)
	m.wantTrusted()
	m.Git("update-ref", "-d", "refs/pull/1/head")
	m.merge(m.forge, approval)
	m.wantTrusted()
}

func TestOnlyEmptyCommitsApproveWhatIsBeneath(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	tip := m.edit(m.ana)
	m.pull(1, m.branch(tip, func() { m.edit(m.ben); m.approve(m.ana) }))
	m.wantRefused(tip, trust.ReasonNotApproved, "lacks 1", m.root)
}

func TestPushedTextStaysOnItsLine(t *testing.T) {
	m := newTeam(t)
	m.Commit(nil, "Clear\x1b[2J\rthe screen")
	if got := m.verdict().Commits[0].Subject; got != "Clear?[2J?the screen" {
		t.Errorf("subject = %q", got)
	}
}
