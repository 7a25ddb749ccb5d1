package sysctl_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func ownFiles(h *hosttest.Host) (names []string) {
	entries, _ := os.ReadDir(h.At("/etc/sysctl.d"))
	for _, e := range entries {
		if strings.Contains(e.Name(), "nodeseal") {
			names = append(names, e.Name())
		}
	}
	return names
}

func TestOurFileFollowsAnyThatWouldUndoItAtBoot(t *testing.T) {
	const usual, theirs = "99-zz-nodeseal.conf", "net.core.somaxconn = 1\n"
	state := v1alpha1.NodeState{Sysctl: map[string]string{"net.core.somaxconn": "9", "vm.dirty_bytes": "9000"}}
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"an earlier file":  {[]string{"/etc/sysctl.d/99-sysctl.conf", theirs}, usual},
		"nothing to undo":  {[]string{"/etc/sysctl.d/zz.conf", "#" + theirs + "net.core.somaxconn=9\nnet.core.* = 1\nvm.swappiness=1"}, usual},
		"a hidden file":    {[]string{"/usr/lib/sysctl.d/zz.conf", theirs, "/etc/sysctl.d/zz.conf", "-> /dev/null"}, usual},
		"set right again":  {[]string{"/etc/sysctl.d/999-a.conf", theirs, "/etc/sysctl.d/zz.conf", "net.core.somaxconn = 9"}, usual},
		"no assignment":    {[]string{"/etc/sysctl.d/zz.conf", "-net.core.somaxconn"}, usual},
		"a later file":     {[]string{"/etc/sysctl.d/999-a.conf", theirs}, "999-a.conf-nodeseal.conf"},
		"another folder":   {[]string{"/etc/sysctl.d/999-a.conf", theirs, "/usr/lib/sysctl.d/k8s.conf", theirs}, "k8s.conf-nodeseal.conf"},
		"another spelling": {[]string{"/run/sysctl.d/zz.conf", " -net/core/somaxconn=1"}, "zz.conf-nodeseal.conf"},
		"a twin":           {[]string{"/etc/sysctl.d/zz.conf", "vm.dirty_ratio=5"}, "zz.conf-nodeseal.conf"},
	} {
		h := hosttest.New(t, "/proc/sys/net/core/somaxconn", "1\n", "/proc/sys/vm/dirty_bytes", "1\n")
		h.Apply(state)
		for pair := range slices.Chunk(c.files, 2) {
			h.Write(pair[0], pair[1])
		}
		if h.Apply(state); !slices.Equal(ownFiles(h), []string{c.want}) {
			t.Errorf("with %s our files are %q, want %s", name, ownFiles(h), c.want)
		}
		if h.Apply(v1alpha1.NodeState{}); len(ownFiles(h)) > 0 {
			t.Errorf("with %s, %q stays", name, ownFiles(h))
		}
	}
}
