//go:build lab

package lab

import (
	"slices"
	"strings"
	"testing"
)

func TestServicesTakeFlagsExpressionsAndAScriptAndGoBack(t *testing.T) {
	l := Use(t)
	n := l.Node("n2")
	const (
		odd   = `X-Note:a "b" 'c' 10% %H $HOME \n ;`
		runs  = "cat /var/tmp/runs"
		units = "systemctl cat kubelet containerd; cat " + kubeletYAML + " " + containerdTOML
	)
	commandLine := func() []string {
		return strings.Split(strings.TrimSuffix(n.Run("cat /proc/$(systemctl show --value -p MainPID kubelet)/cmdline"), "\x00"), "\x00")
	}
	l.cleanup(func() { n.Run("rm -f /var/tmp/runs") })
	before, flags, containerd := n.Run(units), commandLine(), n.starts("containerd.service")

	objects := nodeObject("KubeletConfig", onN2+`
kubeletConfig:
  maxPods: ${EXPR|echo expression >>/var/tmp/runs; expr 100 + 23|END}
extraArgs:
  node-ip: ${hostIP}
  manifest-url-header: |-
    `+odd+`
kubeletService:
  service: {environment: ['NOTE=a "b" 10% ${hostName}'], customExtra: {TasksMax: 90%}}
commands: [{command: sh, args: [-c, "echo command >>runs"], workingDir: /var/tmp}]`) + nodeObject("ContainerdConfig", onN2+`
script: {content: 'echo "script $1" >>/var/tmp/runs', args: [a b]}
service: {restartSec: 7s, logging: {syslogIdentifier: containerd-%H}}
main:
  rawTOML: |
    version = 3
    [plugins."io.containerd.cri.v1.images"]
    max_concurrent_downloads = 5`)
	commit := l.RollOut("Configure the services", nodeScenario(objects))

	if got, want := commandLine(), append(slices.Clone(flags), "--manifest-url-header="+odd, "--node-ip="+n.IP); !slices.Equal(got, want) {
		t.Errorf("the kubelet runs as %q, want %q", got, want)
	}
	if got := n.KubeletConfig().MaxPods; got != 123 {
		t.Errorf("the kubelet runs with maxPods %d", got)
	}
	n.expect(`tr '\0' '\n' </proc/$(systemctl show --value -p MainPID kubelet)/environ | grep ^NOTE=`, `NOTE=a "b" 10% n2`)
	n.expect("systemd-analyze verify kubelet.service 2>&1 | grep nodeseal || true", "")
	n.expect("systemctl show --value -p RestartUSec -p SyslogIdentifier containerd", "7s\ncontainerd-%H")
	n.expect("containerd config dump | grep -o 'max_concurrent_downloads.*'", "max_concurrent_downloads = 5")
	if got := n.starts("containerd.service") - containerd; got != 1 {
		t.Errorf("containerd restarted %d times", got)
	}

	// Another object's change runs and restarts nothing.
	footprint := n.footprint()
	l.RollOut("Add a note", Files{"note.yaml": nodeItem(onN2 + "files: [{path: /etc/note, content: a}]")})
	if n.expect(runs, "script a b\nexpression\ncommand"); n.footprint() != footprint {
		t.Error("another object's change has touched the services")
	}

	l.WaitRolledOut(l.Revert(commit))
	n.expect(units, before)
	n.expect(runs, "script a b\nexpression\ncommand")
	if got := commandLine(); !slices.Equal(got, flags) || n.KubeletConfig().MaxPods != 110 {
		t.Errorf("after the revert the kubelet runs as %q, with maxPods %d", got, n.KubeletConfig().MaxPods)
	}

	l.Commit("Add a flag that the kubelet does not know", nodeScenario(nodeObject("KubeletConfig", onN2+"extraArgs: {no-such-flag: a}")))
	n.awaitStatus("unknown flag: --no-such-flag")
	n.expect(units, before)
}
