package forge

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	testforge "github.com/nodeseal/nodeseal/test/forge"
)

// bench is a reporter with a clock of its own, a stand-in for the forge, and a source whose status the test writes.
type bench struct {
	*testing.T
	*testforge.StandIn
	src *v1alpha1.GitSource
	rep *reporter
	now time.Time
}

func newBench(t *testing.T, provider v1alpha1.ForgeProvider) *bench {
	b := &bench{T: t, now: time.Now()}
	if provider == v1alpha1.GitLab {
		b.StandIn = testforge.NewGitLab(t)
	} else {
		b.StandIn = testforge.NewGitHub(t)
	}
	b.src = &v1alpha1.GitSource{Spec: v1alpha1.GitSourceSpec{
		URL: "git@example.com:" + testforge.Repository, CommitStatus: &v1alpha1.CommitStatus{Provider: provider, APIURL: b.API, Context: "prod"},
	}}
	b.restart(testforge.StandInToken, nil)
	return b
}

// restart keeps only what the status holds.
func (b *bench) restart(token string, ca []byte) {
	t, err := targetOf(b.src, "1a2b3c4d")
	if err != nil {
		b.Fatal(err)
	}
	b.rep = newReporter(b.src, t)
	if b.rep.api, err = newAPI(t, token, ca); err != nil {
		b.Fatal(err)
	}
}

// pass lets time go by, and steps whenever the reporter asks for it.
func (b *bench) pass(d time.Duration) {
	for end := b.now.Add(d); ; {
		b.rep.ledger, b.rep.ref = b.rep.ledger.follow(b.src), refOf(b.src)
		wait := b.rep.step(b.Context(), "fleet", func() time.Time { return b.now })
		record(b.src, b.rep, b.rep.problem)
		if b.now = b.now.Add(wait); wait == 0 || b.now.After(end) {
			b.now = end
			return
		}
	}
}

func (b *bench) apply(commit, digest string) {
	status := &b.src.Status
	status.LastVerifiedRevision, status.LastAppliedRevision, status.Refused = "main@sha1:"+commit, "main@sha1:"+commit, nil
	if status.AppliedDigest != digest {
		status.AppliedDigest = digest
		b.waits("Progressing", "the rollout is about to start")
	}
}

func (b *bench) waits(reason, message string) {
	conditions.MarkFalse(b.src, v1alpha1.RolledOutCondition, reason, "%s", message)
}

// start applies a commit, and gives its first progress time to go out.
func (b *bench) start(commit, digest string) {
	b.apply(commit, digest)
	b.pass(time.Second)
	b.waits("Updating", "0 of 3 nodes updated")
	b.pass(time.Minute)
}

func (b *bench) finish() {
	b.src.Status.LastRolledOutRevision = b.src.Status.LastAppliedRevision
	conditions.MarkTrue(b.src, v1alpha1.RolledOutCondition, "RolledOut", "3 of 3 nodes updated")
}

// want checks, after a while, every state that a commit was given and the last description.
func (b *bench) want(commit, states, words string) {
	b.Helper()
	b.pass(5 * time.Minute)
	var got []string
	for _, s := range b.Statuses(commit, "prod") {
		got = append(got, s.State)
	}
	if _, description := b.Status(commit, "prod"); strings.Join(got, " ") != states || !strings.Contains(description, words) {
		b.Errorf("%s was %q, last with %q; want %q with %q (%v)", commit, got, description, states, words, b.rep.problem)
	}
}

func (b *bench) wantReported(reason, words string) {
	b.Helper()
	c := conditions.Get(b.src, v1alpha1.ReportedCondition)
	if c.Reason != reason || !strings.Contains(c.Message, words) || strings.Contains(c.Message, testforge.StandInToken) {
		b.Errorf("Reported is %s (%s), want %s with %q and no token", c.Reason, c.Message, reason, words)
	}
}

