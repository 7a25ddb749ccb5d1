package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

const (
	minRenderPause, maxRenderPause = time.Second, 15 * time.Minute
	// patientTries is how often a render is killed or times out before its commit is reported as refused.
	patientTries = 3
)

// rendering is the outcome of one render, kept so that it need not be repeated.
type rendering struct {
	commit, path   string
	groupObstacles map[string]string
	inputs         render.Inputs
	warnings       []string
	// err says why there are no objects. If the machine may be the cause, tries counts the renders
	// of this commit in a row that failed so, and retryAt is when the next is due.
	err     error
	tries   int
	retryAt time.Time

	// objects carry their source's label; digest is that of the whole set.
	objects []v1alpha1.Object
	digests map[v1alpha1.Object]string
	digest  string
	// specsOnly is set when the objects' own labels and annotations are not known.
	specsOnly bool
	// unstorable is etcd's refusal of an object for its size, which no dry run foretells.
	unstorable error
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

// render spares the work when the commit changes nothing that the last render read, and during the
// pause after a failure. Polls go on in that pause, so that another commit need not wait for it.
func (p *poller) render(ctx context.Context, result *source.Result, o overlay) *rendering {
	commit, tries := result.Verdict.Deploy, 0
	if last := o.previous; last.isOf(o) && (last.commit == commit || last.inputs.Unchanged(result.Snapshot)) {
		if !last.retryDue(time.Now(), o.requested) {
			same := *last
			same.commit = commit
			return &same
		}
		tries = last.tries
	}
	renders.WithLabelValues(o.source).Inc()
	began := time.Now()
	built, err := p.build(ctx, result.Snapshot, o)
	if err != nil {
		failed := &rendering{commit: commit, path: o.path, groupObstacles: o.groupObstacles, err: err}
		if !errors.Is(err, render.ErrInvalid) || errors.Is(err, render.ErrMemory) {
			failed.tries = tries + 1
			failed.retryAt = time.Now().Add(renderPause(time.Since(began), failed.tries))
		}
		return failed
	}
	r := newRendering(o.source, built.Objects)
	r.commit, r.path, r.groupObstacles = commit, o.path, o.groupObstacles
	r.inputs, r.warnings = built.Inputs, append(built.Excuses(), built.Warnings...)
	return r
}

// isOf reports whether a rendering, which may be nil, was made of this overlay in the same surroundings.
func (r *rendering) isOf(o overlay) bool {
	return r != nil && r.path == o.path && maps.Equal(r.groupObstacles, o.groupObstacles)
}

// build renders a commit, and takes a refusal for an error unless the commit only goes back.
func (p *poller) build(ctx context.Context, commit *source.Snapshot, o overlay) (*render.Result, error) {
	options := p.limits
	options.GroupObstacles = o.groupObstacles
	built, err := render.Build(ctx, commit, o.path, options)
	if err != nil {
		return nil, err
	}
	earlier := render.Builder{Options: options}
	defer earlier.Close()
	return built, earlier.Admit(ctx, built, o.path, o.past.history(commit))
}

func (r *rendering) retryDue(now time.Time, requested bool) bool {
	if r.tries == 0 {
		return false
	}
	return requested || !now.Before(r.retryAt)
}

// renderPause is as long as the failed render took, and doubles with each further try.
func renderPause(took time.Duration, tries int) time.Duration {
	first := min(max(took, minRenderPause), maxRenderPause)
	return min(first<<min(tries-1, 10), maxRenderPause)
}

// failure says why a revision has no objects, or is nil if it has.
func (r *rendering) failure(revision string) *failure {
	switch {
	case r.err == nil:
		return nil
	case errors.Is(r.err, render.ErrInvalid):
		return &failure{reason: reasonInvalid, err: at(revision, r.err), stalled: true}
	}
	err := fmt.Errorf("%w; it is tried again", r.err)
	return &failure{reason: reasonRenderFailed, err: at(revision, err), tentative: r.tries < patientTries}
}
