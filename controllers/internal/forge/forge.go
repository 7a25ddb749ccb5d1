// Package forge shows on GitHub, GitLab or Gitea how far each commit has got, and takes their push webhooks.
//
// It only reads what sync and rollout put into a GitSource's status, so neither ever waits for a forge.
package forge

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/source"
)

// Options configure the reconciler and the webhook.
type Options struct {
	// Namespace holds the Secrets that GitSources name.
	Namespace string
	// WebhookAddr is where every replica, leader or not, takes webhooks. "0" or "" turns that off.
	WebhookAddr string
	// Guard wraps the transport to every forge.
	Guard func(http.RoundTripper) http.RoundTripper
}

type reconciler struct {
	client client.Client
	// api reads past the cache.
	api      client.Reader
	recorder events.EventRecorder
	secrets  secrets
	guard    func(http.RoundTripper) http.RoundTripper

	// mu guards what follows. A reporter belongs to the one worker that has its source.
	mu        sync.Mutex
	clusterID string
	reporters map[string]*reporter
}

// Setup adds the reconciler and the webhook to a manager that package controllers made.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{
		client: mgr.GetClient(), api: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder("nodeseal-controller"),
		secrets: secrets{mgr.GetClient(), o.Namespace}, guard: o.Guard, reporters: map[string]*reporter{},
	}
	if o.WebhookAddr != "" && o.WebhookAddr != "0" {
		if err := setupWebhook(mgr, o.WebhookAddr, r.secrets); err != nil {
			return fmt.Errorf("set up the webhook: %w", err)
		}
	}
	return builder.ControllerManagedBy(mgr).Named("forge").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4, // a forge that hangs keeps one
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second),
		}).
		For(&v1alpha1.GitSource{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		Complete(r)
}

func (r *reconciler) usersOf(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var sources v1alpha1.GitSourceList
	_ = r.client.List(ctx, &sources) // the cache fails only at shutdown
	for _, src := range sources.Items {
		if src.Spec.CommitStatus != nil && slices.Contains(src.Spec.SecretNames(), secret.GetName()) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&src)})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	src := &v1alpha1.GitSource{}
	if err := r.client.Get(ctx, req.NamespacedName, src); apierrors.IsNotFound(err) {
		r.retire(ctx, req.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if !src.Spec.InsecureHTTP {
		r.dropCleartext(src.Name)
	}
	var result reconcile.Result
	var rep *reporter
	var trouble *problem
	if src.Spec.CommitStatus == nil {
		r.retire(ctx, src.Name)
	} else if clusterID, err := r.readClusterID(ctx); err != nil {
		return reconcile.Result{}, err
	} else if t, err := targetOf(src, clusterID); err != nil {
		trouble = &problem{reasonInvalidTarget, err.Error()}
	} else {
		rep = r.reporterFor(ctx, src, t)
		rep.ledger, rep.ref = rep.ledger.follow(src), refOf(src)
		if trouble = r.connect(ctx, src, rep); trouble == nil {
			result.RequeueAfter = rep.step(ctx, src.Name, time.Now)
			trouble = rep.problem
		}
	}
	if err := r.writeStatus(ctx, src, rep, trouble); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	} else if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// readClusterID returns the UID of the namespace kube-system, which lasts as long as the cluster does.
func (r *reconciler) readClusterID(ctx context.Context) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clusterID == "" {
		var system corev1.Namespace
		if err := r.api.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
			return "", fmt.Errorf("read the cluster's ID: %w", err)
		}
		r.clusterID = string(system.UID)
	}
	return r.clusterID, nil
}

// dropCleartext forgets a reporter that has lost its leave to use plain HTTP. Retiring it would send the token once more.
func (r *reconciler) dropCleartext(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rep := r.reporters[name]; rep != nil && source.CheckCleartext(rep.target.repository) != nil {
		delete(r.reporters, name)
	}
}

func refOf(src *v1alpha1.GitSource) string {
	spec := cmp.Or(src.Spec.Ref, &v1alpha1.GitRef{})
	followed, _, named := strings.Cut(src.Status.LastVerifiedRevision, "@sha1:")
	if !named {
		followed = ""
	}
	return cmp.Or(spec.Branch, spec.Tag, followed)
}

// reporterFor returns the source's reporter. It retires one that served another target.
func (r *reconciler) reporterFor(ctx context.Context, src *v1alpha1.GitSource, t target) *reporter {
	r.mu.Lock()
	rep := r.reporters[src.Name]
	r.mu.Unlock()
	if rep != nil && rep.uid == src.UID && rep.target == t {
		return rep
	}
	r.retire(ctx, src.Name)
	rep = newReporter(src, t)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reporters[src.Name] = rep
	return rep
}

