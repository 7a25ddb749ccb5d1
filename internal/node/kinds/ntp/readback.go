package ntp

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

var serversSetting = desired.Setting{Area: "ntp", Name: "servers"}

// Units are the daemons that ReadBack may ask.
var Units = []string{desired.ChronyDebian, desired.ChronyRedHat, desired.Timesyncd}

// ReadBack asks the daemon that runs for its servers. It has no reading if none runs, or if that one can never tell.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, _ draft.Owned) ([]draft.Reading, error) {
	wanted := servers(state)
	if len(wanted) == 0 {
		return nil, nil
	}
	active, err := running(ctx, m)
	if err != nil || len(active) == 0 {
		return nil, err
	}
	if active[0].unit == desired.Timesyncd {
		return readTimesyncd(ctx, m, wanted)
	}
	return readChrony(ctx, m, active[0], wanted)
}

func readTimesyncd(ctx context.Context, m *draft.Machine, wanted []string) ([]draft.Reading, error) {
	if !m.Has("timedatectl") || !m.FS.Exists("/run/dbus/system_bus_socket") {
		return nil, nil
	}
	// Servers that a program has set over D-Bus take the place of those in the files. Before systemd 252 there are none.
	runtime, runtimeErr := askTimesyncd(ctx, m, "RuntimeNTPServers")
	system, systemErr := askTimesyncd(ctx, m, "SystemNTPServers")
	if err := errors.Join(runtimeErr, systemErr); err != nil {
		return nil, err
	}
	found := strings.Fields(cmp.Or(runtime, system))
	r := reading(found)
	if r.InForce = hasAll(found, wanted) && hasAll(wanted, found); r.InForce {
		return []draft.Reading{r}, nil
	}
	if runtime != "" {
		r.Winner = "a call of timesyncd's SetRuntimeNTPServers"
		return []draft.Reading{r}, nil
	}
	if named, last := timesyncdServers(m.Disk()); slices.Equal(named, wanted) {
		r.Stale = desired.Timesyncd
	} else if last != timesyncdDropIn {
		r.Winner = last
	}
	return []draft.Reading{r}, nil
}

// readChrony lets chrony have more than the wanted servers, since DHCP and the files that Git sets may add some.
func readChrony(ctx context.Context, m *draft.Machine, t daemon, wanted []string) ([]draft.Reading, error) {
	if !m.Has("chronyc") {
		return nil, nil
	}
	// These flags, which came with version 4, bring the names as they were given, and those that have no address.
	sources, err := chronySources(ctx, m, "-N", "sources", "-a")
	if err != nil {
		if version, _ := m.Ask(ctx, "chronyc", "-v"); strings.Contains(version, "version 3.") {
			return nil, nil
		}
		return nil, err
	}
	var names []string
	for _, s := range sources {
		if !slices.Contains(names, s.name) {
			names = append(names, s.name)
		}
	}
	r := reading(names)
	if r.InForce = hasAll(names, wanted); r.InForce {
		return []draft.Reading{r}, nil
	}
	disk := m.Disk()
	if file, ok := systemd.ExecStart(disk, t.unit).Flag("-f"); ok && file != t.file {
		r.Winner = "chronyd's flag -f " + file
		return []draft.Reading{r}, nil
	}
	var named []string
	for _, line := range linesOf(disk, t.file) {
		named = append(named, source(line))
	}
	if hasAll(named, wanted) {
		r.Stale = t.unit
	}
	return []draft.Reading{r}, nil
}

func reading(found []string) draft.Reading {
	return draft.Reading{Setting: serversSetting, Found: cmp.Or(strings.Join(found, " "), "none")}
}

func hasAll(have, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(server string) bool {
		return !slices.ContainsFunc(have, func(other string) bool { return sameServer(server, other) })
	})
}

// sameServer allows for the other spellings of a name or an address.
func sameServer(a, b string) bool {
	first, err := netip.ParseAddr(a)
	if err != nil {
		return strings.EqualFold(a, b)
	}
	second, _ := netip.ParseAddr(b) // A name gives the zero address.
	return first == second
}
