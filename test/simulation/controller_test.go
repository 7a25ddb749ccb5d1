package simulation

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// This file is the shell around the scheduler. It makes the calls and writes that the real one makes, in their order.

const sourceName = "fleet"

// A revision is a state as the product knows it.
type revision struct {
	name    string
	outline *changes.Outline
	encoded []byte
}

// revision returns the same for a state each time. Its name spells the values out.
func (r *runner) revision(s state) *revision {
	if known := r.revisions[s]; known != nil {
		return known
	}
	name := []byte("....")
	var entries []changes.Entry
	for setting, v := range s {
		if v != 0 {
			name[setting] = '@' + byte(v)
			entries = append(entries, changes.Entry{Change: changeOf(setting, v), Etcd: setting == etcdSetting})
		}
	}
	made := &revision{name: string(name), outline: changes.NewOutline(entries)}
	made.encoded = made.outline.Encode()
	r.revisions[s], r.outlines[made.name] = made, made.outline
	return made
}

func stateOf(revision string) (s state) {
	for setting := range len(revision) {
		if revision[setting] != '.' {
			s[setting] = value(revision[setting] - '@')
		}
	}
	return s
}

func changeOf(setting int, v value) changes.Change {
	return changes.Change{Setting: uint64(setting+1) * 1000, Value: uint64(v)}
}

var selectors = [scopes]string{"", "role=cp", "pool=gpu", "disk=ssd", "h=n0", "h=n1", "h=n2", "h=n3", "h=n4", "h=n5", "h=n6", "h=n7", "h=n8", "h=n9"}

func assignments(s *set) (all []changes.Assignment) {
	for scope := range s {
		for setting, v := range s[scope] {
			if v != 0 {
				all = append(all, changes.Assignment{Change: changeOf(setting, v), Selector: selectors[scope], Priority: int32(min(scope, oneHost))})
			}
		}
	}
	return all
}

func (r *runner) labelsOf(t traits) labels.Set {
	if r.labels[t] == nil {
		r.labels[t] = labels.Set{}
		for scope := controlPlanes; scope < scopes; scope++ {
			if t.in(scope) {
				own, _ := labels.ConvertSelectorToLabelsMap(selectors[scope]) // they are constants
				maps.Copy(r.labels[t], own)
			}
		}
	}
	return r.labels[t]
}

// controllers are two that take turns to lead. A new leader lists the cluster anew, as the real one
// does. But the writes of the last leader's last pass may arrive after that, which the lock is for.
type controllers struct {
	cache objects
	// beforePass is the cluster as it was when the last pass began.
	beforePass objects
	// history is stored as soon as it changes, so it is the same for both.
	history *changes.History
	leader
}

// leader is what a controller knows only while it leads.
type leader struct {
	recorded *set
	pasts    [names]knownPast
	drains   [names]schedule.Drain
	notices  map[string]time.Time
	found    [names]sighting

	// due is set when something has changed since the last pass.
	due      bool
	cluster  schedule.Cluster
	plan     schedule.Plan
	progress schedule.Summary
}

type knownPast struct {
	*changes.Past
	of traits
	in *changes.History
}

// A sighting is when a node was first seen to report a turn that the cluster does not know.
type sighting struct {
	turn string
	at   time.Time
}

// inherit notes the head as rolled out and soaked.
func (c *controllers) inherit(w *world) {
	if c.history == nil {
		c.history = new(changes.History)
	}
	var soaked []changes.Soaked
	for _, n := range w.nodes {
		if n != nil {
			soaked = append(soaked, changes.Soaked{Group: w.groups[n.homeGroup()].Name, Outline: w.revision(n.host.has).outline})
		}
	}
	c.history = c.history.Record(sourceName, assignments(w.head()), w.now).Prove(sourceName, w.now).NoteSoaked(soaked)
}

func (c *controllers) restart(w *world) {
	c.cache, c.beforePass, c.leader = w.objects, w.objects, leader{due: true}
}

func (c *controllers) changeLeader(w *world) {
	c.cache, c.leader = w.objects, leader{due: true}
	if w.staleCaches {
		c.cache.groups, c.cache.configs = c.beforePass.groups, c.beforePass.configs
	}
	w.oracle.leaderChanges()
}

// refresh brings the leader's cache up to date; where caches are stale, object by object and at random.
func (c *controllers) refresh(w *world) {
	if c.cache == w.objects {
		return
	}
	before := c.cache
	if w.staleCaches {
		catchUp(w, c.cache.nodes[:], w.nodes[:])
		catchUp(w, c.cache.configs[:], w.configs[:])
		catchUp(w, c.cache.groups[:groups], w.groups[:groups])
		if c.cache.groups[gpuGroup] == w.groups[gpuGroup] { // no node moves on half of a commit
			c.cache.groups[retiredGroup] = w.groups[retiredGroup]
		}
		if w.oneIn(2) {
			c.cache.source = w.source
		}
	} else {
		c.cache = w.objects
	}
	c.due = c.due || c.cache != before
	for name, n := range c.cache.nodes {
		if old := before.nodes[name]; old != n {
			c.watchNotice(name, old, n)
		}
	}
}

