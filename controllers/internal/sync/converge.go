package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// converge brings the cluster to the polled commit if all of it can be applied, and else keeps it at
// the last one that was. It puts the outcome in src's status; an error means to try again.
func (r *reconciler) converge(ctx context.Context, src *v1alpha1.GitSource, t *tracked, live []v1alpha1.Object) error {
	defer t.digests.Sweep()

	now, run := stored{live, t.digests.Of}, t.last
	var trouble *failure
	current := false
	if run != nil && run.failure == nil && run.rendered != nil && run.rejected == nil {
		if trouble = r.apply(ctx, src, run.rendered, run.revision, now); trouble == nil {
			t.applied, current = run.rendered, true
			recordApplied(src, run)
		} else if trouble.stalled {
			run.rejected, trouble = trouble, nil
		}
	}
	if trouble == nil && !current && src.Status.AppliedDigest != "" {
		if applied := r.recall(ctx, src, t, live); applied != nil {
			trouble = r.apply(ctx, src, applied, src.Status.LastAppliedRevision, now)
		}
	}
	if run != nil {
		recordPoll(src, run, trouble)
	}
	if trouble != nil {
		return trouble.err
	}
	return nil
}

// recall returns the objects that the status records. After a restart they come from the cluster:
// the live ones if they still match, else the copy that was kept. It is nil if neither is there.
func (r *reconciler) recall(ctx context.Context, src *v1alpha1.GitSource, t *tracked, live []v1alpha1.Object) *rendering {
	digest := src.Status.AppliedDigest
	if t.applied != nil && t.applied.digest == digest {
		return t.applied
	}
	var objects []v1alpha1.Object
	if owned := objectset.OwnedBy(live, src.Name); objectset.Digest(owned, t.digests.Of) == digest {
		for _, obj := range owned {
			obj := obj.DeepCopyObject().(v1alpha1.Object)
			obj.SetAnnotations(nil)
			obj.SetLabels(nil)
			objects = append(objects, obj)
		}
	} else {
		i := slices.IndexFunc(src.Status.RolledOutSets, func(k v1alpha1.KeptSet) bool { return k.Digest == digest })
		if i < 0 {
			return nil
		}
		var err error
		if objects, err = r.keeper.Load(ctx, src.Name, src.Status.RolledOutSets[i]); err != nil {
			return nil
		}
	}
	t.applied = newRendering(src.Name, objects)
	t.applied.specsOnly = true
	return t.applied
}

// apply makes the source's objects those of set. Nothing is written until all has passed every check.
func (r *reconciler) apply(ctx context.Context, src *v1alpha1.GitSource, set *rendering, revision string, live stored) *failure {
	changes := diff(src.Name, set, live)
	if len(changes) == 0 {
		return nil
	}
	if set.unstorable != nil {
		return &failure{reason: reasonApplyFailed, err: at(revision, set.unstorable), stalled: true}
	}
	if failed := r.checkOwners(ctx, src.Name, changes); failed != nil {
		failed.err = at(revision, failed.err)
		return failed
	}
	if err := r.noteOlderValues(ctx, src.Name, set, live.objects, changes); err != nil {
		return &failure{reason: reasonApplyFailed, err: at(revision, err)}
	}
	w := &writer{client: client.NewDryRunClient(r.client), revision: revision, dryRun: true}
	if set.digest != src.Status.AppliedDigest {
		if failed := r.checkNodes(ctx, src.Name, set, live.objects); failed != nil {
			failed.err = at(revision, failed.err)
			return failed
		}
		if err := cluster.Each(changes, func(c change) error { return w.write(ctx, c) }); err != nil {
			refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
			return &failure{reason: reasonDryRunFailed, err: at(revision, err), stalled: refused}
		}
		if err := r.keepOutgoing(ctx, src, live); err != nil {
			return &failure{reason: reasonApplyFailed, err: at(revision, err)}
		}
	}

	w.client, w.dryRun = r.client, false
	defer w.writes.Await(ctx, r.client)
	// Pruning comes last, so that an apply that fails loses nothing.
	firstPrune := slices.IndexFunc(append(changes, change{}), func(c change) bool { return c.want == nil })
	for _, batch := range [][]change{changes[:firstPrune], changes[firstPrune:]} {
		if err := cluster.Each(batch, func(c change) error { return w.write(ctx, c) }); err != nil {
			// Giving up lets the last set be put back, which ends the freeze of a set that is half applied.
			if set.digest != src.Status.AppliedDigest && tooLargeForEtcd(err) {
				set.unstorable = err
			}
			return &failure{reason: reasonApplyFailed, err: at(revision, err), stalled: set.unstorable != nil}
		}
	}
	r.announceChanges(src, set, revision, changes)
	return nil
}

// tooLargeForEtcd goes by the text, since the API server passes the refusal on as an internal error.
func tooLargeForEtcd(err error) bool {
	return strings.Contains(err.Error(), "etcdserver: request is too large")
}

// checkOwners refuses to take an object from a source that still exists.
func (r *reconciler) checkOwners(ctx context.Context, source string, changes []change) *failure {
	for _, c := range changes {
		if c.have == nil || objectset.Owner(c.have) == "" || objectset.Owner(c.have) == source {
			continue
		}
		owner := objectset.Owner(c.have)
		err := r.client.Get(ctx, client.ObjectKey{Name: owner}, &v1alpha1.GitSource{})
		if err == nil {
			err = fmt.Errorf("%s belongs to GitSource %s; rename it, or remove it there first", desired.RefOf(c.have), owner)
			return &failure{reason: reasonOwnedElsewhere, err: err, stalled: true}
		} else if !apierrors.IsNotFound(err) {
			return &failure{reason: reasonApplyFailed, err: err}
		}
	}
	return nil
}

// checkNodes refuses a set that leaves some node with no desired state. An error that the node has
// already is let through, or a relabelled node could block every commit, a revert too.
func (r *reconciler) checkNodes(ctx context.Context, source string, set *rendering, live []v1alpha1.Object) *failure {
	members, _, err := new(cluster.Roster).Members(ctx, r.informers)
	if err != nil {
		return &failure{reason: reasonApplyFailed, err: err}
	}
	before, after := beforeAndAfter(source, set, live)
	// Invalid objects show in For.
	next, _ := desired.Compile(after)
	var current *desired.Fleet
	for _, m := range members {
		err := next.For(m.Traits()).Err
		if err == nil {
			continue
		}
		if current == nil {
			current, _ = desired.Compile(before)
		}
		if old := current.For(m.Traits()).Err; old == nil || old.Error() != err.Error() {
			reason := reasonInvalid
			if errors.As(err, new(*desired.ConflictError)) {
				reason = reasonConflict
			}
			return &failure{reason: reason, err: fmt.Errorf("on the node %s: %w", m.Node.Name, err), stalled: true}
		}
	}
	return nil
}
