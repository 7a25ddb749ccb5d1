// Package redial lets an informer follow an API server through a restart without delay, and
// through a restore of its store without going blind.
package redial

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Promptly returns lw, except that it tries again every second or two while connections are refused.
// An informer's own pause grows to a minute, to spare a server that is struggling. One that does not
// listen has nothing to be spared, and a change of its flags would hold up a rollout for that minute.
//
// It also has the informer list anew after a watch was cut short. The store may have been restored
// meanwhile, and a watch from a resource version that is now in the future is accepted and stays silent.
func Promptly(lw cache.ListerWatcher) cache.ListerWatcher {
	r := &redialer{inner: cache.ToListerWatcherWithContext(lw)}
	return &cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}
}

// A redialer serves one informer, which makes one request at a time.
type redialer struct {
	inner cache.ListerWatcherWithContext
	// due is when the server will end the last watch, if nothing goes wrong. It is zero after a list.
	due time.Time
}

var errInterrupted = apierrors.NewResourceExpired("the API server was out of reach, and its store may have been restored")

func (r *redialer) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	r.due = time.Time{}
	if options.ResourceVersion != "0" {
		options.ResourceVersion, options.ResourceVersionMatch = "", ""
	}
	return untilAccepted(ctx, func() (runtime.Object, error) { return r.inner.ListWithContext(ctx, options) })
}

func (r *redialer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	request := func() (watch.Interface, error) {
		began := time.Now()
		w, err := r.inner.WatchWithContext(ctx, options)
		if err == nil && options.TimeoutSeconds != nil {
			r.due = began.Add(time.Duration(*options.TimeoutSeconds) * time.Second)
		}
		return w, err
	}
	if options.SendInitialEvents != nil { // a list, in the form of a watch
		options.ResourceVersion = ""
		return untilAccepted(ctx, request)
	}
	if time.Until(r.due) > clockSlack {
		return nil, errInterrupted
	}
	w, err := request()
	if utilnet.IsConnectionRefused(err) {
		return nil, errInterrupted
	}
	return w, err
}

// clockSlack allows for a server whose clock runs faster than ours.
const clockSlack = time.Second

// patience is how long refusals are kept from the informer, which reports them.
const patience = 2 * time.Minute

func untilAccepted[T any](ctx context.Context, request func() (T, error)) (T, error) {
	for began := time.Now(); ; {
		result, err := request()
		if !utilnet.IsConnectionRefused(err) || time.Since(began) > patience {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(wait.Jitter(time.Second, 1)):
		}
	}
}
