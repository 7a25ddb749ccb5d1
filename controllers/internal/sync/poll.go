package sync

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// poller fetches, verifies and renders in the background.
type poller struct {
	store  *source.Store
	limits render.Options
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

// rendering is the outcome of one render, kept so that it need not be repeated.
type rendering struct {
	commit, path string
	inputs       render.Inputs
	warnings     []string
	// invalid is what was wrong with the commit, if anything.
	invalid error

	// objects carry their source's label; digest is that of the whole set.
	objects []v1alpha1.Object
	digests map[v1alpha1.Object]string
	digest  string
	// specsOnly is set when the objects' own labels and annotations are not known.
	specsOnly bool
}

func newRendering(source string, objects []v1alpha1.Object) *rendering {
	r := &rendering{objects: objects, digests: make(map[v1alpha1.Object]string, len(objects))}
	for _, obj := range objects {
		labels := obj.GetLabels()
		if labels == nil {
			labels = map[string]string{}
		}
		labels[v1alpha1.SourceLabel] = source
		obj.SetLabels(labels)
		r.digests[obj] = objectset.SpecDigest(obj)
	}
	r.digest = objectset.Digest(objects, func(obj v1alpha1.Object) string { return r.digests[obj] })
	return r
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

// schedule starts a poll if one is due, or returns how long that will take.
func (p *poller) schedule(src *v1alpha1.GitSource, t *tracked, in inputs) time.Duration {
	if t.running != nil {
		return 0
	}
	requestedAt, _ := fluxmeta.ReconcileAnnotationValue(src.Annotations)
	var reuseSince time.Time
	if t.last != nil && t.last.requestedAt == requestedAt {
		if wait := time.Until(t.last.finished.Add(delay(src.Spec.Interval.Or(30*time.Second), t.failures))); wait > 0 {
			return wait
		}
		reuseSince = t.last.finished // another source's fetch of the same URL will do
	}
	req, failed := in.request(src)
	req.NotBefore = reuseSince

	ctx, cancel := context.WithCancel(p.life)
	run := &poll{version: in.version, requestedAt: requestedAt, started: time.Now(), cancel: cancel, done: make(chan struct{}), failure: failed}
	t.running = run
	o := overlay{source: src.Name, path: string(src.Spec.Path), previous: t.rendered, tipOnly: onlyRefMoved(src)}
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
	source, path string
	previous     *rendering
	// tipOnly keeps what is applied unless the tip itself is approved.
	tipOnly bool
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
	if run.rendered, err = p.render(ctx, result, o); err != nil {
		run.failure = &failure{reason: reasonRenderFailed, err: at(run.revision, err)}
	} else if run.rendered.invalid != nil {
		run.failure = &failure{reason: reasonInvalid, err: at(run.revision, run.rendered.invalid), stalled: true}
	}
}

// render spares the work when the commit changes nothing that the last render read.
func (p *poller) render(ctx context.Context, result *source.Result, o overlay) (*rendering, error) {
	commit := result.Verdict.Deploy
	if last := o.previous; last != nil && last.path == o.path && (last.commit == commit || last.inputs.Unchanged(result.Snapshot)) {
		same := *last
		same.commit = commit
		return &same, nil
	}
	renders.WithLabelValues(o.source).Inc()
	built, err := render.Build(ctx, result.Snapshot, o.path, p.limits)
	if errors.Is(err, render.ErrInvalid) {
		return &rendering{commit: commit, path: o.path, invalid: err}, nil
	} else if err != nil {
		return nil, err
	}
	r := newRendering(o.source, built.Objects)
	r.commit, r.path, r.inputs, r.warnings = commit, o.path, built.Inputs, built.Warnings
	return r, nil
}
