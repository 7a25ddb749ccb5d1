//go:build lab

package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func gitObject(kind, spec string) Files {
	return Files{"change.yaml": fmt.Sprintf("apiVersion: nodeseal.io/v1alpha1\nkind: %s\nmetadata: {name: change}\nspec: {%s}\n", kind, spec)}
}

const rebootingFile = "files: [{path: /etc/boot-setting, content: fast, onchange: {reboot: true}}]"

// webWorkload is two pods, of which one must always be there.
const webWorkload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: ` + BusyboxImage + `
          readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 3, periodSeconds: 2, timeoutSeconds: 20}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: default}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
`

// drainWatch samples the cluster while drains go on.
type drainWatch struct {
	// cordoned lists nodes in the order in which they were first seen so.
	cordoned []string
	problems []string
}

func (w *drainWatch) sample(ctx context.Context, c client.Client) {
	var nodes corev1.NodeList
	var configs v1alpha1.NodeConfigList
	var pods corev1.PodList
	// Pods come last: one that is there now was there when the turn had started.
	if c.List(ctx, &nodes) != nil || c.List(ctx, &configs) != nil || c.List(ctx, &pods, client.MatchingLabels{"app": "web"}) != nil {
		return // the control plane is rebooting
	}
	complain := func(format string, args ...any) {
		if problem := fmt.Sprintf(format, args...); !slices.Contains(w.problems, problem) {
			w.problems = append(w.problems, problem)
		}
	}
	for _, node := range nodes.Items {
		if node.Spec.Unschedulable && !slices.Contains(w.cordoned, node.Name) {
			w.cordoned = append(w.cordoned, node.Name)
		}
	}
	var disrupted []string
	for _, nc := range configs.Items {
		if nc.Spec.Allow.Exceeds(v1alpha1.Restart) && nc.Status.StartedTurn > nc.Status.Turn {
			disrupted = append(disrupted, nc.Name)
		}
	}
	if len(disrupted) > 1 {
		complain("%v were disrupted together", disrupted)
	}
	available := 0
	for _, pod := range pods.Items {
		ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready) {
			available++
			if slices.Contains(disrupted, pod.Spec.NodeName) {
				complain("%s was disrupted with %s on it", pod.Spec.NodeName, pod.Name)
			}
		}
	}
	if available < 1 {
		complain("the disruption budget was violated")
	}
}

// watchDrains starts the workload, runs change, and returns the nodes that were cordoned meanwhile.
func watchDrains(t *testing.T, l *Lab, change func()) []string {
	l.Apply(webWorkload)
	l.Kubectl("rollout", "status", "deployment/web", "--timeout=5m")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var watch drainWatch
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			watch.sample(ctx, l.Client)
		}
	})
	change()
	stop()
	sampler.Wait()
	for _, problem := range watch.problems {
		t.Error(problem)
	}
	l.Eventually(func() error {
		if nodes := l.Kubectl("get", "nodes"); strings.Contains(nodes, "SchedulingDisabled") {
			return errors.New("a node is still cordoned:\n" + nodes)
		}
		return nil
	})
	return watch.cordoned
}

func TestARebootGoesNodeByNodeUnderADisruptionBudget(t *testing.T) {
	l := Use(t)
	boots := map[string]int{}
	for _, n := range l.Nodes {
		boots[n.Name] = n.boots()
	}
	cordoned := watchDrains(t, l, func() { l.RollOut("Change a boot setting", gitObject("NodeConfigItem", rebootingFile)) })
	if want := []string{"n1", "n2", "n3"}; !slices.Equal(cordoned, want) {
		t.Errorf("nodes were drained in the order %v, want %v", cordoned, want)
	}
	for _, n := range l.Nodes {
		if got := n.boots() - boots[n.Name]; got != 1 || n.ReadFile("/etc/boot-setting") != "fast" {
			t.Errorf("%s rebooted %d times, want once and with the file", n.Name, got)
		}
	}
	// Without its onchange, the file can go with no second round of reboots.
	l.RollOut("Drop the reboot", gitObject("NodeConfigItem", "files: [{path: /etc/boot-setting, content: fast}]"))
}

func TestTheCPUManagerPolicyGoesToStaticAndBack(t *testing.T) {
	l := Use(t)
	wantPolicy := func(policy string) {
		for _, n := range l.Workers {
			running, state := n.KubeletConfig().CPUManagerPolicy, n.ReadFile("/var/lib/kubelet/cpu_manager_state")
			if running != policy || !strings.Contains(state, fmt.Sprintf(`"policyName":%q`, policy)) {
				t.Errorf("%s runs the policy %s with the state %s, want %s", n.Name, running, state, policy)
			}
		}
	}
	boot := l.Workers[0].BootID()
	var commit string
	there := watchDrains(t, l, func() {
		commit = l.RollOut("Pin CPUs", gitObject("KubeletConfig",
			"selector: nodeseal.io/applygroup=workers, kubeletConfig: {cpuManagerPolicy: static, kubeReserved: {cpu: 100m}}"))
	})
	wantPolicy("static")
	back := watchDrains(t, l, func() { l.WaitRolledOut(l.Revert(commit)) })
	wantPolicy("none")
	if want := []string{"n2", "n3"}; !slices.Equal(there, want) || !slices.Equal(back, want) || l.Workers[0].BootID() != boot {
		t.Errorf("drained %v and then %v, want %v both ways and no reboot", there, back, want)
	}
}

func TestANoRebootNodeWaitsForAPerson(t *testing.T) {
	l := Use(t)
	n := l.Workers[0]
	l.Kubectl("annotate", "node", n.Name, v1alpha1.NoRebootAnnotation+"=")
	t.Cleanup(func() { l.Kubectl("annotate", "node", n.Name, v1alpha1.NoRebootAnnotation+"-") })
	boots := n.boots()

	commit := l.Commit("Change a boot setting", gitObject("NodeConfigItem", "selector: kubernetes.io/hostname=n2, "+rebootingFile))
	l.WaitSource(v1alpha1.RolledOutCondition, metav1.ConditionFalse, "n2 waits for a person to reboot it")
	time.Sleep(5 * time.Second)
	if n.boots() != boots || n.ReadFile("/etc/boot-setting") != "fast" || n.NodeConfig().Status.Ready {
		t.Fatal("want the file staged, and the node neither rebooted nor ready")
	}
	n.Reboot()
	l.WaitRolledOut(commit)
	if got := n.boots() - boots; got != 1 {
		t.Errorf("the node booted %d times, want only the person's once", got)
	}
}

func TestAJoiningNodeRunsNoWorkloadUntilItIsConfigured(t *testing.T) {
	l := Use(t)
	// On the new node the command holds the transaction open until the test has looked.
	l.RollOut("Configure workers", gitObject("NodeConfigItem", `selector: nodeseal.io/applygroup=workers,
  files: [{path: /etc/configured, content: "yes", onchange: {command: 'while [ $(hostname) = n4 ] && [ ! -e /run/go-on ]; do sleep 0.2; done'}}]`))
	l.Apply(`
