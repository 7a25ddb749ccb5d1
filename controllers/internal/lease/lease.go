// Package lease keeps a leader from writing once its lease may have lapsed.
//
// Leader election alone does not: a process that was stopped, or whose machine was, goes on with its
// work for as long as it takes to give up on renewing, while another leads.
package lease

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrLapsed is the answer to a write that a Fence refused.
var ErrLapsed = errors.New("not sent, since this controller's lease may have lapsed")

// Fence is the lock of a leader election, which notes each renewal. A process that has never led
// is not held back, since its reconcilers do not run.
type Fence struct {
	// Interface is the real lock. Its own requests must not go through Guard.
	resourcelock.Interface
	// Term is how long after a renewal began a write may start. What it is short of the lease is the time for the write to arrive.
	Term time.Duration

	mu        sync.Mutex
	renewedAt time.Time
	// deposed is for good: what the process has in memory is from before another one led.
	deposed bool
}

// Get reads the lease, and notes if it has changed hands.
func (f *Fence) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := f.Interface.Get(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && !f.renewedAt.IsZero() && record.HolderIdentity != f.Identity() {
		f.deposed = true
	}
	return record, raw, err
}

// Create takes a lease that does not exist.
func (f *Fence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Create)
}

// Update takes, renews or releases the lease.
func (f *Fence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Update)
}

func (f *Fence) write(ctx context.Context, record resourcelock.LeaderElectionRecord, store func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	f.mu.Lock()
	deposed := f.deposed
	if record.HolderIdentity != f.Identity() {
		f.deposed = true // a released lease is free at once
	}
	f.mu.Unlock()
	if deposed {
		return errors.New("another controller has led since this one did")
	}
	if err := store(ctx, record); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.renewedAt = began
	return nil
}

func (f *Fence) mayHaveLapsed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.renewedAt.IsZero() {
		return false
	}
	// The monotonic clock counts the time in which the process was stopped, but only the wall
	// clock, which Round(0) selects, counts that in which the machine was suspended.
	elapsed := max(time.Since(f.renewedAt), time.Since(f.renewedAt.Round(0)))
	return f.deposed || elapsed >= f.Term
}

// Guard returns a transport that passes on reads always, and writes only while the lease is sure to hold.
func (f *Fence) Guard(next http.RoundTripper) http.RoundTripper { return guarded{f, next} }

type guarded struct {
	fence *Fence
	next  http.RoundTripper
}

func (g guarded) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || !g.fence.mayHaveLapsed() {
		return g.next.RoundTrip(req)
	}
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, ErrLapsed
}

// WrappedRoundTripper lets client-go reach the connections beneath.
func (g guarded) WrappedRoundTripper() http.RoundTripper { return g.next }
