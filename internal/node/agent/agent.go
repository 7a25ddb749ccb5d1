// Package agent is the loop on a node: it watches one NodeConfig, has the host carry out its turns,
// looks for drift, and reports.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// Options say which node an agent serves, and where.
type Options struct {
	Config   *rest.Config
	NodeName string
	// Root is a folder that stands for the host. Without it the agent serves the live machine, whose
	// process, network and IPC namespaces it must share.
	Root string
	// MetricsAddr and HealthAddr are where to listen. "0" or "" turns one off.
	MetricsAddr, HealthAddr string
	Log                     *slog.Logger
}

// tick is how often the host is looked at. A look costs a system call for each path that the
// revision depends on, and no request.
const tick = time.Second

type agent struct {
	host    *transaction.Host
	api     *api
	log     *slog.Logger
	metrics *metrics
	monitor *monitor

	// unrecorded is the end of a turn that the journal does not hold.
	unrecorded *transaction.Result
	// revision is the last one fetched and found sound.
	revision *v1alpha1.NodeConfigRevision
	// secrets are the values that it uses.
	secrets draft.Secrets
	// keyKept is set once there is no more point in writing the agent's key to the host.
	keyKept bool
	// deniedSince is when the API server began to withhold one.
	deniedSince time.Time
	survey      survey
	inquiry     inquiry
	origin      origin
	inheritance inheritance
	// noTrialBoot is asked for once, since the agent starts anew with each boot.
	noTrialBoot string
	// settleAfter holds off the next attempt at a transaction that cannot be settled.
	settleAfter time.Time
}

// Run serves a node until ctx ends.
func Run(ctx context.Context, opts Options) error {
	h, err := openHost(opts.Root, draft.Chroot)
	if err != nil {
		return err
	}
	defer h.Close()
	// Checks are written for the host, so they must see its mounts and not the pod's.
	monitored, err := openHost(opts.Root, draft.Enter)
	if err != nil {
		return err
	}
	defer monitored.Close()
	a, err := newAgent(opts, h, monitored)
	if err != nil {
		return err
	}
	return a.run(ctx, opts)
}

func newAgent(opts Options, h, monitored *transaction.Host) (*agent, error) {
	key, keyKept := loadKey(h)
	api, err := newAPI(opts.Config, opts.NodeName, key)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(opts.Log, slog.Default())
	h.Log, h.Witness = log, api.witness
	return &agent{host: h, api: api, keyKept: keyKept, log: log, metrics: newMetrics(), monitor: &monitor{host: monitored, log: log}}, nil
}

func (a *agent) run(ctx context.Context, opts Options) error {
	defer a.monitor.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := a.serve(ctx, opts); err != nil {
		return err
	}
	go a.api.informer.RunWithContext(ctx)
	a.noTrialBoot = a.host.NoTrialBoot(ctx)
	a.loop(ctx)
	return nil
}

func (a *agent) loop(ctx context.Context) {
	fresh := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 20 * time.Second}
	backoff := fresh
	for ctx.Err() == nil {
		delay := tick
		again, err := a.step(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			if delay = backoff.Step(); !errors.Is(err, errStale) {
				a.log.Error("will try again", "error", err, "in", delay.Round(time.Millisecond))
				a.metrics.errors.Inc()
			}
		case again:
			backoff = fresh
			continue
		default:
			backoff = fresh
		}
		select {
		case <-ctx.Done():
		case <-a.api.changed:
		case <-time.After(delay):
		}
	}
}

// step does the one thing that is due, and says whether another may be due at once.
func (a *agent) step(ctx context.Context) (again bool, err error) {
	status, err := a.host.Status()
	if err == nil && status.Unsettled && time.Now().After(a.settleAfter) {
		if err := a.host.Settle(ctx); err != nil && ctx.Err() == nil {
			a.log.Error("cannot settle the open transaction", "error", err)
			a.settleAfter = time.Now().Add(time.Minute)
		}
		return true, nil
	}
	nc := a.api.nodeConfig()
	if nc == nil {
		a.monitor.rest()
		return false, nil
	}
	f := a.facts(status, err)
	a.inherit(ctx, nc)
	if decide.Leaves(nc, f) && !a.awaitsKey(ctx, nc) {
		a.monitor.rest()
		return false, a.api.writeStatus(ctx, nc, decide.Left(nc, a.leave(ctx, nc.Spec.Leave)))
	}
	passive := nc.Spec.Hold || nc.Spec.Mode == v1alpha1.Observe || nc.Spec.Mode == v1alpha1.ApplyOnce
	if err := a.host.SetPassive(passive); err != nil {
		a.log.Error("cannot tell the boot unit of the group's mode", "error", err)
	}
	if !decide.HandsOff(nc, f) {
		if err := a.host.Upkeep(ctx); err != nil {
			a.log.Error("cannot renew the journal", "error", err)
		}
	}

	a.keepSources(ctx, nc, f)
	a.keepKey(nc, f)
	a.monitor.follow(ctx, nc, f)
	f.FailingCheck, f.Checking = a.monitor.failingCheck(), a.monitor.soak != nil

	switch decide.NextMove(nc, f) {
	case decide.TakeUp:
		return true, a.takeUp(ctx, nc, f)
	case decide.CarryOut:
		a.monitor.rest()
		return true, a.carryOut(ctx, nc)
	case decide.EndTurn:
		f.Ending = true
	case decide.Watch:
	}
	if !f.Ending { // the end of a turn is reported as the transaction left the host
		if f.Drift, again, err = a.look(ctx, nc, f); again || err != nil {
			return again, err
		}
	}
	if !f.Ending && a.survey.plan != nil {
		f.Warnings = append(a.inheritance.warnings(), a.survey.plan.Warnings...)
		f.Unmet = a.survey.plan.Unmet
	}
	if f.Programs, err = a.readBack(ctx, nc, f); err != nil {
		return false, err
	}
	next := decide.Report(nc, f)
	a.metrics.observe(next)
	return f.Ending, a.api.writeStatus(ctx, nc, next)
}
