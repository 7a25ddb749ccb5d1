// Package redial lets an informer follow an API server through a restart without delay.
package redial

import (
	"context"
	"time"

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
func Promptly(lw cache.ListerWatcher) cache.ListerWatcher {
	inner := cache.ToListerWatcherWithContext(lw)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return untilAccepted(ctx, func() (runtime.Object, error) { return inner.ListWithContext(ctx, options) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return untilAccepted(ctx, func() (watch.Interface, error) { return inner.WatchWithContext(ctx, options) })
		},
	}
}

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
