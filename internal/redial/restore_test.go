package redial

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

func TestAnInformerSeesAStoreThatWasRestored(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := sandbox.Start(ctx, sandbox.Options{})
	must(err)
	defer cluster.Stop()
	cluster.Config.QPS = -1
	core, err := corev1client.NewForConfig(cluster.Config)
	must(err)
	node := func(value string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"value": value}}}
	}
	set := func(value string) {
		_, err := core.Nodes().Update(ctx, node(value), metav1.UpdateOptions{})
		must(err)
	}
	_, err = core.Nodes().Create(ctx, node("backed-up"), metav1.CreateOptions{})
	must(err)
	backup, err := cluster.Backup(ctx)
	must(err)

	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: Promptly(cache.NewListWatchFromClient(core.RESTClient(), "nodes", "", fields.Everything())),
		ObjectType:    &corev1.Node{}, Handler: cache.ResourceEventHandlerFuncs{},
	})
	go informer.RunWithContext(ctx)
	await := func(value string) {
		t.Helper()
		err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			seen, ok, err := store.GetByKey("a")
			return ok && seen.(*corev1.Node).Labels["value"] == value, err
		})
		if err != nil {
			t.Fatalf("the informer does not see %q: %v", value, err)
		}
	}
	await("backed-up")
	for i := range 300 { // more than the API server writes by itself as it starts
		set(fmt.Sprint(i))
	}
	await("299")

	must(cluster.Restore(ctx, backup))
	await("backed-up")
	set("restored")
	await("restored")
}
