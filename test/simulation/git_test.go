package simulation

import "time"

// This file is what Git holds: objects that give settings values, and what those values do to a host.

const (
	settings = 4
	// etcdSetting is the one whose change restarts etcd.
	etcdSetting = settings - 1
	// names is how many node names there are. A joiner takes a free one, which may have been used before.
	names = 10
	// mostValues bounds the values that one seed makes up.
	mostValues = 64

	day = 24 * time.Hour
)

// A value belongs to one setting and one object. Zero is no value.
type value uint8

// state is all that a host has, or is to have.
type state [settings]value

// The scopes of objects, by rising priority. Those from oneHost on select a node by its name.
const (
	everyNode = iota
	controlPlanes
	gpuPool
	ssdDisks
	oneHost
	scopes = oneHost + names
)

// traits are a node's name and labels.
type traits struct {
	name                   int
	controlPlane, gpu, ssd bool
	// regrouped is set if the groups' selectors put a gpu node among the workers, or the other way round.
	regrouped bool
}

func (t traits) in(scope int) bool {
	switch scope {
	case everyNode:
		return true
	case controlPlanes:
		return t.controlPlane
	case gpuPool:
		return t.gpu
	case ssdDisks:
		return t.ssd
	default:
		return scope == oneHost+t.name
	}
}

// A set is the objects of one commit, by scope.
type set [scopes]state

func (s *set) stateFor(t traits) state {
	merged := s[everyNode]
	for _, scope := range [...]int{controlPlanes, gpuPool, ssdDisks, oneHost + t.name} {
		if s[scope] == (state{}) || !t.in(scope) {
			continue
		}
		for setting, v := range s[scope] {
			if v != 0 {
				merged[setting] = v
			}
		}
	}
	return merged
}

// A flaw is what a value does to every host that takes it.
type flaw int

const (
	harmless flaw = iota
	rollsBack
	failsItsRollback
	failsACheck
	killsInTurn
	killsInSoak
	// killsKubelet leaves the agent alive, so another turn can mend the host.
	killsKubelet
)

// flawOf returns the first flaw among the values that a host would gain.
func (w *world) flawOf(from, to state) (flaw, value) {
	for setting, v := range to {
		if v != from[setting] && w.flaws[v] != harmless {
			return w.flaws[v], v
		}
	}
	return harmless, 0
}

func (w *world) head() *set { return w.commits[len(w.commits)-1] }

// newValue hands out the last one again when they run out, which is then harmless.
func (w *world) newValue(f flaw) value {
	if w.values == mostValues-1 {
		return w.values
	}
	if w.values++; w.values < mostValues-1 {
		w.flaws[w.values] = f
	}
	return w.values
}

// edited returns the head with one or two edits, of which the first has the flaw.
func (w *world) edited(f flaw) *set {
	next := *w.head()
	for range pick(w, 1, 1, 1, 2) {
		scope, setting := pick(w, everyNode, everyNode, everyNode, controlPlanes, gpuPool, ssdDisks), w.rng.IntN(settings)
		switch {
		case w.perHost && w.oneIn(2):
			w.count("commits with one object for each host")
			for name, n := range w.nodes {
				if n != nil {
					next[oneHost+name][setting] = w.newValue(f)
				}
			}
		case f == harmless && next[scope][setting] != 0 && w.oneIn(4):
			next[scope][setting] = 0
		default:
			next[scope][setting] = w.newValue(f)
		}
		f = harmless
	}
	return &next
}

// reverted returns the head without what one commit did.
func (w *world) reverted(commit int) *set {
	next, before, after := *w.head(), w.commits[commit-1], w.commits[commit]
	for scope := range next {
		for setting := range settings {
			if before[scope][setting] != after[scope][setting] {
				next[scope][setting] = before[scope][setting]
			}
		}
	}
	return &next
}

// mended returns the head with a harmless value for each flawed one.
func (w *world) mended() *set {
	next := *w.head()
	for scope := range next {
		for setting, v := range next[scope] {
			if w.flaws[v] != harmless {
				next[scope][setting] = w.newValue(harmless)
			}
		}
	}
	return &next
}

func (w *world) push(s *set) {
	if *s == *w.head() {
		return
	}
	w.commits = append(w.commits, s)
	if w.tracing() {
		w.log("commit %d: %s", len(w.commits)-1, w.describe(s))
	}
	if !w.source.restored {
		w.poll()
	}
}

// poll applies the head, if Git answers.
func (w *world) poll() {
	if w.gitDown {
		return
	}
	s := *w.source
	applies := s.objects != w.head()
	s.objects, s.commit, s.answeredAt, s.restored = w.head(), len(w.commits)-1, w.now, false
	if applies && s.rollback != nil {
		w.reviewRollback(&s)
	}
	w.source = &s
}
