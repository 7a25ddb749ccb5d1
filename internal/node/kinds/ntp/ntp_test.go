package ntp_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	timesyncd = "systemd-timesyncd.service"
	dropIn    = "/etc/systemd/timesyncd.conf.d/zz-nodeseal.conf"
)

func servers(names ...string) (state v1alpha1.NodeState) {
	state.TimeServers = &names
	return state
}

func running(t *testing.T, unit string, pairs ...string) *hosttest.Host {
	h := hosttest.New(t, append(pairs, "/usr/lib/systemd/system/"+unit, "[Service]\n")...)
	h.Units[unit] = &hosttest.Unit{Active: true}
	return h
}

func directives(text string) (lines string) {
	for line := range strings.Lines(text) {
		if line[0] != '#' {
			lines += line
		}
	}
	return lines
}

func TestChronyGetsOnlyOurServersAndKeepsWhatOthersEdit(t *testing.T) {
	const own = "pool 2.pool.example iburst\nserver a.example key 7\nsourcedir /run/chrony-dhcp\nsourcedir /etc/chrony/sources.d\nmakestep 1 3\n"
	for unit, file := range map[string]string{"chrony.service": "/etc/chrony/chrony.conf", "chronyd.service": "/etc/chrony.conf"} {
		t.Run(unit, func(t *testing.T) {
			t.Parallel()
			h := running(t, unit, file, own, "/etc/chrony/sources.d/vendor.sources", "pool 1.pool.example\n")
			h.Apply(servers("a.example", "fd00::1"))
			want := "server a.example key 7\nsourcedir /run/chrony-dhcp\nmakestep 1 3\nserver fd00::1 iburst\n"
			if got := directives(h.Read(file)); got != want || h.Units[unit].Starts != 1 {
				t.Errorf("after %d restarts:\n%s", h.Units[unit].Starts, got)
			}
			h.Write(file, "rtcsync\n"+h.Read(file))
			h.Apply(servers("a.example", "fd00::1"))
			h.Apply(v1alpha1.NodeState{})
			if got := h.Read(file); got != "rtcsync\n"+own || h.Units[unit].Starts != 2 {
				t.Errorf("after removal and %d restarts:\n%s", h.Units[unit].Starts, got)
			}
		})
	}
}

func TestTimesyncdGetsADropIn(t *testing.T) {
	t.Parallel()
	h := running(t, timesyncd, "/etc/systemd/timesyncd.conf", "[Time]\nNTP=old.example\n")
	h.Apply(servers("a.example", "b.example"))
	if got := directives(h.Read(dropIn)); got != "[Time]\nNTP=\nNTP=a.example b.example\n" || h.Units[timesyncd].Starts != 1 {
		t.Errorf("after %d restarts:\n%s", h.Units[timesyncd].Starts, got)
	}
	h.Units[timesyncd].Active = false
	h.Apply(servers("a.example", "b.example"))
	if h.Apply(v1alpha1.NodeState{}); h.Read(dropIn) != "" || h.Units[timesyncd].Active {
		t.Error("the drop-in is left, or a stopped daemon was started")
	}
}

func TestAHostThatMatchesIsAdopted(t *testing.T) {
	zone := []string{"/usr/share/zoneinfo/UTC", "TZif", "/etc/localtime", "-> /usr/share/zoneinfo/UTC"}
	for _, h := range []*hosttest.Host{
		running(t, timesyncd, append(zone, "/etc/systemd/timesyncd.conf", "[Time]\n#NTP=\nNTP = a.example\n")...),
		running(t, "chronyd.service", append(zone, "/etc/chrony.conf", "server a.example\nsourcedir /etc/chrony.d")...),
	} {
		state := servers("a.example")
		state.Timezone = new("UTC")
		if r := h.Apply(state); len(r.Changes) > 0 {
			t.Errorf("changed %v", r.Changes)
		}
	}
}

func TestTheZoneIsALinkAndDebiansFile(t *testing.T) {
	h := hosttest.New(t, "/usr/share/zoneinfo/Europe/Berlin", "TZif", "/etc/localtime", "a copy", "/etc/timezone", "Etc/UTC\n")
	var state v1alpha1.NodeState
	state.Timezone = new("Europe/Berlin")
	h.Apply(state)
	if link, _ := os.Readlink(h.At("/etc/localtime")); link != "../usr/share/zoneinfo/Europe/Berlin" || h.Read("/etc/timezone") != "Europe/Berlin\n" {
		t.Errorf("the link leads to %q, and the file says %q", link, h.Read("/etc/timezone"))
	}
	if h.Apply(v1alpha1.NodeState{}); h.Read("/etc/localtime") != "a copy" || h.Read("/etc/timezone") != "Etc/UTC\n" {
		t.Error("the originals are not back")
	}
}

func TestWhatWouldDoNothingIsRefused(t *testing.T) {
	var zone v1alpha1.NodeState
	zone.Timezone = new("Asia/Tokyo")
	for want, state := range map[string]v1alpha1.NodeState{"neither chrony nor": servers("a.example"), "tzdata": zone} {
		if r := hosttest.New(t).Try(state, v1alpha1.Reboot); r.Outcome != transaction.Refused || !strings.Contains(r.Message, want) {
			t.Errorf("%s: %s, want %q", r.Outcome, r.Message, want)
		}
	}
}
