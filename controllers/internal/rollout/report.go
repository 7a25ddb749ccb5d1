package rollout

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/turn"
)

var (
	nodesByState = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodeseal_nodes", Help: "Nodes by apply group and by their state in the rollout.",
	}, []string{"group", "state"})
	driftedNodes = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodeseal_drifted_nodes", Help: "Nodes that something else has changed and that are not repaired, by apply group.",
	}, []string{"group"})
	turnsGiven = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_turns_total", Help: "Turns given to nodes, by apply group and purpose.",
	}, []string{"group", "purpose"})
)

// report counts the nodes, and records an event for each that has failed or begun to drain.
func (p *pass) report() {
	counts := map[string]map[schedule.State]float64{}
	for _, g := range p.groups {
		counts[g.Name] = map[schedule.State]float64{}
	}
	states := make(map[string]schedule.State, len(p.nodes))
	drifted := map[string]float64{}
	for _, n := range p.nodes {
		counts[n.view.Group][n.plan.State]++
		if turn.Reason(&n.view.Status) == v1alpha1.DriftedReason {
			drifted[n.view.Group]++
		}
		states[n.Node.Name] = n.plan.State
		if before, known := p.nodeStates[n.Node.Name]; known && before != n.plan.State {
			p.announceNode(n)
		}
	}
	for group := range p.counted {
		if counts[group] == nil {
			for _, vec := range []*prometheus.MetricVec{nodesByState.MetricVec, driftedNodes.MetricVec, turnsGiven.MetricVec} {
				vec.DeletePartialMatch(prometheus.Labels{"group": group})
			}
		}
	}
	for group, count := range counts {
		driftedNodes.WithLabelValues(group).Set(drifted[group])
		for _, state := range schedule.States {
			nodesByState.WithLabelValues(group, string(state)).Set(count[state])
		}
	}
	p.nodeStates, p.counted = states, counts
}

func (p *pass) announceNode(n *node) {
	switch n.plan.State {
	case schedule.Draining:
		p.recorder.Eventf(n.regarding(), nil, corev1.EventTypeNormal, "Draining", "Drain", "the change needs a %s", n.view.Status.Needs)
	case schedule.Failed:
		p.recorder.Eventf(n.regarding(), nil, corev1.EventTypeWarning, "Failed", "Apply", "%s", cluster.Brief(n.plan.Failure))
	}
}
