package ntp_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/ntp"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const laterDropIn = "/run/systemd/timesyncd.conf.d/zzz-cloud.conf"

func TestTheDaemonTellsItsServers(t *testing.T) {
	says := func(program, text string) func(*hosttest.Host) {
		return func(h *hosttest.Host) { h.Install(program, func(...string) (string, error) { return text, nil }) }
	}
	for name, c := range map[string]struct {
		unit   string
		meddle func(*hosttest.Host)
		want   draft.Reading
	}{
		"timesyncd":               {timesyncd, says("timedatectl", "GOOD-a\n"), draft.Reading{InForce: true, Found: "GOOD-a"}},
		"a timesyncd from before": {timesyncd, says("timedatectl", "\n"), draft.Reading{Found: "none", Stale: timesyncd}},
		"servers set at run time": {
			timesyncd, says("timedatectl", "other\n"), draft.Reading{Found: "other", Winner: "a call of timesyncd's SetRuntimeNTPServers"},
		},
		"a later drop-in": {
			timesyncd, func(h *hosttest.Host) { h.Write(laterDropIn, "[Time]\nNTP=\nNTP=cloud\n") },
			draft.Reading{Found: "cloud", Winner: laterDropIn},
		},
		"chrony, with DHCP's too": {
			chrony, says("chronyc", "^,*,good-a,2,6,1\n^,?,10.0.0.1,0,6,0\n"),
			draft.Reading{InForce: true, Found: "good-a 10.0.0.1"},
		},
		"a chrony from before": {
			chrony, says("chronyc", "^,*,pool,2,6,1\n^,+,pool,2,6,1\n"), draft.Reading{Found: "pool", Stale: chrony},
		},
		"chrony reads another file": {chrony, func(h *hosttest.Host) {
			h.Write("/etc/systemd/system/"+chrony+".d/own.conf",
				"[Service]\nExecStart=\nExecStart=/usr/sbin/chronyd -f /etc/own.conf\n")
			says("chronyc", "^,*,own,2,6,1\n")(h)
		}, draft.Reading{Found: "own", Winner: "chronyd's flag -f /etc/own.conf"}},
	} {
		h := keepingTime(t, c.unit, "good-a")
		c.meddle(h)
		c.want.Setting = desired.Setting{Area: "ntp", Name: "servers"}
		got, err := ntp.ReadBack(t.Context(), h.Open().Machine, servers("good-a"), draft.Owned{})
		if err != nil || !slices.Equal(got, []draft.Reading{c.want}) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestADaemonThatCannotTellGivesNoReading(t *testing.T) {
	stopped, old := keepingTime(t, timesyncd, "good-a"), keepingTime(t, chrony, "good-a")
	stopped.Units[timesyncd].Active = false
	old.Install("chronyc", func(args ...string) (string, error) {
		if args[0] == "-v" {
			return "chronyc (chrony) version 3.5 (+READLINE)\n", nil
		}
		return "", errors.New("invalid option -- 'N'")
	})
	for _, h := range []*hosttest.Host{stopped, old} {
		if got, err := ntp.ReadBack(t.Context(), h.Open().Machine, servers("good-b"), draft.Owned{}); got != nil || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}
