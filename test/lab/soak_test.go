//go:build lab

package lab

import (
	"fmt"
	"testing"
)

func TestAptRefusesAChangeBeforeAnyCordon(t *testing.T) {
	l := Use(t)
	n, repo := l.Workers[0], newAptRepository(l)
	repo.publish(deb{name: "tool", version: "1"})
	t.Cleanup(func() { n.Run("apt-get clean") })
	cordoned := watchDrains(t, l, func() {
		l.Commit("Take too much", nodeScenario(nodeItem(onN2+fmt.Sprintf(`repositories: [{name: lab, url: %q, key: %q}]
packages: [{name: tool, onchange: {drain: true}}, {name: runc, state: absent}]`, repo.URL, repo.Key))))
		n.awaitStatus("it would also remove containerd")
	})
	if len(cordoned) > 0 || n.NodeConfig().Spec.Allow != "Restart" {
		t.Errorf("%v were cordoned, and the turn allowed %s", cordoned, n.NodeConfig().Spec.Allow)
	}
	n.expect("find /etc/apt /run -maxdepth 2 -name 'nodeseal-lab*' -o -name nodeseal-rehearsal", "")
}

func TestACheckThatFailsInTheSoakSendsTheNodeBack(t *testing.T) {
	l := Use(t)
	n := l.Workers[0]
	t.Cleanup(func() {
		n.Run("! mountpoint -q /run/soaked || umount /run/soaked; rmdir /run/soaked; rm -f /run/soak-runs")
	})
	// Only a check that runs among the host's own mounts finds this one.
	n.Run("mkdir /run/soaked && mount -t tmpfs none /run/soaked")
	files := nodeScenario(nodeItem(onN2 + `files: [{path: /etc/soaked, content: new}]
checks: [{name: mounted, command: "grep /run/soaked /proc/self/mounts && echo >>/run/soak-runs", timeout: 5s}]`))
	files["change.yaml"] = gitObject("ApplyGroup", "selector: kubernetes.io/hostname=n2, soak: 5m")["change.yaml"]
	l.Commit("Add a check", files)
	n.await(`[ "$(wc -l </run/soak-runs)" -ge 4 ]`)
	n.Run("umount /run/soaked")
	n.await("! test -e /etc/soaked")
}
