package forge

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

// A StandIn knows one repository and one token.
const (
	Repository   = "team/fleet"
	StandInToken = "token-for-loopback-only"
)

// Status is a commit status that a StandIn has accepted.
type Status struct {
	Commit, Context, State, Description string
	// Ref and Pipeline are GitLab's.
	Ref      string
	Pipeline int
}

// StandIn serves the commit status API of GitHub or GitLab as their documentation describes it.
type StandIn struct {
	// API is the root of the API.
	API string

	mu       sync.Mutex
	statuses []Status
	requests int
	trouble  http.HandlerFunc
	gone     []string
	// pipeline is the newest of every commit.
	pipeline int
}

type statusBody struct {
	State, Description, Context, Name, Ref string
	Pipeline                               int `json:"pipeline_id"`
}

// NewGitHub stands in for GitHub Enterprise Server, whose API differs from github.com's only in its root.
func NewGitHub(t testing.TB) *StandIn {
	s := &StandIn{}
	s.serve(t, "/api/v3", "/repos/{owner}/{repo}/statuses/{sha}", s.github)
	return s
}

// NewGitLab stands in for GitLab, with the state machine of its commit statuses.
func NewGitLab(t testing.TB) *StandIn {
	s := &StandIn{pipeline: 1}
	s.serve(t, "/api/v4", "/projects/{id}/statuses/{sha}", s.gitlab)
	return s
}

func (s *StandIn) serve(t testing.TB, root, route string, create func(*http.Request, statusBody) (int, string)) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+root+route, func(w http.ResponseWriter, req *http.Request) {
		s.mu.Lock()
		s.requests++
		trouble := s.trouble
		s.mu.Unlock()
		var body statusBody
		err := json.NewDecoder(req.Body).Decode(&body)
		switch {
		case trouble != nil:
			trouble(w, req)
		case err != nil || req.Header.Get("Content-Type") != "application/json":
			http.Error(w, `{"message":"Problems parsing JSON"}`, http.StatusBadRequest)
		default:
			s.mu.Lock()
			defer s.mu.Unlock()
			code, answer := create(req, body)
			http.Error(w, answer, code)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.API = server.URL + root
}

func (s *StandIn) github(req *http.Request, body statusBody) (int, string) {
	commit := req.PathValue("sha")
	invalid := func(why string) (int, string) {
		return http.StatusUnprocessableEntity, fmt.Sprintf(`{"message":"Validation Failed","errors":[{"resource":"Status","code":"custom","message":%q}]}`, why)
	}
	switch {
	case req.Header.Get("Authorization") != "Bearer "+StandInToken:
		return http.StatusUnauthorized, `{"message":"Bad credentials"}`
	case req.PathValue("owner")+"/"+req.PathValue("repo") != Repository:
		return http.StatusNotFound, `{"message":"Not Found"}`
	case slices.Contains(s.gone, commit):
		return http.StatusUnprocessableEntity, `{"message":"No commit found for SHA: ` + commit + `"}`
	case !slices.Contains([]string{"error", "failure", "pending", "success"}, body.State):
		return invalid("state is not included in the list")
	case utf8.RuneCountInString(body.Description) > 140:
		return invalid("description is too long (maximum is 140 characters)")
	case strings.ContainsFunc(body.Description, func(c rune) bool { return utf8.RuneLen(c) == 4 }):
		return invalid("description doesn't accept 4-byte Unicode")
	case len(s.of(commit, body.Context)) >= 1000:
		return invalid("This SHA and context has reached the maximum number of statuses.")
	}
	s.statuses = append(s.statuses, Status{Commit: commit, Context: body.Context, State: body.State, Description: body.Description})
	return http.StatusCreated, fmt.Sprintf(`{"id":%d,"state":%q}`, len(s.statuses), body.State)
}

func (s *StandIn) gitlab(req *http.Request, body statusBody) (int, string) {
	status := Status{req.PathValue("sha"), body.Name, body.State, body.Description, body.Ref, s.pipeline}
	if body.Pipeline != 0 {
		status.Pipeline = body.Pipeline
	}
	var before string
	for _, earlier := range s.of(status.Commit, status.Context) {
		if earlier.Pipeline == status.Pipeline {
			before = earlier.State
		}
	}
	event := map[string]string{"pending": "enqueue", "running": "run"}[body.State]
	switch {
	case req.Header.Get("Authorization") != "Bearer "+StandInToken && req.Header.Get("Private-Token") != StandInToken:
		return http.StatusUnauthorized, `{"message":"401 Unauthorized"}`
	case req.PathValue("id") != Repository:
		return http.StatusNotFound, `{"message":"404 Project Not Found"}`
	case slices.Contains(s.gone, status.Commit):
		return http.StatusNotFound, `{"message":"404 Commit Not Found"}`
	case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled"}, body.State):
		return http.StatusBadRequest, `{"error":"state does not have a valid value"}`
	case utf8.RuneCountInString(body.Description) > 255:
		return http.StatusBadRequest, `{"message":{"description":["is too long (maximum is 255 characters)"]}}`
	case event != "" && (before == "running" || before == body.State):
		return http.StatusBadRequest, fmt.Sprintf(`{"message":"Cannot transition status via :%s from :%s"}`, event, before)
	}
	s.statuses = append(s.statuses, status)
	return http.StatusCreated, fmt.Sprintf(`{"id":%d,"status":%q,"pipeline_id":%d}`, len(s.statuses), body.State, status.Pipeline)
}

func (s *StandIn) of(commit, context string) []Status {
	return slices.DeleteFunc(slices.Clone(s.statuses), func(st Status) bool { return st.Commit != commit || st.Context != context })
}

// Statuses returns what a commit was given in one context, oldest first.
func (s *StandIn) Statuses(commit, context string) []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.of(commit, context)
}

// Status returns the state that a commit shows in one context, and its description.
func (s *StandIn) Status(commit, context string) (state, description string) {
	all := append([]Status{{}}, s.Statuses(commit, context)...)
	return all[len(all)-1].State, all[len(all)-1].Description
}

// Requests counts the requests so far, accepted or not.
func (s *StandIn) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Fail has trouble answer every request, until it is called with nil.
func (s *StandIn) Fail(trouble http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = trouble
}

// Forget drops a commit, as garbage collection does after a force-push.
func (s *StandIn) Forget(commit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gone = append(s.gone, commit)
}

// NewPipeline gives every commit a newer pipeline, as a schedule does on GitLab.
func (s *StandIn) NewPipeline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipeline++
}

// Answer is a fixed answer. Its headers come as names and values in turn.
func Answer(code int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		http.Error(w, body, code)
	}
}

// Quota is an answer that says that no request is left for a while, by a clock that is a day behind.
// The prefix of the headers is "X-RateLimit-" on GitHub and "RateLimit-" on GitLab.
func Quota(code int, body, prefix string, wait time.Duration) http.HandlerFunc {
	now := time.Now().Add(-24 * time.Hour)
	return Answer(code, body, "Date", now.UTC().Format(http.TimeFormat), prefix+"Remaining", "0", prefix+"Reset", strconv.FormatInt(now.Add(wait).Unix(), 10))
}

// Host serves a repository under the path that a StandIn knows, and returns its URL.
func Host(t testing.TB, remote *gittest.Remote) string {
	owner, _, _ := strings.Cut(Repository, "/")
	server := httptest.NewServer(http.StripPrefix("/"+owner, remote))
	t.Cleanup(server.Close)
	return server.URL + "/" + Repository + ".git"
}
