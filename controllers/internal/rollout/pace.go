package rollout

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// progressInterval is how often counts and messages are written while nodes are in turns.
const progressInterval = 3 * time.Second

// passInterval is the least time between the starts of two passes. A pass judges every node and may
// write every reservation, so one pass for each event would cost the square of the cluster's size.
func passInterval(nodes int) time.Duration {
	return min(time.Duration(nodes)*300*time.Microsecond, 150*time.Millisecond)
}

// paceProgress decides whether this pass writes what only tells how far the rollout has got.
func (p *pass) paceProgress() {
	p.busy = p.churns
	for _, g := range p.plan.Groups {
		p.busy = p.busy || g.Updating > 0
	}
	if p.holdProgress = p.busy && p.now.Before(p.progressDueAt); p.holdProgress {
		p.wakeAt(p.progressDueAt)
	} else {
		p.progressDueAt = p.now.Add(progressInterval)
	}
}

// canWait reports whether a change of conditions is mere progress, and is left to a later pass.
func (p *pass) canWait(before, after []metav1.Condition) bool {
	return p.holdProgress && slices.EqualFunc(before, after, func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.ObservedGeneration == b.ObservedGeneration
	})
}
