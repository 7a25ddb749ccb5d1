package simulation

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// This file is what the oracle knows: commits, values, and how hosts really stand. It calls nothing
// of the scheduler or of the history, and believes no purpose, mark or trial that they store.
//
// A controller cannot know more than its cache, so each decision is judged by the objects that it
// saw, with the true times behind them. What must hold whatever it saw is judged by the hosts.

// The figures of the manual.
const (
	recently      = 7 * day
	relabelGrace  = 10 * time.Minute
	recovery      = 2 * time.Minute
	lostWhileAway = 10 * time.Minute
	lostAfter     = time.Hour
	// rounding is what whole seconds may add to a wait.
	rounding = 2 * time.Second
)

type oracle struct {
	world *world
	// breach is the first broken promise.
	breach error

	// timeline holds the sets that controllers have seen, the oldest first.
	timeline []era
	// seen is the cache of the present pass, and fresh is set if that is up to date.
	seen  objects
	fresh bool
	// proof holds, for each change, the hosts that have soaked on it in each group.
	proof [groups][allChanges]hosts
	hosts int

	// lastStored are the nodes of the last pass that stored every ledger.
	lastStored [names]*node
	usedNames  [names]bool
	vanished   []*trial
	// deaths counts the hosts that were killed since the last commit or retry, for 7 days from deathsSince.
	deaths      map[cause]int
	deathsSince moment
	// troubled is set once some node may have failed, and unannounced counts those that may have vanished.
	troubled    bool
	unannounced int
	// leaderChanged excuses what only the last leader knew: the notices of nodes that are gone.
	leaderChanged bool
	// olderLedger is set while the cache lacks what the last leader stored in a group.
	olderLedger bool
	good        goodSets
}

// An era is the time in which one set stood.
type era struct {
	objects   *set
	began     moment
	rolledOut bool
	// touched has a bit for each setting that its commit edited.
	touched uint8
}

// A change is a value, or from mostValues on the removal of a setting.
type change uint8

const allChanges = mostValues + settings

func changeTo(setting int, v value) change {
	if v == 0 {
		return change(mostValues + setting)
	}
	return change(v)
}

// hosts has a bit for each host.
type hosts uint64

func (h hosts) count() int { return bits.OnesCount64(uint64(h)) }

// record is what the oracle remembers of a host.
type record struct {
	bit   hosts
	trial *trial
	// soakedOn tells which of its settings the host has soaked on, by the time at which it got them.
	soakedOn [settings]moment
	// good holds the changes that were ever good on it, and leftAt when it last gave each up.
	good   [allChanges]bool
	leftAt [allChanges]moment
	// retriedAt is one more than its spec.turn at the last retry.
	retriedAt int64
	// checkFailedOn is the state on which a check was seen to time out.
	checkFailedOn *state
	// relabelledAt is when its labels changed, unless it has had a turn or a retry since.
	relabelledAt moment
	downSince    moment
	look         look
	levers
	// mayDrainUntil is the latest that openUntil has been.
	mayDrainUntil time.Time
}

// A way is the direction of a turn.
type way int

const (
	forward way = iota
	farBack
	back
)

// A trial is a node's latest turn.
type trial struct {
	turn     int64
	group    int
	from, to state
	way      way
	drains   bool
	// joins is set for a tainted node, and catchesUp for a new one whose changes have all soaked.
	joins, catchesUp bool
	// budget is its group's, when it was reserved.
	budget int
	// owesSoak is set unless the manual lets the turn go without one.
	owesSoak bool
	// untried marks the settings whose change lacked canaries, and untriedEras their commits that did.
	untried           [settings]bool
	eras, untriedEras uint64
	touched           uint8

	told bool
	// staged is set once its change has waited for a person's reboot.
	staged bool
	// over is set once it has soaked, or has ended with nothing to soak.
	over bool
	// excused is set once its node was held, leaving or the like, or something that was stored of it is lost.
	excused bool
	// undone is set once its node has been seen well on what it had before, so that the turn did not kill it.
	undone bool
	// amended is set once a setting that it tries has been edited again.
	amended bool
	// doubted is set once it may have failed, and failed once it certainly has.
	doubted, failed bool
	// lost is set while it has been away too long. It fails only for as long as that lasts.
	lost bool
	// givenUp is set once it may have lost its place in the budget.
	givenUp bool
	// ended and wasReady are set once its node has been seen down, and Ready, after the turn.
	ended, wasReady bool
	// downAt is since when it has been seen down, in the turn or else after it.
	downAt moment
	// firstDownAt is when any pass first saw it down.
	firstDownAt moment
	// began is reservedAt until the node is told.
	reservedAt, began moment
}

