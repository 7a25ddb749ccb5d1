// Package agent is the loop on a node: it watches one NodeConfig, has the host carry out its turns,
// looks for drift, and reports.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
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
	host    *host.Host
	api     *api
	log     *slog.Logger
	metrics *metrics

	// unrecorded is the end of a turn that the journal does not hold.
	unrecorded *host.Result
	// revision is the last one fetched and found sound.
	revision *v1alpha1.NodeConfigRevision
	// secrets are the values that it uses.
	secrets setting.Secrets
	// deniedSince is when the API server began to withhold one.
	deniedSince time.Time
	survey      survey
	// settleAfter holds off the next attempt at a transaction that cannot be settled.
	settleAfter time.Time
}

// Run serves a node until ctx ends.
func Run(ctx context.Context, opts Options) error {
	h, err := openHost(opts.Root)
	if err != nil {
		return err
	}
	defer h.Close()
	a := &agent{host: h, log: opts.Log, metrics: newMetrics()}
	if a.log == nil {
		a.log = slog.Default()
	}
	if a.api, err = newAPI(opts.Config, opts.NodeName); err != nil {
		return err
	}
	h.Log, h.Witness = a.log, a.api.witness

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := a.serve(ctx, opts); err != nil {
		return err
	}
	go a.api.informer.RunWithContext(ctx)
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
		return false, nil
	}
	f := facts{Journal: status, JournalErr: err, Held: a.host.Held(), ControlPlane: a.host.ControlPlane(), Unrecorded: a.unrecorded}
	if leaves(nc, f) {
		return false, a.api.writeStatus(ctx, nc, left(nc, a.host.Leave(ctx, nc.Spec.Leave)))
	}
	passive := nc.Spec.Hold || nc.Spec.Mode == v1alpha1.Observe || nc.Spec.Mode == v1alpha1.ApplyOnce
	if err := a.host.SetPassive(passive); err != nil {
		a.log.Error("cannot tell the boot unit of the group's mode", "error", err)
	}

	switch nextMove(nc, f) {
	case takeUp:
		return true, a.takeUp(ctx, nc, f)
	case carryOut:
		return true, a.carryOut(ctx, nc)
	case endTurn:
		f.Ending = true
	case watch:
	}
	if !f.Ending { // the end of a turn is reported as the transaction left the host
		if f.Drift, again, err = a.look(ctx, nc, f); again || err != nil {
			return again, err
		}
	}
	if !f.Ending && a.survey.plan != nil {
		f.Warnings = a.survey.plan.Warnings
	}
	next := report(nc, f)
	a.metrics.observe(next)
	return f.Ending, a.api.writeStatus(ctx, nc, next)
}
