// Package checks is the kind of setting for the health checks that users write.
package checks

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// Kind runs NodeState.Checks.
var Kind = setting.Kind{Claim: claim, Probes: probes}

// newCheck is the topic of checks that must pass whatever they did before. An old one that was
// failing already cannot block a change, which may be its cure or a revert.
const newCheck = "new check"

func claim(_ context.Context, d *setting.Draft) error {
	for _, c := range d.Want.Checks {
		if !d.Live {
			d.LeaveOut("check %s", c.Name)
		} else if !slices.Contains(d.Base.State.Checks, c) {
			d.Expect(newCheck, c.Name, "")
		}
	}
	return nil
}

func probes(m *setting.Machine, t setting.Trial) (all []setting.Probe) {
	for _, c := range t.State.Checks {
		all = append(all, setting.Probe{
			Name:     "check " + c.Name,
			Required: t.Changed && slices.Contains(t.Plan.Expectations, setting.Expectation{Topic: newCheck, Name: c.Name}),
			Timeout:  c.Timeout.Or(nodestate.DefaultCheckTimeout),
			Last:     true,
			Check: func(ctx context.Context) error {
				if err := run(ctx, m, c); err != nil {
					return fmt.Errorf("check %s fails: %w", c.Name, err)
				}
				return nil
			},
		})
	}
	return all
}

func run(ctx context.Context, m *setting.Machine, c v1alpha1.CheckState) error {
	if c.HTTP != "" {
		return reach.Get(ctx, c.HTTP)
	}
	_, err := m.Run(ctx, "sh", "-c", c.Command)
	return err
}