// A cause is a value, or a commit, that kills in a group.
type cause struct {
	group, era int
	value      value
	staged     bool
}

func (o *oracle) fail(format string, args ...any) {
	if err := fmt.Errorf(format, args...); o.breach == nil && ruleOf(err) != o.world.overlook {
		o.breach = err
		o.world.log("BREACH %v", o.breach)
	}
}

func (o *oracle) now() moment { return o.world.moment() }

func (o *oracle) knowsName(name int) bool { return o.usedNames[name] }

// inherit notes the head as rolled out and soaked.
func (o *oracle) inherit() {
	o.seen = o.world.objects
	o.noteSet(o.world.head())
	o.timeline[len(o.timeline)-1].rolledOut = true
	for name, n := range o.seen.nodes {
		if c := o.seen.configOf(name); c != nil {
			n.host.soakedOn = c.truth.since
			o.noteSoaked(n, c)
		}
	}
}

func (o *oracle) noteSet(objects *set) {
	e := era{objects: objects, began: o.now()}
	if len(o.timeline) > 0 {
		last := o.timeline[len(o.timeline)-1].objects
		if last == objects || *last == *objects {
			return
		}
		for scope := range objects {
			for setting := range settings {
				if last[scope][setting] != objects[scope][setting] {
					e.touched |= 1 << setting
				}
			}
		}
	}
	o.timeline = append(o.timeline, e)
	clear(o.deaths)
	o.vanished = slices.DeleteFunc(o.vanished, func(t *trial) bool { return t.touched&e.touched != 0 })
	for _, nodes := range [...]*[names]*node{&o.lastStored, &o.seen.nodes, &o.world.nodes} {
		for _, n := range nodes {
			if n != nil && n.host.trial != nil && n.host.trial.touched&e.touched != 0 {
				n.host.trial.amended = true
			}
		}
	}
}

// madeBy returns the era that last gave a value to nodes with these labels, or else last changed the setting.
func (o *oracle) madeBy(t traits, setting int, v value) int {
	at := func(era int) value { return o.timeline[era].objects.stateFor(t)[setting] }
	era := len(o.timeline) - 1
	for era >= 0 && at(era) != v {
		era--
	}
	if era < 0 {
		era = len(o.timeline) - 1
		v = at(era)
	}
	for era > 0 && at(era-1) == v {
		era--
	}
	return era
}

// leftAt returns when a node last gave up a value that was good, by Git or by its own past. It is 0 for never.
func (o *oracle) leftAt(n *node, setting int, v value) moment {
	c := changeTo(setting, v)
	goodOnHost := v == 0 || n.host.good[c]
	left := o.leftInGit(n, setting, v, goodOnHost)
	if goodOnHost {
		return max(left, n.host.leftAt[c])
	}
	return left
}

// leftInGit returns the last commit that took a good value from a node, or 0.
func (o *oracle) leftInGit(n *node, setting int, v value, goodOnHost bool) (left moment) {
	good := false
	for i, e := range o.timeline[:len(o.timeline)-1] {
		if e.objects.stateFor(n.traits)[setting] != v {
			good = false
			continue
		}
		good = good || e.rolledOut || goodOnHost
		if next := o.timeline[i+1]; good && next.objects.stateFor(n.traits)[setting] != v {
			left = max(left, next.began)
		}
	}
	return left
}

// wasOvertaken reports whether Git once gave a node a value, and then another that it had never given.
func (o *oracle) wasOvertaken(n *node, setting int, v value) bool {
	var given []value
	for _, e := range o.timeline {
		next := e.objects.stateFor(n.traits)[setting]
		if len(given) > 0 && given[len(given)-1] == v && !slices.Contains(given, next) {
			return true
		}
		given = append(given, next)
	}
	return false
}

