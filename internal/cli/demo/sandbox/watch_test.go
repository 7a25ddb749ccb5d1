package sandbox

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestFollowKeepsTheOrderOfWritesAndOutlastsAWatchThatCannotBeResumed(t *testing.T) {
	ctx := t.Context()
	cluster, err := Start(ctx, Options{})
	check(t, err)
	defer cluster.Stop()
	c, err := client.NewWithWatch(cluster.Config, client.Options{})
	check(t, err)

	// A real server says this only of a version that it has compacted away.
	var newest atomic.Value
	var expired atomic.Bool
	expiring := interceptor.NewClient(c, interceptor.Funcs{
		Watch: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
			if expired.Swap(false) {
				gone := watch.NewFakeWithChanSize(1, false)
				gone.Error(&apierrors.NewResourceExpired("too old resource version").ErrStatus)
				return gone, nil
			}
			w, err := c.Watch(ctx, list, opts...)
			if err == nil {
				newest.Store(w.Stop)
			}
			return w, err
		},
	})
	watcher, err := Follow(ctx, expiring, new(corev1.NodeList))
	check(t, err)
	defer watcher.Stop()
	want := func(name, step string) {
		t.Helper()
		event := <-watcher.ResultChan()
		if node, ok := event.Object.(*corev1.Node); !ok || node.Name != name || node.Labels["step"] != step {
			t.Fatalf("got %v, want step %s of %s", event, step, name)
		}
	}

	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	for _, node := range nodes {
		check(t, c.Create(ctx, node))
		want(node.Name, "")
	}
	for step := range 20 {
		nodes[step%2].Labels = map[string]string{"step": fmt.Sprint(step)}
		check(t, c.Update(ctx, nodes[step%2]))
	}
	for step := range 20 {
		want(nodes[step%2].Name, fmt.Sprint(step))
	}

	expired.Store(true)
	newest.Load().(func())()
	_, err = cluster.CreateNode(ctx, "later", nil)
	check(t, err)
	for event := range watcher.ResultChan() {
		if node, ok := event.Object.(*corev1.Node); ok && node.Name == "later" {
			return
		}
	}
	t.Error("the watch ended")
}
