package source_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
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

// wantError returns the message.
func (s *site) wantError(reason, text string) string {
	s.t.Helper()
	_, err := s.store.Resolve(s.t.Context(), s.req)
	var e *source.Error
	if !errors.As(err, &e) || e.Reason != reason || !strings.Contains(e.Message, text) {
		s.t.Fatalf("Resolve: %#v; want %s with %q", err, reason, text)
	}
	return e.Message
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

func TestRefs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantError(source.ReasonRefNotFound, "empty")
	first := s.publish("one")
	s.As(s.ana).Git("tag", "-m", "Release", "v1")
	s.publish("two")
	s.Write("conf", "three")
	aside := s.Commit(s.ana, "Try something")
	s.Commit(s.ana, "Go on")
	s.Push(s.remote, "HEAD:refs/heads/stage/next", "v1", first+":refs/tags/light")

	for _, c := range []struct {
		ref        source.Ref
		name, conf string
	}{
		{source.Ref{Branch: "main"}, "main", "two"},
		{source.Ref{Branch: "stage/next"}, "stage/next", "three"},
		{source.Ref{Tag: "v1"}, "v1", "one"},
		{source.Ref{Tag: "light"}, "light", "one"},
		{source.Ref{Commit: first}, "", "one"},
		{source.Ref{Commit: aside[:9]}, "", "three"},
	} {
		s.restart(source.Options{})
		s.req.Ref = c.ref
		if got := s.wantConf(c.conf).RefName; got != c.name {
			t.Errorf("%+v: RefName = %q, want %q", c.ref, got, c.name)
		}
	}
	for _, c := range []struct {
		ref          source.Ref
		reason, text string
	}{
		{source.Ref{Branch: "master"}, source.ReasonRefNotFound, `no branch "master"; its default branch is "main"`},
		{source.Ref{Tag: "v2"}, source.ReasonRefNotFound, `no tag "v2"`},
		{source.Ref{Commit: strings.Repeat("1", 40)}, source.ReasonRefNotFound, "1111"},
		{source.Ref{Commit: "main"}, source.ReasonInvalidRequest, "hexadecimal"},
		{source.Ref{Branch: "main", Tag: "v1"}, source.ReasonInvalidRequest, "only one"},
	} {
		s.req.Ref = c.ref
		s.wantError(c.reason, c.text)
	}
	s.req.Policy.Mode, s.req.Ref = trust.ModeTag, source.Ref{}
	s.wantError(source.ReasonInvalidRequest, "ref.tag")
	s.req.Ref.Tag = "v1"
	s.wantConf("one")
}

func TestSourcesThatShareAURLShareAFetch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	s.req.NotBefore = time.Now()
	var sources sync.WaitGroup
	for range 8 {
		sources.Go(func() {
			result, err := s.store.Resolve(t.Context(), s.req)
			if err != nil {
				t.Error(err)
				return
			}
			result.Snapshot.Close()
		})
	}
	sources.Wait()
	wantRequests := func(want int) {
		t.Helper()
		if got := s.remote.Requests(); got != want {
			t.Fatalf("%d requests so far, want %d", got, want)
		}
	}
	wantRequests(2) // the refs and a pack
	s.req.NotBefore = time.Now()
	s.wantConf("one")
	wantRequests(3) // the refs alone
	s.req.Credentials = map[string][]byte{"bearerToken": []byte("another")}
	s.wantConf("one")
	wantRequests(4)
	s.publish("two")
	s.wantConf("one")
	s.req.NotBefore = time.Time{}
	s.wantConf("two")
}

func TestPullRequestsAreFetchedOnlyAsNeeded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.restart(source.Options{MaxBytes: 256 << 10})
	base := s.publish("one")
	s.req.Anchor = base
	s.Write("bulk", noise(300<<10))
	s.Commit(nil, "A stranger's pull request")
	s.Push(s.remote, "HEAD:refs/pull/9/head")
	s.Git("reset", "-q", "--hard", base)
	s.wantConf("one")
	if got := s.remote.Requests(); got != 2 {
		t.Errorf("a trusted tip took %d requests, want 2", got)
	}

	for n := 1; n <= 3; n++ {
		s.Write("conf", fmt.Sprint("pull ", n))
		s.Commit(s.ana, "Work")
		s.Push(s.remote, fmt.Sprintf("HEAD:refs/pull/%d/head", n))
		s.Git("commit", "-q", "--amend", "-m", fmt.Sprintf("Work (#%d)", n))
	}
	s.Push(s.remote)
	s.wantConf("pull 3")
	if got := s.remote.Requests(); got != 2+4 {
		t.Errorf("three squashes took %d requests, want 4", got-2)
	}

	// The oversized pull request neither hides the refusal nor blocks the way out.
	s.Write("conf", "web")
	web := s.Commit(nil, "Edit on the web")
	s.Push(s.remote)
	s.Commit(s.ana, "Approve\n\nNodeseal-Accept: "+web)
	s.Push(s.remote, "HEAD:refs/pull/10/head")
	s.wantConf("web")
	before := s.remote.Requests()
	s.wantConf("web")
	if got := s.remote.Requests() - before; got != 1 {
		t.Errorf("the next poll took %d requests, want 1", got)
	}
}

