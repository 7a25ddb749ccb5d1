package trust_test

import (
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/trust"
)

func (m *team) list(signers ...*gittest.Signer) {
	for _, s := range signers {
		m.Write(".nodeseal/keys/"+s.Entry, string(s.Public))
	}
}

func (m *team) unlist(s *gittest.Signer) { m.Remove(".nodeseal/keys/" + s.Entry) }

// newRotatingTeam keeps ana's and ben's keys in the repository, from the anchor on, and has a newcomer.
func newRotatingTeam(t *testing.T) (m *team, cem *gittest.Signer) {
	m = newTeam(t)
	m.policy.KeysPath = ".nodeseal/keys/"
	m.list(m.ana, m.ben)
	m.since = m.Commit(m.ana, "List the keys")
	return m, gittest.NewSSHSigner(t, "cem")
}

func TestASignerAddsAKeyAndItsOwnerCommitsNext(t *testing.T) {
	m, cem := newRotatingTeam(t)
	m.list(cem)
	m.wantRefused(m.Commit(cem, "Add myself"), trust.ReasonUnknownKey, "not trusted", m.since)

	m.Git("checkout", "-q", m.since)
	m.list(cem)
	m.Commit(m.ana, "Add cem")
	m.edit(cem)
	m.wantTrusted()
	m.since = m.root
	m.wantTrusted()
}

func TestNoCommitVouchesForItselfThroughItsDescendants(t *testing.T) {
	m, cem := newRotatingTeam(t)
	m.list(cem)
	added := m.Commit(nil, "Add cem")
	m.pull(1, m.branch(added, func() { m.approve(cem, added) }))
	m.approve(cem, added)
	m.wantRefused(added, trust.ReasonUnsigned, "not signed", m.since)
}

func TestAKeyCountsOnlyOnceItsBranchHasJoined(t *testing.T) {
	m, cem := newRotatingTeam(t)
	var early string
	head := m.branch(m.since, func() { m.list(cem); m.Commit(m.ana, "Add cem"); early = m.edit(cem) })
	m.merge(m.forge, head)
	m.wantRefused(early, trust.ReasonUnknownKey, "not trusted", m.since)

	m.Git("checkout", "-q", m.since)
	m.merge(m.forge, head+"~1")
	m.merge(m.forge, head)
	m.wantTrusted()
}

func TestTheFolderReplacesTheSecretButItsRevocationsHold(t *testing.T) {
	m := newTeam(t)
	cem := gittest.NewSSHSigner(t, "cem")
	m.policy.KeysPath = ".nodeseal/keys"
	m.edit(m.ben) // the Secret judges until the folder exists
	m.list(m.ana, cem)
	listed := m.Commit(m.ben, "List the keys")
	last := m.edit(cem)
	m.wantTrusted()
	m.wantRefused(m.edit(m.ben), trust.ReasonUnknownKey, "not trusted", last)
	m.keys["gone.revoked"] = cem.Public
	m.wantRefused(last, trust.ReasonKeyRevoked, "revoked", listed)
}

func TestBranchingFromThePastRevivesNoOne(t *testing.T) {
	m, _ := newRotatingTeam(t)
	past := m.since
	m.unlist(m.ben)
	removed := m.Commit(m.ana, "Remove ben")
	late := m.feature(past, m.ben)
	for _, m.since = range []string{past, removed} {
		m.Git("checkout", "-q", removed)
		m.merge(nil, late)
		m.wantRefused(late, trust.ReasonUnknownKey, "not trusted", removed)
		m.Git("checkout", "-q", removed)
		m.wantRefused(m.squash(nil, 1, late), trust.ReasonUnknownKey, "whose commit "+late, removed)
	}
	// With his own branch as the first parent.
	m.Git("checkout", "-q", late)
	merged := m.merge(m.ben, removed)
	m.wantRefused(late, trust.ReasonUnknownKey, "not trusted", removed)

	// While his removal is not deployed, a merge of it must hold by its keys too.
	m.since = past
	m.wantRefused(m.craft(m.ben, "Merge", late, late, removed), trust.ReasonInexactMerge, "by the keys in its parent "+removed, late)
	m.Git("checkout", "-q", merged)
	m.wantRefused(m.edit(m.ben), trust.ReasonUnknownKey, "not trusted", merged)
}

func TestARemovedPersonCannotApproveInAPullRequest(t *testing.T) {
	m, _ := newRotatingTeam(t)
	unsigned := m.edit(nil)
	m.unlist(m.ben)
	m.Commit(m.ana, "Remove ben")
	m.pull(1, m.branch(unsigned, func() { m.approve(m.ben, unsigned) }))
	m.wantRefused(unsigned, trust.ReasonUnsigned, "not signed", m.since)
}

