package source_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/gittest"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// site is a repository with one signer, its remote, and a store that follows it.
type site struct {
	*gittest.Repo
	t      *testing.T
	ana    *gittest.Signer
	remote *gittest.Remote
	dir    string
	store  *source.Store
	req    source.Request
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Repo: gittest.NewRepo(t), t: t, ana: gittest.NewSSHSigner(t, "ana"), remote: gittest.NewRemote(t), dir: t.TempDir()}
	keys, err := trust.ParseKeys(gittest.Keys(s.ana))
	if err != nil {
		t.Fatal(err)
	}
	s.req = source.Request{URL: s.remote.URL, Policy: trust.Policy{Keys: keys}}
	s.restart(source.Options{})
	return s
}

func (s *site) restart(o source.Options) {
	s.t.Helper()
	store, err := source.NewStore(s.dir, o)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { store.Retain(nil) })
	s.store = store
}

// publish pushes a signed commit that sets the file "conf".
func (s *site) publish(content string) string {
	s.t.Helper()
	s.Write("conf", content)
	hash := s.Commit(s.ana, "Set conf")
	s.Push(s.remote)
	return hash
}

func (s *site) resolve() *source.Result {
	s.t.Helper()
	result, err := s.store.Resolve(s.t.Context(), s.req)
	if err != nil {
		s.t.Fatalf("Resolve: %v", err)
	}
	s.t.Cleanup(func() { result.Snapshot.Close() })
	return result
}

func (s *site) wantConf(want string) *source.Result {
	s.t.Helper()
	result := s.resolve()
	if result.Snapshot == nil {
		s.t.Fatalf("no snapshot: %v", result.Verdict.Refusal)
	}
	if got, err := fs.ReadFile(result.Snapshot, "conf"); err != nil || string(got) != want {
		s.t.Fatalf("conf = %.40q, %v; want %.40q (refusal: %v)", got, err, want, result.Verdict.Refusal)
	}
	return result
}

func (s *site) wantError(reason, text string) *source.Error {
	s.t.Helper()
	_, err := s.store.Resolve(s.t.Context(), s.req)
	var e *source.Error
	if !errors.As(err, &e) || e.Reason != reason || !strings.Contains(e.Message, text) {
		s.t.Fatalf("Resolve: %#v; want %s with %q", err, reason, text)
	}
	return e
}

func TestResolveFollowsSignedCommitsAndStopsAtAnUnsignedOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.req.Anchor = s.publish("one")
	if result := s.wantConf("one"); result.RefName != "main" {
		t.Errorf("RefName = %q, want main", result.RefName)
	}
	second := s.publish("two")
	s.wantConf("two")
	s.Write("conf", "three")
	unsigned := s.Commit(nil, "Forget -S")
	s.Push(s.remote)
	if v := s.wantConf("two").Verdict; v.Tip != unsigned || v.Deploy != second || v.Refusal.Commit != unsigned {
		t.Errorf("verdict = %+v, want %s deployed and %s refused", v, second, unsigned)
	}
}

func TestRewindIsRefusedAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.publish("one")
	s.req.Anchor = s.publish("two")
	s.wantConf("two")
	s.Push(s.remote, first+":refs/heads/main")
	if v := s.wantConf("two").Verdict; v.Refusal == nil || v.Refusal.Reason != trust.ReasonRewound {
		t.Errorf("refusal = %v, want Rewound", v.Refusal)
	}
	s.restart(source.Options{})
	result := s.resolve()
	if v := result.Verdict; v.Deploy != s.req.Anchor || v.Refusal == nil || v.Refusal.Reason != trust.ReasonRewound || result.Snapshot != nil {
		t.Errorf("after a restart: %+v; want the anchor, Rewound and no snapshot", result)
	}
}
