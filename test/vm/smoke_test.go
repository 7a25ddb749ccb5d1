//go:build vm

package vm

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestACommitReachesTheKernelAndABadOneHalts(t *testing.T) {
	f := StartFleet(t)
	f.Want("stat --file-system --format=%T /sys/fs/cgroup", "cgroup2fs")
	f.Want("containerd --version | grep -o ' v*2\\.' | tr -d ' v'", "2.")

	f.RollOut("Swap less", Files{"swappiness.yaml": Item(`{sysctl: {param: {vm.swappiness: 10}}}`)})
	f.Want("cat /proc/sys/vm/swappiness", "10")

	bad := f.Commit("Swap less still", Files{"swappiness.yaml": Item(`{
  sysctl: {param: {vm.swappiness: 5}},
  files: [{path: /etc/bad, content: bad, onchange: {command: "test ! -e /etc/bad"}}]}`)})
	if c := f.WaitHalted(bad); c.Reason != v1alpha1.RolledBackReason {
		t.Errorf("the node says %s: %s", c.Reason, c.Message)
	}
	f.Want("cat /proc/sys/vm/swappiness", "10")
}