func (r *reconciler) retire(ctx context.Context, name string) {
	r.mu.Lock()
	rep := r.reporters[name]
	delete(r.reporters, name)
	r.mu.Unlock()
	if rep == nil {
		return
	}
	statusRequests.DeletePartialMatch(prometheus.Labels{"source": name})
	if p := rep.retire(ctx); p != nil {
		log.FromContext(ctx).Info("a commit status stays pending: " + p.message)
	}
}

// connect gives rep the present token, and the CAs of both the forge's Secret and the repository's.
func (r *reconciler) connect(ctx context.Context, src *v1alpha1.GitSource, rep *reporter) *problem {
	name := src.Spec.CommitStatus.SecretRef.Name
	secret, token, err := r.secrets.read(ctx, name, v1alpha1.TokenKey)
	if err != nil {
		return &problem{reasonInvalidSecret, "commitStatus.secretRef: " + err.Error()}
	}
	var git corev1.Secret
	if ref := src.Spec.SecretRef; ref != nil {
		_ = r.secrets.Get(ctx, client.ObjectKey{Namespace: r.secrets.namespace, Name: ref.Name}, &git) // Ready says if it is missing
	}
	ca := bytes.TrimSpace(bytes.Join([][]byte{secret.Data["ca.crt"], git.Data["ca.crt"], git.Data["caFile"]}, []byte("\n")))
	if rep.api != nil && rep.api.token == token && bytes.Equal(rep.ca, ca) {
		return nil
	}
	a, err := newAPI(rep.target, token, ca)
	if err != nil {
		return &problem{reasonInvalidSecret, fmt.Sprintf("the Secret %s: %v", name, err)}
	}
	a.http.Transport = r.guard(a.http.Transport)
	rep.use(a, ca)
	return nil
}

// writeStatus stores the ledger and the condition. With no forge to report to, there is nothing to write.
func (r *reconciler) writeStatus(ctx context.Context, seen *v1alpha1.GitSource, rep *reporter, trouble *problem) error {
	// The forge may have taken seconds, in which the status has moved on.
	old := &v1alpha1.GitSource{}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(seen), old); err != nil || old.UID != seen.UID || old.Generation != seen.Generation {
		return err
	}
	src := old.DeepCopy()
	record(src, rep, trouble)
	if equality.Semantic.DeepEqual(old.Status, src.Status) {
		return nil
	}
	if err := cluster.WriteStatus(ctx, r.client, old, src); err != nil {
		return err
	}
	if trouble != nil && trouble.reason != conditions.GetReason(old, v1alpha1.ReportedCondition) {
		log.FromContext(ctx).Info("commit statuses do not reach the forge: " + trouble.message)
		r.recorder.Eventf(src, nil, corev1.EventTypeWarning, trouble.reason, "Report", "%s", cluster.Brief("commit status: "+trouble.message))
	}
	return nil
}

func record(src *v1alpha1.GitSource, rep *reporter, trouble *problem) {
	switch {
	case src.Spec.CommitStatus == nil:
		src.Status.CommitStatus = nil
		conditions.Delete(src, v1alpha1.ReportedCondition)
	case trouble != nil:
		conditions.MarkFalse(src, v1alpha1.ReportedCondition, trouble.reason, "%s", cluster.Brief(trouble.message))
	default:
		conditions.MarkTrue(src, v1alpha1.ReportedCondition, reasonUpToDate, "statuses go to %s as %s", rep.target.repository, rep.target.context)
	}
	if rep == nil {
		return
	}
	if stored := src.Status.CommitStatus; !rep.target.is(stored) || worthStoring(stored.Commits, rep.ledger) {
		src.Status.CommitStatus = &v1alpha1.CommitReports{Repository: rep.target.repository, Context: rep.target.context, Commits: slices.Clone(rep.ledger)}
	}
}

// secrets reads the cached Secrets of one namespace.
type secrets struct {
	client.Reader
	namespace string
}

// read returns a Secret, and the value of a key less the white space that an editor or echo leaves.
func (s secrets) read(ctx context.Context, name, key string) (*corev1.Secret, string, error) {
	secret := &corev1.Secret{}
	if err := s.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, secret); apierrors.IsNotFound(err) {
		return nil, "", fmt.Errorf("there is no Secret %s in the namespace %s", name, s.namespace)
	} else if err != nil {
		return nil, "", err
	}
	value := strings.TrimSpace(string(secret.Data[key]))
	if value == "" {
		return nil, "", fmt.Errorf("the Secret %s has nothing under the key %s", name, key)
	}
	return secret, value, nil
}