func TestARolloutOnGitHub(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.start("a", "1")
	b.want("a", "pending", "0 of 3")
	b.waits("Updating", "1 of 3 nodes updated")
	b.want("a", "pending pending", "1 of 3")
	b.waits("Halted", "halted: w1 🔥\x1b failed\n"+strings.Repeat("é", 200))
	b.want("a", "pending pending failure", "halted: w1 failed éé")
	b.finish()
	b.want("a", "pending pending failure success", "3 of 3")

	b.restart(testforge.StandInToken, nil)
	b.waits("Updating", "3 of 4 nodes updated")
	b.want("a", "pending pending failure success", "3 of 3")
	b.waits("RolledBack", "rolled back to main@0000000")
	b.want("a", "pending pending failure success failure", "rolled back")
	if b.Requests() != 5 {
		t.Errorf("%d requests for 5 statuses", b.Requests())
	}
}

func TestARolloutOnGitLab(t *testing.T) {
	b := newBench(t, v1alpha1.GitLab)
	b.start("a", "1")
	b.waits("Updating", "1 of 3 nodes updated")
	b.want("a", "running", "UTC: 0 of 3")
	b.waits("Halted", "halted: w1 failed")
	b.want("a", "running failed", "w1")
	b.waits("Updating", "2 of 3 nodes updated")
	b.want("a", "running failed running", "2 of 3")

	b.NewPipeline()
	b.restart(testforge.StandInToken, nil)
	b.finish()
	b.want("a", "running failed running success", "3 of 3")
	if all := b.Statuses("a", "prod"); b.Requests() != 4 || all[0].Ref != "main" || all[3].Pipeline != all[2].Pipeline {
		t.Errorf("%d requests gave %+v; want 4, on main, ending in the pipeline that runs", b.Requests(), all)
	}

	// The controller dies between the request and its record of it.
	b.start("b", "2")
	b.src.Status.CommitStatus = nil
	b.restart(testforge.StandInToken, nil)
	b.want("b", "running", "0 of 3")
	b.wantReported(reasonUpToDate, "")
	b.start("c", "3")
	b.want("b", "running canceled", "superseded by c")
}

func TestNoCommitStaysPending(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.start("overtaken", "1")
	b.restart(testforge.StandInToken, nil)
	b.start("change", "2")
	b.want("overtaken", "pending error", "superseded by change")

	b.apply("other", "2")
	b.want("change", "pending pending", "together with later commits")
	b.waits("Halted", "halted: w1 failed")
	b.want("change", "pending pending failure", "w1")
	b.finish()
	b.want("change", "pending pending failure success", "3 of 3")
	b.want("other", "pending failure success", "3 of 3")

	b.apply("nothing", "2")
	b.want("nothing", "success", "3 of 3")

	b.start("quick", "3")
	b.finish() // and the next is applied before the reporter looks
	b.start("bad", "4")
	b.want("quick", "pending success", "rolled out")
	b.waits("Halted", "halted: w1 failed")
	b.pass(time.Minute)
	b.start("revert", "3")
	b.finish()
	b.want("bad", "pending failure", "w1")
	if kept := b.src.Status.CommitStatus.Commits; len(kept) != 1 {
		t.Errorf("the status still holds %+v", kept)
	}
}

func TestAnUninstallEndsWhatIsPending(t *testing.T) {
	b := newBench(t, v1alpha1.GitLab)
	b.start("a", "1")
	b.src.Spec.Leave = v1alpha1.LeaveRestore
	b.waits("Restored", "3 of 3 nodes updated")
	b.want("a", "running canceled", "began to leave")

	b.src.Spec.Leave = ""
	b.finish()
	b.want("a", "running canceled success", "3 of 3")
	b.src.Spec.Leave = v1alpha1.LeaveKeep
	b.waits("Leaving", "the nodes keep what they have")
	b.want("a", "running canceled success", "3 of 3")
}

