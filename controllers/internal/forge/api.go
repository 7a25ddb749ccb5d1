package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Reasons of the condition Reported.
const (
	reasonUpToDate      = "UpToDate"
	reasonInvalidTarget = "InvalidTarget"
	reasonInvalidSecret = "InvalidSecret"
	reasonUnreachable   = "Unreachable"
	reasonRateLimited   = "RateLimited"
	reasonDenied        = "AuthenticationFailed"
	reasonNotFound      = "RepositoryNotFound"
	// reasonRejected is about one status, which is not tried again.
	reasonRejected = "Rejected"
)

const (
	requestTimeout = 15 * time.Second
	maxAnswer      = 64 << 10
	// maxHold keeps a nonsensical header from ending the reports for good.
	maxHold = 6 * time.Hour
)

// problem is why statuses do not reach the forge.
type problem struct{ reason, message string }

// states are each forge's words. Only GitLab and Gitea have one that is neither green nor red.
var states = map[v1alpha1.ForgeProvider]map[v1alpha1.CommitState]string{
	v1alpha1.GitHub: {v1alpha1.CommitPending: "pending", v1alpha1.CommitSuccess: "success", v1alpha1.CommitFailure: "failure", v1alpha1.CommitSuperseded: "error"},
	v1alpha1.GitLab: {v1alpha1.CommitPending: "running", v1alpha1.CommitSuccess: "success", v1alpha1.CommitFailure: "failed", v1alpha1.CommitSuperseded: "canceled"},
	v1alpha1.Gitea:  {v1alpha1.CommitPending: "pending", v1alpha1.CommitSuccess: "success", v1alpha1.CommitFailure: "failure", v1alpha1.CommitSuperseded: "warning"},
}

// api sets statuses at one target.
type api struct {
	target
	token string
	http  *http.Client
}

