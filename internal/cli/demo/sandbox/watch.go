package sandbox

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Follow fills list, and reports every later write to an object of that kind. A server that has just
// started may end a watch, so it is resumed where it was.
func Follow(ctx context.Context, c client.WithWatch, list client.ObjectList) (watch.Interface, error) {
	kind := list.DeepCopyObject().(client.ObjectList)
	if err := c.List(ctx, list); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, kind, &client.ListOptions{Raw: &options})
		},
	})
}
