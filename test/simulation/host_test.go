package simulation

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// This file is a machine and its agent. The journal is made up; what the agent does with it is real.

// truth is how a host really stands. Its times are by the true clock.
type truth struct {
	has state
	// since is when each setting last changed, and endedAt when a turn last succeeded.
	since   [settings]moment
	endedAt moment
	// sick is set from a failed rollback until the host is healthy again.
	sick bool
	// staged is set while a change on disk waits for a reboot.
	staged bool
}

// A moment is the time since the epoch. Zero is never.
type moment = time.Duration

func (w *world) moment() moment { return w.now.Sub(epoch) }

// A job is a turn that the host has begun.
type job struct {
	id   string
	from *config
}

type host struct {
	truth
	name    int
	journal transaction.Status
	skew    time.Duration
	// commit is the one that last changed it, or 0 for a rollback.
	commit int

	// rebooting is the job that the host is away for, and waiting the one that is staged.
	rebooting, waiting *job
	// booting is set while kubelet has yet to report after a reboot.
	booting bool
	// off stops the whole machine, and the other two one program each.
	off, kubeletDown, agentDown bool
	// diesAt is when the value diesOf kills the host.
	diesAt time.Time
	diesOf value
	// checkFailsAt is when a check begins to fail, and checkTimesOutAt when it has done so for its timeout.
	checkFailsAt, checkTimesOutAt time.Time
	drift                         *decide.Drift
	blocksDrain                   bool
	// gaveNotice is set once its Node has been Ready and leaving.
	gaveNotice bool

	// due is set while the agent may have something to do, whether or not its NodeConfig differs from read.
	due  bool
	read *config

	record
}

func (w *world) newHost() *host {
	h := new(host)
	if w.skewedClocks {
		h.skew = pick(w, -day, -time.Minute, time.Minute, day)
	}
	return h
}

func (h *host) ready() bool { return !h.off && !h.kubeletDown && !h.booting && h.rebooting == nil }

// heartbeat brings the Node up to date with its host.
func (w *world) heartbeat(h *host) {
	h.due = true
	if w.nodes[h.name].ready != h.ready() {
		w.editNode(h.name, func(n *node) { n.ready = h.ready() })
		if w.tracing() {
			w.log("%s is Ready: %t", nodeNames[h.name], h.ready())
		}
	}
}

// age does to a host what time alone does.
func (w *world) age(h *host) {
	if !h.diesAt.IsZero() && !w.now.Before(h.diesAt) {
		h.diesAt, h.off = time.Time{}, true
		w.count("nodes killed in their soak")
		w.oracle.hostIsKilled(h, h.diesOf)
		w.heartbeat(h)
	}
	if !h.checkFailsAt.IsZero() {
		h.due = true
	}
}

// move has a host or its agent do one thing, and reports whether there was any.
func (w *world) move(h *host) bool {
	c := w.configOf(h.name)
	switch {
	case h.off:
		return false
	case h.rebooting != nil:
		j := h.rebooting
		h.rebooting, h.booting = nil, w.oneIn(3)
		w.finish(h, j)
		return true
	case h.booting && (h.agentDown || c == nil || !c.open()):
		h.booting = false
		w.count("reboots that end before the Node is Ready")
		w.heartbeat(h)
		return true
	case h.agentDown || c == nil || !h.due && h.read == c:
		return false
	default:
		return w.runAgent(h, c)
	}
}

