package schedule

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// customGroup has the given annotations, each with an empty value.
func customGroup(name string, order int32, annotations ...string) *v1alpha1.ApplyGroup {
	g := &v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ApplyGroupSpec{Order: &order}}
	for _, key := range annotations {
		metav1.SetMetaDataAnnotation(&g.ObjectMeta, key, "")
	}
	return g
}

func moves(from, to string) func(*Node) {
	return func(n *Node) { n.Spec.ApplyGroup, n.Group = from, to }
}

// decideWith plans for the usual groups and some more, and returns the groups' plans by name.
func decideWith(more []*v1alpha1.ApplyGroup, nodes ...Node) (Plan, map[string]GroupPlan) {
	history := new(changes.History)
	for i := range nodes {
		nodes[i].Past = history.Of(nil)
	}
	plan := Decide(Cluster{
		Now: noon, Empty: "empty", Groups: append(groups(v1alpha1.ApplyGroupSpec{}), more...), Nodes: nodes,
		History: history, Outlines: map[string]*changes.Outline{"empty": {}},
	})
	byName := map[string]GroupPlan{}
	for _, g := range plan.Groups {
		byName[g.Name] = g
	}
	return plan, byName
}

func TestWhoTakesOverAPause(t *testing.T) {
	const paused, inGit, retired = v1alpha1.PausedAnnotation, v1alpha1.PausedInGitAnnotation, v1alpha1.RetiredAnnotation
	type all = []*v1alpha1.ApplyGroup
	for name, c := range map[string]struct {
		groups all
		nodes  []Node
		want   []string
	}{
		"each group that takes a node": {
			all{customGroup("gpu", 50, paused, retired), customGroup("a", 50), customGroup("b", 50)},
			[]Node{at("w1", moves("gpu", "a")), at("w2", moves("gpu", "workers"))}, []string{"a", "workers"},
		},
		"none for a pause in Git":             {all{customGroup("gpu", 50, inGit)}, []Node{at("w1", moves("gpu", "workers"))}, nil},
		"none that only gives a node":         {all{customGroup("gpu", 50, paused)}, []Node{at("w1", moves("workers", "gpu"))}, nil},
		"the new name of an empty pool":       {all{customGroup("gpu", 100, paused, retired), customGroup("a", 100)}, nil, []string{"a"}},
		"what waited behind an empty pool":    {all{customGroup("gpu", 50, paused, retired)}, nil, []string{"workers"}},
		"none behind the last, an empty pool": {all{customGroup("gpu", 300, paused, retired)}, nil, nil},
	} {
		plan, _ := decideWith(c.groups, c.nodes...)
		var got []string
		for _, g := range plan.Groups {
			if g.TakesPauseOf == "gpu" {
				got = append(got, g.Name)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %v take it over, want %v", name, got, c.want)
		}
	}
}

func TestAMarkStaysInItsGroupUntilTheNewOneStoresIt(t *testing.T) {
	from, to := customGroup("from", 50), customGroup("to", 60)
	from.Status.Marks = []v1alpha1.Mark{{Node: "w1", Turn: 1, Kind: v1alpha1.DownInSoak, Revision: "new"}}
	for pass, wantInFrom := range []int{1, 0} {
		_, plans := decideWith([]*v1alpha1.ApplyGroup{from, to}, at("w1", done, moves("from", "to")))
		from.Status.Marks, to.Status.Marks = plans["from"].Marks, plans["to"].Marks
		if len(from.Status.Marks) != wantInFrom || len(to.Status.Marks) != 1 || plans["to"].Wait.Reason != ReasonHalted {
			t.Errorf("pass %d: from has %v, and to has %v and says %v", pass, from.Status.Marks, to.Status.Marks, plans["to"].Wait)
		}
	}
}

func TestAHaltOutlastsASplitIntoGroupsThatTolerateItsFailures(t *testing.T) {
	for tolerated, halts := range map[int32]bool{1: true, 2: false} {
		from, to := customGroup("from", 50), customGroup("to", 50)
		from.Spec.MaxFailures, to.Spec.MaxFailures = tolerated, tolerated
		for _, name := range []string{"w1", "w2"} {
			from.Status.Marks = append(from.Status.Marks, v1alpha1.Mark{Node: name, Turn: 1, Kind: v1alpha1.DownInSoak, Revision: "new"})
		}
		// halted makes a pass in which w2 was last told of a group.
		halted := func(told string) bool {
			plan, plans := decideWith([]*v1alpha1.ApplyGroup{from, to},
				at("w1", done, moves("from", "from")), at("w2", done, moves(told, "to")), at("w3", moves("from", "from")))
			from.Status.Marks, to.Status.Marks = plans["from"].Marks, plans["to"].Marks
			return plan.Nodes[2].Wait.Reason == ReasonHalted
		}
		for pass, told := range []string{"from", "to", "to"} {
			if halted(told) != halts {
				t.Errorf("maxFailures %d, pass %d: want halted to be %v", tolerated, pass, halts)
			}
		}
		metav1.SetMetaDataAnnotation(&to.ObjectMeta, v1alpha1.RetryAnnotation, "")
		if halted("to") {
			t.Errorf("maxFailures %d: the halt outlasts a retry", tolerated)
		}
	}
}

func TestAnOpenWindowFollowsItsNodesAndNoOthers(t *testing.T) {
	opened, closed := customGroup("opened", 50, v1alpha1.RetiredAnnotation), customGroup("closed", 50)
	opened.Annotations[v1alpha1.OpenUntilAnnotation] = noon.Add(time.Hour).Format(time.RFC3339)
	closed.Spec.Windows = []v1alpha1.Window{{Cron: "0 2 * * *", Duration: "1h"}}
	plan, _ := decideWith([]*v1alpha1.ApplyGroup{opened, closed}, at("w1", asks, moves("closed", "closed")), at("w2", asks, moves("opened", "closed")))
	if w1, w2 := plan.Nodes[0], plan.Nodes[1]; w1.Wait.Reason != ReasonWindow || w2.State != Draining {
		t.Errorf("w1 says %v and w2 is %s, want only w2 to be drained", w1.Wait, w2.State)
	}
}

func TestANodeThatVanishesWhileTwoGroupsStoreItsTurnCountsOnce(t *testing.T) {
	f := newFleet(t, wide, workers(3)...)
	f.commit(motd("1"))
	f.wantTurns("at first", "w01")
	retired := customGroup("old", 100)
	retired.Annotations, retired.Labels = map[string]string{v1alpha1.RetiredAnnotation: "true"}, nil
	retired.Status = *f.group("workers").Status.DeepCopy()
	f.pass(5 * time.Second)
	f.apply("w01")

	f.groups = append(f.groups, retired)
	f.remove("w01")
	f.wantTurns("after one canary has vanished", "w02")
}

func TestAPausedNodeEntersAPausedGroupOnlyUnderThatGroupsLock(t *testing.T) {
	both := []*v1alpha1.ApplyGroup{customGroup("old", 200, v1alpha1.PausedAnnotation), customGroup("new", 200, v1alpha1.PausedAnnotation)}
	for from, want := range map[string]bool{"old": true, "new": false} {
		if _, plans := decideWith(both, at("w1", moves(from, "new"))); plans["new"].Confirm != want {
			t.Errorf("with a node from %s, Confirm is %v", from, !want)
		}
	}
}
