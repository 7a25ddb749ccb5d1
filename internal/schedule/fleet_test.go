package schedule

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// fleet carries plans out on nodes whose turns a test ends by hand.
type fleet struct {
	*testing.T
	now      time.Time
	groups   []*v1alpha1.ApplyGroup
	hosts    []*host
	sets     []set
	history  *changes.History
	outlines map[string]*changes.Outline
	lastGood []set
	plan     Plan
	progress Summary
	// given lists the nodes that were told of a turn, until wantTurns takes them.
	given []string
}

type host struct {
	Node
	labels labels.Set
}

// set gives a setting a value on the nodes that have one label, or on all. The setting "etcd" restarts etcd.
type set struct{ setting, value, selector string }

func (s set) change() changes.Change {
	hash := func(text string) uint64 {
		sum := fnv.New64a()
		sum.Write([]byte(text))
		return sum.Sum64()
	}
	return changes.Change{Setting: hash(s.setting), Value: hash(s.value)}
}

// newFleet has nodes whose name's first letter gives their group, as for at.
func newFleet(t *testing.T, workers v1alpha1.ApplyGroupSpec, names ...string) *fleet {
	f := &fleet{T: t, now: noon, groups: groups(workers), history: new(changes.History), outlines: map[string]*changes.Outline{"empty": {}}}
	for _, name := range names {
		f.add(name)
	}
	return f
}

func (f *fleet) add(name string) *host {
	h := &host{Node{Name: name, Group: at(name).Group, Ready: true, Registered: f.now, Created: f.now}, labels.Set{"host": name}}
	h.report(v1alpha1.AppliedReason)
	f.hosts = append(f.hosts, h)
	return h
}

func (f *fleet) host(name string) *host {
	return f.hosts[slices.IndexFunc(f.hosts, func(h *host) bool { return h.Name == name })]
}

func (f *fleet) remove(name string) {
	f.hosts = slices.DeleteFunc(f.hosts, func(h *host) bool { return h.Name == name })
	f.decide()
}

func (f *fleet) commit(sets ...set) {
	f.now = f.now.Add(2 * time.Second)
	var assignments []changes.Assignment
	for _, s := range sets {
		assignments = append(assignments, changes.Assignment{Change: s.change(), Selector: s.selector})
	}
	f.sets, f.history = sets, f.history.Record("fleet", assignments, f.now)
}

// rollOut commits, and ends every turn well.
func (f *fleet) rollOut(sets ...set) {
	f.Helper()
	f.commit(sets...)
	if f.finish(); !f.progress.Done {
		f.Fatalf("the commit did not roll out: %v", f.progress.Wait)
	}
	f.given = nil
}

func (f *fleet) target(h *host) string { return f.revision(h, f.sets) }

func (f *fleet) revision(h *host, sets []set) string {
	var entries []changes.Entry
	var name []string
	for _, s := range sets {
		if key, value, _ := strings.Cut(s.selector, "="); h.labels[key] == value {
			entries = append(entries, changes.Entry{Change: s.change(), Etcd: s.setting == "etcd"})
			name = append(name, s.setting+"="+s.value)
		}
	}
	if len(name) == 0 {
		return "empty"
	}
	revision := strings.Join(name, ",")
	if f.outlines[revision] == nil {
		f.outlines[revision] = changes.NewOutline(entries)
	}
	return revision
}

// decide runs passes until the plan asks for none at once.
func (f *fleet) decide() {
	for f.decideOnce(); f.plan.Wake.Equal(f.now.Add(time.Nanosecond)); {
		f.decideOnce()
	}
}

func (f *fleet) decideOnce() {
	c := Cluster{Now: f.now, Empty: "empty", Groups: f.groups, History: f.history, Outlines: f.outlines, Polls: true}
	var all []int
	for i, h := range f.hosts {
		h.Target, h.Past, h.PreviousIsStored = f.target(h), f.history.Of(h.labels), h.Spec.PreviousRevision != ""
		if f.lastGood != nil {
			h.LastGood = f.revision(h, f.lastGood)
		}
		c.Nodes, all = append(c.Nodes, h.Node), append(all, i)
	}
	f.plan = Decide(c)
	for _, plan := range f.plan.Groups {
		g := f.group(plan.Name)
		g.Status = v1alpha1.ApplyGroupStatus{Reserved: plan.Reserved, Soaking: plan.Soaking, Marks: plan.Marks, AsOf: &metav1.MicroTime{Time: plan.AsOf}}
		delete(g.Annotations, v1alpha1.RetryAnnotation)
	}
	for i, plan := range f.plan.Nodes {
		h := f.hosts[i]
		if plan.Spec.Turn > h.Spec.Turn {
			f.given = append(f.given, h.Name)
		}
		h.Spec, h.Drain = plan.Spec, Drain{Turn: plan.DrainFor}
		if plan.DrainFor != 0 && !h.Unschedulable || plan.Uncordon {
			h.Cordoned, h.Unschedulable = !plan.Uncordon, !plan.Uncordon
		}
		h.Unconfigured = h.Unconfigured && !plan.Untaint
	}
	if f.progress = f.plan.Progress(&c, "fleet", all); f.progress.Done {
		f.history, f.lastGood = f.history.Prove("fleet", f.now).NoteSoaked(f.plan.Soaked(&c)), f.sets
	}
}

