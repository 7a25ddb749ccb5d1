package rollout

import (
	"context"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodeseal/nodeseal/controllers/internal/drain"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// attachmentsByNode is an index of the cache. The API server cannot select VolumeAttachments by node.
const attachmentsByNode = "spec.nodeName"

// drainer runs the drains that the plan asks for. It keeps nothing that the next plan cannot restart.
type drainer struct {
	clientset kubernetes.Interface
	cache     client.Reader
	recorder  events.EventRecorder
	self      types.NamespacedName

	mu sync.Mutex
	// life is the leader's context, and changed asks for a pass.
	life    context.Context
	changed func()
	jobs    map[string]*drainJob
}

// A drainOrder is what the plan asks for one node.
type drainOrder struct {
	drain.Terms
	turn int64
	// guards is set once the node is drained, and its agent has yet to begin.
	guards bool
}

// A drainJob carries out one order.
type drainJob struct {
	*drainer
	order  drainOrder
	cancel context.CancelFunc
	// uncordoned cuts a pause short.
	uncordoned chan struct{}
	// progress is under the drainer's lock.
	progress schedule.Drain
}

func newDrainer(mgr manager.Manager, recorder events.EventRecorder, self types.NamespacedName) (*drainer, error) {
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	if err := storagev1.AddToScheme(mgr.GetScheme()); err != nil {
		return nil, err
	}
	err = mgr.GetFieldIndexer().IndexField(context.Background(), &storagev1.VolumeAttachment{}, attachmentsByNode, func(obj client.Object) []string {
		return []string{obj.(*storagev1.VolumeAttachment).Spec.NodeName}
	})
	return &drainer{clientset: clientset, cache: mgr.GetCache(), recorder: recorder, self: self, jobs: map[string]*drainJob{}}, err
}

// start ties drains to the controller's life. changed is called when one has news.
func (d *drainer) start(ctx context.Context, changed func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.life, d.changed = ctx, changed
}

func (d *drainer) progress(node string) schedule.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	if job := d.jobs[node]; job != nil {
		return job.progress
	}
	return schedule.Drain{}
}

// followDrains starts and stops drains to match the plan.
func (p *pass) followDrains() {
	orders := map[string]drainOrder{}
	for _, n := range p.nodes {
		if n.plan.DrainFor == 0 && n.plan.GuardFor == 0 {
			continue
		}
		orders[n.Node.Name] = drainOrder{
			turn: max(n.plan.DrainFor, n.plan.GuardFor), guards: n.plan.GuardFor != 0,
			Terms: drain.Terms{
				Node: n.Node.Name, Since: n.plan.DrainSince, Timeout: n.plan.DrainTimeout, Self: p.drainer.self,
				EvictUnmanaged: p.group(n.view.Group).Spec.EvictUnmanagedPods,
			},
		}
	}
	p.drainer.follow(orders, func(node string) bool { return p.byName[node].view.Unschedulable })
}

func (d *drainer) follow(orders map[string]drainOrder, cordoned func(node string) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, job := range d.jobs {
		if _, wanted := orders[name]; !wanted {
			job.cancel()
			delete(d.jobs, name)
		}
	}
	for name, order := range orders {
		job := d.jobs[name]
		if job != nil && !job.order.Since.IsZero() {
			order.Since = job.order.Since // a node that is drained again keeps the pods that came back
		}
		switch {
		case job == nil:
			d.jobs[name] = d.launch(order)
		case job.order != order:
			job.cancel()
			d.jobs[name] = d.launch(order)
		case !cordoned(name):
			select {
			case job.uncordoned <- struct{}{}:
			default:
			}
		}
	}
}

func (d *drainer) launch(order drainOrder) *drainJob {
	ctx, cancel := context.WithCancel(d.life)
	job := &drainJob{drainer: d, order: order, cancel: cancel, uncordoned: make(chan struct{}, 1), progress: schedule.Drain{Turn: order.turn}}
	if order.guards {
		go job.guard(ctx)
	} else {
		go job.drain(ctx)
	}
	return job
}

// publish hands progress to the next pass.
func (j *drainJob) publish(progress schedule.Drain) {
	progress.Turn = j.order.turn
	j.mu.Lock()
	news, changed := j.progress != progress, j.changed
	j.progress = progress
	j.mu.Unlock()
	if news {
		changed()
	}
}

// sleep reports whether the job is to go on. A nil early never ends it before its time.
func sleep(ctx context.Context, length time.Duration, early <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
