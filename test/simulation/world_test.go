package simulation

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// This file is the cluster: its objects, and how a seed sets it up.

// The groups, in the order of rollout. The last two may have the same order.
const (
	controlPlaneGroup = iota
	gpuGroup
	workersGroup
	groups
)

var (
	groupNames = [groups]string{v1alpha1.ControlPlaneGroup, "gpu", v1alpha1.WorkersGroup}
	nodeNames  = [names]string{"n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9"}
)

func nameOf(node string) int { return int(node[1] - '0') }

// objects are what the API server holds, or a cache or a backup of that. No object ever changes: a
// write replaces it, so its address is its resourceVersion.
type objects struct {
	nodes   [names]*node
	configs [names]*config
	groups  [groups + 1]*v1alpha1.ApplyGroup
	source  *source
}

// node is a Node.
type node struct {
	traits
	host       *host
	uid        int
	registered time.Time

	ready, tainted, leaving bool
	// unschedulable is anyone's cordon, and cordoned is ours.
	unschedulable, cordoned bool
	hold, noReboot          *string
	// holdEnds is the time that hold names, if it names one.
	holdEnds time.Time
}

// config is a NodeConfig.
type config struct {
	uid   types.UID
	owner int
	// version counts its writes.
	version int
	created time.Time
	spec    v1alpha1.NodeConfigSpec
	status  v1alpha1.NodeConfigStatus
	// truth is how the host really stood when status was written. Only the oracle reads it.
	truth truth
	// fromBackup is set if the turn's revision came from objects that a restore brought back.
	fromBackup bool
	// commit is the one that called for the turn.
	commit int
}

func (c *config) open() bool { return c.spec.Turn > c.status.Turn && !c.spec.Withdrawn }

// source is the GitSource with its objects.
type source struct {
	objects    *set
	commit     int
	answeredAt time.Time
	// restored is set from a restore until Git next answers.
	restored bool
	// overruled is set once an operator has cancelled a rollback since, which asks for the restored objects.
	overruled bool
	// rolledOut holds the kept sets that finished, the newest first.
	rolledOut [3]*set
	// rollback is the set that a rollback goes to, and rolledBack the one that it left.
	rollback, rolledBack *set
	urgent               bool
	// damaged freezes every node, and conflict those with an SSD.
	damaged, conflict bool
}

func (s *source) freezes(t traits) bool { return s.damaged || s.conflict && t.ssd }

// wanted returns the objects that nodes are to follow.
func (s *source) wanted() *set {
	if s.rollback != nil {
		return s.rollback
	}
	return s.objects
}

// configOf returns a node's NodeConfig, unless that is missing or was an earlier Node's.
func (o *objects) configOf(name int) *config {
	if n, c := o.nodes[name], o.configs[name]; n != nil && c != nil && c.owner == n.uid {
		return c
	}
	return nil
}

// groupOf returns the group of a node. One that is frozen stays in the group that it was told of.
func (o *objects) groupOf(name int) int {
	n := o.nodes[name]
	if c := o.configOf(name); c != nil && o.source.freezes(n.traits) {
		if g := o.placeOf(c.spec.ApplyGroup); g >= 0 && g != retiredGroup {
			return g
		}
	}
	return n.homeGroup()
}

func (t traits) homeGroup() int {
	switch {
	case t.controlPlane:
		return controlPlaneGroup
	case t.gpu != t.regrouped:
		return gpuGroup
	default:
		return workersGroup
	}
}

// rules are a group's spec in plain numbers.
type rules struct {
	order, canary, maxFailures int
	// maxUnavailable is a count, or 0 for half of the group.
	maxUnavailable int
	soak           time.Duration
	// window allows drains in the first three of every ten minutes.
	window bool
}

func (r rules) spec() v1alpha1.ApplyGroupSpec {
	spec := v1alpha1.ApplyGroupSpec{
		Order: new(int32(r.order)), Canary: new(int32(r.canary)), MaxFailures: int32(r.maxFailures),
		MaxUnavailable: new(intstr.FromInt(r.maxUnavailable)), Soak: v1alpha1.Duration(r.soak.String()), DrainTimeout: "1m",
	}
	if r.maxUnavailable == 0 {
		spec.MaxUnavailable = new(intstr.FromString("50%"))
	}
	if r.window {
		spec.Windows = []v1alpha1.Window{{Cron: "*/10 * * * *", Duration: "3m"}}
	}
	return spec
}

type world struct {
	*runner
	objects
	rng *rand.Rand
	// now is the true time, and the controllers'.
	now  time.Time
	uids int

	commits []*set
	values  value
	flaws   [mostValues]flaw
	// needs is what a change of each setting takes.
	needs   [settings]v1alpha1.Disruption
	rules   [groups]rules
	gitDown bool

	// What this seed is made of.
	faults []*fault
	habits

	controllers controllers
	backup      *backup
	oracle      oracle
}

