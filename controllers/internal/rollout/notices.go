package rollout

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
)

// notices remembers the nodes that gave notice while Ready. A node may do that, stop and be deleted
// between two passes, and must not then count as vanished.
type notices struct {
	mu    sync.Mutex
	given map[string]time.Time
}

func (n *notices) handler() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { n.see(e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { n.see(e.ObjectNew) },
	}
}

func (n *notices) see(obj client.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	node := obj.(*corev1.Node)
	switch registered := node.CreationTimestamp.Time; {
	case cluster.GivesNotice(node) && cluster.IsReady(node):
		n.given[node.Name] = registered
	case !cluster.GivesNotice(node) && n.given[node.Name].Equal(registered): // else it is that of an earlier Node
		delete(n.given, node.Name)
	}
}

func (n *notices) read() map[string]time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.given)
}

// forget drops the deleted nodes among those that a pass has read and acted on.
func (n *notices) forget(read map[string]time.Time, present map[string]*node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, registered := range read {
		gone := present[name] == nil || !present[name].view.Registered.Equal(registered)
		if gone && n.given[name].Equal(registered) {
			delete(n.given, name)
		}
	}
}
