package trust_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// team is a repository in which ana and ben may sign and forge may not. Its root commit is the anchor.
type team struct {
	*gittest.Repo
	t               *testing.T
	ana, ben, forge *gittest.Signer

	keys   map[string][]byte
	policy trust.Policy
	root   string
	since  string
	rev    string
	now    time.Time
	edits  int
}

const tenLines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"

func newTeam(t *testing.T) *team {
	t.Helper()
	t.Parallel()
	m := &team{
		Repo: gittest.NewRepo(t), t: t, rev: "HEAD",
		ana: gittest.NewSSHSigner(t, "ana"), ben: gittest.NewSSHSigner(t, "ben"), forge: gittest.NewSSHSigner(t, "forge"),
	}
	m.keys = gittest.Keys(m.ana, m.ben)
	m.Write("shared", tenLines)
	m.root = m.At(day(2020, 2, 1)).Commit(nil, "Start")
	m.since = m.root
	return m
}

func day(year int, month time.Month, d int) time.Time {
	return time.Date(year, month, d, 0, 0, 0, 0, time.UTC)
}

// on dates the commits that follow.
func (m *team) on(date time.Time) *team {
	m.Repo = m.At(date)
	return m
}

func (m *team) trustAlso(signers ...*gittest.Signer) {
	for _, s := range signers {
		m.keys[s.Entry] = s.Public
	}
}

// edit commits a new file.
func (m *team) edit(s *gittest.Signer) string {
	m.t.Helper()
	m.edits++
	m.Write(fmt.Sprint("file", m.edits), fmt.Sprintln(m.edits))
	return m.Commit(s, fmt.Sprint("Edit ", m.edits))
}

// editLine commits a change to one line of the shared file.
func (m *team) editLine(s *gittest.Signer, line, with string) string {
	m.t.Helper()
	text := "\n" + m.Git("show", "HEAD:shared") + "\n"
	m.Write("shared", strings.Replace(text, "\n"+line+"\n", "\n"+with+"\n", 1)[1:])
	return m.Commit(s, "Edit line "+line)
}

// approve makes an empty commit that accepts the given ones.
func (m *team) approve(s *gittest.Signer, accepted ...string) string {
	m.t.Helper()
	m.edits++
	message := fmt.Sprintf("Approve %d\n\n", m.edits)
	for _, hash := range accepted {
		message += "Nodeseal-Accept: " + hash + "\n"
	}
	return m.Commit(s, message)
}

// branch does work on top of a commit, returns its head and goes back to where it was.
func (m *team) branch(from string, work func()) string {
	m.t.Helper()
	back := m.Head()
	m.Git("checkout", "-q", "--detach", from)
	work()
	head := m.Head()
	m.Git("checkout", "-q", "--detach", back)
	return head
}

// feature is a branch of one edit.
func (m *team) feature(from string, s *gittest.Signer) string {
	m.t.Helper()
	return m.branch(from, func() { m.edit(s) })
}

func (m *team) merge(s *gittest.Signer, args ...string) string {
	m.t.Helper()
	m.As(s).Git(append([]string{"merge", "-q", "--no-ff", "-m", "Merge"}, args...)...)
	return m.Head()
}

func (m *team) pull(number int, head string) {
	m.t.Helper()
	m.Git("update-ref", fmt.Sprintf("refs/pull/%d/head", number), head)
}

func (m *team) squash(s *gittest.Signer, number int, head string) string {
	m.t.Helper()
	m.pull(number, head)
	m.Git("merge", "-q", "--squash", head)
	return m.Commit(s, fmt.Sprintf("Squash (#%d)", number))
}

// craft checks out a commit with any tree and any parents.
func (m *team) craft(s *gittest.Signer, message, treeOf string, parents ...string) string {
	m.t.Helper()
	args := []string{"commit-tree", "-m", message, treeOf + "^{tree}"}
	if s != nil {
		args = append(args, "-S")
	}
	for _, p := range parents {
		args = append(args, "-p", p)
	}
	hash := m.As(s).Git(args...)
	m.Git("checkout", "-q", "--detach", hash)
	return hash
}

// rewrite checks out a commit whose raw text is that of HEAD, edited.
func (m *team) rewrite(edit func(raw string) string) string {
	m.t.Helper()
	raw := edit(m.Git("cat-file", "commit", "HEAD") + "\n")
	hash := m.Pipe(raw, "hash-object", "-w", "-t", "commit", "--literally", "--stdin")
	m.Git("checkout", "-q", "--detach", hash)
	return hash
}

// resign gives HEAD, which is unsigned, the signature that sign makes of its text.
func (m *team) resign(sign func(payload string) string) string {
	m.t.Helper()
	return m.rewrite(func(raw string) string {
		header := "\ngpgsig " + strings.ReplaceAll(strings.TrimSpace(sign(raw)), "\n", "\n ")
		return strings.Replace(raw, "\n\n", header+"\n\n", 1)
	})
}

func (m *team) verdict() trust.Verdict {
	m.t.Helper()
	policy := m.policy
	var err error
	if policy.Keys, err = trust.ParseKeys(m.keys); err != nil {
		m.t.Fatal(err)
	}
	repo, err := source.OpenLocal(m.Dir)
	if err != nil {
		m.t.Fatal(err)
	}
	result, err := repo.Resolve(m.t.Context(), source.LocalRequest{Rev: m.rev, Since: m.since, Policy: policy, Now: m.now})
	if err != nil {
		m.t.Fatal(err)
	}
	if v := result.Verdict; (v.Refusal == nil) != (v.Deploy == v.Tip) {
		m.t.Fatalf("a refusal must go with a commit to deploy that is not the tip: %+v", v)
	}
	return result.Verdict
}

func (m *team) wantTrusted() trust.Verdict {
	m.t.Helper()
	v := m.verdict()
	if v.Refusal != nil {
		m.t.Fatalf("refused (%s): %v", v.Refusal.Reason, v.Refusal)
	}
	return v
}

// wantRefused checks the commit that is named, the reason, part of the message, and what is deployed instead.
func (m *team) wantRefused(commit string, reason trust.Reason, text, deploy string) trust.Verdict {
	m.t.Helper()
	v := m.verdict()
	r := v.Refusal
	if r == nil {
		m.t.Fatalf("trusted; want %s refused as %s", commit, reason)
	}
	line := r.Error()
	if r.Commit != commit || r.Reason != reason || !strings.Contains(line, text) {
		m.t.Fatalf("refusal = %s: %v\nwant %s: commit %s with %q", r.Reason, r, reason, commit, text)
	}
	if r.Cause == "" || r.WayOut == "" || !strings.Contains(line, commit) || strings.Contains(line, "\n") {
		m.t.Errorf("a refusal must name commit, cause and way out in one line: %q", line)
	}
	if v.Deploy != deploy {
		m.t.Fatalf("deploys %q, want %q", v.Deploy, deploy)
	}
	return v
}
