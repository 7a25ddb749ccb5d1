package schedule

import "github.com/nodeseal/nodeseal/api/v1alpha1"

func (p *pass) tallyControlPlane(g *group) {
	var down []*node
	for _, n := range g.unavailable {
		if n.down {
			down = append(down, n)
		}
	}
	if len(down) == 0 {
		return
	}
	p.controlPlaneDown = controlPlaneDown(namesOf(down))
	for _, n := range g.nodes {
		if n.plan.State == Down && !n.plan.AtTarget {
			n.plan.Wait, n.plan.HoldsGate = p.controlPlaneDown, true
		}
	}
}

// quorum says why a control-plane node's next turn must wait, if it could cost etcd its majority.
// Every node of the group counts as a member, held or not. Fewer than three have no majority to spare.
func (p *pass) quorum(n *node) Wait {
	if n.group != p.controlPlane || len(n.group.nodes) < 3 {
		return Wait{}
	}
	var down []*node
	running := 0
	for _, other := range n.group.nodes {
		switch {
		case other == n:
		case p.isMissingMember(other, n):
			down = append(down, other)
		case !p.mayStopEtcdNow(other):
			running++
		}
	}
	if len(down) == 0 || running > len(n.group.nodes)/2 {
		return Wait{}
	}
	if n.drains() || p.mayRestartEtcd(n) || n.isReservedToDrain() {
		return quorumAtRisk(n, namesOf(down))
	}
	return Wait{}
}

// isMissingMember reports whether the turn of n must do without the etcd of another node.
func (p *pass) isMissingMember(other, n *node) bool {
	switch joins := n.Unconfigured || other.purpose() == v1alpha1.Join; {
	case joins && p.mayStopEtcdNow(other): // no budget keeps a join apart from other turns
		return true
	case !other.Ready || other.lost():
		return true
	default: // two sick nodes must not wait for each other
		return other.unhealthy() && !n.unhealthy()
	}
}

// isReservedToDrain goes by the record, since a NodeConfig that was rebuilt no longer asks for the drain.
func (n *node) isReservedToDrain() bool {
	return n.inTurn() && n.record != nil && n.record.Allow.Exceeds(v1alpha1.Restart)
}

// mayRestartEtcd reports whether the node's next turn can do that with no drain.
func (p *pass) mayRestartEtcd(n *node) bool {
	if p.opaque(n) {
		return true
	}
	repairs := n.reason == v1alpha1.DriftedReason && p.outline(n.applied).Etcd()
	return repairs || n.applied != n.wanted && n.step.Etcd
}

// mayStopEtcdNow reports whether a turn that the node has been given can.
func (p *pass) mayStopEtcdNow(n *node) bool {
	if !n.inTurn() || n.record == nil {
		return false
	}
	if n.record.Allow.Exceeds(v1alpha1.Restart) || p.opaque(n) {
		return true
	}
	if n.applied == n.record.Revision {
		return p.outline(n.applied).Etcd()
	}
	return p.stepTo(n, n.record.Revision).Etcd
}