func catchUp[T comparable](w *world, cached, stored []T) {
	for i := range cached {
		if cached[i] != stored[i] && !w.oneIn(3) {
			cached[i] = stored[i]
		}
	}
}

// watchNotice stands for a watch, which shows every version of a Node, be it late.
func (c *controllers) watchNotice(name int, old, n *node) {
	if c.notices == nil {
		c.notices = map[string]time.Time{}
	}
	if old != nil && old.host.gaveNotice && (n == nil || n.uid != old.uid) {
		c.notices[nodeNames[name]] = old.registered
	}
	switch {
	case n == nil:
	case n.leaving && n.host.gaveNotice:
		c.notices[nodeNames[name]] = n.registered
	case !n.leaving && c.notices[nodeNames[name]].Equal(n.registered):
		delete(c.notices, nodeNames[name])
	}
}

func (c *controllers) isDue(w *world) bool {
	return c.due || !c.plan.Wake.IsZero() && !w.now.Before(c.plan.Wake)
}

// pass is one run of the leader, which may stop dead before any write.
func (c *controllers) pass(w *world) {
	seen := c.cache
	c.due, c.beforePass = false, w.objects
	if !seen.source.damaged && c.recorded != seen.source.objects {
		c.recorded = seen.source.objects
		c.history = c.history.Record(sourceName, assignments(c.recorded), w.now)
	}
	c.view(w)
	if w.lie != nil {
		w.lie(&c.cluster)
	}
	c.plan = schedule.Decide(c.cluster)
	c.progress = c.plan.Progress(&c.cluster, sourceName, everyPlace[:len(c.plan.Nodes)])
	if w.misuse != nil {
		w.misuse(c)
	}
	w.count("passes")
	w.oracle.passBegins(&seen, seen == w.objects)
	w.oracle.checkReasons(&c.plan, c.progress)
	w.oracle.checkOpenings(&c.plan)
	if w.tracing() {
		w.logPlan(&seen)
	}
	if c.plan.AskGit {
		w.count("passes that wait for Git")
		w.poll()
	}
	if !c.writeGroups(w) {
		c.due = true
		return
	}
	w.oracle.ledgersAreStored()
	for name, registered := range c.notices {
		if n := seen.nodes[nameOf(name)]; n == nil || !n.registered.Equal(registered) {
			delete(c.notices, name)
		}
	}
	for i := range c.plan.Nodes {
		if c.crashes(w) {
			return
		}
		c.writeNode(w, &seen, &c.plan.Nodes[i])
	}
	if !c.crashes(w) {
		c.writeSource(w)
		c.noteSoaked()
	}
}

var everyPlace = [names]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}

func (c *controllers) crashes(w *world) bool {
	if !w.crashes || !w.oneIn(40) {
		return false
	}
	w.count("crashes")
	w.log("the leader crashes")
	c.changeLeader(w)
	return true
}

func (c *controllers) view(w *world) {
	src := c.cache.source
	w.groupViews = c.cache.groups
	c.cluster = schedule.Cluster{
		Now: w.now, Empty: w.empty, Groups: w.groupViews[:], Nodes: w.nodeViews[:0],
		History: c.history, Outlines: w.outlines, GaveNotice: c.notices, Polls: src.rollback == nil,
	}
	if c.cache.groups[retiredGroup] == nil {
		c.cluster.Groups = c.cluster.Groups[:groups]
	}
	if src.rollback != nil {
		c.cluster.SetAside = []string{sourceName}
	}
	for _, n := range c.cache.nodes {
		if n != nil {
			c.cluster.Nodes = c.cluster.Nodes[:len(c.cluster.Nodes)+1]
			c.viewNode(w, n, &c.cluster.Nodes[len(c.cluster.Nodes)-1])
		}
	}
}

func (c *controllers) viewNode(w *world, n *node, view *schedule.Node) {
	src, past := c.cache.source, &c.pasts[n.name]
	if past.in != c.history || past.of != n.traits {
		*past = knownPast{c.history.Of(w.labelsOf(n.traits)), n.traits, c.history}
	}
	*view = schedule.Node{
		Name: nodeNames[n.name], Group: c.cache.groups[c.cache.groupOf(n.name)].Name, Registered: n.registered, Created: w.now,
		Ready: n.ready, Hold: n.hold, NoReboot: n.noReboot, Unconfigured: n.tainted, Leaving: n.leaving,
		Unschedulable: n.unschedulable, Cordoned: n.cordoned, Past: past.Past, Drain: c.drains[n.name],
	}
	if config := c.cache.configOf(n.name); config != nil {
		view.Created, view.Spec, view.Status = config.created, config.spec, config.status
		view.PreviousIsStored = config.spec.PreviousRevision != ""
	}
	if found := view.Status.Found; found != nil && found.Turn != view.Spec.Acknowledged {
		if c.found[n.name].turn != found.Turn {
			c.found[n.name] = sighting{found.Turn, w.now}
		}
		view.GitAsked = c.cluster.Polls && src.answeredAt.After(c.found[n.name].at)
	}
	if src.freezes(n.traits) {
		view.Frozen = "the objects cannot be trusted"
		return
	}
	target := src.wanted().stateFor(n.traits)
	view.Target = w.revision(target).name
	if src.rollback != nil && target != src.objects.stateFor(n.traits) {
		view.Rollback, view.Urgent = true, src.urgent
	}
	if n.tainted {
		view.LastGood = w.revision(src.lastGood().stateFor(n.traits)).name
	}
}

