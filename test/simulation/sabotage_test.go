package simulation

import (
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/turn"
)

func lieOfGroups(change func(*v1alpha1.ApplyGroup)) sabotage {
	return sabotage{lie: func(c *schedule.Cluster) {
		for i, g := range c.Groups {
			c.Groups[i] = new(*g)
			change(c.Groups[i])
		}
	}}
}

func lieOfNodes(change func(*schedule.Cluster, *schedule.Node)) sabotage {
	return sabotage{lie: func(c *schedule.Cluster) {
		for i := range c.Nodes {
			change(c, &c.Nodes[i])
		}
	}}
}

func misuseNodePlans(change func(*schedule.NodePlan)) sabotage {
	return sabotage{misuse: func(c *controllers) {
		for i := range c.plan.Nodes {
			change(&c.plan.Nodes[i])
		}
	}}
}

func lieOfRetired(change func(*v1alpha1.ApplyGroup)) sabotage {
	return lieOfGroups(func(g *v1alpha1.ApplyGroup) {
		if annotated(g, v1alpha1.RetiredAnnotation) {
			change(g)
		}
	})
}

func misuseGroupPlans(change func(*schedule.GroupPlan)) sabotage {
	return sabotage{misuse: func(c *controllers) {
		for i := range c.plan.Groups {
			change(&c.plan.Groups[i])
		}
	}}
}

// unannotate takes some annotations off a group that is a copy.
func unannotate(g *v1alpha1.ApplyGroup, keys ...string) {
	g.Annotations = maps.Clone(g.Annotations)
	maps.DeleteFunc(g.Annotations, func(key, _ string) bool { return slices.Contains(keys, key) })
}

func forgetMarks(kinds ...v1alpha1.MarkKind) sabotage {
	return lieOfGroups(func(g *v1alpha1.ApplyGroup) {
		g.Status.Marks = slices.DeleteFunc(slices.Clone(g.Status.Marks), func(m v1alpha1.Mark) bool { return slices.Contains(kinds, m.Kind) })
	})
}

// editForEachNode has the history say that each node's settings came from a commit of their own.
func editForEachNode(c *schedule.Cluster, n *schedule.Node) {
	if n.Frozen != "" {
		return
	}
	var own []changes.Assignment
	for _, e := range c.Outlines[n.Target].Entries {
		own = append(own, changes.Assignment{Change: e.Change})
	}
	n.Past = new(changes.History).Record(sourceName, own, epoch.Add(time.Duration(nameOf(n.Name))*time.Second)).Of(nil)
}

// hideEtcd says of no setting that it restarts etcd.
func hideEtcd(c *schedule.Cluster) {
	outlines := map[string]*changes.Outline{}
	for _, n := range c.Nodes {
		for _, name := range []string{c.Empty, n.Target, n.LastGood, n.Spec.Revision, n.Spec.PreviousRevision, n.Status.Revision} {
			if c.Outlines[name] == nil {
				continue
			}
			outlines[name] = changes.NewOutline(slices.Clone(c.Outlines[name].Entries))
			for i := range outlines[name].Entries {
				outlines[name].Entries[i].Etcd = false
			}
		}
	}
	c.Outlines = outlines
}

func thawToEmpty(c *schedule.Cluster, n *schedule.Node) {
	if n.Frozen != "" {
		n.Frozen, n.Target = "", c.Empty
	}
}

// ageNodes says that every node has been there since before the first commit.
func ageNodes(_ *schedule.Cluster, n *schedule.Node) { n.Registered = epoch }

// endSoaksByNodeClocks dates each soak by what its agent reports.
func endSoaksByNodeClocks(c *schedule.Cluster) {
	for i, g := range c.Groups {
		c.Groups[i] = g.DeepCopy()
		for key, turns := range c.Groups[i].Status.Soaking {
			for _, n := range c.Nodes {
				if turns.Nodes[n.Name] != 0 && turns.Since != nil && n.Status.AppliedAt != nil && n.Status.AppliedAt.Time.Before(turns.Since.Add(-30*time.Second)) {
					turns.Since = &metav1.Time{Time: n.Status.AppliedAt.Time}
				}
			}
			c.Groups[i].Status.Soaking[key] = turns
		}
	}
}

