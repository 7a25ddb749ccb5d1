package drain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"

// Holding returns the pods that must be gone before the drain can end.
func (s State) Holding() []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range s.Pods {
		if pod := &s.Pods[i]; !finished(pod) && !s.stays(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// finished pods run nothing, so they are left as they are, with their logs.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// stays reports whether a pod is on the node through its turn.
func (s State) stays(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case static, ofDaemonSet(pod):
		return true
	case pod.Namespace == s.Self.Namespace && pod.Name == s.Self.Name:
		return true
	case !s.Ready && s.overdue(pod): // on a node that is down no pod ever confirms that it has stopped
		return true
	case pod.CreationTimestamp.After(s.Since): // to evict one that passes the cordon would only bring the next
		return toleratesCordon(pod) || pinned(pod)
	default:
		return false
	}
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == "DaemonSet"
}

func (s State) overdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && s.Now.Sub(pod.DeletionTimestamp.Time) > overdueAfter
}

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		key := t.Key == "" || t.Key == corev1.TaintNodeUnschedulable
		effect := t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule
		return key && effect && t.Value == ""
	})
}

// pinned reports whether the pod's controller names its node, so that no scheduler sees the cordon.
// A scheduler's binding leaves that field with no manager.
func pinned(pod *corev1.Pod) bool {
	owner, managers := metav1.GetControllerOf(pod), managersOf(pod, "spec", "nodeName")
	switch {
	case owner == nil:
		return false
	case owner.APIVersion == "apps/v1", owner.APIVersion == "batch/v1": // a copy made by hand has such an owner too
		return slices.Contains(managers, "kube-controller-manager")
	default:
		return len(managers) > 0
	}
}

// protection says why a pod must not be evicted whatever its budget allows, and what a person can do.
// It is empty for any other pod.
func (s State) protection(pod *corev1.Pod) string {
	ways := fmt.Sprintf("run 'kubectl delete pod -n %s %s' or 'nodeseal hold %s'", pod.Namespace, pod.Name, s.Node)
	switch {
	case pod.Annotations[doNotDisruptAnnotation] == "true":
		return fmt.Sprintf("pod %s has the annotation %s, which holds even with evictUnmanagedPods: let it finish, or %s",
			nameOf(pod), doNotDisruptAnnotation, ways)
	case metav1.GetControllerOf(pod) == nil && !s.EvictUnmanaged:
		return fmt.Sprintf("pod %s has no controller to make it again: %s, or set evictUnmanagedPods in the ApplyGroup", nameOf(pod), ways)
	default:
		return ""
	}
}