// runAgent is one step of the agent's loop.
func (w *world) runAgent(h *host, c *config) bool {
	nc := &w.nodeConfig
	nc.UID, nc.Spec, nc.Status = c.uid, c.spec, c.status
	facts := decide.Facts{Journal: &h.journal, FailingCheck: w.failingCheck(h)}
	if h.journal.Applied.Revision != "" {
		facts.Outline = w.revision(h.has).encoded
	}
	next := decide.NextMove(nc, facts)
	switch next {
	case decide.CarryOut:
		w.carryOut(h, &job{decide.TurnID(nc, nc.Spec.Turn), c})
		return true
	case decide.TakeUp:
		nc.Status.StartedTurn = nc.Spec.Turn
	case decide.EndTurn:
		facts.Ending = true
	case decide.Watch:
		facts.Drift = w.look(h, nc, facts)
	}
	status := decide.Report(nc, facts)
	same := sameStatus(&status, &c.status)
	if !same {
		written := *c
		written.status, written.truth, written.version = status, h.truth, c.version+1
		w.configs[h.name] = &written
		if w.tracing() {
			w.log("%s reports %s", nodeNames[h.name], describeStatus(&status))
		}
	}
	// After the end of a turn, only a look at the host or what it found there can change the report.
	h.due = next == decide.TakeUp || next == decide.EndTurn && (h.drift != nil || c.spec.Mode == v1alpha1.Observe)
	h.due = h.due || !same && status.Found != nil
	h.read = w.configs[h.name]
	return !same
}

func sameStatus(a, b *v1alpha1.NodeConfigStatus) bool {
	type plain struct {
		revision, failed string
		needs            v1alpha1.Disruption
		started, turn    int64
		ready, unhealthy bool
	}
	of := func(s *v1alpha1.NodeConfigStatus) plain {
		return plain{s.Revision, s.FailedRevision, s.Needs, s.StartedTurn, s.Turn, s.Ready, s.Unhealthy}
	}
	sameCondition := func(a, b metav1.Condition) bool { return a.Type == b.Type && a.Reason == b.Reason }
	switch {
	case of(a) != of(b) || !slices.EqualFunc(a.Conditions, b.Conditions, sameCondition):
		return false
	case (a.Found == nil) != (b.Found == nil) || (a.FailingCheck == nil) != (b.FailingCheck == nil):
		return false
	case a.Found != nil && (a.Found.Turn != b.Found.Turn || a.Found.Rewound != b.Found.Rewound):
		return false
	default:
		return a.FailingCheck == nil || *a.FailingCheck == *b.FailingCheck
	}
}

func (w *world) failingCheck(h *host) *v1alpha1.FailingCheck {
	if h.checkFailsAt.IsZero() || w.now.Before(h.checkFailsAt) {
		return nil
	}
	return &v1alpha1.FailingCheck{Name: "dns", TimedOut: !w.now.Before(h.checkTimesOutAt)}
}

// look compares the host with its revision, and repairs what disturbs nothing.
func (w *world) look(h *host, nc *v1alpha1.NodeConfig, facts decide.Facts) *decide.Drift {
	switch {
	case h.journal.Staged:
		return nil
	case nc.Spec.Mode == v1alpha1.Observe && stateOf(nc.Spec.Revision) != h.has:
		return &decide.Drift{What: "a setting", Needs: w.needsOf(h.has, stateOf(nc.Spec.Revision))}
	case h.drift != nil && h.drift.Needs == v1alpha1.NoDisruption && decide.Enforces(nc, facts):
		h.drift = nil
	}
	return h.drift
}

func (w *world) needsOf(from, to state) (most v1alpha1.Disruption) {
	for setting, needs := range w.needs {
		if from[setting] != to[setting] && needs.Exceeds(most) {
			most = needs
		}
	}
	return most
}

// carryOut is the host's transaction.
func (w *world) carryOut(h *host, j *job) {
	spec := &j.from.spec
	needs := w.needsOf(h.has, stateOf(spec.Revision))
	if h.drift != nil && h.drift.Needs.Exceeds(needs) {
		needs = h.drift.Needs
	}
	h.stage(nil)
	h.checkFailsAt = time.Time{}
	switch {
	case needs == v1alpha1.Reboot && spec.NoReboot:
		h.stage(j)
		h.end(j, transaction.Staged, needs)
		if h.trial != nil {
			h.trial.staged = true
		}
		w.count("changes staged for a person's reboot")
	case needs.Exceeds(spec.Allow):
		h.end(j, transaction.NeedsMore, needs)
	case needs == v1alpha1.Reboot:
		h.rebooting = j
		w.heartbeat(h)
	default:
		w.finish(h, j)
	}
}

