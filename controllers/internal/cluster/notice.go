package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// noticeTaints are set on a node that is about to be deleted. The cluster autoscaler's
// DeletionCandidateOfClusterAutoscaler is not one: such a node often stays.
var noticeTaints = []string{
	"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler", "cloud.google.com/impending-node-termination",
}

// GivesNotice reports whether a node says that it will be deleted.
func GivesNotice(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return slices.Contains(noticeTaints, t.Key) || strings.HasPrefix(t.Key, "aws-node-termination-handler/")
	})
}

// IsReady reports whether a node's condition Ready is true.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
