package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/internal/cli/scaffold"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

// initAs runs nodeseal init in a repository whose git signs as signer.
func initAs(t *testing.T, repo *gittest.Repo, signer *gittest.Signer, args ...string) {
	t.Helper()
	cmd := exec.Command("nodeseal", append([]string{"init"}, args...)...)
	cmd.Dir, cmd.Env = repo.Dir, repo.As(signer).Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("nodeseal init: %v\n%s", err, out)
	}
}

func TestInitTakesAnOpenPGPKey(t *testing.T) {
	t.Parallel()
	repo, ben := gittest.NewRepo(t), gittest.NewPGPSigner(t, "ben")
	initAs(t, repo, ben)
	repo.Commit(ben, "Start")
	if out, err := exec.Command("nodeseal", "verify", "--repo", repo.Dir, "--keys", filepath.Join(repo.Dir, scaffold.KeysDir)).CombinedOutput(); err != nil {
		t.Fatalf("nodeseal verify: %v\n%s", err, out)
	}
}

// thread is the comments of pull request 7, served as GitHub's issue comments and GitLab's notes.
type thread struct {
	mu       sync.Mutex
	bodies   []string
	readOnly bool
}

func (th *thread) serve(t *testing.T) string {
	list := func(w http.ResponseWriter, _ *http.Request) {
		// A person has quoted a plan, and theirs must not be the comment that is replaced.
		fmt.Fprint(w, `[{"id":1,"body":"<!-- nodeseal-plan -->","user":{"type":"User"},"author":{"id":8}}`)
		for _, body := range th.bodies {
			text, _ := json.Marshal(body)
			fmt.Fprintf(w, `,{"id":2,"body":%s,"user":{"type":"Bot"},"author":{"id":9}}`, text)
		}
		fmt.Fprint(w, "]")
	}
	write := func(w http.ResponseWriter, r *http.Request) {
		var comment struct{ Body string }
		switch err := json.NewDecoder(r.Body).Decode(&comment); {
		case err != nil || th.readOnly:
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodPost:
			th.bodies = append(th.bodies, comment.Body)
		default:
			th.bodies[0] = comment.Body
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /repos/ops/nodes/issues/7/comments", list)
	mux.HandleFunc("POST /repos/ops/nodes/issues/7/comments", write)
	mux.HandleFunc("PATCH /repos/ops/nodes/issues/comments/2", write)
	mux.HandleFunc("GET /user", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id":9}`) })
	mux.HandleFunc("GET /projects/3/merge_requests/7/notes", list)
	mux.HandleFunc("POST /projects/3/merge_requests/7/notes", write)
	mux.HandleFunc("PUT /projects/3/merge_requests/7/notes/2", write)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		th.mu.Lock()
		defer th.mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer t0ken" && r.Header.Get("Private-Token") != "t0ken" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (th *thread) text() string {
	th.mu.Lock()
	defer th.mu.Unlock()
	return fmt.Sprint(len(th.bodies), " comments: ", th.bodies)
}

// jobScript returns the step of a CI file that verifies and plans.
func jobScript(t *testing.T, file string) string {
	var ci struct {
		Jobs struct {
			Review struct{ Steps []struct{ Run string } }
		}
		Nodeseal struct{ Script []string }
	}
	data, err := os.ReadFile(file)
	if err == nil {
		err = yaml.Unmarshal(data, &ci)
	}
	if err != nil {
		t.Fatal(err)
	}
	if steps := ci.Jobs.Review.Steps; len(steps) > 0 {
		return steps[len(steps)-1].Run
	}
	return ci.Nodeseal.Script[0]
}

// runJob runs a CI job's script in a fresh clone of a branch.
func runJob(t *testing.T, script string, repo *gittest.Repo, branch string, env ...string) (string, error) {
	job := exec.Command("bash", "-eo", "pipefail", "-c", `git clone -q -b "$1" "$0" . && git update-ref -d refs/remotes/origin/main; `+script, repo.Dir, branch)
	job.Dir = t.TempDir()
	job.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + job.Dir, "TMPDIR=" + t.TempDir(), "THRESHOLD=1", "GITHUB_STEP_SUMMARY=" + filepath.Join(t.TempDir(), "summary"),
	}, env...)
	out, err := job.CombinedOutput()
	return string(out), err
}

func needJobPrograms(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
}

func TestTheCIJobJudgesAMergeQueueAsAClusterWould(t *testing.T) {
	t.Parallel()
	needJobPrograms(t)
	repo, ana, eve := gittest.NewRepo(t), gittest.NewSSHSigner(t, "ana"), gittest.NewSSHSigner(t, "eve")
	initAs(t, repo, ana, "--ci", "github", "--cluster", "prod")
	repo.Write(scaffold.KeysDir+"/eve.sshpub", string(eve.Public))
	repo.Commit(ana, "Start")
	file := filepath.Join(repo.Dir, scaffold.CIFiles["github"])
	if text, _ := os.ReadFile(file); !strings.Contains(string(text), "\non: [pull_request, merge_group]\n") {
		t.Errorf("a merge queue does not start this job:\n%s", text)
	}
	repo.Git("branch", "queue")
	api := new(thread).serve(t)
	enqueue := func(number string, signer *gittest.Signer, change func()) (string, error) {
		repo.Git("switch", "-q", "--detach", "main")
		change()
		repo.Git("update-ref", "refs/pull/"+number+"/head", repo.Commit(signer, "Change"))
		repo.Git("switch", "-q", "queue")
		repo.Git("merge", "-q", "--squash", "refs/pull/"+number+"/head")
		repo.Commit(nil, "Change (#"+number+")")
		return runJob(t, jobScript(t, file), repo, "queue", "TARGET=refs/heads/main", "NUMBER=", "GITHUB_API_URL="+api)
	}

	out, err := enqueue("7", ana, func() { repo.Git("mv", scaffold.KeysDir+"/eve.sshpub", scaffold.KeysDir+"/eve.revoked") })
	if err != nil || strings.Contains(out, "could not be posted") {
		t.Fatalf("a signed change: %v\n%s", err, out)
	}
	if out, err := enqueue("8", eve, func() { repo.Write("notes", "text") }); err == nil || !strings.Contains(out, "KeyRevoked") {
		t.Errorf("a change whose key is revoked ahead of it in the queue: %v\n%s", err, out)
	}
}

func TestTheCIJobVerifiesWithTheTargetsKeysAndKeepsOneComment(t *testing.T) {
	needJobPrograms(t)
	for ci, file := range scaffold.CIFiles {
		t.Run(ci, func(t *testing.T) {
			t.Parallel()
			repo, ana, eve := gittest.NewRepo(t), gittest.NewSSHSigner(t, "ana"), gittest.NewSSHSigner(t, "eve")
			initAs(t, repo, ana, "--ci", ci, "--cluster", "prod")
			repo.Commit(ana, "Start")
			script, comments := jobScript(t, filepath.Join(repo.Dir, file)), new(thread)
			api := comments.serve(t)
			repo.Git("switch", "-q", "-c", "change")
			propose := func(signer *gittest.Signer, text string) (string, error) {
				repo.Write("base/node.yaml", "apiVersion: nodeseal.io/v1alpha1\nkind: NodeConfigItem\nmetadata: {name: node}\nspec: {files: [{path: /etc/x, content: "+text+"}]}\n")
				repo.Commit(signer, "Change")
				return runJob(t, script, repo, "change",
					"TARGET=main", "NUMBER=7", "TOKEN=t0ken", "GITHUB_API_URL="+api, "GITHUB_REPOSITORY=ops/nodes",
					"CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main", "CI_MERGE_REQUEST_IID=7", "NODESEAL_TOKEN=t0ken", "CI_API_V4_URL="+api, "CI_MERGE_REQUEST_PROJECT_ID=3")
			}

			if out, err := propose(ana, "first-text"); err != nil || !strings.Contains(comments.text(), "+first-text") {
				t.Fatalf("a signed change: %v\n%s\n%s", err, out, comments.text())
			}

			repo.Write(scaffold.KeysDir+"/eve.sshpub", string(eve.Public))
			out, err := propose(eve, "second-text")
			if err == nil || !strings.Contains(out, "UnknownKey") {
				t.Errorf("a change that brings its own key: %v\n%s", err, out)
			}
			if got := comments.text(); !strings.HasPrefix(got, "1 comments") || !strings.Contains(got, "+second-text") {
				t.Errorf("after a second push there are %s", got)
			}

			repo.Git("reset", "-q", "--hard", "main")
			comments.mu.Lock()
			comments.readOnly = true
			comments.mu.Unlock()
			if out, err := propose(ana, "from-a-fork"); err != nil || !strings.Contains(out, "could not be posted") {
				t.Errorf("with a token that may not comment: %v\n%s", err, out)
			}
		})
	}
}