func TestARefusalLandsOnItsCommit(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.start("a", "1")
	b.src.Status.Refused = []v1alpha1.RefusedCommit{{Commit: "half", Reason: "NotApproved", Message: "1 of 2 signatures"}}
	b.want("half", "pending", "waiting for approval: 1 of 2")
	b.src.Status.Refused = []v1alpha1.RefusedCommit{{Commit: "unsigned", Reason: "Unsigned", Message: "it is not signed"}}
	b.finish()
	b.want("unsigned", "failure", "refused: it is not signed")
	b.want("half", "pending error", "superseded")
	b.want("a", "pending success", "3 of 3")

	b.src.Status.Refused, b.src.Status.LastVerifiedRevision = nil, "main@sha1:slow"
	conditions.MarkFalse(b.src, v1alpha1.ReadyCondition, "ApplyFailed", "the API server is busy")
	b.want("slow", "pending", "busy")
}

func TestAnEndlessRolloutStaysUnderGitHubsCap(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.start("a", "1")
	for i := range 3600 {
		b.waits("Updating", fmt.Sprint(i, " nodes updated"))
		b.pass(time.Second)
	}
	if n := b.Requests(); n < 20 || n > 45 {
		t.Errorf("an hour of progress in every second took %d requests", n)
	}
	for i := range 1500 {
		b.waits([]string{"Updating", "Updating", "Halted"}[i%3], fmt.Sprint(i))
		b.pass(time.Hour)
	}
	b.finish()
	b.pass(time.Minute)
	if state, _ := b.Status("a", "prod"); state != "success" {
		t.Errorf("it ends as %s after %d requests: %v", state, b.Requests(), b.rep.problem)
	}
}

func TestTroubleIsShownWaitedOutAndMadeUpFor(t *testing.T) {
	answer, quota := testforge.Answer, testforge.Quota
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		provider      v1alpha1.ForgeProvider
		trouble       http.HandlerFunc
		reason, words string
		// requests is how many are made in the first ten minutes.
		requests int
	}{
		"primary limit":   {v1alpha1.GitHub, quota(403, `{"message":"API rate limit exceeded"}`, "X-RateLimit-", 11*time.Minute), reasonRateLimited, "exceeded", 1},
		"secondary limit": {v1alpha1.GitHub, answer(403, `{"message":"secondary"}`, "Retry-After", "400"), reasonRateLimited, "HTTP 403", 2},
		"limit, no hint":  {v1alpha1.GitHub, answer(403, `{"message":"You have exceeded a secondary rate limit"}`), reasonRateLimited, "secondary", 4},
		"throttled":       {v1alpha1.GitLab, answer(429, "Retry later", "Retry-After", "700"), reasonRateLimited, "HTTP 429", 1},
		"quota":           {v1alpha1.GitLab, quota(429, "Retry later", "RateLimit-", 11*time.Minute), reasonRateLimited, "HTTP 429", 1},
		"maintenance":     {v1alpha1.GitLab, answer(503, "<html>", "Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)), reasonUnreachable, "HTTP 503", 1},
		"locked":          {v1alpha1.GitLab, answer(409, `{"message":"Another update to this commit status is in progress"}`), reasonUnreachable, "in progress", 11},
		"down":            {v1alpha1.GitHub, hangUp, reasonUnreachable, "EOF", 11},
		"no right":        {v1alpha1.GitHub, answer(403, `{"message":"Resource not accessible"}`, "X-RateLimit-Remaining", "9"), reasonDenied, "write access", 11},
		"token quoted":    {v1alpha1.GitLab, answer(401, `{"message":"bad `+testforge.StandInToken+`"}`), reasonDenied, "bad ***", 11},
		"no project":      {v1alpha1.GitLab, answer(404, `{"message":"404 Project Not Found"}`), reasonNotFound, "apiURL", 11},
		"sign-in page":    {v1alpha1.GitHub, answer(200, "<html>"), reasonNotFound, "sign-in", 11},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, c.provider)
			b.Fail(c.trouble)
			b.start("a", "1")
			b.finish()
			b.pass(time.Minute)
			b.start("b", "2")
			b.finish()
			b.pass(7 * time.Minute)
			b.wantReported(c.reason, c.words)
			if b.Requests() != c.requests {
				t.Errorf("%d requests in ten minutes, want %d", b.Requests(), c.requests)
			}
			b.Fail(nil)
			b.pass(time.Hour)
			b.want("a", "success", "3 of 3")
			b.want("b", "success", "3 of 3")
			b.wantReported(reasonUpToDate, "as prod")
		})
	}
}