apiVersion: v1
kind: Pod
metadata: {name: early, namespace: default}
spec:
  nodeSelector: {kubernetes.io/hostname: n4}
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  containers: [{name: main, image: ` + BusyboxImage + `, command: [test, -e, /host/configured], volumeMounts: [{name: etc, mountPath: /host}]}]
  volumes: [{name: etc, hostPath: {path: /etc}}]`)

	n := l.AddNode(corev1.Taint{Key: v1alpha1.UnconfiguredTaint, Effect: corev1.TaintEffectNoSchedule})
	l.WaitReason(v1alpha1.ApplyingReason)
	time.Sleep(5 * time.Second)
	if node := l.Kubectl("get", "pod", "early", "--output=jsonpath={.spec.nodeName}"); node != "" {
		t.Fatalf("the pod was scheduled to %s, which is Ready but not configured", node)
	}
	n.Run("touch /run/go-on")
	l.Kubectl("wait", "pod/early", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m")
	if nc := n.NodeConfig(); nc.Spec.Purpose != v1alpha1.Join || !nc.Status.Ready {
		t.Errorf("the node did not join by a turn of its own: %+v", nc)
	}

	// The cluster's own garbage collector may delete a NodeConfig, with the controller away.
	l.Kubectl("--namespace", Namespace, "scale", "deployment/nodeseal-controller", "--replicas=0")
	defer l.Kubectl("--namespace", Namespace, "scale", "deployment/nodeseal-controller", "--replicas=1")
	l.Kubectl("--namespace", Namespace, "wait", "pod", "--selector=app.kubernetes.io/component=controller", "--for=delete", "--timeout=5m")
	n.Remove()
	l.Kubectl("wait", "nodeconfig/n4", "--for=delete", "--timeout=5m")
}