// habits are the faults that last through a seed.
type habits struct {
	perHost, skewedClocks, staleCaches, crashes, reaper bool
}

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) seconds(least, most int) time.Duration {
	return time.Duration(1000*least+w.rng.IntN(1000*(most-least)+1)) * time.Millisecond
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newWorld(r *runner, seed uint64) *world {
	w := &world{runner: r, rng: rand.New(rand.NewPCG(seed, 0)), now: epoch, commits: []*set{{}}}
	w.oracle.world = w
	w.habits = habits{perHost: w.oneIn(5), skewedClocks: w.oneIn(4), staleCaches: w.oneIn(4), crashes: w.oneIn(5), reaper: w.oneIn(2)}
	if w.noLock { // the lock matters only to a new leader with an old cache
		w.staleCaches, w.crashes = true, true
	}
	w.chooseFaults()
	for setting := range w.needs {
		w.needs[setting] = pick(w, v1alpha1.NoDisruption, v1alpha1.Restart, v1alpha1.Restart, v1alpha1.Drain, v1alpha1.Reboot)
	}
	w.needs[etcdSetting] = v1alpha1.Restart
	oftenClosed := slices.ContainsFunc(w.faults, func(f *fault) bool { return f.name == openings.name })
	for g := range groups {
		w.rules[g] = rules{
			order: min(g, pick(w, 1, 2, 2)), canary: pick(w, 0, 1, 1, 1, 2), maxFailures: pick(w, 0, 0, 0, 1),
			maxUnavailable: pick(w, 1, 2, 2, 0), soak: pick(w, 0, 20*time.Second, 20*time.Second, 5*time.Minute),
			window: w.oneIn(40) || oftenClosed && !w.oneIn(4),
		}
		w.groups[g] = &v1alpha1.ApplyGroup{Spec: w.rules[g].spec()}
		w.groups[g].Name = groupNames[g]
	}
	w.source = &source{objects: w.head()}
	w.populate()
	w.makePast()
	if oftenClosed {
		w.now = w.now.Add(4 * time.Minute)
		w.needs[0], w.needs[1] = v1alpha1.Reboot, v1alpha1.Drain
	}
	w.controllers.restart(w)
	if w.tracing() {
		w.log("%+v, needs %q, groups %+v", w.habits, w.needs, w.rules)
	}
	return w
}

func (w *world) populate() {
	size := pick(w, [groups]int{0, 0, 3}, [groups]int{0, 0, 4}, [groups]int{0, 1, 2}, [groups]int{0, 2, 1},
		[groups]int{1, 0, 2}, [groups]int{1, 1, 2}, [groups]int{3, 0, 1}, [groups]int{3, 0, 0})
	name := 0
	for g, nodes := range size {
		for range nodes {
			w.register(w.newHost(), traits{name: name, controlPlane: g == controlPlaneGroup, gpu: g == gpuGroup, ssd: w.oneIn(2)}, false)
			name++
		}
	}
}

// makePast gives most fleets commits that rolled out long ago or lately, at less cost than rolling them out.
func (w *world) makePast() {
	w.noteRolledOut()
	for range pick(w, 0, 1, 1, 2, 2) {
		w.now = w.now.Add(time.Hour)
		w.push(w.edited(harmless))
		for _, n := range w.nodes {
			if n != nil {
				w.giveAtOnce(n)
			}
		}
		w.noteRolledOut()
		w.now = w.now.Add(pick(w, 2*time.Hour, 3*day, 30*day))
	}
	w.now = w.now.Add(2 * time.Hour)
}

func (w *world) noteRolledOut() {
	w.controllers.inherit(w)
	w.oracle.inherit()
	w.editSource(w.keepLive)
	w.oracle.setIsKept(w.source.objects)
}

func (w *world) editSource(edit func(*source)) {
	s := *w.source
	edit(&s)
	w.source = &s
}

func (w *world) editNode(name int, edit func(*node)) {
	n := *w.nodes[name]
	if edit(&n); n != *w.nodes[name] {
		w.nodes[name] = &n
	}
}

func (w *world) editGroup(g int, edit func(*v1alpha1.ApplyGroup)) {
	group := *w.groups[g]
	edit(&group)
	w.groups[g] = &group
}

// annotate sets one annotation of a group, or with nil removes it.
func (w *world) annotate(g int, key string, text *string) {
	old := w.groups[g].Annotations
	if _, has := old[key]; !has && text == nil {
		return
	}
	annotations := map[string]string{}
	for k, v := range old {
		if k != key {
			annotations[k] = v
		}
	}
	if text != nil {
		annotations[key] = *text
	}
	w.editGroup(g, func(group *v1alpha1.ApplyGroup) { group.Annotations = annotations })
}

func (w *world) register(h *host, t traits, tainted bool) {
	w.uids++
	h.name, h.due = t.name, true
	w.nodes[t.name] = &node{traits: t, host: h, uid: w.uids, registered: w.now.Truncate(time.Second), ready: h.ready(), tainted: tainted}
	if w.tracing() {
		w.log("%s registers: %+v, tainted %t", nodeNames[t.name], t, tainted)
	}
}

func (w *world) newConfig(n *node) *config {
	w.uids++
	return &config{uid: types.UID(strconv.Itoa(w.uids)), owner: n.uid, created: w.now.Truncate(time.Second)}
}

// deleteNode takes the NodeConfig with it, as the garbage collector does.
func (w *world) deleteNode(name int) {
	w.nodes[name], w.configs[name] = nil, nil
	if w.tracing() {
		w.log("%s is deleted", nodeNames[name])
	}
}