func (f *fleet) group(name string) *v1alpha1.ApplyGroup {
	return f.groups[slices.IndexFunc(f.groups, func(g *v1alpha1.ApplyGroup) bool { return g.Name == name })]
}

func (f *fleet) retry(names string) {
	for _, g := range f.groups {
		g.Annotations = map[string]string{v1alpha1.RetryAnnotation: names}
	}
	f.decide()
}

func (f *fleet) pass(d time.Duration) {
	f.now = f.now.Add(d)
	f.decide()
}

func (h *host) report(reason string) {
	h.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConfigAppliedCondition, Reason: reason}}
}

func (h *host) takeUp() {
	h.Status.StartedTurn, h.Status.Needs, h.Status.FailedRevision, h.Status.FailingCheck = h.Spec.Turn, "", "", nil
	h.report(v1alpha1.ApplyingReason)
}

// apply ends the open turns of nodes well.
func (f *fleet) apply(names ...string) {
	for _, name := range names {
		h := f.host(name)
		h.takeUp()
		h.Status.Turn, h.Status.Revision, h.Status.AppliedAt, h.Status.Found = h.Spec.Turn, h.Spec.Revision, &metav1.MicroTime{Time: f.now}, nil
		h.report(v1alpha1.AppliedReason)
	}
	f.decide()
}

// ask ends a node's open turn by asking for a reboot.
func (f *fleet) ask(name string) {
	h := f.host(name)
	h.takeUp()
	h.Status.Turn, h.Status.Needs = h.Spec.Turn, v1alpha1.Reboot
	h.report(v1alpha1.DisruptionNeededReason)
	f.decide()
}

// stage ends a node's open turn with a change that waits for a person's reboot.
func (f *fleet) stage(name string) {
	h := f.host(name)
	h.takeUp()
	h.Status.Turn, h.Status.Needs = h.Spec.Turn, v1alpha1.Reboot
	h.report(v1alpha1.RebootPendingReason)
	f.decide()
}

// fail ends a node's open turn with a rollback, which may have left it unhealthy.
func (f *fleet) fail(name string, unhealthy bool) {
	h := f.host(name)
	h.takeUp()
	h.Status.Turn, h.Status.FailedRevision, h.Status.Unhealthy = h.Spec.Turn, h.Spec.Revision, unhealthy
	h.report(v1alpha1.RolledBackReason)
	f.decide()
}

func (f *fleet) drained(name string) {
	f.host(name).Drain.Done = true
	f.decide()
}

// finish ends every turn of a Ready node well, and lets time pass until nothing more can happen.
// It returns the rounds of turns in each group.
func (f *fleet) finish() (waves map[string]int) {
	waves = map[string]int{}
	for f.decide(); ; {
		var open []string
		busy := map[string]bool{}
		for _, h := range f.hosts {
			if h.Ready && turn.Reported(&h.Spec, &h.Status) == turn.Offered {
				open, busy[h.Group] = append(open, h.Name), true
			}
		}
		for group := range busy {
			waves[group]++
		}
		switch {
		case len(open) > 0:
			f.apply(open...)
		case f.plan.Wake.IsZero():
			return waves
		default:
			f.pass(f.plan.Wake.Sub(f.now))
		}
	}
}

// wantTurns checks which nodes were told of a turn since the last call.
func (f *fleet) wantTurns(when string, want ...string) {
	f.Helper()
	if f.decide(); !slices.Equal(f.given, want) {
		f.Fatalf("%s: turns for %v, want %v; %v", when, f.given, want, f.progress.Wait)
	}
	f.given = nil
}

func (f *fleet) wantWait(reason Reason, words ...string) {
	f.Helper()
	f.decide()
	got := f.progress.Wait
	if got.Reason != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.Message, word) }) {
		f.Fatalf("the rollout says %v, want %s with %q", got, reason, words)
	}
}

func workers(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("w%02d", i+1))
	}
	return names
}
