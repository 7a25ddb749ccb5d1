package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

var noon = time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC)

// at returns a Ready node that has long been on the revision "old", and should be on "new".
// Its name's first letter gives its group: c for control-plane, w for workers, x for "late".
func at(name string, changes ...func(*Node)) Node {
	long := &metav1.MicroTime{Time: noon.Add(-24 * time.Hour)}
	n := Node{
		Name: name, Group: map[byte]string{'c': v1alpha1.ControlPlaneGroup, 'w': v1alpha1.WorkersGroup, 'x': "late"}[name[0]],
		Ready: true, Registered: noon.Add(-90 * 24 * time.Hour), Target: "new", LastGood: "old",
		Spec: v1alpha1.NodeConfigSpec{Revision: "old", PreviousRevision: "older", Turn: 1, Purpose: v1alpha1.Update, GivenAt: long},
		Status: v1alpha1.NodeConfigStatus{
			Revision: "old", Turn: 1, StartedTurn: 1, AppliedAt: long,
			Conditions: []metav1.Condition{{Type: v1alpha1.ConfigAppliedCondition, Reason: v1alpha1.AppliedReason}},
		},
	}
	for _, change := range changes {
		change(&n)
	}
	return n
}

func done(n *Node)   { n.Spec.Revision, n.Status.Revision, n.Spec.PreviousRevision = "new", "new", "old" }
func down(n *Node)   { n.Ready = false }
func onHold(n *Node) { n.Hold = ptr.To("") }
func failed(n *Node) { n.Spec.Revision, n.Status.FailedRevision = "new", "new" }
func asks(n *Node)   { n.Spec.Revision, n.Status.Needs = "new", v1alpha1.Reboot }
func back(n *Node)   { n.Spec.PreviousRevision = "new" }
func joining(n *Node) {
	n.Unconfigured, n.Spec, n.Status.Revision = true, v1alpha1.NodeConfigSpec{Turn: 1}, ""
}
func soaks(n *Node) {
	done(n)
	n.Spec.GivenAt, n.Status.AppliedAt = &metav1.MicroTime{Time: noon.Add(-2 * time.Second)}, &metav1.MicroTime{Time: noon.Add(-time.Second)}
}
func inTurn(n *Node) {
	n.Spec.Revision, n.Spec.PreviousRevision, n.Spec.Turn, n.Status.StartedTurn = "new", "old", 2, 2
	n.Spec.GivenAt = &metav1.MicroTime{Time: noon.Add(-30 * time.Minute)}
}

func withdrawn(n *Node) { n.Spec.Withdrawn = true }

func askedWhileDown(n *Node) {
	asks(n)
	n.Ready, n.Spec.Rescue = false, true
}

func staged(n *Node) {
	asks(n)
	n.NoReboot, n.Status.Conditions[0].Reason = ptr.To(""), v1alpha1.RebootPendingReason
}

func groups(workers v1alpha1.ApplyGroupSpec) []*v1alpha1.ApplyGroup {
	return []*v1alpha1.ApplyGroup{
		{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ControlPlaneGroup}},
		{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.WorkersGroup}, Spec: workers},
		{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Spec: v1alpha1.ApplyGroupSpec{Order: ptr.To[int32](200)}},
	}
}

// oneChange is a cluster whose one setting has gone from "older" to "old" to "new".
func oneChange(now time.Time, groups []*v1alpha1.ApplyGroup, nodes []Node) Cluster {
	c := Cluster{Now: now, Empty: "empty", Groups: groups, Nodes: nodes, History: new(changes.History), Outlines: map[string]*changes.Outline{"empty": {}}}
	for i, name := range []string{"older", "old", "new", "fix"} {
		change := changes.Change{Setting: 1, Value: uint64(1 + i)}
		c.Outlines[name] = changes.NewOutline([]changes.Entry{{Change: change}})
		if name != "fix" {
			c.History = c.History.Record("fleet", []changes.Assignment{{Change: change}}, noon.Add(time.Duration(i-3)*time.Hour))
		}
	}
	c.History = c.History.NoteSoaked([]changes.Soaked{{Group: v1alpha1.WorkersGroup, Outline: c.Outlines["old"]}})
	for i := range nodes {
		nodes[i].Past = c.History.Of(labels.Set{})
	}
	return c
}

