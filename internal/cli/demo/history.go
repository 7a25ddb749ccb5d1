package demo

import (
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A phase is where a node stands in a rollout.
type phase int

const (
	waiting phase = iota
	applying
	applied
	failed
)

func phaseOf(nc *v1alpha1.NodeConfig) phase {
	switch {
	case nc == nil:
		return waiting
	case nc.Spec.Turn > nc.Status.Turn:
		return applying
	case nc.Status.FailedRevision != "" && nc.Status.FailedRevision == nc.Spec.Revision:
		return failed
	case nc.Status.Ready && nc.Status.Revision == nc.Spec.Revision:
		return applied
	default:
		return waiting
	}
}

// missedTurn reports whether a turn began and ended between two sightings of a node.
func missedTurn(before, now *v1alpha1.NodeConfig) bool {
	return before != nil && phaseOf(before) != applying && now.Status.Turn > before.Status.Turn
}

// A step is a node entering a phase.
type step struct {
	node  string
	phase phase
}

// A history is steps in the order in which the API server stored them.
type history []step

// nodes returns the nodes that entered a phase, in the order of their first doing so.
func (h history) nodes(p phase) []string {
	var nodes []string
	for _, s := range h {
		if s.phase == p && !slices.Contains(nodes, s.node) {
			nodes = append(nodes, s.node)
		}
	}
	return nodes
}

// latest returns a node's last phase.
func (h history) latest(node string) phase {
	for _, s := range slices.Backward(h) {
		if s.node == node {
			return s.phase
		}
	}
	return waiting
}

// checkOrder checks that the control plane went first, one node at a time, and that every node had a turn and ended well.
func (h history) checkOrder(controlPlane, all []string) error {
	for i, s := range h {
		if s.phase != applying {
			continue
		}
		for _, other := range controlPlane {
			switch before := h[:i].latest(other); {
			case other != s.node && before == applying:
				return fmt.Errorf("%s began while %s was changing", s.node, other)
			case !slices.Contains(controlPlane, s.node) && before != applied:
				return fmt.Errorf("%s began before %s was done", s.node, other)
			}
		}
	}
	for _, node := range all {
		if !slices.Contains(h, step{node, applying}) || h.latest(node) != applied {
			return fmt.Errorf("%s did not apply the commit in a turn of its own", node)
		}
	}
	return nil
}
