package rollout

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/drain"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

const (
	// A drain looks again after a pause that grows by drainPauseStep, up to maxDrainPause.
	drainPauseStep = 500 * time.Millisecond
	maxDrainPause  = 5 * time.Second
	// guardPause is how often a drained node is looked at until its agent begins, which is a minute at most.
	guardPause = 500 * time.Millisecond
)

// drain keeps a node empty until it is cancelled. The deadline is the scheduler's business.
func (j *drainJob) drain(ctx context.Context) {
	// A pod's age is known in whole seconds. Every pod that follows the cordon must be of a later one than Since.
	if !sleep(ctx, min(time.Until(j.order.Since.Add(time.Second)), time.Second), nil) {
		return
	}
	state := drain.State{Terms: j.order.Terms, Answers: map[types.UID]drain.Answer{}}
	for length := drain.Settle; ; length = min(length+drainPauseStep, maxDrainPause) {
		step, err := j.attempt(ctx, &state)
		if err != nil && !apierrors.IsConflict(err) {
			step.Blocker = err.Error()
		}
		j.publish(schedule.Drain{Done: step.Done, Ending: step.Ending(), Blocker: step.Blocker, Awaited: step.Awaited})
		if !sleep(ctx, length, j.uncordoned) {
			return
		}
	}
}

// guard looks out for pods that land on a drained node. It writes nothing.
func (j *drainJob) guard(ctx context.Context) {
	state := drain.State{Terms: j.order.Terms}
	for sleep(ctx, guardPause, nil) {
		var node corev1.Node
		if j.cache.Get(ctx, client.ObjectKey{Name: state.Node}, &node) != nil || j.observe(ctx, &node, &state) != nil {
			continue
		}
		if len(state.Holding()) > 0 {
			j.publish(schedule.Drain{Refilled: true})
			return
		}
	}
}

// attempt cordons a node, and takes one step of its drain.
func (j *drainJob) attempt(ctx context.Context, state *drain.State) (drain.Step, error) {
	node, err := j.clientset.CoreV1().Nodes().Get(ctx, state.Node, metav1.GetOptions{})
	if err != nil {
		return drain.Step{}, fmt.Errorf("read its Node: %w", err)
	}
	if !node.Spec.Unschedulable {
		j.publish(schedule.Drain{}) // first, or a pass could see the new cordon beside an old Done
		if node, err = j.cordon(ctx, node); err != nil {
			return drain.Step{}, err
		}
		state.CordonedAt = time.Now()
	}
	if err := j.observe(ctx, node, state); err != nil {
		return drain.Step{}, err
	}
	if len(state.Holding()) > 0 {
		state.EmptySince = time.Time{}
		return j.evictPods(ctx, state), nil
	}
	if err := j.readVolumes(ctx, node, state); err != nil {
		return drain.Step{}, err
	}
	step := drain.Decide(*state)
	state.EmptySince = step.EmptySince
	if len(step.LeftAttached) > 0 {
		j.recorder.Eventf(node, nil, corev1.EventTypeWarning, "VolumesStillAttached", "Drain",
			"%s", cluster.Brief("the drain waits no longer for "+strings.Join(step.LeftAttached, ", ")))
	}
	return step, nil
}

func (j *drainJob) observe(ctx context.Context, node *corev1.Node, state *drain.State) error {
	onNode := fields.OneTermEqualSelector("spec.nodeName", node.Name)
	pods, err := j.clientset.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onNode.String()})
	if err != nil {
		return fmt.Errorf("list its pods: %w", err)
	}
	state.Now, state.Ready, state.Pods = time.Now(), cluster.IsReady(node), pods.Items
	return nil
}

// evictPods asks by dry runs which pods may leave, and evicts those that the decision names.
func (j *drainJob) evictPods(ctx context.Context, state *drain.State) drain.Step {
	// A blocked drain asks again only about the pods that hold it, and about all before it begins.
	firstLook := len(state.Answers) == 0
	j.rehearse(ctx, state)
	if !firstLook && !state.Begun && len(drain.Decide(*state).Evict) > 0 {
		clear(state.Answers)
		j.rehearse(ctx, state)
	}
	for _, pod := range drain.Decide(*state).Evict {
		err := j.evict(ctx, pod)
		state.Answers[pod.UID] = drain.AnswerOf(err, false)
		state.Begun = state.Begun || err == nil
	}
	return drain.Decide(*state)
}

func (j *drainJob) rehearse(ctx context.Context, state *drain.State) {
	for _, pod := range state.Holding() {
		if pod.DeletionTimestamp == nil && state.Answers[pod.UID].Verdict != drain.Allowed {
			state.Answers[pod.UID] = drain.AnswerOf(j.evict(ctx, pod, metav1.DryRunAll), true)
		}
	}
}

// evict names the pod by its UID, since a StatefulSet gives a new pod the same name. It makes one
// request: the client would obey a budget's Retry-After ten times before it told of the refusal.
func (j *drainJob) evict(ctx context.Context, pod *corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}, DryRun: dryRun},
	}
	request := j.clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0)
	for _, stage := range dryRun {
		request.Param("dryRun", stage) // webhooks and the audit log go by this one
	}
	return request.Body(eviction).Do(ctx).Error()
}

// readVolumes needs the Node from the API server: the cache drops the volumes in its status.
func (j *drainJob) readVolumes(ctx context.Context, node *corev1.Node, state *drain.State) error {
	var attachments storagev1.VolumeAttachmentList
	if err := j.cache.List(ctx, &attachments, client.MatchingFields{attachmentsByNode: node.Name}); err != nil {
		return fmt.Errorf("list its VolumeAttachments: %w", err)
	}
	state.Volumes = drain.Volumes{Status: node.Status, Attachments: attachments.Items}
	for _, claim := range state.KeptClaims() {
		volume, err := j.volumeOf(ctx, claim)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("find the volume of claim %s: %w", claim, err)
		}
		if err == nil && volume != nil {
			state.Volumes.Kept = append(state.Volumes.Kept, volume)
		}
	}
	return nil
}

// volumeOf returns nil for a claim that is not bound.
func (j *drainJob) volumeOf(ctx context.Context, name types.NamespacedName) (*corev1.PersistentVolume, error) {
	claim, err := j.clientset.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return nil, err
	}
	return j.clientset.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
}
