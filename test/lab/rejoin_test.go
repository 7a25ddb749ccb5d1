//go:build lab

package lab

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// registerAgain has a node whose Node was deleted make a new one, as a kubelet does only when it starts.
func registerAgain(l *Lab, n *Node) {
	if l.Client.Get(l.ctx, client.ObjectKey{Name: n.Name}, &corev1.Node{}) != nil {
		n.Run("systemctl restart kubelet")
	}
	n.WaitReady()
}

func TestACommitReachesEveryNodeWhileOneIsDeletedAndJoinsAgain(t *testing.T) {
	l := Use(t)
	leaver, stayer := l.Workers[0], l.Workers[1]
	l.RollOut("Add settings", gitObject("NodeConfigItem", "files: [{path: /etc/steady, content: same}, {path: /etc/banner, content: one}]"))
	const identity = "stat --format='%i %y' /etc/steady"
	steady, boot, before := leaver.Run(identity), leaver.BootID(), leaver.NodeConfig().UID

	// On the leaver the command holds the turn open, until its Node has been deleted.
	l.cleanup(func() {
		leaver.Run("rm -f /run/hold-turn /run/in-turn")
		registerAgain(l, leaver)
	})
	leaver.Run("touch /run/hold-turn")
	commit := l.Commit("Change the banner", gitObject("NodeConfigItem", `files: [{path: /etc/steady, content: same},
  {path: /etc/banner, content: two, onchange: {command: 'while [ -e /run/hold-turn ]; do touch /run/in-turn; sleep 0.2; done'}}]`))
	l.Eventually(func() error {
		_, err := leaver.Try("test -e /run/in-turn")
		return err
	})
	if got := stayer.ReadFile("/etc/banner"); got != "one" {
		t.Fatalf("%s has %q while %s is in its turn", stayer.Name, got, leaver.Name)
	}
	l.Kubectl("delete", "node", leaver.Name)

	// The rollout goes on without it.
	l.WaitRolledOut(commit)
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionTrue, "2 of 2")

	// Kubernetes ends the pods of a deleted Node within a minute, and the agent's token with them.
	l.Kubectl("delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+leaver.Name, "--force")
	registerAgain(l, leaver)
	leaver.Run("rm /run/hold-turn")
	l.Eventually(func() error {
		if nc := leaver.NodeConfig(); nc.UID == before || !nc.Status.Ready || nc.Spec.Revision != stayer.NodeConfig().Status.Revision {
			return errors.New("the node that joined again is not ready:\n" + l.Kubectl("get", "gits,ag,nc"))
		}
		return nil
	})
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionTrue, "3 of 3")

	for _, n := range l.Nodes {
		if got := n.ReadFile("/etc/banner"); got != "two" {
			t.Errorf("%s has the banner %q", n.Name, got)
		}
	}
	if leaver.Run(identity) != steady || leaver.BootID() != boot {
		t.Error("joining again cost the node a reboot, or a file that no commit changed")
	}
	if nodes := l.Kubectl("get", "nodes"); strings.Contains(nodes, "SchedulingDisabled") {
		t.Errorf("a node is cordoned:\n%s", nodes)
	}
}
