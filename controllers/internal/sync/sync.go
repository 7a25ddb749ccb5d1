// Package sync keeps the objects of each GitSource's newest approved commit in the cluster.
//
// Fetching, verifying and rendering run in the background (poll.go), so that a slow Git server
// never delays putting back an object that was edited by hand (converge.go).
package sync

import (
	"context"
	"errors"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/predicates"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/asked"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

// Options configure the reconciler.
type Options struct {
	// Namespace holds the Secrets that GitSources name, and the sets that have rolled out.
	Namespace string
	// CacheDir holds the fetched repositories.
	CacheDir string
	Git      source.Options
	Render   render.Options
	// Asked brings the rollout's requests for a poll, and takes the answers.
	Asked *asked.Git
}

// reconciler has one worker: so two sources cannot both claim an object, or conflict unseen.
type reconciler struct {
	client    client.Client
	informers cache.Informers
	recorder  events.EventRecorder
	namespace string
	keeper    objectset.Keeper
	poller    *poller

	tracked map[string]*tracked
}

// tracked is what is remembered of a source. Losing it costs only a fetch and a render.
type tracked struct {
	uid types.UID
	// running is the poll under way, and last the newest that has ended.
	running, last *poll
	failures      int
	// rendered is the newest render; applied the one whose objects are in the cluster.
	rendered, applied *rendering
	digests           objectset.Digests
}

// Setup adds the reconciler to a manager that package controllers made.
func Setup(mgr manager.Manager, o Options) error {
	store, err := source.NewStore(o.CacheDir, o.Git)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), informers: mgr.GetCache(), recorder: mgr.GetEventRecorder("nodeseal-controller"), namespace: o.Namespace,
		keeper:  objectset.Keeper{Client: mgr.GetClient(), Namespace: o.Namespace},
		poller:  &poller{store: store, limits: o.Render, asked: o.Asked},
		tracked: map[string]*tracked{},
	}
	b := builder.ControllerManagedBy(mgr).Named("sync").
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second)}).
		For(&v1alpha1.GitSource{}, builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicates.ReconcileRequestedPredicate{}))).
		WatchesRawSource(ctrlsource.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			r.poller.life, r.poller.ended = ctx, func(name string) { queue.Add(request(name)) }
			o.Asked.OnAsk(r.poller.ended)
			return nil
		})).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf))
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	for _, kind := range objectset.Kinds() {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(ownerOf), builder.WithPredicates(edited))
	}
	return b.Complete(r)
}

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

func ownerOf(_ context.Context, obj client.Object) []reconcile.Request {
	if owner := objectset.Owner(obj); owner != "" {
		return []reconcile.Request{request(owner)}
	}
	return nil
}

func (r *reconciler) usersOf(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var sources v1alpha1.GitSourceList
	_ = r.client.List(ctx, &sources) // the cache fails only at shutdown
	for _, src := range sources.Items {
		for _, ref := range []*v1alpha1.SecretRef{src.Spec.SecretRef, src.Spec.Verify.SecretRef} {
			if ref != nil && ref.Name == secret.GetName() {
				requests = append(requests, request(src.Name))
			}
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var sources v1alpha1.GitSourceList
	if err := r.client.List(ctx, &sources); err != nil {
		return reconcile.Result{}, err
	}
	r.forgetAllBut(sources.Items)
	for i := range sources.Items {
		if src := &sources.Items[i]; src.Name == req.Name {
			wait, err := r.reconcile(ctx, src, sources.Items)
			if apierrors.IsConflict(err) {
				return reconcile.Result{RequeueAfter: 10 * time.Millisecond}, nil
			} else if err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: wait}, nil
		}
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) forgetAllBut(sources []v1alpha1.GitSource) {
	alive := map[types.UID]bool{}
	var urls []string
	for _, src := range sources {
		alive[src.UID], urls = true, append(urls, src.Spec.URL)
	}
	for name, t := range r.tracked {
		if !alive[t.uid] {
			t.stop()
			delete(r.tracked, name)
			forgetMetrics(name)
			r.poller.asked.Forget(name)
		}
	}
	r.poller.store.Retain(urls)
}

// reconcile acts on the newest poll, records the outcome, and returns how long until the next is due.
func (r *reconciler) reconcile(ctx context.Context, old *v1alpha1.GitSource, sources []v1alpha1.GitSource) (time.Duration, error) {
	if r.tracked[old.Name] == nil {
		r.tracked[old.Name] = &tracked{uid: old.UID}
	}
	t, src := r.tracked[old.Name], old.DeepCopy()
	live, err := objectset.List(ctx, r.client)
	if err != nil {
		return 0, err
	}
	if src.Spec.Leave != "" {
		return 0, r.leave(ctx, old, src, t, live)
	}
	if src.Spec.Suspend {
		t.stop()
		markSuspended(src)
		return 0, r.writeStatus(ctx, old, src)
	}

	in := r.readInputs(ctx, src, groupObstacles(src.Name, sources, live))
	t.collect(in.version)
	convergeErr := r.converge(ctx, src, t, live)
	if err := r.writeStatus(ctx, old, src); err != nil {
		return 0, errors.Join(err, convergeErr)
	}
	if t.last != nil && !t.last.counted {
		t.last.counted = true
		count(old, src, t.last)
	}
	if convergeErr == nil && r.cacheShowsApplied(ctx, src.Name, t.last) {
		r.poller.asked.Answer(src.Name, t.last.fetchedSince)
	}
	// A poll starts only now, from an anchor that is stored.
	return r.poller.schedule(src, t, in), convergeErr
}

// cacheShowsApplied reports whether the rollout, reading the cache, would find the commit of a poll applied.
func (r *reconciler) cacheShowsApplied(ctx context.Context, name string, run *poll) bool {
	if run == nil || run.failure != nil || run.rendered == nil {
		return false
	}
	var cached v1alpha1.GitSource
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, &cached); err != nil {
		return false
	}
	return cached.Status.LastAppliedRevision == run.revision && cached.Status.AppliedDigest == run.rendered.digest
}

// leave polls no more. It still mends the applied set, since nodes are not restored from a damaged one.
func (r *reconciler) leave(ctx context.Context, old, src *v1alpha1.GitSource, t *tracked, live []v1alpha1.Object) error {
	t.stop()
	convergeErr := r.converge(ctx, src, t, live)
	src.Status.ObservedGeneration = src.Generation
	conditions.Delete(src, fluxmeta.StalledCondition)
	conditions.MarkFalse(src, v1alpha1.ReadyCondition, "Leaving", "no commit is polled or applied while spec.leave is set")
	return errors.Join(r.writeStatus(ctx, old, src), convergeErr)
}

func (r *reconciler) writeStatus(ctx context.Context, old, src *v1alpha1.GitSource) error {
	if equality.Semantic.DeepEqual(old.Status, src.Status) {
		return nil
	}
	if err := cluster.WriteStatus(ctx, r.client, old, src); err != nil {
		return err
	}
	r.announce(ctx, old, src)
	return nil
}
