package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Apply carries out a request and returns its result. On a live host the work is done by a process
// of the host's own, which goes on if ctx or this process ends. Beside an error there is no result.
func (h *Host) Apply(ctx context.Context, req Request) (Result, error) {
	for submitted := false; ; submitted = true {
		if err := h.Settle(ctx); err != nil {
			return Result{}, err
		}
		j, err := h.load()
		if err != nil {
			return Result{}, err
		}
		if r := j.resultOf(req.ID); r != nil {
			return *r, nil
		}
		if submitted {
			return Result{}, errors.New("another transaction came before the result could be read")
		}
		r, err := h.submit(ctx, req)
		for errors.Is(err, errBusy) {
			if err = h.Settle(ctx); err == nil {
				r, err = h.submit(ctx, req)
			}
		}
		if err != nil {
			return Result{}, err
		} else if r != nil {
			return *r, nil
		}
	}
}

func (j *journal) resultOf(id string) *Result {
	for _, r := range []*Result{j.Last, j.LastRepair} {
		if r != nil && r.ID == id {
			return r
		}
	}
	return nil
}

// submit returns the result of a request that ends in this process, and nil for one that it has
// left in the journal for the host's process.
func (h *Host) submit(ctx context.Context, req Request) (*Result, error) {
	if h.Held() {
		return nil, ErrHeld
	}
	j, unlock, err := h.take(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	switch {
	case j.resultOf(req.ID) != nil:
		return j.resultOf(req.ID), nil
	case h.unsettled(j):
		return nil, errBusy
	case j.Open != nil && (req.Repair || !h.Live):
		return nil, errors.New("a change is staged, and waits for the host to reboot")
	case j.Open != nil:
		j.Open.Next = &req
		return nil, h.handOver(ctx, j, j.Open.Next)
	}
	j.Open = &transaction{Request: req, Phase: requested}
	if !h.Live {
		err := h.drive(ctx, j)
		return j.resultOf(req.ID), err
	}
	if ended, err := h.judge(ctx, j); ended {
		return j.resultOf(req.ID), err
	}
	j.Open.Plan = nil // the host's process plans again, with the host as it is by then
	return nil, h.handOver(ctx, j, &j.Open.Request)
}

// handOver leaves a request, which is part of j, for the host's process.
func (h *Host) handOver(ctx context.Context, j *journal, req *Request) error {
	if err := h.install(ctx); err != nil {
		return err
	}
	req.Cluster, req.At = h.sight(ctx, req), cmp.Or(req.At, time.Now())
	return h.save(j)
}

// sight returns how the cluster sees the node before a change. A repair goes ahead without the
// cluster. A turn has just come from it, so it must be reachable afterwards in any case.
func (h *Host) sight(ctx context.Context, req *Request) *Sighting {
	if h.Witness == nil {
		return nil
	}
	for tries := 1; ; tries++ {
		s, err := h.Witness(ctx)
		if err == nil {
			return &s
		}
		h.Log.Warn("the API server cannot be reached before the change", "error", err)
		if req.Repair {
			return nil
		} else if tries == 5 || sleep(ctx, time.Second) != nil {
			return new(Sighting)
		}
	}
}

// Settle returns when no transaction is running or left half done. A staged one may remain.
func (h *Host) Settle(ctx context.Context) error {
	j, err := h.load()
	if err != nil || !h.unsettled(j) {
		return err
	}
	if h.Live {
		err = h.attend(ctx, j.Open.Stuck)
	} else {
		err = h.Resume(ctx)
	}
	if err != nil {
		return err
	}
	if j, err = h.load(); err == nil && j.Open != nil && j.Open.Stuck > 0 {
		return errors.New(j.resultOf(j.Open.Request.ID).Message)
	}
	return err
}

// Resume drives the journal's open transaction in this process.
func (h *Host) Resume(ctx context.Context) error {
	j, unlock, err := h.take(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if j.Open != nil && j.Open.Boot != "" && !h.Live {
		return errors.New("the journal holds an open transaction of a live host, which only that host can settle")
	}
	if err := h.drive(ctx, j); err != nil || j.Open == nil || j.Open.Phase != requested {
		return err
	}
	return h.drive(ctx, j)
}

// attend waits for the host's process, answers its questions, and starts it whenever it is missing.
func (h *Host) attend(ctx context.Context, stuck int) error {
	const mostLaunches = 10
	began, launches := time.Now(), 0
	var stamp string
	var launched, answered time.Time
	var launchErr error
	for {
		if now := h.FS.Stamp(h.path(journalFile), false); now != stamp {
			j, err := h.load()
			if err != nil || !h.unsettled(j) || j.Open.Stuck > stuck {
				return err
			}
			stamp, launches = now, 0
		}
		if time.Since(launched) > 3*time.Second {
			launched = time.Now()
			if unlock, err := h.lock(ctx, false); err == nil {
				unlock()
				if launches++; launches > mostLaunches {
					return h.abandon(ctx, launchErr)
				}
				launchErr = h.launch(ctx)
			}
		}
		if time.Since(answered) > max(pause(began), answerPause) {
			h.answer(ctx)
			answered = time.Now()
		}
		if err := sleep(ctx, pause(began)/5); err != nil {
			return err
		}
	}
}

// abandon gives up on a process that does not start. A request that has touched nothing is closed,
// so that it cannot run later, outside its turn.
func (h *Host) abandon(ctx context.Context, launchErr error) error {
	if state, _ := h.Run(ctx, "systemctl", "is-system-running"); state == "stopping\n" {
		<-ctx.Done()
		return ctx.Err()
	}
	cause := errors.Join(fmt.Errorf("%s does not run; see its journal", transactionUnit), launchErr)
	j, unlock, err := h.take(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if j.Open != nil && j.Open.Phase == requested {
		return h.end(j, Refused, cause.Error())
	}
	return cause
}
