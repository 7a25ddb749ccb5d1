package ntp_test

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// keepingTime returns a host on which a daemon runs with one server. Only the servers named good-* answer.
func keepingTime(t *testing.T, unit, server string) *hosttest.Host {
	h := running(t, unit, "/run/dbus/system_bus_socket", "",
		"/etc/systemd/timesyncd.conf", "[Time]\nNTP="+server+"\n", chronyConf, "server "+server+"\n")
	h.Install("chronyc", func(...string) (string, error) {
		report := "#,*,PHC0,0,2,377,1\n"
		for _, match := range regexp.MustCompile(`(?m)^server (\S+)`).FindAllStringSubmatch(h.Read(chronyConf), -1) {
			reach := 0
			if strings.HasPrefix(match[1], "good-") {
				reach = 17
			}
			report += fmt.Sprintf("^,?,%s,2,6,%d,1\n", match[1], reach)
		}
		return report, nil
	})
	h.Install("timedatectl", func(args ...string) (string, error) {
		files := h.Read("/etc/systemd/timesyncd.conf") + h.Read(dropIn) + h.Read(laterDropIn)
		names := files[strings.LastIndex(files, "NTP=")+len("NTP="):]
		switch {
		case args[len(args)-1] == "--property=SystemNTPServers":
			return names, nil
		case args[len(args)-1] == "--property=NTPMessage" && strings.Contains(names, "good-"):
			return "{ Leap=0, PacketCount=1 }\n", nil
		}
		return "", nil
	})
	return h
}

func TestNewServersMustAnswerWhereOneDidBefore(t *testing.T) {
	for name, c := range map[string]struct {
		before   string
		after    v1alpha1.NodeState
		goesBack bool
		want     transaction.Outcome
	}{
		"a typo":              {before: "good-a", after: servers("god-b"), want: transaction.RolledBack},
		"one of two answers":  {before: "good-a", after: servers("god-b", "good-c"), want: transaction.Committed},
		"none ever answered":  {before: "gone-a", after: servers("god-b"), want: transaction.Committed},
		"the way back is out": {before: "good-a", after: servers("gone-b"), goesBack: true, want: transaction.Committed},
	} {
		for _, unit := range []string{chrony, timesyncd} {
			synctest.Test(t, func(t *testing.T) {
				h := keepingTime(t, unit, c.before)
				c.after.Format = desired.Format
				request := transaction.Request{ID: rand.Text(), State: c.after, Allow: v1alpha1.Restart, GoesBack: c.goesBack}
				r, err := h.Open().Apply(t.Context(), request)
				if err != nil || r.Outcome != c.want {
					t.Fatalf("%s, %s: %s (%s), %v", name, unit, r.Outcome, r.Message, err)
				}
				if c.want == transaction.Committed {
					return
				}
				if h.Read(chronyConf) != "server good-a\n" || h.Read(dropIn) != "" || !strings.Contains(r.Message, "no answer from god-b") {
					t.Errorf("%s, %s: the old server is not back, or the message is %q", name, unit, r.Message)
				}
			})
		}
	}
}
