package ntp_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	chrony     = "chronyd.service"
	chronyConf = "/etc/chrony.conf"
)

func TestChronyLosesTheServersOfTheFilesThatItIncludes(t *testing.T) {
	t.Parallel()
	const own = "pool b.example\nserver a.example key 7\nsourcedir /etc/more\nmakestep 1 3\n"
	for name, c := range map[string]struct{ line, file string }{
		"confdir":           {"confdir /etc/none /etc/chrony.d", "/etc/chrony.d/b.conf"},
		"include":           {"include /opt/time/b", "/opt/time/b"},
		"a pattern":         {"Include /etc/*/b.c?nf", "/etc/chrony.d/b.conf"},
		"a nested include":  {"include /etc/outer.conf", "/etc/inner.conf"},
		"a link in confdir": {"confdir /etc/links", "/etc/inner.conf"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := running(t, chrony, chronyConf, "server a.example\n"+c.line+"\n", c.file, own, "/etc/more/c.sources", "peer c.example\n",
				"/etc/outer.conf", "include /etc/outer.conf\ninclude /etc/inner.conf\n", "/etc/links/b.conf", "-> ../inner.conf")
			h.Apply(servers("a.example"))
			if got := directives(h.Read(c.file)); got != "server a.example key 7\nmakestep 1 3\n" || h.Units[chrony].Starts != 1 {
				t.Errorf("after %d restarts:\n%s", h.Units[chrony].Starts, got)
			}
			h.Apply(v1alpha1.NodeState{})
			if got := h.Read(c.file); got != own || h.Units[chrony].Starts != 2 {
				t.Errorf("after removal and %d restarts:\n%s", h.Units[chrony].Starts, got)
			}
		})
	}
}

func TestAFileThatChronyNoLongerIncludesIsRestored(t *testing.T) {
	t.Parallel()
	h := running(t, chrony, chronyConf, "include /etc/b.conf\n", "/etc/b.conf", "pool b.example\n")
	h.Apply(servers("a.example"))
	h.Write(chronyConf, "rtcsync\n")
	if h.Apply(v1alpha1.NodeState{}); h.Read("/etc/b.conf") != "pool b.example\n" {
		t.Errorf("it has %q", h.Read("/etc/b.conf"))
	}
}

func TestAChronyThatUsesNoOtherServerIsLeftAlone(t *testing.T) {
	t.Parallel()
	h := running(t, chrony, chronyConf, "server a.example\nconfdir /etc/chrony.d /etc/hidden\nsourcedir /run/chrony-dhcp\nsourcedir /run/chrony.d\n",
		"/etc/chrony.d/10.conf", "server a.example\n! pool b.example\nrefclock PHC /dev/ptp0\n", "/etc/hidden/10.conf", "pool b.example\n",
		"/etc/chrony.d/b.conf.bak", "pool b.example\n", "/run/chrony-dhcp/eth0.sources", "server 192.0.2.1\n")
	state := servers("a.example")
	if r := h.Apply(state); len(r.Changes)+len(r.Unmet) > 0 {
		t.Errorf("changed %v, with %q unmet", r.Changes, r.Unmet)
	}
	const given = "server c.example nts\n"
	state.Files = []v1alpha1.FileState{{Path: "/etc/chrony.d/nts.conf", Kind: v1alpha1.FileContent, Content: []byte(given)}}
	if r := h.Apply(state); h.Read("/etc/chrony.d/nts.conf") != given || len(r.Unmet) > 0 {
		t.Errorf("a file from Git has %q, with %q unmet", h.Read("/etc/chrony.d/nts.conf"), r.Unmet)
	}
}

func TestASourcedirThatEachBootEmptiesStaysOff(t *testing.T) {
	t.Parallel()
	h := running(t, chrony, chronyConf, "server a.example\nsourcedir /run/chrony.d\n", "/run/chrony.d/b.sources", "pool b.example\n")
	h.Apply(servers("a.example"))
	h.Must(os.RemoveAll(h.At("/run/chrony.d")))
	if h.Apply(servers("a.example")); directives(h.Read(chronyConf)) != "server a.example\n" || h.Units[chrony].Starts != 1 {
		t.Errorf("after %d restarts:\n%s", h.Units[chrony].Starts, h.Read(chronyConf))
	}
}

func TestAServerInAFileThatMustNotBeEditedIsUnmet(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"/usr/share/chrony/b.conf", "/run/b.conf"} {
		h := running(t, chrony, chronyConf, "include "+file+"\n", file, "pool b.example\n")
		if r := h.Apply(servers("a.example")); !strings.Contains(strings.Join(r.Unmet, ""), file) || h.Read(file) != "pool b.example\n" {
			t.Errorf("%s has %q, with %q unmet", file, h.Read(file), r.Unmet)
		}
	}
}
