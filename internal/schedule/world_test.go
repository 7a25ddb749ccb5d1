package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// This file is the simulated cluster: its objects, its agents, and what can go wrong in it.

const emptyRevision = "empty"

// simCommit gives each group a revision.
type simCommit map[string]string

// simRevision is what a revision does to a host.
type simRevision struct {
	needs v1alpha1.Disruption
	// fails is rolled back by the node; kills passes its checks and takes the node down afterwards.
	fails, kills bool
}

// simObjects are a node's Node and NodeConfig, as the API server holds them.
type simObjects struct {
	Node
	version int
}

type simNode struct {
	simObjects
	agentAlive, drainBlocked bool

	// The host and its journal.
	applied, failed, staged string
	appliedAt               *metav1.MicroTime
	working                 *v1alpha1.NodeConfigSpec
	killed                  bool

	// What the checks remember.
	chargedTo string
	excusedAt int
	lastHad   map[string]int
}

type simGroup struct {
	v1alpha1.ApplyGroup
	version int
	// mostNodes is the largest size that the group has had, or has been seen to have.
	mostNodes int
}

type world struct {
	rng       *rand.Rand
	step      int
	now       time.Time
	nodes     []*simNode
	groups    []*simGroup
	commits   []simCommit
	revisions map[string]simRevision
	lastGood  simCommit
	// retried is set once an operator has asked for a retry, which may lift a halt.
	retried bool
	// versions makes every write's version new, as resourceVersions are.
	versions int
}

func newWorld(seed uint64) *world {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		revisions: map[string]simRevision{},
	}
	first := simCommit{}
	for i, name := range []string{v1alpha1.ControlPlaneGroup, "gpu", v1alpha1.WorkersGroup} {
		g := &simGroup{}
		g.Name, first[name] = name, emptyRevision
		g.Spec = v1alpha1.ApplyGroupSpec{
			Order:          ptr.To(int32(min(i, 1+w.rng.IntN(2)))),
			MaxUnavailable: ptr.To(pick(w, intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("50%"))),
			MaxFailures:    pick[int32](w, 0, 0, 1),
			Canary:         ptr.To(pick[int32](w, 0, 1, 1, 2)),
			Soak:           pick[v1alpha1.Duration](w, "0", "0", "20s"),
			DrainTimeout:   "1m",
		}
		if w.rng.IntN(20) == 0 {
			g.Spec.Windows = []v1alpha1.Window{{Cron: "*/10 * * * *", Duration: "3m"}}
		}
		w.groups = append(w.groups, g)
	}
	w.commits, w.lastGood = []simCommit{first}, first
	for i := range 3 + w.rng.IntN(4) {
		w.addNode(w.groups[min(i, w.rng.IntN(4), 2)].Name, false)
	}
	return w
}

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

func (w *world) touch(version *int) {
	w.versions++
	*version = w.versions
}

func (w *world) addNode(group string, tainted bool) {
	n := &simNode{agentAlive: true, lastHad: map[string]int{}, excusedAt: w.step}
	w.touch(&n.version)
	n.Node = Node{Name: fmt.Sprint("n", n.version), Group: group, Ready: true, Since: w.now, Created: w.now, Unconfigured: tainted}
	w.nodes = append(w.nodes, n)
}

func (w *world) head() simCommit { return w.commits[len(w.commits)-1] }

// push commits a change for some groups. A good one neither fails nor kills.
func (w *world) push(good bool) {
	name := fmt.Sprint("r", len(w.commits))
	revision := simRevision{needs: pick(w, "", "", v1alpha1.Restart, v1alpha1.Drain, v1alpha1.Reboot)}
	if !good {
		revision.fails, revision.kills = w.rng.IntN(4) == 0, w.rng.IntN(8) == 0
	}
	w.revisions[name] = revision
	commit := simCommit{}
	for _, g := range w.groups {
		old := w.head()[g.Name]
		if commit[g.Name] = name; w.rng.IntN(4) == 0 && !w.revisions[old].fails && !w.revisions[old].kills {
			commit[g.Name] = old
		}
	}
	w.commits = append(w.commits, commit)
}

func (w *world) setReady(n *simNode, ready bool) {
	if n.Ready != ready {
		n.Ready, n.Since = ready, w.now.Truncate(time.Second)
	}
}

func (w *world) annotate(g *simGroup, key string, on bool) {
	g.Annotations = map[string]string{}
	if on {
		g.Annotations[key], w.retried = "", w.retried || key == v1alpha1.RetryAnnotation
	}
	w.touch(&g.version)
}