// wayOf returns the most that a turn can claim to be going back.
func (o *oracle) wayOf(n *node, c *config, to state) way {
	src, from, last := o.seen.source, stateOf(c.status.Revision), n.host.trial
	switch {
	case src.rollback != nil && to != src.objects.stateFor(n.traits):
		return back
	case n.host.checkFailedOn != nil && to != src.wanted().stateFor(n.traits):
		return back
	case from == to && stateOf(c.spec.Revision) != to:
		return back // it only clears what an earlier turn left
	case last != nil && last.to == to && last.way == back && from != to:
		return back // a second turn, which allows more
	case from == to:
		return forward
	}
	w := back
	for setting := range to {
		if from[setting] == to[setting] {
			continue
		}
		switch left := o.leftAt(n, setting, to[setting]); {
		case left == 0 && !o.wasOvertaken(n, setting, to[setting]):
			return forward
		case left == 0, o.now()-left > recently:
			w = farBack
		}
	}
	return w
}

// catchesUp reports whether a node registered after all its changes were made, and they have soaked in its group.
func (o *oracle) catchesUp(n *node, from, to state) bool {
	g := o.seen.groupOf(n.name)
	for setting := range to {
		if from[setting] == to[setting] {
			continue
		}
		era := o.madeBy(n.traits, setting, to[setting])
		isNew := n.registered.Sub(epoch) > o.timeline[era].began || era == 0 && o.config(n).status.Found != nil
		if !isNew || o.proof[g][changeTo(setting, to[setting])] == 0 {
			return false
		}
	}
	return true
}

func (o *oracle) held(n *node) bool {
	return n.hold != nil && (n.holdEnds.IsZero() || o.world.now.Before(n.holdEnds))
}

func (o *oracle) observed(n *node) bool {
	return o.seen.groups[o.seen.groupOf(n.name)].Spec.Mode == v1alpha1.Observe
}

// setAside reports whether the rollout passes over a node, however it is.
func (o *oracle) setAside(n *node) bool {
	return o.held(n) || n.leaving || n.tainted || o.observed(n)
}

func (o *oracle) target(n *node) state { return o.seen.source.wanted().stateFor(n.traits) }

// noConfig stands for a NodeConfig that has yet to be made.
var noConfig = new(config)

func (o *oracle) config(n *node) *config {
	if c := o.seen.configOf(n.name); c != nil {
		return c
	}
	return noConfig
}

// passBegins takes in what the controller sees.
func (o *oracle) passBegins(seen *objects, fresh bool) {
	for name, n := range o.seen.nodes {
		if n == nil || seen.nodes[name] != nil && seen.nodes[name].uid == n.uid {
			continue
		}
		if !n.host.gaveNotice || o.leaderChanged {
			o.unannounced++
		}
	}
	o.seen, o.fresh = *seen, fresh
	if !seen.source.damaged {
		o.noteSet(seen.source.objects)
	}
	o.noteUnseenNodes()
	o.noteOlderLedgers()
	for name, n := range seen.nodes {
		if n == nil {
			continue
		}
		o.usedNames[name] = true
		c := o.config(n)
		o.noteHealth(n, c)
		if n.host.trial != nil {
			o.followTrial(n, c, n.host.trial)
		}
		if n.ready {
			o.noteSoaked(n, c)
		}
	}
	o.noteRetries()
	o.noteLevers()
}

func (o *oracle) noteRetries() {
	for g, group := range o.seen.groups {
		if !annotated(group, v1alpha1.RetryAnnotation) {
			continue
		}
		whom := group.Annotations[v1alpha1.RetryAnnotation]
		o.vanished = nil
		clear(o.deaths)
		for _, n := range o.lastStored {
			if n != nil && n.host.trial != nil && (o.seen.nodes[n.name] == nil || o.seen.nodes[n.name].uid != n.uid) {
				n.host.trial.excused = true
			}
		}
		for name, n := range o.seen.nodes {
			if n == nil || !o.hearsOf(n, g) || whom != "" && whom != nodeNames[name] {
				continue
			}
			n.host.retriedAt, n.host.relabelledAt = max(o.config(n).spec.Turn, o.config(n).status.Turn)+1, 0
			if t := n.host.trial; t != nil && t.doubted {
				t.excused, t.failed = true, false
			}
		}
	}
}

// hearsOf reports whether a retry in a group is for a node's own: it is, or that takes nodes from it or its place.
func (o *oracle) hearsOf(n *node, g int) bool {
	own := o.seen.groupOf(n.name)
	return own == g || g == retiredGroup || slices.ContainsFunc(o.seen.nodes[:], func(other *node) bool {
		return other != nil && o.seen.groupOf(other.name) == own && o.config(other).spec.ApplyGroup == o.seen.groups[g].Name
	})
}

