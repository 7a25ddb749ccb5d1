package ntp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const (
	// answerTopic has an expectation if a server must answer once the change is made.
	answerTopic = "time server"
	// startTimeout is for the daemon to start and look its servers up.
	startTimeout = 30 * time.Second
	// answerTimeout is what timesyncd, which tries one server at a time, gives to each.
	answerTimeout = 10 * time.Second
)

// expectAnswer has new servers proven on a host that one answers now. A host that is cut off from
// all of them can show nothing, and the way back must not depend on a server.
func expectAnswer(ctx context.Context, d *draft.Draft) {
	wanted := servers(d.Want)
	if !d.Live || len(wanted) == 0 || slices.Equal(wanted, servers(d.Base.State)) || !d.IsNew() {
		return
	}
	if isAnswered(ctx, d.Machine) {
		d.Expect(answerTopic, "answers", "true")
	}
}

func probes(m *draft.Machine, t draft.Trial) []draft.Probe {
	if !t.Changed || len(t.Plan.Expected(answerTopic)) == 0 {
		return nil
	}
	wanted := servers(t.State)
	check := func(ctx context.Context) error {
		if isAnswered(ctx, m) {
			return nil
		}
		return fmt.Errorf("ntp servers: no answer from %s, where a server did answer before", strings.Join(wanted, ", "))
	}
	timeout := startTimeout + time.Duration(len(wanted))*answerTimeout
	return []draft.Probe{{Name: answerTopic, Check: check, Required: true, Last: true, Timeout: timeout}}
}

// isAnswered reports whether a daemon that runs has heard from a server since it started.
func isAnswered(ctx context.Context, m *draft.Machine) bool {
	active, _ := running(ctx, m) // A daemon that cannot be asked shows no answer.
	return slices.ContainsFunc(active, func(t daemon) bool {
		if t.unit == desired.Timesyncd {
			message, _ := askTimesyncd(ctx, m, "NTPMessage")
			return message != ""
		}
		sources, _ := chronySources(ctx, m, "-n", "sources")
		return slices.ContainsFunc(sources, func(s chronySource) bool { return s.reached })
	})
}

// running returns the daemons that may be asked. A question would start a timesyncd that is stopped.
func running(ctx context.Context, m *draft.Machine) (active []daemon, err error) {
	disk := m.Disk()
	for _, t := range daemons {
		if !t.installed(disk) {
			continue
		}
		status, showErr := systemd.Show(ctx, m, t.unit)
		if status.Active == "active" {
			active = append(active, t)
		}
		err = errors.Join(err, showErr)
	}
	return active, err
}

func askTimesyncd(ctx context.Context, m *draft.Machine, property string) (string, error) {
	out, err := m.Ask(ctx, "timedatectl", "show-timesync", "--value", "--property="+property)
	return strings.TrimSpace(out), err
}

// A chronySource is a server or a peer.
type chronySource struct {
	name string
	// reached says that one of the last eight requests got an answer.
	reached bool
}

// chronySources runs a report of sources, whose columns are mode, state, name, stratum, poll, reach and more.
func chronySources(ctx context.Context, m *draft.Machine, args ...string) (all []chronySource, err error) {
	out, err := m.Ask(ctx, "chronyc", append([]string{"-c"}, args...)...)
	for line := range strings.Lines(out) {
		const referenceClock = "#"
		if columns := strings.Split(line, ","); len(columns) > 5 && columns[0] != referenceClock {
			all = append(all, chronySource{name: columns[2], reached: columns[5] != "0"})
		}
	}
	return all, err
}
