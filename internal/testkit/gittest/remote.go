package gittest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/demo/gitserver"
)

// Remote is a bare repository behind a smart-HTTP server. Repo.Push writes to it directly.
type Remote struct {
	URL string
	Dir string

	git      http.Handler
	stopped  atomic.Bool
	requests atomic.Int64
}

// NewRemote serves an empty repository on loopback until the test ends; initArgs go to git init.
func NewRemote(t testing.TB, initArgs ...string) *Remote {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return NewRemoteOn(t, l, initArgs...)
}

// NewRemoteOn is NewRemote on the caller's listener, which it closes when the test ends.
func NewRemoteOn(t testing.TB, l net.Listener, initArgs ...string) *Remote {
	t.Helper()
	root := &Repo{t: t, Dir: t.TempDir()}
	root.Git(append([]string{"init", "-q", "--bare", "--template=", "-b", "main", "fleet.git"}, initArgs...)...)
	git, err := gitserver.Handler(root.Dir)
	if err != nil {
		t.Fatal(err)
	}
	r := &Remote{URL: "http://" + l.Addr().String() + "/fleet.git", Dir: filepath.Join(root.Dir, "fleet.git"), git: git}
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: r}}
	server.Start()
	t.Cleanup(server.Close)
	return r
}

// ServeHTTP serves the repository at /fleet.git, so that a test can put a server of its own in front.
func (r *Remote) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.requests.Add(1)
	if r.stopped.Load() {
		panic(http.ErrAbortHandler)
	}
	r.git.ServeHTTP(w, req)
}

// Stop makes the server hang up on every request. It keeps its port, which another test might take.
func (r *Remote) Stop() { r.stopped.Store(true) }

// Start undoes Stop.
func (r *Remote) Start() { r.stopped.Store(false) }

// Requests returns the number of HTTP requests so far.
func (r *Remote) Requests() int { return int(r.requests.Load()) }
