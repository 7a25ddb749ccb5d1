package forge

import (
	"context"
	"fmt"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A source may be asked for pollBurst polls in a row, and then for one in each pollGap.
const (
	pollBurst = 5
	pollGap   = time.Second
)

// requester asks for polls through the GitSource's annotation, which reaches the leader from any replica.
// Requests that come too fast are merged, never dropped: a poll always follows the last of them.
type requester struct {
	client client.Writer
	log    logr.Logger
	queue  workqueue.TypedRateLimitingInterface[string]
}

func newRequester(c client.Writer, log logr.Logger) *requester {
	return &requester{c, log, workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](pollGap, time.Minute))}
}

// NeedLeaderElection lets every replica run it.
func (*requester) NeedLeaderElection() bool { return false }

// Start serves the queue until ctx ends.
func (r *requester) Start(ctx context.Context) error {
	context.AfterFunc(ctx, r.queue.ShutDown)
	limits := map[string]*rate.Limiter{}
	for {
		source, ended := r.queue.Get()
		if ended {
			return nil
		}
		if limits[source] == nil {
			limits[source] = rate.NewLimiter(rate.Every(pollGap), pollBurst)
		}
		if !limits[source].Allow() {
			r.queue.AddAfter(source, pollGap)
		} else if err := r.annotate(ctx, source); err != nil {
			r.log.Error(err, "ask for a poll", "source", source)
			r.queue.AddRateLimited(source)
		} else {
			r.queue.Forget(source)
		}
		r.queue.Done(source)
	}
}

func (r *requester) annotate(ctx context.Context, source string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	src := &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: source}}
	return client.IgnoreNotFound(r.client.Patch(ctx, src, client.RawPatch(types.MergePatchType, patch)))
}
