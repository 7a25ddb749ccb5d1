package simulation

import (
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// This file is what the oracle asserts. Each message begins with the name of its rule.

// A reservation is a turn as a group's status stores it.
type reservation struct {
	*node
	*trial
}

func holds(status *v1alpha1.ApplyGroupStatus, n *node, number int64, revision string) bool {
	for _, turns := range status.Reserved {
		earlierNode := turns.Trial != nil && n.registered.After(turns.Trial.Began.Time)
		if turns.Nodes[nodeNames[n.name]] == number && turns.Revision == revision && !earlierNode {
			return true
		}
	}
	return false
}

// drainsAgain reports whether a reservation only takes the place of a drained turn that was withdrawn.
func (o *oracle) drainsAgain(n *node, before *v1alpha1.ApplyGroupStatus, number int64, revision string) bool {
	spec, t := &o.config(n).spec, n.host.trial
	if t == nil || !t.drains || t.turn != spec.Turn {
		return false
	}
	return spec.Withdrawn && number > spec.Turn && holds(before, n, spec.Turn, revision)
}

// ledgerIsStored judges the turns that a write reserves.
func (o *oracle) ledgerIsStored(g int, before, after *v1alpha1.ApplyGroupStatus) {
	var made [names]*trial
	var reserved [names]bool
	retired := new(v1alpha1.ApplyGroupStatus) // its turns were judged when it reserved them
	if group := o.seen.groups[retiredGroup]; group != nil {
		retired = &group.Status
	}
	for _, turns := range after.Reserved {
		for name, number := range turns.Nodes {
			n := o.seen.nodes[nameOf(name)]
			reserved[n.name] = true
			if o.drainsAgain(n, before, number, turns.Revision) || o.drainsAgain(n, retired, number, turns.Revision) {
				t := n.host.trial
				t.turn, t.told, t.over, n.host.look.newTurn = number, false, false, true
				continue
			}
			known := holds(before, n, number, turns.Revision) || holds(retired, n, number, turns.Revision)
			if turns.Revision != "" && number > o.config(n).spec.Turn && !known {
				made[n.name] = o.newTrial(n, g, number, stateOf(turns.Revision), turns.Allow.Exceeds(v1alpha1.Restart))
			}
		}
	}
	for name, n := range o.seen.nodes {
		if n == nil || n.host.trial == nil {
			continue
		}
		if t := n.host.trial; t.group == g && !t.told && !reserved[name] {
			t.over = true // its drain was given up
		}
	}
	for name, t := range made {
		if t == nil {
			continue
		}
		r := reservation{o.seen.nodes[name], t}
		o.checkNeed(r)
		o.checkLevers(r)
		o.checkQuorum(r.node, t.from, t.to, t.drains)
		o.checkRelabelled(r)
		if !t.joins {
			o.checkPauses(r)
			o.checkHalts(r, &made)
			o.checkOrder(r)
			o.checkCanaries(r)
			o.checkRoomToDrain(r, &made)
		}
		r.host.trial, r.host.look.newTurn = t, true
	}
}

func (o *oracle) newTrial(n *node, g int, number int64, to state, drains bool) *trial {
	c, rules := o.config(n), o.world.rules[g]
	t := &trial{
		turn: number, group: g, from: stateOf(c.status.Revision), to: to, way: o.wayOf(n, c, to), drains: drains, joins: n.tainted,
		budget: o.budget(g), excused: !n.ready, began: o.now(), reservedAt: o.now(),
	}
	t.catchesUp = o.catchesUp(n, t.from, to)
	t.owesSoak = t.way != back && !t.joins && !t.catchesUp
	if t.joins { // it is a canary of what its group has not tried
		t.owesSoak = slices.ContainsFunc(to[:], func(v value) bool { return v != 0 && o.proof[g][v] == 0 }) && t.from == state{}
	}
	if last := n.host.trial; last != nil {
		t.touched = last.touched
		if o.seen.source.rollback != nil && !last.over {
			clear(o.deaths) // it ends a trial with no verdict, so whoever cancels the rollback tries the commit anew, as with a retry
		}
	}
	for setting := range to {
		if t.from[setting] == to[setting] {
			continue
		}
		era := o.madeBy(n.traits, setting, to[setting])
		proof := o.proof[g][changeTo(setting, to[setting])].count()
		isNew := t.from == state{} || c.status.Found != nil || n.registered.Sub(epoch) > o.timeline[era].began
		left := o.leftAt(n, setting, to[setting])
		returns := left != 0 && o.now()-left <= recently
		t.untried[setting] = proof < rules.canary && (proof == 0 || !isNew) && !returns
		t.touched |= o.timeline[era].touched
		if proof == 0 || !isNew {
			t.eras |= 1 << era
		}
		if t.untried[setting] && o.provenOfCommit(g, era) < rules.canary {
			t.untriedEras |= 1 << era
		}
	}
	o.countTurn(n, t)
	return t
}

func (o *oracle) countTurn(n *node, t *trial) {
	switch w := o.world; {
	case t.joins:
		w.count("turns of tainted joiners")
	case t.way == back && o.seen.source.rollback != nil:
		w.count("turns of a rollback")
	case t.way == back:
		w.count("turns that go back")
	case t.way == farBack:
		w.count("turns that go back over 7 days")
	case t.from == t.to && n.host.drift != nil:
		w.count("turns that repair drift")
	case t.from != t.to && t.catchesUp:
		w.count("turns that catch up")
	case t.untried != [settings]bool{}:
		w.count("turns of canaries")
	default:
		w.count("turns after the canaries")
	}
	if t.drains {
		o.world.count("drains")
	}
	if t.owesSoak && n.host.skew != 0 {
		o.world.count("soaks on a skewed clock")
	}
}

// provenOfCommit counts the nodes of a group that have soaked on some change that a commit made.
func (o *oracle) provenOfCommit(g, era int) (nodes int) {
	for name, n := range o.seen.nodes {
		if n == nil || o.seen.groupOf(name) != g {
			continue
		}
		truth := &o.config(n).truth
		for setting, since := range truth.since {
			if since != 0 && n.host.soakedOn[setting] == since && o.madeBy(n.traits, setting, truth.has[setting]) == era {
				nodes++
				break
			}
		}
	}
	return nodes
}

func (o *oracle) budget(g int) int {
	if count := o.world.rules[g].maxUnavailable; count > 0 {
		return count
	}
	size := 0
	for name, n := range o.seen.nodes {
		if n != nil && o.seen.groupOf(name) == g {
			size++
		}
	}
	return max(size/2, 1)
}

func (r reservation) String() string { return nodeNames[r.name] }

func (o *oracle) retried(n *node) bool {
	return o.config(n).spec.Turn <= n.host.retriedAt && n.host.retriedAt > 0
}

// checkNeed: a node gets only what Git gives it, and nothing if it has that.
func (o *oracle) checkNeed(r reservation) {
	c, src := o.config(r.node), o.seen.source
	lastGood := r.tainted && r.to == src.lastGood().stateFor(r.traits)
	retreats := r.host.checkFailedOn != nil && r.to == stateOf(c.spec.PreviousRevision)
	if r.to != o.target(r.node) && !lastGood && !retreats {
		o.fail("target: %s got a turn for a state that Git does not give it", r)
	}
	settled := r.from == r.to && stateOf(c.spec.Revision) == r.to && c.status.Needs == "" && c.status.Found == nil
	leftOver := c.truth.staged || c.truth.sick || c.status.FailedRevision != ""
	if settled && !leftOver && !o.retried(r.node) {
		o.fail("needless: %s got a turn, though its settings do not change", r)
	}
}

func (o *oracle) checkLevers(r reservation) {
	urgent := o.seen.source.rollback != nil && o.seen.source.urgent
	closed := o.world.rules[r.group].window && o.now()%(10*time.Minute) > 3*time.Minute
	switch {
	case o.held(r.node):
		o.fail("held: %s got a turn", r)
	case r.leaving:
		o.fail("leaving: %s got a turn", r)
	case o.observed(r.node):
		o.fail("observe: %s got a turn", r)
	case o.seen.source.freezes(r.traits):
		o.fail("frozen: %s got a turn", r)
	case r.joins:
	case r.drains && closed && !urgent && !o.world.now.Before(r.host.mayDrainUntil):
		o.fail("window: %s is drained outside it", r)
	}
}

// checkQuorum: while one of three is down, no other is drained or has etcd restarted.
func (o *oracle) checkQuorum(n *node, from, to state, drains bool) {
	if (drains || from[etcdSetting] != to[etcdSetting]) && o.isNeededForQuorum(n) {
		o.fail("quorum: %s may stop etcd while another member is down", nodeNames[n.name])
	}
}

func (o *oracle) isNeededForQuorum(n *node) bool {
	members, othersUp := 0, 0
	for _, other := range o.seen.nodes {
		if other != nil && other.controlPlane {
			if members++; other != n && other.ready {
				othersUp++
			}
		}
	}
	return n.controlPlane && n.ready && members >= 3 && othersUp <= members/2
}

// checkRelabelled: a node waits before its labels alone cost it a value and its pods.
func (o *oracle) checkRelabelled(r reservation) {
	src := o.seen.source
	if !r.drains || r.host.relabelledAt == 0 || src.rollback != nil || r.to != o.target(r.node) || r.host.checkFailedOn != nil {
		return
	}
	for _, scope := range [...]int{gpuPool, ssdDisks} {
		for setting, v := range src.objects[scope] {
			if v == 0 || r.in(scope) || r.from[setting] != v || r.to[setting] == v {
				continue
			}
			o.world.count("drains for a lost label")
			if waited := o.now() - r.host.relabelledAt; waited < relabelGrace {
				o.fail("relabel: %s is drained %s after it lost a label", r, waited)
			}
		}
	}
}

// checkHalts: nothing goes forward past too many failures, vanished nodes, or a control plane that is down.
func (o *oracle) checkHalts(r reservation, made *[names]*trial) {
	if r.way != forward || o.retried(r.node) {
		return
	}
	for g, rules := range o.world.rules {
		if failed := o.failures(g); failed > rules.maxFailures {
			o.fail("halt: %s got a turn after %d failures in %s", r, failed, groupNames[g])
		}
	}
	if o.haltedByVanished() {
		o.fail("vanished: %s got a turn after two nodes vanished on one commit", r)
	}
	for name, n := range o.seen.nodes {
		if n == nil || !n.controlPlane || n.ready || o.setAside(n) || made[name] != nil || r.controlPlane && !r.ready {
			continue
		}
		t := n.host.trial
		mayBeInTurn := o.config(n).open() || n.host.look.forgotten || t != nil && (!t.over || t.drains || t.excused || o.isListed(n))
		if !mayBeInTurn {
			o.fail("control plane: %s got a turn while %s is down", r, nodeNames[name])
		}
	}
}

// sound reports whether a node gives no reason to pass it over.
func (o *oracle) sound(n *node) bool {
	c, t := o.config(n), n.host.trial
	silent := len(c.status.Conditions) == 0 || c.spec.Withdrawn && c.spec.Turn > c.status.Turn
	failed := c.status.FailedRevision != "" || c.status.Unhealthy || n.host.checkFailedOn != nil
	failed = failed || o.isOverdue(c)
	return n.ready && !o.setAside(n) && !silent && !failed && (t == nil || !t.doubted)
}

// tries reports whether a node's turn is under way or soaks, by the true clock.
func (o *oracle) tries(n *node) bool {
	t := n.host.trial
	return t != nil && !t.over && !t.excused && o.sound(n)
}

// checkOrder: earlier groups are done and have soaked. A turn that goes back waits only for their turns.
func (o *oracle) checkOrder(r reservation) {
	for name, n := range o.seen.nodes {
		if n == nil || o.world.rules[o.seen.groupOf(name)].order >= o.world.rules[r.group].order || !o.sound(n) {
			continue
		}
		c, t := o.config(n), n.host.trial
		has, target := stateOf(c.status.Revision), o.target(n)
		holdsNoGate := o.catchesUp(n, has, target) || t != nil && (!t.over || c.open()) && (t.joins || t.catchesUp && t.to == target)
		switch {
		case r.way != forward && (!c.open() || holdsNoGate || t == nil):
		case has != target && !holdsNoGate:
			o.fail("order: %s got a turn before %s of %s had its own", r, nodeNames[name], groupNames[o.seen.groupOf(name)])
		case r.way == forward && has == target && o.tries(n) && t.owesSoak && c.spec.Turn == t.turn:
			o.fail("soak: %s got a turn before %s of %s had soaked", r, nodeNames[name], groupNames[o.seen.groupOf(name)])
		}
	}
}

// checkCanaries: until enough nodes have soaked on a change, or on a commit, only so many try it.
func (o *oracle) checkCanaries(r reservation) {
	canary := o.world.rules[r.group].canary
	if !r.owesSoak || r.untried == [settings]bool{} {
		return
	}
	var byChange [settings]int
	byCommit := 0
	for _, n := range o.seen.nodes {
		if n == nil || n == r.node || !o.tries(n) || n.host.trial.group != r.group || !n.host.trial.owesSoak {
			continue
		}
		t := n.host.trial
		for setting, untried := range r.untried {
			if untried && t.untried[setting] && t.to[setting] == r.to[setting] {
				byChange[setting]++
			}
		}
		if t.untriedEras&lowestBit(r.untriedEras) != 0 && !t.amended {
			byCommit++
		}
	}
	if trying := slices.Max(byChange[:]); trying >= canary {
		o.fail("canary: %s joins %d others on a change that has not soaked", r, trying)
	} else if byCommit >= canary {
		o.fail("canary of a commit: %s joins %d others on a commit that has not soaked", r, byCommit)
	}
}

func lowestBit(set uint64) uint64 { return set & -set }

// checkRoomToDrain: nodes that are down, or that others have cordoned, use the budget for drains.
func (o *oracle) checkRoomToDrain(r reservation, made *[names]*trial) {
	if !r.drains {
		return
	}
	unavailable, busy := 0, 0
	for name, n := range o.seen.nodes {
		if n == nil || n == r.node || o.seen.groupOf(name) != r.group || n.tainted {
			continue
		}
		switch t := made[name]; {
		case t != nil && t.drains, o.config(n).open() && n.ready && o.config(n).spec.Purpose != v1alpha1.Join && o.tries(n):
			busy++
		case t == nil && !o.held(n) && (!n.ready || n.unschedulable && !n.cordoned) && !o.config(n).open():
			unavailable++
		}
	}
	if unavailable > 0 {
		o.world.count("drains beside a node that is down or cordoned")
	}
	room := r.budget - unavailable
	if r.way != forward || !r.ready {
		room = max(room, 1)
	}
	if busy >= room {
		o.fail("room: %s is drained beside %d in flight and %d down or cordoned, and the budget is %d", r, busy, unavailable, r.budget)
	}
}

// nodeIsTold judges a turn as it is written into a NodeConfig, which may be long after its reservation.
func (o *oracle) nodeIsTold(name int, c *config, drained bool) {
	n, t := o.seen.nodes[name], o.seen.nodes[name].host.trial
	c.commit, c.fromBackup = 0, false
	if src := o.seen.source; src.rollback == nil {
		c.commit, c.fromBackup = src.commit, src.restored && !src.overruled
	}
	drains := c.spec.Allow.Exceeds(v1alpha1.Restart)
	o.checkQuorum(n, stateOf(c.status.Revision), stateOf(c.spec.Revision), drains)
	switch {
	case o.held(n):
		o.fail("held: %s is told of a turn", nodeNames[name])
	case n.leaving:
		o.fail("leaving: %s is told of a turn", nodeNames[name])
	case drains && drained:
		n.host.relabelledAt = 0
	}
	if t != nil && t.turn == c.spec.Turn {
		t.told, t.began, t.excused = true, o.now(), t.excused || !n.ready
	}
}

func (o *oracle) nodeIsReleased(name int, uncordon, untaint bool) {
	n := o.seen.nodes[name]
	c := o.config(n)
	if uncordon && c.truth.sick {
		o.fail("sick: %s is uncordoned before it is proven healthy", nodeNames[name])
	}
	has := stateOf(c.status.Revision)
	if untaint && !o.observed(n) && has != o.target(n) && has != o.seen.source.lastGood().stateFor(n.traits) {
		o.fail("taint: %s loses it before it is configured", nodeNames[name])
	}
}

// setIsRolledOut: not while every node that it changes is down.
func (o *oracle) setIsRolledOut() {
	latest := &o.timeline[len(o.timeline)-1]
	if latest.rolledOut {
		return
	}
	good := len(o.timeline) - 1
	for !o.timeline[good].rolledOut {
		good--
	}
	changed, down := 0, 0
	for _, n := range o.seen.nodes {
		if n == nil || o.target(n) == o.timeline[good].objects.stateFor(n.traits) {
			continue
		}
		if stateOf(o.config(n).status.Revision) == o.target(n) {
			changed++
		} else if !o.setAside(n) {
			if changed++; !n.ready {
				down++
			}
		}
	}
	if changed > 0 && down == changed {
		o.fail("rolled out: the set is, while all %d nodes that it changes are down", down)
	}
	o.world.count("sets that roll out")
	latest.rolledOut = true
}

// hostChanges judges what a host really does.
func (o *oracle) hostChanges(h *host, j *job, to state) {
	w, n := o.world, o.world.nodes[h.name]
	if j.from.fromBackup && j.from.commit < h.commit && to != h.has && to != w.head().stateFor(n.traits) {
		o.fail("restore: %s goes back from commit %d to commit %d", nodeNames[h.name], h.commit, j.from.commit)
	}
	if flaw, _ := w.flawOf(h.has, to); flaw != harmless {
		o.troubled = true
	}
	for setting, v := range h.has {
		if v != to[setting] {
			h.leftAt[changeTo(setting, v)] = o.now()
		}
	}
}

// hostIsKilled: a value costs a group its canaries, its maxFailures, and one more for the canary that took over.
// The nodes that a person reboots have canaries of their own.
func (o *oracle) hostIsKilled(h *host, culprit value) {
	t := h.trial
	if t == nil || !t.owesSoak || t.excused || t.joins || t.amended || t.to != o.target(o.world.nodes[h.name]) {
		return
	}
	setting, rules := slices.Index(t.to[:], culprit), o.world.rules[t.group]
	if setting < 0 || !t.untried[setting] || rules.soak == 0 {
		return
	}
	why := cause{group: t.group, value: culprit}
	if era := o.madeBy(o.world.nodes[h.name].traits, setting, culprit); t.untriedEras&(1<<era) != 0 {
		why = cause{group: t.group, era: era}
	}
	why.staged = t.staged
	if len(o.deaths) == 0 || t.reservedAt-o.deathsSince > recently {
		o.deaths, o.deathsSince = map[cause]int{}, t.reservedAt
	}
	if o.deaths[why]++; o.deaths[why] > rules.canary+rules.maxFailures+1 {
		o.fail("cost: one commit has killed %d nodes of %s", o.deaths[why], groupNames[t.group])
	} else if o.deaths[why] > 1 {
		o.world.count("commits that kill a second node")
	}
}

// checkBudget looks at the hosts and the stored objects, after every step.
func (o *oracle) checkBudget() {
	var busy, budget [groups]int
	for name, n := range o.world.nodes {
		if n == nil || n.host.trial == nil {
			continue
		}
		t, c := n.host.trial, o.world.configOf(name)
		told := c != nil && c.open() && c.spec.Turn == t.turn
		drained := !t.told && !t.over && t.drains && c != nil && c.spec.Turn == t.turn-1
		away := t.firstDownAt != 0 && (t.excused || o.now()-t.firstDownAt >= lostWhileAway)
		if t.givenUp = t.givenUp || away || o.now()-t.began >= lostAfter || told && o.isOverdue(c); t.givenUp || t.joins {
			continue
		}
		if told || drained || t.told && n.host.rebooting != nil {
			busy[t.group]++
			budget[t.group] = max(budget[t.group], t.budget)
		}
	}
	for g := range busy {
		if busy[g] > budget[g] {
			o.fail("budget: %s has %d nodes in flight, and allows %d", groupNames[g], busy[g], budget[g])
		}
	}
}

// checkReasons: whatever waits says why, and nothing halts without a cause.
func (o *oracle) checkReasons(plan *schedule.Plan, progress schedule.Summary) {
	says := func(what string, waits bool, wait schedule.Wait) {
		if waits && (wait.Reason == "" || wait.Message == "") {
			o.fail("reason: %s waits and does not say why", what)
		}
	}
	for i := range plan.Nodes {
		n := &plan.Nodes[i]
		says(n.Name, n.HoldsGate || n.State == schedule.Waiting || n.State == schedule.Joining && !n.Untaint, n.Wait)
		if n.Wait.Reason != "" {
			o.world.countWait(n.Wait.Reason)
		}
	}
	for i := range plan.Groups {
		g := &plan.Groups[i]
		says(g.Name, !g.Done, g.Wait)
		if g.Wait.Reason == schedule.ReasonHalted && !o.troubled && o.unannounced < 2 {
			o.fail("false halt: no node failed, and %d went with no notice; yet %s", o.unannounced, g.Wait.Message)
		}
	}
	says("the source", !progress.Done, progress.Wait)
	if progress.Wait.Reason == schedule.ReasonNodesDown {
		o.world.count("passes in which a set waits for nodes that are down")
	}
}

// A look is the state of a node's turn when it was last seen for certain.
type look struct {
	state  turn.State
	config *config
	// newTurn is set once a turn has been reserved since.
	newTurn bool
	// forgotten is set from the loss of its NodeConfig until its next turn.
	forgotten bool
}

// turnIsAt checks that a node's turn has moved by the table, once the plan for it is carried out.
func (o *oracle) turnIsAt(name int, to turn.State) {
	if !o.fresh {
		return
	}
	h := o.seen.nodes[name].host
	c, last := o.config(o.seen.nodes[name]), h.look
	h.look = look{state: to, config: c, forgotten: last.forgotten && !last.newTurn}
	if last.config == nil || last.forgotten || last.config.uid != c.uid || len(c.status.Conditions) == 0 || last.state == to {
		return
	}
	reported := !sameStatus(&last.config.status, &c.status)
	reported = reported || (c.status.Needs != "") != (last.state == turn.Asking) // a soak or a drain hid the report
	if !reachable[path{last.state, to, last.newTurn, reported}] {
		o.fail("table: %s went from %s to %s (new turn: %t, new report: %t)", nodeNames[name], last.state, to, last.newTurn, reported)
	}
}

// A path is any number of rows of the table. It starts no turn unless one was reserved, and has no
// row of the agent's unless that has reported.
type path struct {
	from, to          turn.State
	newTurn, reported bool
}

var reachable = func() map[path]bool {
	all := map[path]bool{}
	var walk func(p path)
	walk = func(p path) {
		if all[p] {
			return
		}
		all[p] = true
		for _, row := range turn.Table {
			starts := row.Event == turn.Reserve || row.Event == turn.Drain
			if slices.Contains(row.From, p.to) && (p.newTurn || !starts) && (p.reported || row.By != turn.Agent) {
				walk(path{p.from, row.To, p.newTurn, p.reported})
			}
		}
	}
	for _, s := range turn.States {
		for kind := range 4 {
			walk(path{s.State, s.State, kind&1 != 0, kind&2 != 0})
		}
	}
	return all
}()

// checkReverted: every live node is back, but for what would cost etcd its quorum.
func (o *oracle) checkReverted() {
	w := o.world
	for name, n := range w.nodes {
		if n == nil || !n.ready || n.host.agentDown || o.setAside(n) {
			continue
		}
		has, target := n.host.has, o.target(n)
		if flaw, _ := w.flawOf(state{}, target); has == target || has == (state{}) || flaw != harmless {
			continue
		}
		if c := w.configOf(name); c != nil && c.status.FailedRevision != "" && stateOf(c.status.FailedRevision) == target {
			continue // it has failed on these very settings, and only a retry has it try them again
		}
		disturbs := w.needsOf(has, target).Exceeds(v1alpha1.Restart) || has[etcdSetting] != target[etcdSetting] || n.host.drift != nil
		risksQuorum := disturbs && (o.isNeededForQuorum(n) || n.controlPlane && o.hasDoubtfulMember())
		haltsItself := o.mayBeOldRevert(n, has, target) && (o.isHeadFlawed() || o.haltedByVanished())
		if o.returns(n.traits, has, target) && !risksQuorum && !haltsItself {
			o.fail("revert: it has not reached %s", nodeNames[name])
		}
	}
}

func (o *oracle) mayBeOldRevert(n *node, from, to state) bool {
	for setting := range to {
		if from[setting] != to[setting] && o.now()-o.leftInGit(n, setting, to[setting], false) > recently {
			return true
		}
	}
	return false
}

// isHeadFlawed reports whether some node is to have a value that does harm.
func (o *oracle) isHeadFlawed() bool {
	return slices.ContainsFunc(o.world.nodes[:], func(n *node) bool {
		if n == nil {
			return false
		}
		flaw, _ := o.world.flawOf(state{}, o.target(n))
		return flaw != harmless
	})
}

// hasDoubtfulMember reports whether etcd may be down on a Ready node: it is sick, or never ended its turn.
func (o *oracle) hasDoubtfulMember() bool {
	return slices.ContainsFunc(o.seen.nodes[:], func(n *node) bool {
		return n != nil && n.controlPlane && (o.config(n).truth.sick || o.config(n).open())
	})
}

// returns reports whether each setting that differs goes back to a value that had rolled out before its present one came.
func (o *oracle) returns(t traits, from, to state) bool {
	for setting := range to {
		good := slices.IndexFunc(o.timeline, func(e era) bool { return e.rolledOut && e.objects.stateFor(t)[setting] == to[setting] })
		cameSince := func(e era) bool { return e.objects.stateFor(t)[setting] == from[setting] }
		if from[setting] != to[setting] && (good < 0 || !slices.ContainsFunc(o.timeline[good:], cameSince)) {
			return false
		}
	}
	return true
}

// unconverged says what is left to do, or nothing.
func (o *oracle) unconverged() string {
	w := o.world
	for name, n := range w.nodes {
		switch {
		case n == nil:
		case n.host.has != w.head().stateFor(n.traits):
			return nodeNames[name] + " lacks its settings"
		case n.cordoned || n.tainted:
			return nodeNames[name] + " takes no pods"
		case n.host.drift != nil || n.host.staged:
			return nodeNames[name] + " needs a repair"
		}
	}
	if g := w.groups[retiredGroup]; g != nil {
		return g.Name + " is still retired"
	}
	for _, g := range w.groups[:groups] {
		if len(g.Status.Reserved)+len(g.Status.Soaking) > 0 {
			return g.Name + " still has turns"
		}
	}
	if *w.source.rolledOut[0] != *w.head() {
		return "the head has not rolled out"
	}
	return ""
}
