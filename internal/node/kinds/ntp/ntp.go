// Package ntp is the kind of setting for the clock: the servers of chrony and systemd-timesyncd, and the time zone.
package ntp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.TimeServers and NodeState.Timezone.
var Kind = draft.Kind{Claim: claim, React: react, Probes: probes}

// A daemon keeps time. Each one that a host has gets the servers, so that it does not matter which runs.
type daemon struct {
	unit, file string
	// claim gets no servers if the host's own are to come back.
	claim func(d *draft.Draft, file string, servers []string) error
}

var daemons = []daemon{
	{desired.ChronyDebian, "/etc/chrony/chrony.conf", claimChrony},
	{desired.ChronyRedHat, "/etc/chrony.conf", claimChrony},
	{desired.Timesyncd, timesyncdDropIn, claimTimesyncd},
}

func (t daemon) installed(v draft.View) bool {
	if systemd.Gone(v, t.unit) {
		return false
	}
	return t.unit == desired.Timesyncd || v.Exists(t.file)
}

func servers(state v1alpha1.NodeState) []string {
	if state.TimeServers == nil {
		return nil
	}
	return *state.TimeServers
}

func claim(_ context.Context, d *draft.Draft) error {
	if d.Want.TimeServers != nil || d.Base.State.TimeServers != nil {
		for _, t := range daemons {
			var wanted []string
			if t.installed(d.View) {
				wanted = servers(d.Want)
			}
			if err := t.claim(d, t.file, wanted); err != nil {
				return err
			}
		}
	}
	if d.Want.Timezone != nil {
		return claimZone(d, *d.Want.Timezone)
	}
	return nil
}

func react(ctx context.Context, d *draft.Draft) error {
	const name = "ntp servers"
	if d.Want.TimeServers == nil && d.Base.State.TimeServers == nil {
		return nil
	}
	expectAnswer(ctx, d)
	kept := false
	for _, t := range daemons {
		if !t.installed(d.View) {
			continue
		}
		status, err := systemd.Show(ctx, d.Machine, t.unit)
		if err != nil {
			return err
		}
		runs := status.Active == "active" || !d.Live
		changed := d.Changed(t.file)
		if runs && t.unit != desired.Timesyncd {
			changed = changed || includesChange(d, t.file)
			reportOthers(d, t.file, servers(d.Want))
		}
		if runs && changed {
			d.Restart(draft.Restart{Unit: t.unit, WasRunning: true}, name)
		}
		kept = kept || runs || slices.ContainsFunc(d.Want.Units, func(u v1alpha1.UnitState) bool {
			return u.Name == t.unit && u.Active != nil && *u.Active
		})
	}
	switch {
	case kept || d.Want.TimeServers == nil || d.Provisional():
	case !d.Live:
		d.LeaveOut("%s, for want of chrony or systemd-timesyncd", name)
	case !slices.Equal(servers(d.Want), servers(d.Base.State)): // a daemon that stopped later must not block the rest
		return errors.New(name + ": neither chrony nor systemd-timesyncd runs; install one with packages, or start it with systemdunits")
	}
	return nil
}

func claimZone(d *draft.Draft, zone string) error {
	const link, debian = desired.LocaltimePath, desired.TimezonePath
	target := "/usr/share/zoneinfo/" + zone
	if d.Live && !d.Provisional() && !d.Exists(target) {
		return fmt.Errorf("timezone %s: the host has no %s; install the package tzdata", zone, target)
	}
	// A link that says the same in other words stays.
	if have, err := d.Host.Lstat(link); err == nil && strings.HasSuffix(have.Target, target) {
		target = have.Target
	} else {
		target = ".." + target
	}
	if d.Exists(debian) {
		if err := d.Own(debian, draft.File([]byte(zone+"\n"))); err != nil {
			return err
		}
	}
	return d.Own(link, draft.Link(target))
}