// started lists the turns that a plan gives or drains for, as "node" or, if not for "new", "node=revision".
func started(plan Plan) (turns []string) {
	for _, n := range plan.Nodes {
		if n.Turn == turn.Offered && n.Spec.Turn > 1 || n.Turn == turn.Draining {
			turns = append(turns, strings.TrimSuffix(n.Name+"="+n.Spec.Revision, "=new"))
		}
	}
	return turns
}

func TestWhoUsesBudgetAndWhoHoldsTheGate(t *testing.T) {
	type spec = v1alpha1.ApplyGroupSpec
	two := spec{MaxUnavailable: ptr.To(intstr.FromInt32(2))}
	shut := spec{Windows: []v1alpha1.Window{{Cron: "0 22 * * *", Duration: "1h"}}}
	for _, c := range []struct {
		name    string
		workers spec
		nodes   []Node
		want    []string
		// last is what the last node waits for.
		last Reason
	}{
		{"a turn uses budget and holds the gate", spec{}, []Node{at("w1", inTurn), at("w0", done), at("w2"), at("x1")}, nil, ReasonGate},
		{"a window holds the gate, not the budget", shut, []Node{at("w1", asks), at("w2"), at("x1")}, []string{"w2"}, ReasonGate},
		{"so does a person's reboot", spec{}, []Node{at("w1", staged), at("w2"), at("x1")}, []string{"w2"}, ReasonGate},
		{"a worker that is down holds neither", spec{}, []Node{at("w1", down), at("w2", done), at("x1")}, []string{"x1"}, ReasonUpdating},
		{"but uses the budget of drains", spec{}, []Node{at("w1", down), at("w2", asks)}, nil, ReasonNodesDown},
		{"unless it is held", spec{}, []Node{at("w1", down, onHold), at("w2", asks)}, []string{"w2"}, ReasonDraining},
		{"a control-plane node that is down stops all", spec{}, []Node{at("c1", done, down), at("w1")}, nil, ReasonControlPlaneDown},
		{"a failure halts all groups", spec{}, []Node{at("w1", failed), at("c1")}, nil, ReasonHalted},
		{"even if the node is held", spec{}, []Node{at("w1", failed, onHold), at("w2")}, nil, ReasonHalted},
		{"unless the group allows it", spec{MaxFailures: 1}, []Node{at("w1", failed), at("x1")}, []string{"x1"}, ReasonUpdating},
		{"an observed group holds nothing", spec{Mode: v1alpha1.Observe}, []Node{at("w1"), at("x1")}, []string{"x1"}, ReasonUpdating},
		{"the canary goes alone", two, []Node{at("w1"), at("w2")}, []string{"w1"}, ReasonCanary},
		{"and soaks", two, []Node{at("w1", soaks), at("w2")}, nil, ReasonCanary},
		{"then the budget fills", two, []Node{at("w1", done), at("w2"), at("w3"), at("w4")}, []string{"w2", "w3"}, ReasonBudget},
		{"going back skips the canary", two, []Node{at("w1", back), at("w2", back)}, []string{"w1", "w2"}, ReasonUpdating},
		{"keeps the order of groups", spec{}, []Node{at("c1", back), at("w1", back)}, []string{"c1"}, ReasonGate},
		{"waits for no soak", spec{}, []Node{at("c1", soaks), at("w1", back)}, []string{"w1"}, ReasonUpdating},
		{"passes the failed and the dead", spec{}, []Node{at("c1", down), at("c2", failed), at("w1", down), at("w2", back, asks)}, []string{"w2"}, ReasonDraining},
		{"but not a node that is rebooting", spec{}, []Node{at("c1", inTurn, down), at("c2", back, asks)}, nil, ReasonBudget},
		{"a fix that needs a reboot reaches the node that is down", spec{}, []Node{at("c1", askedWhileDown)}, []string{"c1"}, ReasonDraining},
		{"what was staged before a withdrawn turn is not waited for", spec{}, []Node{at("w1", staged, withdrawn)}, []string{"w1"}, ReasonUpdating},
		{"a joining node gets the last good state", spec{}, []Node{at("w1", failed), at("w2", joining)}, []string{"w2=old"}, ReasonUpdating},
		{"or the target once it has soaked", spec{}, []Node{at("w0", done), at("w1", inTurn), at("w2", joining)}, []string{"w2"}, ReasonUpdating},
		{"and its failure halts no one", spec{}, []Node{at("w0", done), at("w1", joining, failed), at("w2")}, []string{"w2"}, ReasonUpdating},
	} {
		plan := Decide(oneChange(noon, groups(c.workers), c.nodes))
		if got, last := started(plan), plan.Nodes[len(c.nodes)-1].Wait; !slices.Equal(got, c.want) || last.Reason != c.last {
			t.Errorf("%s: turns for %v and the last waits with %v; want %v and %s", c.name, got, last, c.want, c.last)
		}
	}
}

