package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/secrets"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// passWith returns a pass that knows three revisions, and a worker whose spec gave it the value of "old".
func passWith(planned v1alpha1.NodeConfigSpec) (*pass, *node) {
	p := &pass{reconciler: &reconciler{revisions: newRevisions()}, shelf: new(secrets.Shelf)}
	p.revisions.secrets["old"] = []v1alpha1.SecretState{{Name: "own", Copy: "ns/own"}}
	p.revisions.secrets["new"] = nil
	p.revisions.secrets["foreign"] = []v1alpha1.SecretState{{Name: "etcd", Copy: "ns/etcd"}}
	n := &node{view: new(schedule.Node), plan: &schedule.NodePlan{Spec: planned}}
	n.Node = new(corev1.Node)
	n.view.Spec.Values = &v1alpha1.SealedValues{Items: []v1alpha1.SealedValue{{Copy: "ns/own"}}}
	return p, n
}

func TestANodeThatGoesBackIsDueOnlyTheValuesThatItWasGiven(t *testing.T) {
	// The previous revision is whichever the node reported, so it may be another node's.
	for previous, want := range map[string]int{"old": 1, "foreign": 0} {
		p, n := passWith(v1alpha1.NodeConfigSpec{Turn: 1, Revision: "new", PreviousRevision: previous})
		n.view.Status.Revision = previous
		p.sealValues(n)

		n.view.Spec = n.plan.Spec
		n.plan.Spec.Turn, n.plan.Spec.Revision = 2, previous
		if due := p.dueValues(n); len(due) != want {
			t.Errorf("going back to %s, the node is due %v; want %d values", previous, due, want)
		}
	}
}

func TestAnAgentWithNoKeyGetsNoTurnThatItCannotTake(t *testing.T) {
	for _, c := range []struct {
		has, target string
		frozen      bool
	}{{"new", "old", true}, {"old", "old", false}, {"old", "new", false}, {"new", "download", true}} {
		p, n := passWith(v1alpha1.NodeConfigSpec{})
		state := v1alpha1.NodeState{Files: []v1alpha1.FileState{{InheritedMode: c.target == "download"}}}
		n.offers = []offer{{&desired.Desired{Revision: c.target, State: state}, new(compiled)}}
		n.view.Target = c.target
		n.view.Status = v1alpha1.NodeConfigStatus{Revision: c.has, Conditions: []metav1.Condition{{Type: v1alpha1.ConfigAppliedCondition}}}
		if why := p.whyNoValues(n); (why != "") != c.frozen {
			t.Errorf("from %s to %s: frozen by %q, want %v", c.has, c.target, why, c.frozen)
		}
	}
}
