// Package drain decides which pods a drain evicts, what it waits for and what blocks it. It is pure.
//
// The package of kubectl cannot serve. Its evictions carry no UID and sleep through a Retry-After,
// it holds a drain for finished pods and for those that come back, and it knows nothing of volumes.
package drain

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// overdueAfter is how long past its grace period a pod may take to end.
	overdueAfter = time.Minute
	// longestDetach is how long a drain waits for volumes, unless its timeout is less.
	longestDetach = 2 * time.Minute
	// Settle is how long after a cordon a scheduler that has not seen it may still bind a pod.
	Settle = time.Second
	// namedBlockers is how many blockers a message spells out.
	namedBlockers = 3
)

// Terms are what a drain is asked to do.
type Terms struct {
	Node string
	// Since is the second in which the drain began. A pod that was made in a later one came since.
	Since   time.Time
	Timeout time.Duration
	// EvictUnmanaged lets pods go that no controller would make again.
	EvictUnmanaged bool
	// Self is the controller's own pod, which stays.
	Self types.NamespacedName
}

// State is everything that a decision rests on.
type State struct {
	Terms
	Now time.Time
	// Ready is the Node's condition.
	Ready bool
	Pods  []corev1.Pod
	// Answers hold the API server's last word on each pod's eviction, which is how budgets are judged.
	Answers map[types.UID]Answer
	Volumes Volumes

	// CordonedAt is when the drain last set the cordon, if it did.
	CordonedAt time.Time
	// Begun is set once the drain has evicted a pod. If it is lost, the drain only holds back more.
	Begun bool
	// EmptySince is what the last Step said. If it is lost, the wait for volumes starts again.
	EmptySince time.Time
}

// Step is what a drain does next, and how it stands.
type Step struct {
	Evict []*corev1.Pod
	// Blocker names the pods that will not leave as things are, and says why.
	Blocker string
	// Awaited names what is on its way out.
	Awaited string
	// EmptySince is when the last pod left; zero while one holds the drain.
	EmptySince time.Time
	Done       bool
	// LeftAttached are the volumes that a drain which is done has stopped waiting for.
	LeftAttached []string
}

// Ending reports whether the pods have left, and the rest of the wait is bounded.
func (s Step) Ending() bool { return !s.Done && !s.EmptySince.IsZero() }

// Decide returns the next step.
//
// A drain begins only when every pod may leave, so that one which cannot end disturbs none. From
// then on it evicts whichever may: a budget that its own evictions use up fills again.
func Decide(s State) Step {
	pods := s.Holding()
	if len(pods) == 0 {
		return s.awaitVolumes()
	}
	var step Step
	var blockers []string
	var hooked []*corev1.Pod
	for _, pod := range pods {
		answer, protection := s.Answers[pod.UID], s.protection(pod)
		switch {
		case s.overdue(pod):
			blockers = append(blockers, doesNotEnd(pod))
		case pod.DeletionTimestamp != nil, answer.Verdict == Going:
		case protection != "":
			blockers = append(blockers, protection)
		case answer.Verdict == Allowed:
			step.Evict = append(step.Evict, pod)
		case answer.Verdict == Hooked:
			hooked = append(hooked, pod)
		default:
			blockers = append(blockers, s.mayNotLeave(pod))
		}
	}
	if !s.Begun && len(blockers)+len(hooked) > 0 {
		step.Evict = nil
	}
	if s.Begun || len(blockers) == 0 {
		step.Evict = append(step.Evict, hooked...)
	}
	for _, pod := range hooked {
		blockers = append(blockers, s.mayNotLeave(pod))
	}
	step.Blocker = joinBlockers(blockers)
	step.Awaited = "pod " + nameOf(pods[0]) + andMore(len(pods)-1) + " to leave"
	return step
}

// awaitVolumes ends a drain whose pods have left. A volume that is still attached when its node
// reboots keeps its pod from starting elsewhere until the node is back.
func (s State) awaitVolumes() Step {
	step := Step{EmptySince: s.EmptySince}
	if step.EmptySince.IsZero() {
		step.EmptySince = s.Now
	}
	volumes := s.volumesToDetach()
	switch {
	case s.Now.Sub(s.CordonedAt) < Settle:
	case len(volumes) == 0:
		step.Done = true
	case !s.Ready, s.Now.Sub(step.EmptySince) >= min(longestDetach, s.Timeout): // a kubelet that is down unmounts nothing
		step.Done, step.LeftAttached = true, volumes
	default:
		step.Awaited = "volume " + volumes[0] + " to detach"
	}
	return step
}

func (s State) mayNotLeave(pod *corev1.Pod) string {
	return fmt.Sprintf("pod %s may not leave: %s", nameOf(pod), s.Answers[pod.UID].Why)
}

func doesNotEnd(pod *corev1.Pod) string {
	message := "pod " + nameOf(pod) + " was evicted but does not end"
	if len(pod.Finalizers) > 0 {
		message += " (its finalizers are " + strings.Join(pod.Finalizers, ", ") + ")"
	}
	return message
}

func joinBlockers(blockers []string) string {
	if len(blockers) <= namedBlockers {
		return strings.Join(blockers, "; ")
	}
	return strings.Join(blockers[:namedBlockers], "; ") + ";" + andMore(len(blockers)-namedBlockers)
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", count)
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