func TestTheLastRequestOfAQuotaStopsTheNext(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.Fail(testforge.Quota(201, "{}", "X-RateLimit-", 20*time.Minute))
	b.start("a", "1")
	b.Fail(nil)
	b.finish()
	b.want("a", "", "")
	b.pass(15 * time.Minute)
	b.want("a", "success", "")
}

func TestALongOutageEndsWhatWasPending(t *testing.T) {
	b := newBench(t, v1alpha1.GitHub)
	b.start("first", "0")
	b.Fail(testforge.Answer(502, ""))
	for i := range 3 * maxReports {
		b.start(fmt.Sprint("c", i), fmt.Sprint(1+i/maxReports))
		if n := len(b.src.Status.CommitStatus.Commits); n > maxReports {
			t.Fatalf("the status holds %d commits", n)
		}
	}
	b.Fail(nil)
	b.finish()
	b.want("first", "pending error", "superseded")
	b.want(fmt.Sprint("c", 3*maxReports-1), "success", "")
}

func TestACommitThatIsGoneIsGivenUp(t *testing.T) {
	for _, provider := range []v1alpha1.ForgeProvider{v1alpha1.GitHub, v1alpha1.GitLab} {
		b := newBench(t, provider)
		b.Forget("gone")
		b.apply("gone", "1")
		b.finish()
		b.want("gone", "", "")
		b.wantReported(reasonRejected, "ommit")
		b.apply("next", "1")
		b.want("next", "success", "")
		if b.wantReported(reasonUpToDate, ""); b.Requests() != 2 {
			t.Errorf("%s got %d requests, want 2", provider, b.Requests())
		}
	}
}

func TestAWrongTokenIsSaidSo(t *testing.T) {
	for _, provider := range []v1alpha1.ForgeProvider{v1alpha1.GitHub, v1alpha1.GitLab} {
		b := newBench(t, provider)
		b.restart("expired", nil)
		b.start("a", "1")
		b.wantReported(reasonDenied, "HTTP 401")
		b.restart(testforge.StandInToken+"\nand a second line", nil)
		b.pass(time.Second)
		b.wantReported(reasonUnreachable, "invalid header")
	}
}

func TestTheTokenStaysWithItsHost(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	for _, c := range []struct {
		code int
		to   string
	}{{307, other.URL}, {308, other.URL}, {302, other.URL}, {301, "/elsewhere"}} {
		b := newBench(t, v1alpha1.GitHub)
		b.Fail(testforge.Answer(c.code, "", "Location", c.to))
		b.start("a", "1")
		b.wantReported(reasonNotFound, "redirect")
	}
	if strays.Load() > 0 {
		t.Error("a redirect to another server was followed")
	}

	b := newBench(t, v1alpha1.GitHub)
	b.Fail(func(w http.ResponseWriter, req *http.Request) {
		b.Fail(nil)
		http.Redirect(w, req, req.URL.Path+"-moved", http.StatusTemporaryRedirect)
	})
	b.start("a", "1")
	b.want("a-moved", "pending", "0 of 3")
}

func TestAPrivateCA(t *testing.T) {
	server := httptest.NewUnstartedServer(testforge.Answer(201, "{}"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	b := newBench(t, v1alpha1.GitHub)
	b.src.Spec.CommitStatus.APIURL = server.URL
	b.restart(testforge.StandInToken, nil)
	b.start("a", "1")
	b.wantReported(reasonUnreachable, "ca.crt")
	b.restart(testforge.StandInToken, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	b.pass(time.Second)
	if sent := b.src.Status.CommitStatus.Commits[0].Sent; sent != v1alpha1.CommitPending {
		t.Errorf("with the CA, %q was sent: %v", sent, b.rep.problem)
	}
}
