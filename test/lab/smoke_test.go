//go:build lab

package lab

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func banner(text string) string {
	return `
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: banner}
spec:
  files: [{path: /etc/banner, content: ` + text + `}]`
}

func TestTheShippedDeploymentAppliesOnlySignedCommits(t *testing.T) {
	l := Use(t)
	added := l.RollOut("Add a banner", Files{"banner.yaml": banner("signed")})

	l.Repo.Write("banner.yaml", banner("unsigned"))
	unsigned := l.Repo.Commit(nil, "Change the banner")
	l.Push()
	l.WaitSource(v1alpha1.VerifiedCondition, metav1.ConditionFalse, unsigned[:7])
	for _, node := range l.Nodes {
		if got := node.ReadFile("/etc/banner"); got != "signed" {
			t.Errorf("%s has the banner %q, want the signed one", node.Name, got)
		}
	}

	l.Repo.Git("reset", "-q", "--hard", added)
	l.WaitRolledOut(l.Revert(added))
	for _, node := range l.Nodes {
		if node.Exists("/etc/banner") {
			t.Errorf("%s keeps the banner after its revert", node.Name)
		}
	}
}

func TestHarnessUpgradeReplacesEveryPod(t *testing.T) {
	l := Use(t)
	l.Upgrade("another-build")
	pods, err := l.Clientset.CoreV1().Pods(Namespace).List(l.ctx, metav1.ListOptions{})
	l.check(err)
	running := 0
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		running++
		if got := l.Kubectl("exec", "--namespace", Namespace, pod.Name, "--", "/nodeseal", "version"); !strings.Contains(got, "another-build") {
			t.Errorf("%s runs %s", pod.Name, got)
		}
	}
	if want := len(l.Nodes) + 1; running != want {
		t.Errorf("%d pods run, want %d", running, want)
	}
}