// noise returns text that compresses to about size bytes.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func (s *site) cacheFiles() []string {
	s.t.Helper()
	files, err := filepath.Glob(filepath.Join(s.dir, "*", "*"))
	if err != nil {
		s.t.Fatal(err)
	}
	return files
}

func TestOversizedHistory(t *testing.T) {
	t.Parallel()
	for name, grow := range map[string]func(*site){
		"a big pack": func(s *site) {
			for i := range 8 {
				s.Write(fmt.Sprint("bulk", i), noise(40<<10))
			}
		},
		"a big file in a small pack": func(s *site) { s.Write("bulk", strings.Repeat("0", 1<<20)) },
		"too many objects": func(s *site) {
			for i := range 1100 {
				s.Write(fmt.Sprint("bulk", i), fmt.Sprint(i))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.restart(source.Options{MaxBytes: 256 << 10})
			small := s.publish("one")
			held := s.wantConf("one").Snapshot
			grow(s)
			s.publish("two")
			s.wantError(source.ReasonTooLarge, "--max-history-size")
			if files := s.cacheFiles(); len(files) != 1 {
				t.Errorf("the cache holds %v, want the first pack alone", files)
			}
			before := s.remote.Requests()
			s.wantError(source.ReasonTooLarge, "--max-history-size")
			if got := s.remote.Requests() - before; got != 1 {
				t.Errorf("the next poll took %d requests; it should not download again", got)
			}
			if data, err := fs.ReadFile(held, "conf"); string(data) != "one" {
				t.Errorf("the earlier snapshot reads %q, %v", data, err)
			}
			s.Push(s.remote, small+":refs/heads/main")
			s.wantConf("one")
		})
	}
}

func TestAFullCacheIsReplacedWhileItsSnapshotsLive(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.restart(source.Options{MaxBytes: 256 << 10})
	base := s.publish("one")
	var results []*source.Result
	var contents []string
	for range 6 { // force-pushes, each of which fits
		s.Git("reset", "-q", "--hard", base)
		contents = append(contents, noise(60<<10))
		s.publish(contents[len(contents)-1])
		results = append(results, s.resolve())
	}
	for i, result := range results {
		if data, err := fs.ReadFile(result.Snapshot, "conf"); string(data) != contents[i] {
			t.Errorf("snapshot %d changed: %v", i, err)
		}
	}
	s.store.Retain([]string{s.req.URL})
	for _, result := range results {
		result.Snapshot.Close()
	}
	if files := s.cacheFiles(); len(files) != 2 {
		t.Errorf("the cache holds %v, want the last two packs", files)
	}
	s.store.Retain(nil)
	if files := s.cacheFiles(); len(files) != 0 {
		t.Errorf("Retain left %v", files)
	}
}

func TestADamagedCacheIsFetchedAfresh(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string, data []byte) error{
		"cut short": func(path string, data []byte) error { return os.Truncate(path, int64(len(data)/2)) },
		"zeroed":    func(path string, data []byte) error { return os.WriteFile(path, make([]byte, len(data)), 0o600) },
		"one bit": func(path string, data []byte) error {
			data[len(data)/2] ^= 1
			return os.WriteFile(path, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			content := noise(64 << 10)
			s.publish(content)
			snapshot := s.resolve().Snapshot
			path := s.cacheFiles()[0]
			data, err := os.ReadFile(path)
			if err := errors.Join(err, damage(path, data)); err != nil {
				t.Fatal(err)
			}
			if _, err := fs.ReadFile(snapshot, "conf"); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("reading a damaged file: %v", err)
			}
			s.wantConf(content)

			if err := os.RemoveAll(s.dir); err != nil {
				t.Fatal(err)
			}
			s.publish("two")
			s.wantConf("two")
		})
	}
}

func TestNewStoreDeletesOldCachesAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	s.wantConf("one")
	other := filepath.Join(s.dir, "git-notes", "todo")
	if err := errors.Join(os.Mkdir(filepath.Dir(other), 0o700), os.WriteFile(other, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	s.restart(source.Options{})
	if files := s.cacheFiles(); len(files) != 1 || files[0] != other {
		t.Errorf("the folder holds %v, want only %s", files, other)
	}
}

func TestSHA256RepositoriesAreNotSupported(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Repo, s.remote = gittest.NewRepo(t, "--object-format=sha256"), gittest.NewRemote(t, "--object-format=sha256")
	s.req.URL = s.remote.URL
	s.publish("one")
	s.wantError(source.ReasonUnsupported, "SHA-256 repositories are not supported")
}