func (o *oracle) noteHealth(n *node, c *config) {
	h := n.host
	if check := c.status.FailingCheck; check != nil && check.TimedOut {
		h.checkFailedOn = &c.truth.has
	}
	if c.truth.sick && n.cordoned {
		o.world.count("passes with a sick node cordoned")
	}
	if o.observed(n) {
		o.world.count("passes with a node that is observed")
	}
	if n.ready {
		h.downSince = 0
	} else if h.downSince == 0 {
		h.downSince = o.now()
	}
	justReboots := (h.rebooting != nil || h.booting) && n.hold == nil && o.now()-h.downSince < recovery-rounding
	if !n.ready && !justReboots && (!h.gaveNotice || o.leaderChanged) || o.isOverdue(c) {
		o.troubled = true
	}
}

func (o *oracle) isOverdue(c *config) bool {
	return c.spec.Turn > c.status.Turn && o.world.now.Sub(c.spec.GivenAt.Time) >= lostAfter
}

// followTrial notes what any pass may conclude, whether or not it gets to store that.
func (o *oracle) followTrial(n *node, c *config, t *trial) {
	moved := o.seen.groupOf(n.name) != t.group && !t.failed // a failure follows its node
	if o.held(n) || n.leaving || o.observed(n) || moved || c == noConfig {
		t.excused = true
	}
	if n.ready && !c.status.Unhealthy && c.status.FailedRevision != "" && c.status.StartedTurn == t.turn {
		t.undone = true
	}
	if !n.ready && t.firstDownAt == 0 {
		t.firstDownAt = o.now()
	}
	if t.over {
		return
	}
	if t.excused {
		clear(o.deaths)
	}
	if !n.ready || o.isOverdue(c) || c.status.FailingCheck != nil || c.status.FailedRevision != "" && !c.open() {
		t.doubted = true
	}
	h := n.host
	hasEnded := t.told && h.has == t.to && h.endedAt >= t.began
	t.doubted = t.doubted || hasEnded && h.endedAt-t.began >= lostAfter
	switch {
	case c.spec.Turn != t.turn || c.open(): // the ledger alone may see the soak through
		t.over = hasEnded && n.ready && !t.failed && o.now()-h.endedAt >= o.soakOf(n)
	case c.spec.Withdrawn:
		t.over = true
	case c.status.FailedRevision != "":
	case c.truth.has != t.to:
		t.over = true
	case n.ready && !t.failed && o.now()-c.truth.endedAt >= o.soakOf(n):
		t.over = true
	}
}

// soakOf returns the shorter soak for a node that has moved between groups.
func (o *oracle) soakOf(n *node) time.Duration {
	soak := o.world.rules[o.seen.groupOf(n.name)].soak
	if t := n.host.trial; t != nil {
		soak = min(soak, o.world.rules[t.group].soak)
	}
	return soak
}

// noteSoaked counts a Ready node for each value that it has had for the soak, or got in a turn that owed none.
func (o *oracle) noteSoaked(n *node, c *config) {
	h, g, soak := n.host, o.seen.groupOf(n.name), o.soakOf(n)
	if h.bit == 0 {
		h.bit = 1 << (o.hosts % 64)
		o.hosts++
	}
	for setting, since := range c.truth.since {
		if since == 0 {
			continue
		}
		v, t := c.truth.has[setting], h.trial
		waived := t != nil && !t.owesSoak && t.to[setting] == v && t.from[setting] != v
		if waived || o.now()-since >= soak {
			h.soakedOn[setting] = since
		}
		if h.soakedOn[setting] == since {
			o.proof[g][changeTo(setting, v)] |= h.bit
			h.good[changeTo(setting, v)] = true
		}
	}
}

// ledgersAreStored notes what a pass that stored every ledger must have concluded.
func (o *oracle) ledgersAreStored() {
	for name, n := range o.seen.nodes {
		if old := o.lastStored[name]; old != nil && (n == nil || n.uid != old.uid) {
			o.noteDeleted(old)
		}
		if n != nil && n.host.trial != nil {
			o.noteFailure(n, o.config(n), n.host.trial)
		}
	}
	o.lastStored = o.seen.nodes
}

func (o *oracle) noteDeleted(n *node) {
	t, stored := n.host.trial, o.world.nodes[n.name]
	if t == nil || stored != nil && stored.uid == n.uid {
		return
	}
	gaveNotice := n.host.gaveNotice || stored != nil && stored.host.gaveNotice // notices go by name
	if t.told && t.owesSoak && !t.over && !t.excused && !t.undone && !t.amended && !gaveNotice {
		o.vanished = append(o.vanished, t)
		o.world.count("nodes that vanish")
		if o.haltedByVanished() {
			o.world.count("halts by vanished nodes")
		}
	}
	n.host.trial = nil
}

