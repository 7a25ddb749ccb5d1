package inspect

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestStatusShowsWhatOnlyTheControllerKnowsOfANode(t *testing.T) {
	var configs []v1alpha1.NodeConfig
	for _, name := range []string{"dead", "soaks", "warns", "well"} {
		applied := metav1.Condition{Type: v1alpha1.ConfigAppliedCondition, Status: metav1.ConditionTrue, Reason: v1alpha1.AppliedReason, Message: "changed"}
		if name == "warns" {
			applied.Message += "; warning: check dns was already failing"
		}
		configs = append(configs, v1alpha1.NodeConfig{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodeConfigSpec{ApplyGroup: "workers", Turn: 1},
			Status: v1alpha1.NodeConfigStatus{Turn: 1, Conditions: []metav1.Condition{applied}},
		})
	}
	group := v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: "workers"}, Status: v1alpha1.ApplyGroupStatus{
		Soaking: map[string]v1alpha1.Reservations{"a": {State: "Soaking", Nodes: map[string]int64{"soaks": 1}}},
		Marks: []v1alpha1.Mark{
			{Node: "dead", Turn: 1, Kind: v1alpha1.DownInSoak, Revision: "new"},
			{Node: "gone", Kind: v1alpha1.Vanished, Halts: true}, {Node: "harmless", Kind: v1alpha1.Vanished},
		},
	}}
	status := Status{Nodes: nodesOf(configs, []v1alpha1.ApplyGroup{group})}
	for all, want := range map[bool]string{
		false: "dead Failed DownInSoak:,gone Vanished Vanished:,warns Idle changed;",
		true:  "dead Failed DownInSoak:,gone Vanished Vanished:,warns Idle changed;,soaks Soaking changed,well Idle changed",
	} {
		var out strings.Builder
		if err := status.Print(&out, all); err != nil {
			t.Fatal(err)
		}
		var rows []string
		for line := range strings.Lines(out.String()) {
			if cells := strings.Fields(line); len(cells) > 4 && cells[1] == "workers" {
				rows = append(rows, cells[0]+" "+cells[3]+" "+cells[4])
			}
		}
		if got := strings.Join(rows, ","); got != want {
			t.Errorf("with all %v: got %s, want %s", all, got, want)
		}
	}
}