// fault does one thing that the world does to rollouts.
func (w *world) fault() {
	i := w.rng.IntN(len(w.nodes))
	n := w.nodes[i]
	switch w.rng.IntN(16) {
	case 0, 1:
		w.push(false)
	case 2: // git revert
		w.commits = append(w.commits, w.commits[max(len(w.commits)-2, 0)])
	case 3:
		n.agentAlive = false
		w.setReady(n, false)
	case 4:
		n.agentAlive = false
	case 5, 6:
		n.agentAlive = true
		w.setReady(n, !n.killed)
	case 7:
		w.addNode(pick(w, w.groups...).Name, w.rng.IntN(2) == 0)
	case 8:
		n.Group, n.excusedAt = pick(w, w.groups...).Name, w.step
	case 9:
		if len(w.nodes) > 1 {
			w.nodes = slices.Delete(w.nodes, i, i+1)
		}
	case 10: // the NodeConfig is deleted and rebuilt
		n.Spec, n.Status, n.Created = v1alpha1.NodeConfigSpec{}, v1alpha1.NodeConfigStatus{}, w.now
		w.touch(&n.version)
	case 11:
		n.Hold = pick(w, nil, ptr.To(""), ptr.To(w.now.Add(time.Minute).Format(time.RFC3339)))
	case 12:
		n.NoReboot = pick(w, nil, ptr.To(""))
	case 13:
		w.annotate(pick(w, w.groups...), pick(w, v1alpha1.PausedAnnotation, v1alpha1.RetryAnnotation), w.rng.IntN(3) > 0)
	case 14:
		n.drainBlocked = !n.drainBlocked
	case 15:
		w.now = w.now.Add(pick(w, 30*time.Second, 2*time.Minute, 15*time.Minute))
	}
}

// heal ends every fault, and pushes a good commit.
func (w *world) heal() {
	for _, n := range w.nodes {
		n.agentAlive, n.drainBlocked, n.killed, n.Hold = true, false, false, nil
		w.setReady(n, true)
	}
	for _, g := range w.groups {
		w.annotate(g, "", false)
	}
	for name, revision := range w.revisions {
		revision.kills = false
		w.revisions[name] = revision
	}
	w.push(true)
}

// agent makes the next move of a node's agent, and reports whether there was one.
func (w *world) agent(n *simNode) bool {
	spec, status := n.Spec, &n.Status
	switch {
	case !n.agentAlive:
		return false
	case len(status.Conditions) == 0 && n.working != nil:
		w.report(n, v1alpha1.ApplyingReason)
	case len(status.Conditions) == 0:
		w.report(n, v1alpha1.AppliedReason)
	case n.working != nil:
		w.finish(n)
	case spec.Turn > status.Turn && spec.Withdrawn:
		status.Turn, status.Needs = spec.Turn, ""
		w.report(n, v1alpha1.AppliedReason)
	case spec.Turn > status.Turn && !spec.Hold:
		n.working, n.failed, n.staged = &spec, "", ""
		status.StartedTurn, status.Needs = spec.Turn, ""
		w.report(n, v1alpha1.ApplyingReason)
	default:
		return false
	}
	return true
}

func (w *world) finish(n *simNode) {
	turn, revision := *n.working, w.revisions[n.working.Revision]
	n.working = nil
	known := n.Status.StartedTurn == turn.Turn // else the NodeConfig was rebuilt meanwhile
	if known {
		n.Status.Turn = turn.Turn
	}
	switch {
	case n.applied == turn.Revision:
		w.apply(n, turn.Revision)
	case revision.needs == v1alpha1.Reboot && turn.NoReboot && known:
		n.staged, n.Status.Needs = turn.Revision, v1alpha1.Reboot
		w.report(n, v1alpha1.RebootPendingReason)
	case revision.needs.Exceeds(turn.Allow):
		if known {
			n.Status.Needs = revision.needs
		}
		w.report(n, v1alpha1.DisruptionNeededReason)
	default:
		w.apply(n, turn.Revision)
	}
}

func (w *world) apply(n *simNode, name string) {
	n.staged, n.Status.Needs = "", ""
	if w.revisions[name].fails {
		n.failed = name
		w.report(n, v1alpha1.RolledBackReason)
		return
	}
	n.applied, n.appliedAt = name, &metav1.MicroTime{Time: w.now}
	w.report(n, v1alpha1.AppliedReason)
	if kills := w.revisions[name].kills; kills || n.killed {
		n.killed = kills
		w.setReady(n, !kills)
	}
}

func (w *world) report(n *simNode, reason string) {
	n.Status.Revision, n.Status.FailedRevision, n.Status.AppliedAt = n.applied, n.failed, n.appliedAt
	n.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConfigAppliedCondition, Reason: reason, Message: reason}}
	w.touch(&n.version)
}