// newAPI trusts the private CAs, in PEM, beside the system's.
func newAPI(t target, token string, ca []byte) (*api, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	if len(ca) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("ca.crt holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return &api{t, token, &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: sameOrigin}}, nil
}

// sameOrigin follows a renamed repository, but takes the token to no other host, port or scheme.
// A redirect that turns the request into a GET would pass for a success.
func sameOrigin(req *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > 3 || req.Method != via[0].Method || req.URL.Scheme != first.Scheme || req.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// statusRequest is the body that all three forges take.
type statusRequest struct {
	State       string `json:"state"`
	Description string `json:"description"`
	Context     string `json:"context,omitempty"`
	// The rest is GitLab's.
	Name     string `json:"name,omitempty"`
	Ref      string `json:"ref,omitempty"`
	Pipeline int64  `json:"pipeline_id,omitempty"`
}

func (a *api) body(r v1alpha1.CommitReport, ref string, now time.Time) statusRequest {
	body := statusRequest{State: states[a.provider][r.State], Description: r.Description}
	if a.provider != v1alpha1.GitLab {
		body.Context = a.context
		return body
	}
	// Left to itself, GitLab picks the commit's newest pipeline on any branch, and a status in an older one runs for ever.
	if body.Name, body.Pipeline = a.context, r.Pipeline; r.Pipeline == 0 {
		body.Ref = ref
	}
	if r.State == v1alpha1.CommitPending { // it cannot be updated, so it says how old it is
		body.Description = now.UTC().Format("at 15:04 UTC: ") + body.Description
	}
	return body
}

// answer is the outcome of one request.
type answer struct {
	problem *problem
	// hold is how long the forge wants no further request. It may come with a success.
	hold time.Duration
	// pipeline is where GitLab put the status.
	pipeline int64
}

// send sets one status. ref is the branch or tag that the source follows, if that is known.
func (a *api) send(ctx context.Context, r v1alpha1.CommitReport, ref string) answer {
	body, _ := json.Marshal(a.body(r, ref, time.Now())) // strings and a number cannot fail
	resp, err := a.call(ctx, http.MethodPost, "/statuses/"+r.Commit, body)
	if err != nil {
		if wrapped := new(url.Error); errors.As(err, &wrapped) {
			err = wrapped.Err
		}
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			err = fmt.Errorf("%w; a private CA goes in the Secret's ca.crt", err)
		}
		return answer{problem: &problem{reasonUnreachable, a.repository + ": " + a.redact(err.Error())}}
	}
	var said struct {
		Pipeline        int64 `json:"pipeline_id"`
		Message, Errors json.RawMessage
	}
	isJSON := json.Unmarshal(resp.body, &said) == nil
	words := a.redact(strings.Trim(string(said.Message), `"`) + " " + string(said.Errors))
	result := answer{hold: hold(resp.header, time.Now()), pipeline: said.Pipeline}
	if resp.code/100 == 2 && isJSON || a.provider == v1alpha1.GitLab && strings.Contains(words, "via :run from :running") {
		return result
	}
	reason, advice := a.classify(resp.code, words, result.hold)
	if a.provider == v1alpha1.Gitea && resp.code == http.StatusInternalServerError && a.lacks(ctx, r.Commit) {
		reason, advice = reasonRejected, "the repository has no such commit, so its status is given up"
	}
	message := strings.TrimSpace(fmt.Sprintf("%s answered HTTP %d for %.7s %s", a.repository, resp.code, r.Commit, quoted(words)))
	result.problem = &problem{reason, message + "; " + advice}
	return result
}

func quoted(words string) string {
	if words = brief(words); words == "" {
		return ""
	}
	return "(" + words + ")"
}

// redact is for a server or proxy that quotes the request.
func (a *api) redact(text string) string { return strings.ReplaceAll(text, a.token, "***") }

// lacks asks Gitea for a commit. To a status for an unknown one it answers as to a fault of its own.
func (a *api) lacks(ctx context.Context, commit string) bool {
	resp, err := a.call(ctx, http.MethodGet, "/git/commits/"+commit, nil)
	return err == nil && resp.code == http.StatusNotFound
}

type response struct {
	code   int
	header http.Header
	body   []byte
}

func (a *api) call(ctx context.Context, method, path string, body []byte) (response, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.repository+path, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "nodeseal")
	resp, err := a.http.Do(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	return response{resp.StatusCode, resp.Header, data}, err
}

// rights says what a token needs to set a status.
var rights = map[v1alpha1.ForgeProvider]string{
	v1alpha1.GitHub: "write access to commit statuses",
	v1alpha1.GitLab: "the scope api, and the right to merge into the branch",
	v1alpha1.Gitea:  "the scope write:repository",
}

func (a *api) classify(code int, words string, hold time.Duration) (reason, advice string) {
	words = strings.ToLower(words)
	// GitLab answers 404 for a commit or a pipeline that is gone, as for a project.
	gone := a.provider == v1alpha1.GitLab && (strings.Contains(words, "commit") || strings.Contains(words, "pipeline"))
	switch {
	case code == http.StatusTooManyRequests, code == http.StatusForbidden && (hold > 0 || strings.Contains(words, "rate limit")):
		return reasonRateLimited, "statuses wait until the limit is lifted"
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return reasonDenied, "the token must be valid and have " + rights[a.provider]
	case code == http.StatusBadRequest, code == http.StatusUnprocessableEntity, code == http.StatusNotFound && gone:
		return reasonRejected, "this status is given up"
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed:
		return reasonNotFound, "check commitStatus.provider and apiURL, and that the token has " + rights[a.provider]
	case code < http.StatusMultipleChoices:
		return reasonNotFound, "that is not the forge's API, and may be a sign-in page; check commitStatus.apiURL"
	case code < http.StatusBadRequest:
		return reasonNotFound, "the token does not follow this redirect; put the present address in url or commitStatus.apiURL"
	default:
		return reasonUnreachable, "it will be tried again"
	}
}

// hold reads Retry-After, and GitHub's and GitLab's headers for a quota that is used up.
func hold(h http.Header, now time.Time) time.Duration {
	if theirs, err := http.ParseTime(h.Get("Date")); err == nil {
		now = theirs // the times below are by the forge's clock
	}
	var wait time.Duration
	if seconds, err := strconv.ParseInt(h.Get("Retry-After"), 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		wait = at.Sub(now)
	}
	for _, prefix := range []string{"X-RateLimit-", "RateLimit-"} {
		if reset, err := strconv.ParseInt(h.Get(prefix+"Reset"), 10, 64); err == nil && h.Get(prefix+"Remaining") == "0" {
			wait = max(wait, time.Unix(reset, 0).Sub(now))
		}
	}
	return min(max(wait, 0), maxHold)
}