func (s *source) lastGood() *set {
	if s.rollback != nil {
		return s.rollback
	}
	return s.rolledOut[0]
}

func (c *controllers) writeNode(w *world, seen *objects, plan *schedule.NodePlan) {
	name := nameOf(plan.Name)
	n, stored := seen.nodes[name], w.nodes[name]
	c.drain(name, plan.DrainFor)
	if old := seen.configOf(name); old == nil || !sameSpec(&old.spec, &plan.Spec) {
		c.due = true
		if stored != nil && stored.uid == n.uid && w.configs[name] == old {
			c.writeConfig(w, n, old, &plan.Spec)
		}
	}
	w.oracle.turnIsAt(name, plan.Turn)
	if !plan.Cordon && !plan.Uncordon && !plan.Untaint {
		return
	}
	if c.due = true; w.nodes[name] != n {
		return
	}
	w.oracle.nodeIsReleased(name, plan.Uncordon && n.unschedulable, plan.Untaint)
	w.editNode(name, func(n *node) {
		n.tainted = n.tainted && !plan.Untaint
		if plan.Cordon || plan.Uncordon {
			n.cordoned, n.unschedulable = plan.Cordon, plan.Cordon
		}
	})
	c.cache.nodes[name] = w.nodes[name]
}

func sameSpec(a, b *v1alpha1.NodeConfigSpec) bool {
	type plain struct {
		group, revision, previous, acknowledged string
		mode                                    v1alpha1.ApplyMode
		turn                                    int64
		withdrawn, hold, noReboot               bool
	}
	of := func(s *v1alpha1.NodeConfigSpec) plain {
		return plain{s.ApplyGroup, s.Revision, s.PreviousRevision, s.Acknowledged, s.Mode, s.Turn, s.Withdrawn, s.Hold, s.NoReboot}
	}
	return of(a) == of(b) // the other fields change only with the turn
}

func (c *controllers) writeConfig(w *world, n *node, old *config, spec *v1alpha1.NodeConfigSpec) {
	if old == nil {
		old = w.newConfig(n)
	}
	written := *old
	written.spec, written.version = *spec, old.version+1
	if spec.Turn > old.spec.Turn && !spec.Withdrawn {
		w.oracle.nodeIsTold(n.name, &written, c.drains[n.name].Done)
	}
	w.configs[n.name], c.cache.configs[n.name] = &written, &written
	if w.tracing() {
		w.log("  %s is told %s", nodeNames[n.name], describeSpec(spec))
	}
}

// drain starts or stops a drain. It runs in runDrains.
func (c *controllers) drain(name int, turn int64) {
	if turn != 0 && c.drains[name].Turn != turn {
		c.drains[name] = schedule.Drain{Turn: turn}
	} else if turn == 0 {
		c.drains[name] = schedule.Drain{}
	}
}

func (c *controllers) runDrains(w *world) {
	for name, before := range c.drains {
		if before.Turn == 0 || w.nodes[name] == nil {
			continue
		}
		if !w.nodes[name].unschedulable {
			w.editNode(name, func(n *node) { n.unschedulable, n.cordoned = true, true })
		}
		after := schedule.Drain{Turn: before.Turn, Done: !w.nodes[name].host.blocksDrain}
		if !after.Done {
			after.Blocker = "a budget has no room"
		}
		c.drains[name], c.due = after, c.due || after != before
	}
}

func (c *controllers) writeSource(w *world) {
	src := c.cache.source
	next := *src
	switch {
	case src.damaged:
	case src.rollback != nil:
		next.dropRolledBack()
	case c.progress.Done:
		w.oracle.setIsRolledOut()
		c.history = c.history.Prove(sourceName, w.now)
		w.keepLive(&next)
	}
	if next == *src {
		return
	}
	if c.due = true; src == w.source {
		w.source = new(next)
		c.cache.source = w.source
		if next.rollback == nil {
			w.oracle.setIsKept(next.objects)
		}
	}
}

func (c *controllers) noteSoaked() {
	if slices.ContainsFunc(c.plan.Groups, func(g schedule.GroupPlan) bool { return !g.Done || g.Failed > 0 }) {
		return
	}
	c.history = c.history.NoteSoaked(c.plan.Soaked(&c.cluster))
}
