// Package rollout takes the objects that GitSources applied to the nodes, turn by turn.
//
// One pass looks at the whole cluster: it reads the caches, lets package schedule decide, and
// writes the outcome.
package rollout

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/asked"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/controllers/internal/secrets"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// Options configure the reconciler.
type Options struct {
	// Namespace is where rolled-out sets and the nodes' Secrets are kept.
	Namespace string
	// Pod is the controller's own pod, which no drain evicts. It is zero outside a cluster.
	Pod types.NamespacedName
	// Git has a source polled at once, and tells when that was last done.
	Git *asked.Git
}

// settleTime is how long a set may differ from its digest before that is reported. Every commit
// makes it differ for a moment.
const settleTime = 2 * time.Second

type reconciler struct {
	client    client.Client
	informers cache.Informers
	// api reads past the cache.
	api      client.Reader
	recorder events.EventRecorder
	keeper   objectset.Keeper
	lender   secrets.Lender
	drainer  *drainer

	git            *asked.Git
	notices        notices
	historyDeleted atomic.Bool

	// What one pass leaves for the next. All of it can be rebuilt from the cluster.
	digests       objectset.Digests
	roster        cluster.Roster
	byName        map[string]*node
	views         []schedule.Node // what pass.view.Nodes reuses
	sourceNames   []string        // those of pass.sets, sorted
	fleets        map[string]*desired.Fleet
	kept          map[string][]v1alpha1.Object
	revisions     revisions
	history       chronicle
	nodeStates    map[string]schedule.State
	counted       map[string]map[schedule.State]float64
	unsettledAt   time.Time
	passDueAt     time.Time
	progressDueAt time.Time
}

// Setup adds the reconciler to a manager that package controllers made.
func Setup(mgr manager.Manager, o Options) error {
	recorder := mgr.GetEventRecorder("nodeseal-controller")
	drainer, err := newDrainer(mgr, recorder, o.Pod)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), informers: mgr.GetCache(), api: mgr.GetAPIReader(), recorder: recorder,
		keeper:  objectset.Keeper{Client: mgr.GetClient(), Namespace: o.Namespace},
		lender:  secrets.Lender{Client: mgr.GetClient()},
		drainer: drainer,
		git:     o.Git, notices: notices{given: map[string]time.Time{}},
		byName: map[string]*node{}, revisions: newRevisions(),
	}

	all := reconcile.Request{NamespacedName: types.NamespacedName{Name: "cluster"}}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{all} })
	b := builder.ControllerManagedBy(mgr).Named("rollout").
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 10*time.Second)}).
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			r.drainer.start(ctx, func() { queue.Add(all) })
			r.git.OnAnswer(func() { queue.Add(all) })
			queue.Add(all) // the built-in groups are made even in an empty cluster
			return nil
		})).
		Watches(&corev1.Node{}, enqueue, builder.WithPredicates(predicate.Funcs{UpdateFunc: notAHeartbeat})).
		Watches(&corev1.Node{}, r.notices.handler()).
		Watches(&v1alpha1.NodeConfig{}, enqueue).
		Watches(&v1alpha1.GitSource{}, enqueue).
		Watches(&corev1.Secret{}, enqueue).
		WatchesMetadata(&corev1.ConfigMap{}, r.onKeptSetChange(all)).
		WatchesMetadata(&corev1.ConfigMap{}, r.onHistoryDeleted(all)).
		WatchesMetadata(&v1alpha1.NodeConfigRevision{}, enqueue)
	for _, kind := range objectset.Kinds() {
		b = b.Watches(kind, enqueue)
	}
	return b.Complete(r)
}

func notAHeartbeat(e event.UpdateEvent) bool {
	before, after := *e.ObjectOld.(*corev1.Node), *e.ObjectNew.(*corev1.Node)
	before.ResourceVersion = after.ResourceVersion
	return !reflect.DeepEqual(before, after)
}

// pass is one run of Reconcile.
type pass struct {
	*reconciler
	now    time.Time
	writes cluster.Writes
	wake   time.Time

	objects []v1alpha1.Object
	sets    map[string]*set
	shelf   *secrets.Shelf
	// groups take part in the rollout; the others were not applied by any source.
	groups []*v1alpha1.ApplyGroup
	nodes  []*node
	strays []*v1alpha1.NodeConfig
	stored map[string]*metav1.PartialObjectMetadata // the NodeConfigRevisions, by name
	view   schedule.Cluster
	plan   schedule.Plan
	// answers are when Git last answered for each source; newestFound is what they must be later than.
	answers     map[string]time.Time
	newestFound time.Time
	// found are the nodes that report a turn which the cluster does not know.
	found []*node
	// churns is set if a node has come or gone since the last pass.
	churns bool
	// busy is set then, and while any node is in a turn, and holdProgress if progress was written a moment ago too.
	busy, holdProgress bool
}

func (p *pass) wakeAt(t time.Time) {
	if !t.IsZero() && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if wait := time.Until(r.passDueAt); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	p := &pass{reconciler: r, now: time.Now()}
	err := p.run(ctx)
	r.passDueAt = p.now.Add(passInterval(len(p.nodes)))
	p.writes.Await(ctx, r.client)
	if isStale(err) {
		err = nil
		p.wakeAt(time.Now().Add(100 * time.Millisecond))
	}
	if err != nil || p.wake.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.wake), time.Millisecond)}, nil
}

// isStale reports whether every error in err only says that the cache was behind.
func isStale(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if !isStale(err) {
				return false
			}
		}
		return true
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errOldSources)
}

func (p *pass) run(ctx context.Context) error {
	p.readAnswers()
	if err := p.readSets(ctx); err != nil {
		return err
	}
	if p.settling() {
		return nil
	}
	if ready, err := p.readGroups(ctx); !ready {
		return err
	}
	if err := p.readNodes(ctx); err != nil {
		return err
	}
	if err := p.readFound(ctx); err != nil {
		return err
	}
	p.plan = schedule.Decide(p.view)
	p.askGit()
	p.wakeAt(p.plan.Wake)
	p.paceProgress()
	for i, n := range p.nodes {
		n.plan = &p.plan.Nodes[i]
	}
	p.planLeave()

	if slices.ContainsFunc(p.plan.Groups, func(g schedule.GroupPlan) bool { return g.Confirm }) {
		p.storeHistory(ctx) // before a ledger names its edits
	}
	// Reserve first: a stale view then ends in a conflict, not in one turn too many.
	if err := p.writeGroups(ctx); err != nil {
		return err
	}
	p.notices.forget(p.view.GaveNotice, p.byName)
	p.report()
	p.followDrains()
	inUse := p.revisionsInUse()
	err := errors.Join(
		p.lendSecrets(ctx, inUse), p.createRevisions(ctx), p.writeNodes(ctx),
		p.writeObjects(ctx), p.writeSources(ctx), p.pruneRevisions(ctx, inUse),
	)
	p.noteSoaked()
	p.storeHistory(ctx)
	return err
}

// settling reports whether to sit out a set that is being applied right now.
func (p *pass) settling() bool {
	if !p.anyMismatch() {
		p.unsettledAt = time.Time{}
		return false
	}
	if p.unsettledAt.IsZero() {
		p.unsettledAt = p.now
	}
	until := p.unsettledAt.Add(settleTime)
	if !p.now.Before(until) {
		return false
	}
	p.wakeAt(until)
	return true
}