func (h *host) stage(j *job) {
	h.waiting, h.staged, h.journal.Staged, h.due = j, j != nil, j != nil, true
}

func (h *host) end(j *job, outcome transaction.Outcome, needs v1alpha1.Disruption) {
	h.journal.Last = &transaction.Result{ID: j.id, Revision: j.from.spec.Revision, Outcome: outcome, Needs: needs, Message: string(outcome)}
}

// finish has the host take a revision, with all that its values do.
func (w *world) finish(h *host, j *job) {
	defer w.heartbeat(h)
	to := stateOf(j.from.spec.Revision)
	h.stage(nil)
	w.oracle.hostChanges(h, j, to)
	flaw, culprit := w.flawOf(h.has, to)
	switch flaw {
	case rollsBack:
		h.end(j, transaction.RolledBack, "")
		w.count("turns rolled back")
		return
	case failsItsRollback:
		h.end(j, transaction.RollbackFailed, "")
		h.setSick(true)
		w.count("rollbacks that fail")
		return
	case failsACheck:
		if j.from.spec.Soak != "" {
			h.checkFailsAt = w.now.Add(w.seconds(0, 8))
			h.checkTimesOutAt = h.checkFailsAt.Add(w.seconds(0, 30))
			w.count("checks that fail in the soak")
		}
	case killsInTurn:
		h.off = true
		w.count("nodes killed in their turn")
	case killsInSoak:
		h.diesAt, h.diesOf = w.now.Add(w.seconds(1, 8)), culprit
	}
	w.apply(h, j, to)
	if flaw == killsInTurn || flaw == killsKubelet {
		w.oracle.hostIsKilled(h, culprit)
	}
}

func (w *world) apply(h *host, j *job, to state) {
	has := func(f flaw) bool { return slices.ContainsFunc(to[:], func(v value) bool { return w.flaws[v] == f }) }
	for setting := range to {
		if to[setting] != h.has[setting] {
			h.since[setting], h.commit = w.moment(), j.from.commit
		}
	}
	if !has(killsInSoak) {
		h.diesAt = time.Time{}
	}
	h.has, h.endedAt, h.drift, h.kubeletDown = to, w.moment(), nil, has(killsKubelet)
	h.setSick(false)
	h.journal.Applied = transaction.Applied{Revision: j.from.spec.Revision, At: w.now.Add(h.skew), Message: "applied"}
	h.end(j, transaction.Committed, "")
}

func (h *host) setSick(sick bool) {
	h.sick, h.journal.Unhealthy, h.due = sick, "", true
	if sick {
		h.journal.Unhealthy = "kubelet does not answer"
	}
}

// giveAtOnce puts a node where a turn for the head would have left it.
func (w *world) giveAtOnce(n *node) {
	h, to := n.host, w.head().stateFor(n.traits)
	if to == h.has {
		return
	}
	if w.configs[n.name] == nil {
		w.configs[n.name] = w.newConfig(n)
	}
	c := w.configs[n.name]
	c.spec = v1alpha1.NodeConfigSpec{
		ApplyGroup: w.groups[n.homeGroup()].Name, Mode: v1alpha1.Enforce, Turn: c.spec.Turn + 1, GivenAt: &metav1.MicroTime{Time: w.now},
		Revision: w.revision(to).name, PreviousRevision: w.revision(h.has).name, Allow: v1alpha1.Restart, Purpose: v1alpha1.Update,
	}
	c.status.StartedTurn, c.commit = c.spec.Turn, len(w.commits)-1
	w.nodeConfig.UID = c.uid
	j := &job{decide.TurnID(&w.nodeConfig, c.spec.Turn), c}
	w.oracle.hostChanges(h, j, to)
	w.apply(h, j, to)
	w.runAgent(h, c)
}
