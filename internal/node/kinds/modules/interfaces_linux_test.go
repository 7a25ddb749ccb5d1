package modules_test

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func (k kernel) wantForbiddingToNeed(name string, want v1alpha1.Disruption) {
	k.Helper()
	if plan, err := k.Plan(with(module{Name: name, Blacklist: true})); err != nil || plan.Needs != want {
		k.Errorf("forbidding %s needs %q (%v), want %q", name, plan.Needs, err, want)
	}
}

func TestAModuleWithANetworkInterfaceIsInUse(t *testing.T) {
	for name, kind := range map[string]string{"vxlan": "vxlan", "bonding": "bond", "8021q": "vlan", "batman_adv": "batadv"} {
		k := newKernel(t, name)
		k.Write("/lib/modules/6.1.0/modules.alias", "alias rtnl-link-batadv batman_adv\n")
		k.Write("/sys/class/net/cni0/uevent", "DEVTYPE=bridge\nINTERFACE=cni0\n")
		k.wantForbiddingToNeed(name, v1alpha1.Restart)

		k.Write("/sys/devices/virtual/net/x0/uevent", "DEVTYPE="+kind+"\nINTERFACE=x0\n")
		k.Write("/sys/class/net/x0", "-> ../../devices/virtual/net/x0")
		k.wantForbiddingToNeed(name, v1alpha1.Reboot)
	}
}

func TestAnInterfaceInAPodCountsToo(t *testing.T) {
	pod := exec.Command("sh", "-c", "ip link add name veth0 type veth peer name veth1 && echo && exec cat")
	pod.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	in, _ := pod.StdinPipe()
	out, _ := pod.StdoutPipe()
	if err := pod.Start(); err != nil {
		t.Skipf("no network namespace: %v", err)
	}
	t.Cleanup(func() { _, _ = in.Close(), pod.Wait() })
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Skip("ip cannot make a veth")
	}
	k := newKernel(t, "veth", "vxlan")
	k.Write("/proc/7/ns/net", fmt.Sprintf("-> /proc/%d/ns/net", pod.Process.Pid))
	k.wantForbiddingToNeed("veth", v1alpha1.Reboot)
	k.wantForbiddingToNeed("vxlan", v1alpha1.Restart)
}

func TestUndoingLeavesAModuleThatHasGainedAnInterface(t *testing.T) {
	k := newKernel(t)
	k.Install("sh", func(...string) (string, error) {
		k.Write("/sys/class/net/flannel.1/uevent", "DEVTYPE=vxlan\n")
		return "", errors.New("the command fails")
	})
	state := with(module{Name: "vxlan", Autoload: true})
	state.Files = []v1alpha1.FileState{{Path: "/etc/x", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Command: "x"}}}
	if r := k.Try(state, v1alpha1.Restart); r.Outcome != transaction.RolledBack || !k.has("vxlan") {
		t.Errorf("%s: %s; vxlan is loaded: %t", r.Outcome, r.Message, k.has("vxlan"))
	}
}
