// Package forge runs forges on loopback for tests: a real Gitea, and stand-ins for GitHub and GitLab.
package forge

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

// The one account, which is an administrator.
const (
	User     = "team"
	Password = "loopback-only"
)

// Gitea is a running server. Like a public forge, it signs the commits that it makes.
type Gitea struct {
	URL        string // http://127.0.0.1:port
	SSHURL     string // ssh://git@127.0.0.1:port
	KnownHosts []byte
	// Key signs its merges and web edits.
	Key *gittest.Signer

	t       testing.TB
	dir     string
	options Options
}

// Options put Gitea into a network namespace that the test made. The zero value is this one's loopback.
type Options struct {
	// Host is the address to listen on. With one, webhooks may go to private addresses.
	Host string
	// Command returns a command that runs a program, args[0], where Host is. Its Dir is set and its Env added to.
	Command func(args ...string) *exec.Cmd
	// Transport reaches Host.
	Transport http.RoundTripper
}

const settings = `RUN_USER = %[1]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = %[2]s
[server]
HTTP_ADDR = %[7]s
HTTP_PORT = %[3]d
ROOT_URL = http://%[7]s:%[3]d/
LOCAL_ROOT_URL = http://%[7]s:%[3]d/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = %[7]s
SSH_PORT = %[4]d
SSH_ROOT_PATH = %[2]s/ssh
SSH_SERVER_HOST_KEYS = %[5]s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[repository.signing]
SIGNING_FORMAT = ssh
SIGNING_KEY = %[6]s.pub
SIGNING_NAME = Gitea
SIGNING_EMAIL = gitea@example.com
CRUD_ACTIONS = always
MERGES = always
[webhook]
ALLOWED_HOST_LIST = %[8]s
DELIVER_TIMEOUT = 60
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`

// Start runs Gitea until the test ends, and skips the test if there is none on the PATH or in $NODESEAL_TOOLS/bin.
func Start(t testing.TB) *Gitea {
	t.Helper()
	return StartWith(t, Options{})
}

// StartWith is Start in another place than loopback.
func StartWith(t testing.TB, o Options) *Gitea {
	t.Helper()
	program, err := exec.LookPath("gitea")
	if tools := os.Getenv("NODESEAL_TOOLS"); err != nil && tools != "" {
		program, err = exec.LookPath(filepath.Join(tools, "bin", "gitea"))
	}
	if err != nil {
		t.Skip("no gitea on the PATH or in $NODESEAL_TOOLS/bin; `go run ./test/tools gitea` installs one")
	}
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	web, ssh := freePorts(t)
	host := gittest.NewSSHSigner(t, "host")
	address, hooks := cmp.Or(o.Host, "127.0.0.1"), "loopback"
	if o.Host != "" {
		hooks = "private"
	}
	g := &Gitea{
		t: t, options: o, dir: t.TempDir(), Key: gittest.NewSSHSigner(t, "gitea"),
		URL: fmt.Sprint("http://", address, ":", web), SSHURL: fmt.Sprint("ssh://git@", address, ":", ssh),
		KnownHosts: fmt.Appendf(nil, "[%s]:%d %s", address, ssh, host.Public),
	}
	if err := os.WriteFile(filepath.Join(g.dir, "app.ini"), fmt.Appendf(nil, settings, me.Username, g.dir, web, ssh, host.KeyFile, g.Key.KeyFile, address, hooks), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--admin", "--username", User, "--password", Password, "--email", User + "@example.com", "--must-change-password=false"},
	} {
		if out, err := g.command(program, args...).CombinedOutput(); err != nil {
			t.Fatalf("gitea %s: %v\n%s", args[0], err, out)
		}
	}
	g.serve(program)
	return g
}

func freePorts(t testing.TB) (int, int) {
	var ports [2]int
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		ports[i] = l.Addr().(*net.TCPAddr).Port
	}
	return ports[0], ports[1]
}