func TestAWindowThatClosesAtNodeFourOpensAgainWithNodeFive(t *testing.T) {
	var nodes []Node
	for i := range 10 {
		state := asks
		if i < 4 {
			state = done
		}
		nodes = append(nodes, at(fmt.Sprintf("w%02d", i+1), state))
	}
	// The night in which Berlin's clocks go forward.
	nightly := v1alpha1.ApplyGroupSpec{Windows: []v1alpha1.Window{{Cron: "0 22 * * *", Duration: "6h", TimeZone: "Europe/Berlin"}}}
	cluster := oneChange(time.Date(2026, 3, 29, 3, 0, 0, 0, time.UTC), groups(nightly), nodes)
	plan := Decide(cluster)
	if len(started(plan)) > 0 || stamp(plan.Wake) != "2026-03-29T20:00:00Z" {
		t.Fatalf("after the window: turns for %v, waking at %s", started(plan), stamp(plan.Wake))
	}
	cluster.Now = plan.Wake
	if got := started(Decide(cluster)); !slices.Equal(got, []string{"w05"}) {
		t.Errorf("the next window starts with %v, want w05", got)
	}
}

func TestMarks(t *testing.T) {
	past := &metav1.Time{Time: noon.Add(-time.Minute)}
	blocked := v1alpha1.Mark{Node: "w1", Turn: 1, Kind: v1alpha1.DrainBlocked, Until: past}
	dead := v1alpha1.Mark{Node: "w0", Turn: 1, Kind: v1alpha1.DownInSoak, Revision: "new"}
	asked := func(n *Node) { asks(n); n.Spec.Turn, n.Status.Turn, n.Spec.Allow = 2, 2, v1alpha1.Restart }
	for _, c := range []struct {
		name  string
		mark  v1alpha1.Mark
		retry string
		nodes []Node
		want  []string
	}{
		{"a blocked drain goes to the back", blocked, "", []Node{at("w1", asks), at("w2", asks)}, []string{"w2"}},
		{"retrying it lifts no halt", blocked, "w1", []Node{at("w1", asks), at("w2", failed)}, nil},
		{"a halt that a release stored for a deleted canary stands", dead, "", []Node{at("w1")}, nil},
		{"until it is retried", dead, "w0", []Node{at("w1")}, []string{"w1"}},
		{"or the target changes", dead, "", []Node{at("w1", func(n *Node) { n.Target = "fix" })}, []string{"w1=fix"}},
		{"a retry outlasts a turn that only asks", v1alpha1.Mark{Node: "w1", Turn: 1, Kind: v1alpha1.Retry}, "", []Node{at("w1", asked), at("w2", failed)}, []string{"w1"}},
		{"a hold and a retry pass over a failed node", v1alpha1.Mark{}, "w1", []Node{at("w1", failed, onHold), at("w2")}, []string{"w2"}},
	} {
		all := groups(v1alpha1.ApplyGroupSpec{})
		if all[1].Status.Marks = []v1alpha1.Mark{c.mark}; c.retry != "" {
			all[1].Annotations = map[string]string{v1alpha1.RetryAnnotation: c.retry}
		}
		if got := started(Decide(oneChange(noon, all, c.nodes))); !slices.Equal(got, c.want) {
			t.Errorf("%s: turns for %v, want %v", c.name, got, c.want)
		}
	}
}