// haltedByVanished reports whether two nodes have vanished on one commit. In a fleet so small, that is over a tenth.
func (o *oracle) haltedByVanished() bool {
	for i, later := range o.vanished {
		for _, earlier := range o.vanished[:i] {
			if earlier.eras&later.eras != 0 && o.now()-min(earlier.reservedAt, later.reservedAt) < recently {
				return o.seen.source.rollback == nil
			}
		}
	}
	return false
}

func (o *oracle) noteFailure(n *node, c *config, t *trial) {
	if t.over || t.excused || !t.owesSoak || c.spec.Turn != t.turn || c.status.StartedTurn != t.turn {
		return
	}
	ended := !c.open() && c.truth.has == t.to
	if n.ready {
		t.downAt, t.wasReady, t.lost = 0, ended, false
		t.failed = t.failed || ended && c.status.FailingCheck != nil && c.status.FailingCheck.TimedOut
		return
	}
	if t.downAt == 0 || ended && !t.ended {
		t.downAt, t.ended = o.now(), ended
	}
	switch down := o.now() - t.downAt; {
	case !ended:
		t.lost = c.open() && down > lostWhileAway+rounding
	case t.wasReady && !t.drains, down > recovery+rounding:
		t.failed = true
	}
}

// failures counts the nodes of a group that have certainly failed on their target.
func (o *oracle) failures(g int) (failed int) {
	for name, n := range o.seen.nodes {
		if n == nil || o.seen.groupOf(name) != g || n.tainted || n.leaving || o.observed(n) || o.seen.source.freezes(n.traits) {
			continue
		}
		c, t := o.config(n), n.host.trial
		if t != nil && t.turn > c.spec.Turn || c.status.Turn < n.host.retriedAt {
			continue // it is on its way to another try
		}
		reported := c.status.FailedRevision != "" && stateOf(c.status.FailedRevision) == o.target(n) && !c.open()
		concluded := t != nil && !t.excused && !o.olderLedger && t.to == o.target(n) && (t.failed || t.lost && !t.over && c.open() && !n.ready)
		if reported && !o.inLedger(name) || concluded {
			failed++
		}
	}
	return failed
}

// inLedger reports whether a node was seen with a reservation that it has not been told of.
func (o *oracle) inLedger(name int) bool {
	for _, g := range o.seen.groups {
		if g == nil {
			continue
		}
		for _, turns := range g.Status.Reserved {
			if turns.Nodes[nodeNames[name]] > o.config(o.seen.nodes[name]).spec.Turn {
				return true
			}
		}
	}
	return false
}

func (o *oracle) labelsChange(h *host, before, after traits) {
	if h.trial != nil && h.trial.doubted {
		clear(o.deaths) // with another target, its failure no longer halts
	}
	if before != after && h.relabelledAt == 0 {
		h.relabelledAt = o.now()
	}
}

// configIsLost forgets what only a NodeConfig could tell the controller.
func (o *oracle) configIsLost(h *host) {
	if h.trial != nil {
		h.trial.excused = true
	}
	h.look, h.retriedAt, h.levers = look{forgotten: true}, 0, levers{}
	for setting, v := range h.has {
		h.good[changeTo(setting, v)] = true
	}
	clear(o.deaths)
}

func (o *oracle) leaderChanges() { o.leaderChanged = true }

// A memory is what the oracle knew of the cluster when a backup was made.
type memory struct {
	timeline  []era
	retriedAt map[*host]int64
}

func (o *oracle) backUp() memory {
	m := memory{slices.Clone(o.timeline), map[*host]int64{}}
	for _, n := range o.world.nodes {
		if n != nil {
			m.retriedAt[n.host] = n.host.retriedAt
		}
	}
	return m
}

func (o *oracle) clusterIsRestored(m memory) {
	o.timeline, o.vanished, o.lastStored, o.troubled = m.timeline, nil, [names]*node{}, true
	o.good = goodSets{}
	for _, n := range o.world.nodes {
		if n != nil {
			o.configIsLost(n.host)
			n.host.trial, n.host.relabelledAt, n.host.retriedAt = nil, 0, m.retriedAt[n.host]
		}
	}
}
