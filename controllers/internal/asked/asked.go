// Package asked lets the rollout reconciler ask the sync reconciler for a fresh look at Git.
//
// Nothing here is stored in the cluster, because the question arises when what is stored there
// cannot be trusted to be recent.
package asked

import (
	"sync"
	"time"
)

// Git holds the questions and answers, by the name of the GitSource. Its zero value is ready.
type Git struct {
	mu       sync.Mutex
	sources  map[string]exchange
	onAsk    func(source string)
	onAnswer func()
}

type exchange struct {
	// after is the time after which a fetch is wanted, and answeredAt the time of the newest.
	after, answeredAt time.Time
}

func (e exchange) open() bool { return !e.after.IsZero() && !e.answeredAt.After(e.after) }

// Ask has a source polled at once, unless a fetch has begun since after. A source whose polls fail
// keeps its pause between them, and one that is suspended or leaving is not polled.
// Asking again with the same time costs nothing, so pass the time of the cause, not the present.
func (g *Git) Ask(source string, after time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.sources[source]
	if !after.After(e.after) {
		return
	}
	e.after = after
	g.set(source, e)
	if e.open() && g.onAsk != nil {
		g.onAsk(source)
	}
}

// AnsweredAt returns a time at which, or since which, Git was read and offered the commit that the
// source's status in the cache names as applied. It is zero if there has been no such poll.
// Read it before the GitSource: a status that was read earlier may be older than the answer.
func (g *Git) AnsweredAt(source string) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sources[source].answeredAt
}

// OnAnswer has wake called when a question gets its answer. It must not block or call back.
func (g *Git) OnAnswer(wake func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onAnswer = wake
}

// OnAsk has wake called for each new question. It must not block or call back.
func (g *Git) OnAsk(wake func(source string)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onAsk = wake
}

// Question returns the time after which a fetch is wanted, and whether that is still unanswered.
func (g *Git) Question(source string) (after time.Time, open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.sources[source]
	return e.after, e.open()
}

// Answer records what AnsweredAt is to return.
func (g *Git) Answer(source string, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.sources[source]
	wasOpen := e.open()
	e.answeredAt = at
	g.set(source, e)
	if wasOpen && !e.open() && g.onAnswer != nil {
		g.onAnswer()
	}
}

// Forget drops the question and the answer of a source that is gone.
func (g *Git) Forget(source string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.sources, source)
}

func (g *Git) set(source string, e exchange) {
	if g.sources == nil {
		g.sources = map[string]exchange{}
	}
	g.sources[source] = e
}
