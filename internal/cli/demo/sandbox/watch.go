package sandbox

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Follow fills list, and until Stop reports each object of that kind as it is and then every write, in order.
// A watch that cannot be resumed is listed anew: writes in between show only in their outcome.
func Follow(ctx context.Context, c client.WithWatch, list client.ObjectList) (watch.Interface, error) {
	kind := list.DeepCopyObject()
	if err := c.List(ctx, list); err != nil {
		return nil, err
	}
	_, informer, watcher, _ := watchtools.NewIndexerInformerWatcherWithLogger(klog.FromContext(ctx), &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			all := kind.DeepCopyObject().(client.ObjectList)
			return all, c.List(ctx, all)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, kind.DeepCopyObject().(client.ObjectList), &client.ListOptions{Raw: &options})
		},
	}, nil)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		watcher.Stop()
		return nil, context.Cause(ctx)
	}
	return watcher, nil
}