func TestKeysChangeOnlyWithApproval(t *testing.T) {
	m, cem := newRotatingTeam(t)
	m.policy.Threshold = 2
	m.list(cem)
	m.unlist(m.ben)
	rotated := m.Commit(m.ana, "Replace ben with cem")
	m.wantRefused(m.approve(cem), trust.ReasonUnknownKey, "not trusted", m.since)

	m.Git("checkout", "-q", rotated)
	approval := m.approve(m.ben) // the one who leaves may still approve that
	m.edit(cem)
	m.approve(m.ana)
	m.wantTrusted()

	m.Git("checkout", "-q", rotated)
	m.pull(1, approval)
	m.edit(cem)
	m.approve(m.ana)
	m.wantTrusted()

	m.Git("checkout", "-q", rotated)
	late := m.edit(m.ben)
	m.approve(m.ana)
	m.wantRefused(late, trust.ReasonUnknownKey, "not trusted", rotated)
}

func TestARenamedPersonCountsOnce(t *testing.T) {
	m, _ := newRotatingTeam(t)
	m.policy.Threshold = 2
	alone := m.edit(m.ana)
	m.Git("revert", "--no-commit", alone)
	m.Git("mv", ".nodeseal/keys/ana.sshpub", ".nodeseal/keys/anna.sshpub")
	m.Commit(m.ana, "Rename ana")
	renamed := m.approve(m.ben)
	m.pull(1, m.branch(alone, func() { m.approve(m.ana) }))
	m.edit(m.ana)
	if v := m.verdict(); v.Deploy != renamed || v.Commits[0].Approved {
		t.Errorf("verdict = %+v", v)
	}
}

func TestACommitMustLeaveTheFolderUsable(t *testing.T) {
	for text, damage := range map[string]func(*team){
		`key entry "notes.txt"`: func(m *team) { m.Write(".nodeseal/keys/notes.txt", "ask ana\n") },
		"not a plain file":      func(m *team) { m.Write(".nodeseal/keys/old/cem.pub", string(m.forge.Public)) },
		"is not a folder":       func(m *team) { m.Remove(".nodeseal"); m.Write(".nodeseal", "") },
		"leaves no keys":        func(m *team) { m.Remove(".nodeseal") },
		"keys of 1 person":      func(m *team) { m.Git("mv", ".nodeseal/keys/ben.sshpub", ".nodeseal/keys/ben.revoked") },
	} {
		t.Run(text, func(t *testing.T) {
			m, _ := newRotatingTeam(t)
			m.policy.Threshold = 2
			damage(m)
			broken := m.Commit(m.ana, "Tidy up")
			m.wantRefused(broken, trust.ReasonKeysUnusable, text, m.since)
			m.approve(m.ana, broken)
			first := m.Head()
			m.approve(m.ben, broken)
			m.wantRefused(first, trust.ReasonKeysUnusable, text, m.since)

			m.craft(m.ana, "Repair\n\nNodeseal-Accept: "+broken, m.since, broken)
			m.approve(m.ben, broken)
			m.wantTrusted()
		})
	}
}

func TestABranchMayBeOlderThanTheFolder(t *testing.T) {
	m, _ := newRotatingTeam(t)
	m.merge(m.ben, m.feature(m.root, m.ana))
	m.merge(nil, m.feature(m.root, m.ana))
	m.wantTrusted()
}

func TestAnAnchorWithAnUnusableFolderDoesNotFallBackToTheSecret(t *testing.T) {
	m, _ := newRotatingTeam(t)
	m.Write(".nodeseal/keys/README", "ask ana\n")
	m.since = m.Commit(m.ana, "Explain")
	m.Remove(".nodeseal/keys/README")
	m.Commit(m.ana, "Repair")
	m.wantRefused(m.since, trust.ReasonKeysUnusable, "verify.since", m.since)
}

func TestHeadAndTagModesRotateKeysToo(t *testing.T) {
	m, cem := newRotatingTeam(t)
	m.list(cem)
	m.unlist(m.ben)
	m.Commit(m.ana, "Replace ben with cem")
	tip := m.edit(cem)
	m.policy.Mode = trust.ModeHead
	m.wantTrusted()

	m.policy.Mode = trust.ModeTag
	m.As(cem).Git("tag", "-m", "Release", "new")
	m.As(m.ben).Git("tag", "-m", "Release", "gone")
	m.rev = "new"
	m.wantTrusted()
	m.rev = "gone"
	m.wantRefused(tip, trust.ReasonUnknownKey, "not trusted", m.since)

	m.list(m.forge)
	tip = m.Commit(m.forge, "Add myself")
	m.As(m.forge).Git("tag", "-m", "Release", "own")
	m.rev = "own"
	m.wantRefused(tip, trust.ReasonUnknownKey, "not trusted", m.since)
}