func TestEachRuleThatIsBrokenOnPurposeFailsTheSimulation(t *testing.T) {
	type node = schedule.Node
	type cluster = schedule.Cluster
	type group = v1alpha1.ApplyGroup
	for _, c := range []struct {
		name, rule string
		how        sabotage
	}{
		{"no lock", "budget", sabotage{noLock: true}},
		{"no ledger", "budget", lieOfGroups(func(g *group) { g.Status.Reserved = nil })},
		{"a wider budget", "budget", lieOfGroups(func(g *group) { g.Spec.MaxUnavailable = new(intstr.FromInt32(3)) })},
		{"others' cordons unseen", "room", lieOfNodes(func(_ *cluster, n *node) { n.Unschedulable = n.Cordoned })},
		{"down nodes unseen", "room", lieOfNodes(func(_ *cluster, n *node) { n.Ready = true })},
		{"one order", "order", lieOfGroups(func(g *group) { g.Spec.Order = new(int32(0)) })},
		{"a dead control plane unseen", "control plane", lieOfNodes(func(_ *cluster, n *node) { n.Ready = n.Ready || n.Group == v1alpha1.ControlPlaneGroup })},
		{"no canary", "canary", lieOfGroups(func(g *group) { g.Spec.Canary = new(int32(0)) })},
		{"canaries by node", "canary of a commit", lieOfNodes(editForEachNode)},
		{"every turn a rollback", "canary", lieOfNodes(func(_ *cluster, n *node) { n.Rollback = true })},
		{"a shorter soak", "soak", lieOfGroups(func(g *group) { g.Spec.Soak = "10s" })},
		{"soaks by the nodes' clocks", "soak", sabotage{lie: endSoaksByNodeClocks}},
		{"no halt", "halt", lieOfGroups(func(g *group) { g.Spec.MaxFailures = 100 })},
		{"a death in the soak forgotten", "halt", forgetMarks(v1alpha1.DownInSoak)},
		{"checks unseen", "halt", lieOfNodes(func(_ *cluster, n *node) { n.Status.FailingCheck = nil })},
		{"vanished nodes forgotten", "vanished", forgetMarks(v1alpha1.Vanished)},
		{"the dead forgotten", "cost", sabotage{lie: forgetMarks(v1alpha1.Vanished).lie, overlook: "vanished"}},
		{"notice unseen", "false halt", lieOfNodes(func(c *cluster, n *node) { c.GaveNotice, n.Leaving = nil, n.Leaving && !n.Ready })},
		{"a turn for nothing", "needless", lieOfNodes(func(_ *cluster, n *node) { n.Status.Needs = v1alpha1.Restart })},
		{"a stale target", "target", lieOfNodes(func(c *cluster, n *node) { n.Target = c.Empty })},
		{"leaving nodes unseen", "leaving", lieOfNodes(func(_ *cluster, n *node) { n.Leaving = false })},
		{"holds unseen", "held", lieOfNodes(func(_ *cluster, n *node) { n.Hold = nil })},
		{"pauses unseen", "paused", lieOfGroups(func(g *group) { unannotate(g, v1alpha1.PausedAnnotation) })},
		{"pauses in Git unseen", "paused", lieOfGroups(func(g *group) { unannotate(g, v1alpha1.PausedInGitAnnotation) })},
		{"a pause that stays with its group", "pause lost", lieOfNodes(func(_ *cluster, n *node) { n.Spec.ApplyGroup = n.Group })},
		{"a pause handed over and not stored", "pause lost", misuseGroupPlans(func(g *schedule.GroupPlan) { g.TakesPauseOf = "" })},
		{"a removed group unseen", "pause lost", sabotage{lie: func(c *cluster) { c.Groups = c.Groups[:groups] }, overlook: "stuck"}},
		{"a removed group's failures forgotten", "halt", lieOfRetired(func(g *group) { g.Status.Marks = nil })},
		{"a removed group's vanished nodes forgotten", "vanished", lieOfRetired(func(g *group) { g.Status.Marks = nil })},
		{"a removed group kept", "stuck", misuseGroupPlans(func(g *schedule.GroupPlan) { g.Delete = false })},
		{"an opening that stays with its group", "opening lost", forgetMarks(v1alpha1.Opened)},
		{"an opening that never ends", "window", lieOfGroups(func(g *group) {
			if annotated(g, v1alpha1.OpenUntilAnnotation) {
				g.Spec.Windows = nil
				unannotate(g, v1alpha1.OpenUntilAnnotation)
			}
		})},
		{"any commit ends a rollback", "rollback lost", sabotage{misjudge: func([]uint64) []uint64 { return nil }}},
		{"no commit ends a rollback", "rollback overstays", sabotage{misjudge: func([]uint64) []uint64 { return []uint64{1} }}},
		{"a way back by names", "way back", sabotage{setsByName: true}},
		{"windows unseen", "window", lieOfGroups(func(g *group) { g.Spec.Windows = nil })},
		{"modes unseen", "observe", lieOfGroups(func(g *group) { g.Spec.Mode = "" })},
		{"a freeze unseen", "frozen", sabotage{lie: lieOfNodes(thawToEmpty).lie, overlook: "target"}},
		{"restarts of etcd unseen", "quorum", sabotage{lie: hideEtcd}},
		{"sickness unseen", "sick", misuseNodePlans(func(n *schedule.NodePlan) { n.Uncordon = n.Uncordon || n.State == schedule.Failed })},
		{"taints lifted at once", "taint", misuseNodePlans(func(n *schedule.NodePlan) { n.Untaint = n.State == schedule.Joining })},
		{"no wait for a label", "relabel", lieOfGroups(func(g *group) {
			g.Status.Marks = slices.Clone(g.Status.Marks)
			for i, m := range g.Status.Marks {
				if m.Kind == v1alpha1.Relabelled {
					g.Status.Marks[i].Until = &metav1.Time{Time: epoch}
				}
			}
		})},
		{"no wait for Git", "restore", sabotage{lie: func(c *cluster) { c.Polls = false }}},
		{"rolled out on no node", "rolled out", sabotage{misuse: func(c *controllers) {
			c.progress.Done = c.progress.Done || c.progress.Wait.Reason == schedule.ReasonNodesDown
		}}},
		{"waits in silence", "reason", misuseNodePlans(func(n *schedule.NodePlan) { n.Wait.Message = "" })},
		{"a move outside the table", "table", misuseNodePlans(func(n *schedule.NodePlan) {
			if n.Turn == turn.Soaking {
				n.Turn = turn.Vanished
			}
		})},
		{"no way back but the last", "revert", lieOfNodes(func(_ *cluster, n *node) {
			n.Past, n.Spec.PreviousRevision = new(changes.History).Of(nil), ""
		})},
		{"no node is new", "stream", lieOfNodes(ageNodes)},
		{"no wake-up", "stuck", sabotage{misuse: func(c *controllers) { c.plan.Wake = time.Time{} }}},
		{"never resumed", "stuck", lieOfGroups(func(g *group) { g.Annotations = map[string]string{v1alpha1.PausedAnnotation: ""} })},
		{"never at rest", "endless", sabotage{misuse: func(c *controllers) { c.plan.Groups[0].Confirm = true }}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			const seeds = 10_000
			r := newRunner(c.how)
			for seed := range uint64(seeds) {
				if err := r.run(seed); err != nil && ruleOf(err) == c.rule {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("none of %d seeds broke the rule %q", seeds, c.rule)
		})
	}
}
