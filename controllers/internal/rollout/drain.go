package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubectl/pkg/drain"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

const (
	// A drain looks again after a pause that grows to maxDrainPause.
	minDrainPause = 500 * time.Millisecond
	maxDrainPause = 5 * time.Second
	// On a node that is down no pod ever confirms that it has stopped.
	abandonPodsAfterSeconds = 60
)

// drainer runs the drains that the plan asks for. It keeps nothing that the next plan cannot restart.
type drainer struct {
	clientset kubernetes.Interface
	self      types.NamespacedName

	mu     sync.Mutex
	launch func(run func(ctx context.Context, changed func())) context.CancelFunc
	drains map[string]*nodeDrain
}

type nodeDrain struct {
	schedule.Drain
	cancel context.CancelFunc
}

// start ties drains to the controller's life. changed is called when one has news.
func (d *drainer) start(ctx context.Context, changed func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.launch = func(run func(context.Context, func())) context.CancelFunc {
		ctx, cancel := context.WithCancel(ctx)
		go run(ctx, changed)
		return cancel
	}
}

func (d *drainer) progress(node string) schedule.Drain {
	d.mu.Lock()
	defer d.mu.Unlock()
	if running := d.drains[node]; running != nil {
		return running.Drain
	}
	return schedule.Drain{}
}

// follow starts and stops drains to match the plan.
func (d *drainer) follow(nodes []*node) {
	wanted := map[string]int64{}
	for _, n := range nodes {
		if n.plan.DrainFor != 0 {
			wanted[n.Node.Name] = n.plan.DrainFor
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, running := range d.drains {
		if wanted[name] != running.Turn {
			running.cancel()
			delete(d.drains, name)
		}
	}
	for name, turn := range wanted {
		if d.drains[name] == nil {
			running := &nodeDrain{Drain: schedule.Drain{Turn: turn}}
			running.cancel = d.launch(func(ctx context.Context, changed func()) { d.run(ctx, name, running, changed) })
			d.drains[name] = running
		}
	}
}

// run keeps a node empty until it is cancelled. The deadline is the scheduler's business.
func (d *drainer) run(ctx context.Context, name string, running *nodeDrain, changed func()) {
	for pause := minDrainPause; ; pause = min(pause+minDrainPause, maxDrainPause) {
		done, err := d.attempt(ctx, name)
		d.mu.Lock()
		before := running.Drain
		if running.Done, running.Blocker = done, ""; err != nil && !apierrors.IsConflict(err) {
			running.Blocker = err.Error()
		}
		news := running.Drain != before
		d.mu.Unlock()
		if news {
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// attempt cordons a node and asks its pods to leave. The error names the first that may not.
func (d *drainer) attempt(ctx context.Context, name string) (done bool, err error) {
	node, err := d.cordon(ctx, name)
	if err != nil {
		return false, fmt.Errorf("cordon: %w", err)
	}
	helper := &drain.Helper{
		Ctx: ctx, Client: d.clientset, Out: io.Discard, ErrOut: io.Discard,
		// Force only lets a pod with no controller be evicted too; disruption budgets still hold.
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, GracePeriodSeconds: -1,
		AdditionalFilters: []drain.PodFilter{func(pod corev1.Pod) drain.PodDeleteStatus {
			if pod.Namespace == d.self.Namespace && pod.Name == d.self.Name {
				return drain.MakePodDeleteStatusSkip()
			}
			return drain.MakePodDeleteStatusOkay()
		}},
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			helper.SkipWaitForDeleteTimeoutSeconds = abandonPodsAfterSeconds
		}
	}
	list, errs := helper.GetPodsForDeletion(name)
	if len(errs) > 0 {
		return false, errs[0]
	}
	var blocker error
	for _, pod := range list.Pods() {
		if err := evict(helper, pod); blocker == nil {
			blocker = err
		}
	}
	return len(list.Pods()) == 0, blocker
}

func evict(helper *drain.Helper, pod corev1.Pod) error {
	if deadline := pod.DeletionTimestamp; deadline != nil {
		if time.Since(deadline.Time) > time.Minute {
			return fmt.Errorf("pod %s/%s was evicted but does not end", pod.Namespace, pod.Name)
		}
		return nil
	}
	err := helper.EvictPod(pod, policyv1.SchemeGroupVersion)
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		err = errors.New(cause.Message) // it names the budget
	}
	return fmt.Errorf("pod %s/%s may not leave: %w", pod.Namespace, pod.Name, err)
}

// cordon marks a cordon as ours in the same write that sets it, and leaves someone else's unmarked.
func (d *drainer) cordon(ctx context.Context, name string) (*corev1.Node, error) {
	nodes := d.clientset.CoreV1().Nodes()
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil || node.Spec.Unschedulable {
		return node, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:""}},"spec":{"unschedulable":true}}`,
		node.ResourceVersion, v1alpha1.CordonedAnnotation)
	return nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
}
