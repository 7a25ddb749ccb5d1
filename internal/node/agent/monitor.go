package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// The pauses between two runs of a check in a soak, and between two looks at an unhealthy host.
const (
	checkPause    = 3 * time.Second
	recoveryPause = 15 * time.Second
)

// A monitor probes the host between turns, beside the agent's loop and through a Host of its own.
// Only that loop calls follow, rest and failingCheck.
type monitor struct {
	host    *transaction.Host
	log     *slog.Logger
	running sync.WaitGroup

	soak         *soak
	stopRecovery context.CancelFunc
	handsOffAt   time.Time
}

// A soak is the running of one turn's checks.
type soak struct {
	// turn is the id of that turn.
	turn string
	stop context.CancelFunc

	mu      sync.Mutex
	records []decide.CheckRecord
}

// follow starts and stops what the facts call for. It waits for nothing.
func (m *monitor) follow(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) {
	if decide.HandsOff(nc, f) {
		m.handsOffAt = time.Now()
	}
	f.FailingCheck, f.HandsOffAt = m.failingCheck(), m.handsOffAt
	soaks := m.host.Live && decide.Soaks(nc, f, time.Now())
	if m.soak != nil && (!soaks || m.soak.turn != f.Journal.Last.ID) {
		m.endSoak()
	} else if m.soak == nil && soaks {
		m.beginSoak(ctx, nc, f)
	}

	if !decide.Recovers(nc, f) {
		m.endRecovery()
	} else if m.stopRecovery == nil {
		ctx, stop := context.WithCancel(ctx)
		m.stopRecovery = stop
		m.running.Go(func() { m.awaitRecovery(ctx) })
	}
}

// rest stops all probes.
func (m *monitor) rest() {
	m.endSoak()
	m.endRecovery()
}

func (m *monitor) failingCheck() *v1alpha1.FailingCheck {
	if m.soak == nil {
		return nil
	}
	m.soak.mu.Lock()
	defer m.soak.mu.Unlock()
	return decide.FailingCheck(m.soak.records)
}

func (m *monitor) beginSoak(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) {
	ctx, stop := context.WithCancel(ctx)
	s := &soak{turn: f.Journal.Last.ID, stop: stop, records: decide.BeginSoak(nc, f, time.Now())}
	m.soak = s
	for i := range s.records {
		m.running.Go(func() { m.repeatCheck(ctx, s, i) })
	}
}

func (m *monitor) endSoak() {
	if m.soak != nil {
		m.soak.stop()
		m.soak = nil
	}
}

// repeatCheck is the only writer of the soak's record i.
func (m *monitor) repeatCheck(ctx context.Context, s *soak, i int) {
	for {
		before, began := s.records[i], time.Now()
		limited, cancel := context.WithTimeout(ctx, before.Timeout())
		err := m.host.RunCheck(limited, before.Check)
		cancel()
		if ctx.Err() != nil {
			return
		}
		after := before.After(err == nil, began, time.Now())
		if after.Failing() && !before.Failing() {
			m.log.Warn("a check has begun to fail in the soak", "error", err)
		}
		s.mu.Lock()
		s.records[i] = after
		s.mu.Unlock()
		if !pause(ctx, checkPause) {
			return
		}
	}
}

func (m *monitor) endRecovery() {
	if m.stopRecovery != nil {
		m.stopRecovery()
		m.stopRecovery = nil
	}
}

func (m *monitor) awaitRecovery(ctx context.Context) {
	for {
		if recovered, err := m.host.Recover(ctx); err != nil && ctx.Err() == nil {
			m.log.Error("cannot tell whether the host is healthy again", "error", err)
		} else if recovered {
			m.log.Info("the host is healthy again")
		}
		if !pause(ctx, recoveryPause) {
			return
		}
	}
}

// pause is false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
