package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// addPod adds a ReplicaSet's running pod, which goes at once when it is evicted, as no kubelet is there to end it.
func (f *fleet) addPod(name, node string, edits ...func(*corev1.Pod)) *corev1.Pod {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: "1", Controller: new(true)}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{"app": name}, OwnerReferences: []metav1.OwnerReference{owner},
		},
		Spec: corev1.PodSpec{
			NodeName: node, ServiceAccountName: "nodeseal-agent", TerminationGracePeriodSeconds: ptr.To[int64](0),
			Containers: []corev1.Container{{Name: "main", Image: "none"}},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	f.must(f.admin.Create(f.Context(), pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	f.must(f.admin.Status().Update(f.Context(), pod))
	return pod
}

// exists reports whether that very pod is there, and not only one of its name.
func (f *fleet) exists(pod *corev1.Pod) bool {
	var stored corev1.Pod
	f.must(client.IgnoreNotFound(f.admin.Get(f.Context(), client.ObjectKeyFromObject(pod), &stored)))
	return stored.UID == pod.UID
}

// protect gives a pod a disruption budget with no room.
func (f *fleet) protect(pod *corev1.Pod) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Name + "-budget"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
	}
	f.must(f.admin.Create(f.Context(), budget))
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1}
	f.must(f.admin.Status().Update(f.Context(), budget))
	return budget
}

func (f *fleet) wantReboots(agents map[string]*scripted, want map[string]int) {
	f.Helper()
	for name, agent := range agents {
		if got := agent.Host().Reboots; got != want[name] {
			f.Errorf("%s rebooted %d times, want %d", name, got, want[name])
		}
	}
}

func TestADrainRespectsDisruptionBudgets(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2")
	db := f.addPod("db", "w1")
	budget := f.protect(db)
	f.rollOut()

	// The item is deleted in mid-drain.
	f.item("boot", needsReboot)
	f.push()
	f.await(rolledOut, "DrainBlocked", "w1", "nodeseal-system/db", "db-budget")
	f.awaitCordon("w1", true)
	f.awaitRollout(f.revert())
	f.awaitCordon("w1", false)

	// At the timeout the node is uncordoned and the next one goes. Nothing is forced.
	f.group("workers", "soak: '0', drainTimeout: 5s")
	f.item("boot", needsReboot)
	commit := f.push()
	f.eventually("w2 has gone ahead", func() bool { return agents["w2"].Host().Reboots == 1 })
	f.await(rolledOut, "DrainBlocked", "could not drain w1", "db-budget", "next try")
	if !f.exists(db) || agents["w1"].Host().Reboots > 0 {
		t.Fatal("the drain was forced")
	}

	f.must(f.admin.Delete(t.Context(), budget))
	f.awaitRollout(commit)
	f.awaitCordon("w1", false)
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
	if f.exists(db) {
		t.Error("the pod was not evicted")
	}
	f.eventually("each step has its event", func() bool {
		return containsAll(f.kubectl("", "get", "events"), "Applied", "TurnGiven", "Draining", "DrainBlocked", "Uncordoned", "RolledOut")
	})
}

func TestAOneNodeClusterRebootsAndEndsUncordoned(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("cp1")
	self, web := f.addPod("controller", "cp1", bare), f.addPod("web", "cp1")
	f.item("boot", needsReboot)
	f.rollOut()
	f.awaitCordon("cp1", false)
	f.wantReboots(agents, map[string]int{"cp1": 1})
	if !f.exists(self) || f.exists(web) {
		t.Error("want every pod evicted but the controller's own")
	}
}

func TestAKilledControllerResumesWithOneRebootEach(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2", "w3")
	budget := f.protect(f.addPod("db", "w1"))
	f.item("boot", needsReboot)
	commit := f.push()

	f.await(rolledOut, "DrainBlocked", "w1")
	f.restartController() // in mid-drain
	f.setStuck(true, "w1")
	f.must(f.admin.Delete(t.Context(), budget))
	f.awaitInTurn("w1")
	f.restartController() // in mid-reboot
	f.idle()
	if !get[corev1.Node](f, "w1").Spec.Unschedulable || get[corev1.Node](f, "w2").Spec.Unschedulable {
		t.Error("want w1 cordoned for as long as its turn lasts, and no other node")
	}
	f.controller.Kill() // and while the turn ends
	f.setStuck(false, "w1")
	f.eventually("w1 has rebooted", func() bool { return agents["w1"].Host().Reboots == 1 })
	f.restartController()

	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1, "w3": 1})
	f.wantBudget(0, 1)
	for name := range agents {
		f.awaitCordon(name, false)
	}
}

// window returns a daily window that opens at the given distance from now and lasts two hours.
func window(from time.Duration) string {
	zone, _ := time.LoadLocation("Asia/Kathmandu")
	opens := time.Now().Add(from).In(zone)
	return fmt.Sprintf("windows: [{cron: '%d %d * * *', duration: 2h, timeZone: Asia/Kathmandu}]", opens.Minute(), opens.Hour())
}

func TestWindowsHoldOnlyDrainsAndTheNextOneGoesOn(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2", "w3")
	closed, open := "soak: '0', "+window(6*time.Hour), "soak: '0', "+window(-time.Hour)
	f.group("workers", closed)
	f.item("boot", needsReboot)
	f.push()
	f.await(rolledOut, "OutsideWindow", "needs a reboot", "opens at")
	f.eventually("every node has asked", func() bool { return get[v1alpha1.NodeConfig](f, "w3").Status.Needs == v1alpha1.Reboot })

	// The window closes while w2 is in its turn: w2 finishes, and the next window starts with w3.
	f.setStuck(true, "w2")
	f.group("workers", open)
	f.push()
	f.awaitInTurn("w2")
	f.group("workers", closed)
	f.await(ready, "Applied", f.push()[:7])
	f.setStuck(false, "w2")
	f.await(rolledOut, "OutsideWindow", "w3")
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
	mark := f.turns.mark()
	f.group("workers", open)
	f.rollOut()
	f.wantTurns(mark, "w3")

	// A change that needs no drain does not wait, and nor does a rollback with --now.
	f.group("workers", closed)
	f.repo.Remove("fleet/boot.yaml")
	f.rollOut()
	f.lever("rollback")
	f.await(rolledOut, "RollingBack", "next window")
	f.lever("rollback", "--now")
	f.await(rolledOut, "RolledBack")
	f.wantReboots(agents, map[string]int{"w1": 2, "w2": 2, "w3": 2})
}

func TestDownNodesUseTheBudgetOfDrainsAndANoRebootNodeWaits(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2", "w3")
	f.patch(f.admin, &corev1.Node{ObjectMeta: named("w1")}, `{"metadata":{"annotations":{%q:""}}}`, v1alpha1.NoRebootAnnotation)
	f.setReady("w3", false)
	f.item("boot", needsReboot)
	commit := f.push()
	f.await(rolledOut, "NodesDown", "w3")
	f.wantReboots(agents, nil)

	f.lever("hold", "w3")
	f.await(rolledOut, "RebootPending", "w1")
	f.wantReboots(agents, map[string]int{"w2": 1})
	f.patch(f.admin, &corev1.Node{ObjectMeta: named("w1")}, `{"metadata":{"annotations":{%q:null}}}`, v1alpha1.NoRebootAnnotation)
	f.awaitRollout(commit)
	f.await(rolledOut, "RolledOut", "2 of 3", "1 held (w3)")
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
}
