package forge_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
	"github.com/nodeseal/nodeseal/test/forge"
)

// fleet is a team's clone, their project, and a store that follows it as the controller does.
type fleet struct {
	*gittest.Repo
	*forge.Project
	t     *testing.T
	store *source.Store
	req   source.Request
}

// propose pushes a branch from main as it was last fetched, and opens a pull request.
func (f *fleet) propose(branch string, work func()) int {
	f.t.Helper()
	f.Git("checkout", "-q", "-b", branch, "origin/main")
	work()
	f.Git("push", "-q", "origin", branch)
	return f.OpenPull(branch)
}

func (f *fleet) setLine(s *gittest.Signer, line, with string) {
	f.t.Helper()
	f.Write("conf", strings.Replace(f.Git("show", "HEAD:conf")+"\n", line+"\n", with+"\n", 1))
	f.Commit(s, "Set "+with)
}

// poll moves the anchor to what is deployed, and returns the verdict and the deployed file.
func (f *fleet) poll() (trust.Verdict, string) {
	f.t.Helper()
	result, err := f.store.Resolve(f.t.Context(), f.req)
	if err != nil || result.Snapshot == nil {
		f.t.Fatalf("Resolve = %+v, %v", result, err)
	}
	defer result.Snapshot.Close()
	conf, err := fs.ReadFile(result.Snapshot, "conf")
	if err != nil {
		f.t.Fatal(err)
	}
	f.req.Anchor = result.Verdict.Deploy
	return result.Verdict, strings.Join(strings.Fields(string(conf)), " ")
}

func (f *fleet) wantDeployed(way trust.Way, want string) {
	f.t.Helper()
	v, conf := f.poll()
	if v.Refusal != nil || conf != want || len(v.Commits) == 0 || v.Commits[len(v.Commits)-1].Passes != way {
		f.t.Fatalf("deployed %q, want %q by way of %s: %v\n%+v", conf, want, way, v.Refusal, v.Commits)
	}
}

func (f *fleet) wantRefused(reason trust.Reason) trust.Refusal {
	f.t.Helper()
	before := f.req.Anchor
	v, _ := f.poll()
	if v.Refusal == nil || v.Refusal.Reason != reason || v.Deploy != before {
		f.t.Fatalf("verdict = %+v (%v), want %s and no change", v, v.Refusal, reason)
	}
	f.Git("fetch", "-q")
	return *v.Refusal
}

func TestATeamOnGitea(t *testing.T) {
	gitea := forge.Start(t)
	ana, ben := gittest.NewPGPSigner(t, "ana"), gittest.NewSSHSigner(t, "ben")
	keys, err := trust.ParseKeys(gittest.Keys(ana, ben))
	if err != nil {
		t.Fatal(err)
	}
	f := &fleet{Repo: gittest.NewRepo(t), Project: gitea.NewProject("fleet"), t: t}
	if f.store, err = source.NewStore(t.TempDir(), source.Options{}); err != nil {
		t.Fatal(err)
	}
	defer f.store.Retain(nil)
	f.req = source.Request{URL: f.URL, Policy: trust.Policy{Keys: keys}}
	f.Write("conf", "a\nb\nc\nd\ne\nf\ng\n")
	root := f.Commit(ana, "Start")
	f.Git("remote", "add", "origin", f.PushURL)
	f.Git("push", "-q", "origin", "main")

	var failure *source.Error
	if _, err := f.store.Resolve(t.Context(), f.req); !errors.As(err, &failure) || failure.Reason != source.ReasonAuthenticationFailed {
		t.Fatalf("with no credentials: %v", err)
	}
	f.req.Credentials = map[string][]byte{"username": []byte(forge.User), "password": []byte(forge.Password)}
	f.wantDeployed(trust.WaySigned, "a b c d e f g")

	// Three pull requests from one commit edit one file: merged, squashed, and merged after "Update branch".
	merged := f.propose("a", func() { f.setLine(ana, "a", "A") })
	squashed := f.propose("c", func() { f.setLine(ben, "c", "x"); f.setLine(ana, "x", "C") })
	updated := f.propose("e", func() { f.setLine(ben, "e", "E") })
	f.Merge(merged, "merge")
	f.wantDeployed(trust.WayExactMerge, "A b c d e f g")
	f.Merge(squashed, "squash")
	f.wantDeployed(trust.WayExactSquash, "A b C d e f g")
	gitea.Call(http.MethodPost, fmt.Sprintf("%s/pulls/%d/update", f.API, updated), nil, nil)
	f.Merge(updated, "merge")
	f.wantDeployed(trust.WayExactMerge, "A b C d E f g")

	// From here on over SSH, with a deploy key.
	deploy := gittest.NewSSHSigner(t, "deploy")
	gitea.Call(http.MethodPost, f.API+"/keys", map[string]any{"title": "nodeseal", "key": string(deploy.Public), "read_only": true}, nil)
	identity, err := os.ReadFile(deploy.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	f.req.URL, f.req.Credentials = f.SSHURL, map[string][]byte{"identity": identity, "known_hosts": gitea.KnownHosts}

	// A web edit carries Gitea's signature, which is nobody's. A pull request recovers it.
	gitea.Call(http.MethodPut, f.API+"/contents/conf", map[string]any{"sha": f.blob("conf"), "content": []byte("A\nb\nC\nd\nE\nf\nG\n")}, nil)
	refusal := f.wantRefused(trust.ReasonUnknownKey)
	if !strings.Contains(refusal.Cause, gitea.Key.Fingerprint) {
		t.Errorf("the cause does not name Gitea's key: %v", refusal)
	}
	recovery := f.propose("accept", func() { f.Commit(ben, "Approve\n\n"+trust.AcceptTrailer+": "+refusal.Commit) })
	f.wantDeployed(trust.WayAccepted, "A b C d E f G")
	f.Merge(recovery, "merge")
	f.wantDeployed(trust.WayExactMerge, "A b C d E f G")

	// With a threshold of two, a reviewer adds an empty commit to the pull request.
	f.req.Policy.Threshold = 2
	f.Git("fetch", "-q")
	behind := f.propose("d", func() { f.setLine(ana, "d", "D") })
	f.Merge(f.propose("b", func() { f.Write("other", "x"); f.Commit(ana, "Add a file"); f.Commit(ben, "Approve") }), "squash")
	f.wantDeployed(trust.WayExactSquash, "A b C d E f G")
	f.Merge(behind, "merge")
	f.wantRefused(trust.ReasonNotApproved)
	f.Merge(f.propose("second", func() { f.Commit(ben, "Approve") }), "merge")
	f.wantDeployed(trust.WayExactMerge, "A b C D E f G")

	// An empty cache and the first commit as the anchor give the same verdict.
	f.store.Retain(nil)
	f.req.Anchor, f.req.Policy.Threshold = root, 1
	f.wantDeployed(trust.WayExactMerge, "A b C D E f G")

	// A rebase merge makes new commits, which no person has signed.
	f.Merge(f.propose("f", func() { f.setLine(ana, "f", "F") }), "rebase")
	f.wantRefused(trust.ReasonUnsigned)
}

// blob returns the id of a file on the server's main.
func (f *fleet) blob(name string) string {
	f.t.Helper()
	f.Git("fetch", "-q")
	return f.Git("rev-parse", "origin/main:"+name)
}
