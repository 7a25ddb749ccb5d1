//go:build lab

package lab

import (
	"fmt"
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// podOnN2 is the rest of the spec of a pod that can run nowhere else.
const podOnN2 = "nodeSelector: {kubernetes.io/hostname: n2}, terminationGracePeriodSeconds: 1"

func deploymentOnN2(name, spec string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {%s, containers: [{name: main, image: %q}], %s}`, name, podOnN2, BusyboxImage, spec)
}

func TestADrainMeetsEveryKindOfPod(t *testing.T) {
	l := Use(t)
	n := l.Node("n2")
	l.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {app: bare}}
spec: {%[1]s, containers: [{name: main, image: %[2]q}]}
---
apiVersion: v1
kind: Pod
metadata: {name: finished, finalizers: [example.com/keep]}
spec: {%[1]s, restartPolicy: Never, containers: [{name: main, image: %[2]q, command: ["true"]}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db-budget}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}`, podOnN2, BusyboxImage) +
		deploymentOnN2("db", "") + deploymentOnN2("tolerant", "tolerations: [{operator: Exists}]") + deploymentOnN2("pinned", "nodeName: n2"))
	t.Cleanup(func() { l.Kubectl("patch", "pod/finished", "--type=merge", `--patch={"metadata":{"finalizers":null}}`) })
	l.Kubectl("wait", "deployment/db", "deployment/tolerant", "deployment/pinned", "--for=condition=Available", "--timeout=5m")
	l.Kubectl("wait", "pod/bare", "--for=condition=Ready", "--timeout=5m")
	l.Kubectl("wait", "pod/finished", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m")
	live := func(apps string) string {
		return l.Kubectl("get", "pods", "--selector=app in ("+apps+")",
			`--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`)
	}
	const all = "bare,db,tolerant,pinned"
	before := live(all)

	// The bare pod and the budget block the drain, so it evicts nothing.
	commit := l.Commit("Change what needs a drain", gitObject("NodeConfigItem", `selector: kubernetes.io/hostname=n2,
  files: [{path: /etc/drained, content: "yes", onchange: {drain: true}}]`))
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionFalse, "kubectl delete pod -n default bare")
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionFalse, "db-budget")
	if now := live(all); now != before {
		t.Fatalf("a blocked drain left %q of %q", now, before)
	}
	l.Kubectl("delete", "pod/bare")
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionFalse, "draining n2: pod default/db-")
	if now := "bare " + live(all); now != before || n.Exists("/etc/drained") {
		t.Fatalf("a drain that the budget blocks left %q of %q, or ended", now, before)
	}

	l.Kubectl("patch", "pdb/db-budget", "--type=merge", `--patch={"spec":{"minAvailable":0}}`)
	l.WaitRolledOut(commit)
	for _, app := range []string{"db", "tolerant", "pinned"} {
		var made []string
		l.Eventually(func() error {
			events := l.Kubectl("get", "events", "--field-selector=reason=SuccessfulCreate", `--output=jsonpath={range .items[*]}{.message}{"\n"}{end}`)
			made = regexp.MustCompile(`pod: `+app+`-\S+`).FindAllString(events, -1)
			if len(made) < 2 {
				return fmt.Errorf("%s was not evicted: %v", app, made)
			}
			return nil
		})
		if len(made) != 2 {
			t.Errorf("%s was evicted more than once: %v", app, made)
		}
	}
	if deleted := l.Kubectl("get", "pod/finished", "--output=jsonpath={.metadata.deletionTimestamp}"); deleted != "" || !n.Exists("/etc/drained") {
		t.Error("want the finished pod left alone, and the change made")
	}
	l.Kubectl("wait", "deployment/db", "--for=condition=Available", "--timeout=5m") // so the cordon is lifted
}