func (g *Gitea) command(program string, args ...string) *exec.Cmd {
	args = append([]string{program, "--config", filepath.Join(g.dir, "app.ini"), "--work-path", g.dir}, args...)
	cmd := exec.Command(program, args[1:]...)
	if g.options.Command != nil {
		cmd = g.options.Command(args...)
	}
	cmd.Dir = g.dir
	// A git that was installed with Gitea comes first.
	cmd.Env = append(cmd.Env, "HOME="+g.dir, "PATH="+filepath.Dir(program)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return cmd
}

func (g *Gitea) serve(program string) {
	var log bytes.Buffer
	server := g.command(program, "web")
	server.Stdout, server.Stderr, server.WaitDelay = &log, &log, 10*time.Second
	if err := server.Start(); err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt)
		force := time.AfterFunc(30*time.Second, func() { _ = server.Process.Kill() })
		defer force.Stop()
		if _ = server.Wait(); g.t.Failed() {
			g.t.Logf("Gitea's log:\n%s", &log)
		}
	})
	g.Wait("Gitea to start", func() error { return g.Try(http.MethodGet, "/user", nil, nil) })
}

// Wait calls try until it succeeds, and ends the test if it never does.
func (g *Gitea) Wait(what string, try func() error) {
	g.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("wait for %s: %v", what, err)
		}
	}
}

// Try calls the API, below /api/v1, with a JSON body, and decodes the answer into result unless that is nil.
func (g *Gitea) Try(method, path string, body, result any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+"/api/v1"+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.SetBasicAuth(User, Password)
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Transport: g.options.Transport}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if data, err = io.ReadAll(resp.Body); err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, data)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(data, result)
}

// Call is Try for a call that must succeed.
func (g *Gitea) Call(method, path string, body, result any) {
	g.t.Helper()
	if err := g.Try(method, path, body, result); err != nil {
		g.t.Fatal(err)
	}
}

// Project is a private repository on a Gitea.
type Project struct {
	URL     string // without credentials
	PushURL string // with them
	SSHURL  string
	API     string // its path in the API

	gitea *Gitea
}

// NewProject makes an empty repository whose default branch is main.
func (g *Gitea) NewProject(name string) *Project {
	g.t.Helper()
	g.Call(http.MethodPost, "/user/repos", map[string]any{"name": name, "private": true, "default_branch": "main"}, nil)
	path := "/" + User + "/" + name
	return &Project{
		gitea: g, API: "/repos" + path, URL: g.URL + path + ".git", SSHURL: g.SSHURL + path + ".git",
		PushURL: strings.Replace(g.URL, "//", "//"+User+":"+Password+"@", 1) + path + ".git",
	}
}

// OpenPull opens a pull request from branch into main and returns its number.
func (p *Project) OpenPull(branch string) int {
	p.gitea.t.Helper()
	var pull struct{ Number int }
	p.gitea.Wait("the branch "+branch, func() error {
		return p.gitea.Try(http.MethodPost, p.API+"/pulls", map[string]string{"head": branch, "base": "main", "title": "Merge " + branch}, &pull)
	})
	return pull.Number
}

// Merge presses the merge button, with the style "merge", "squash" or "rebase", once Gitea offers it.
func (p *Project) Merge(number int, style string) {
	p.gitea.t.Helper()
	p.gitea.Wait("the merge button", func() error {
		return p.gitea.Try(http.MethodPost, fmt.Sprintf("%s/pulls/%d/merge", p.API, number), map[string]any{"Do": style, "delete_branch_after_merge": true}, nil)
	})
}

// Token returns a new access token with the least scope that sets a commit status.
func (g *Gitea) Token() string {
	g.t.Helper()
	var token struct{ SHA1 string }
	g.Call(http.MethodPost, "/users/"+User+"/tokens", map[string]any{"name": rand.Text(), "scopes": []string{"write:repository"}}, &token)
	return token.SHA1
}

// AddHook has every push announced at url.
func (p *Project) AddHook(url, secret string) {
	p.gitea.t.Helper()
	p.gitea.Call(http.MethodPost, p.API+"/hooks", map[string]any{
		"type": "gitea", "active": true, "events": []string{"push"},
		"config": map[string]string{"url": url, "content_type": "json", "secret": secret},
	}, nil)
}

// Status returns the state that a commit shows in one context, such as "success", and its description. With none, both are empty.
func (p *Project) Status(commit, context string) (state, description string) {
	p.gitea.t.Helper()
	var combined struct {
		Statuses []struct{ Context, Status, Description string }
	}
	p.gitea.Call(http.MethodGet, p.API+"/commits/"+commit+"/status", nil, &combined)
	for _, s := range combined.Statuses {
		if s.Context == context {
			return s.Status, s.Description
		}
	}
	return "", ""
}
