package sync

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/asked"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// poller fetches, verifies and renders in the background.
type poller struct {
	store  *source.Store
	limits render.Options
	asked  *asked.Git
	// life ends with the controller, and ended asks it to reconcile a source.
	life  context.Context
	ended func(source string)
}

// poll is one look at a repository. The fields below done are set when that is closed.
type poll struct {
	version, requestedAt string
	started              time.Time
	cancel               context.CancelFunc
	done                 chan struct{}
	// fetchedSince is a time before which the fetch did not begin: started, or earlier if it may be another source's.
	fetchedSince time.Time

	finished time.Time
	// verdict is nil if the repository could not be judged.
	verdict *trust.Verdict
	// revision names verdict.Deploy, and rendered holds its objects if they could be had.
	revision string
	rendered *rendering
	warnings []string
	failure  *failure

	// rejected says why the cluster would not take the objects. The next poll tries them again.
	rejected *failure
	counted  bool
}

func (t *tracked) stop() {
	if t.running != nil {
		t.running.cancel()
	}
	t.running, t.last, t.failures = nil, nil, 0
}

// collect takes in a poll that has ended, and drops those that the spec or a Secret has overtaken.
func (t *tracked) collect(version string) {
	if t.running != nil && t.running.version != version || t.last != nil && t.last.version != version {
		t.stop()
	}
	if t.running == nil {
		return
	}
	select {
	case <-t.running.done:
	default:
		return
	}
	t.running, t.last = nil, t.running
	if t.last.rendered != nil {
		t.rendered = t.last.rendered
	}
	if t.failures++; t.last.failure == nil || t.last.failure.stalled {
		t.failures = 0
	}
}

// delay is the time between two polls. After a failure that may pass, a long interval is cut short
// and a short one drawn out.
func delay(interval time.Duration, failures int) time.Duration {
	if failures == 0 {
		return interval
	}
	return min(interval, 30*time.Second) << min(failures-1, 2)
}

// owesFetch reports whether a question cuts the pause short. It does so once, and not while polls fail.
func (t *tracked) owesFetch(askedAfter time.Time) bool {
	return t.failures == 0 && !t.last.fetchedSince.After(askedAfter)
}

// schedule starts a poll if one is due, or returns how long that will take.
func (p *poller) schedule(src *v1alpha1.GitSource, t *tracked, in inputs) time.Duration {
	if t.running != nil {
		return 0
	}
	requestedAt, _ := fluxmeta.ReconcileAnnotationValue(src.Annotations)
	var reuseSince time.Time
	askedAfter, asking := p.asked.Question(src.Name)
	urgent := t.last == nil || t.last.requestedAt != requestedAt
	if !urgent && asking {
		urgent = t.owesFetch(askedAfter)
	}
	if !urgent {
		if wait := time.Until(t.last.finished.Add(delay(src.Spec.Interval.Or(30*time.Second), t.failures))); wait > 0 {
			return wait
		}
		if !asking {
			reuseSince = t.last.finished // another source's fetch of the same URL will do
		}
	}
	req, failed := in.request(src)
	req.NotBefore = reuseSince

	ctx, cancel := context.WithCancel(p.life)
	run := &poll{version: in.version, requestedAt: requestedAt, started: time.Now(), cancel: cancel, done: make(chan struct{}), failure: failed}
	run.fetchedSince = cmp.Or(reuseSince, run.started)
	t.running = run
	o := overlay{source: src.Name, path: string(src.Spec.Path), previous: t.rendered, past: pastOf(src), tipOnly: onlyRefMoved(src)}
	o.groupObstacles = in.groupObstacles
	o.requested = t.last != nil && t.last.requestedAt != requestedAt
	go func() {
		defer cancel()
		if run.failure == nil {
			p.resolve(ctx, run, req, o)
		}
		run.finished = time.Now()
		close(run.done)
		p.ended(o.source)
	}()
	return 0
}

// overlay says what to render, and what was rendered last.
type overlay struct {
	source, path   string
	previous       *rendering
	past           past
	groupObstacles map[string]string
	// tipOnly keeps what is applied unless the tip itself is approved.
	tipOnly bool
	// requested is set when a person or a webhook asked for the poll, which ends the pause after a failed render.
	requested bool
}

func (p *poller) resolve(ctx context.Context, run *poll, req source.Request, o overlay) {
	result, err := p.store.Resolve(ctx, req)
	if err != nil {
		run.failure = fetchFailure(err)
		return
	}
	defer result.Snapshot.Close()
	result.Verdict.Commits = nil // there may be thousands, and nothing here reads them
	run.verdict = &result.Verdict
	if result.Snapshot == nil || o.tipOnly && result.Verdict.Refusal != nil {
		return
	}
	if keys := req.Policy.KeysPath; keys != "" {
		if _, err := result.Snapshot.Stat(path.Clean(strings.Trim(keys, "/"))); errors.Is(err, fs.ErrNotExist) {
			run.warnings = []string{"the repository has no " + keys + " (verify.keysPath), so the Secret's keys judge"}
		}
	}
	if run.revision = "sha1:" + result.Verdict.Deploy; result.RefName != "" {
		run.revision = result.RefName + "@" + run.revision
	}
	run.rendered = p.render(ctx, result, o)
	run.failure = run.rendered.failure(run.revision)
}
