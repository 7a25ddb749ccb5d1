package e2e

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func bare(pod *corev1.Pod) { pod.OwnerReferences = nil }

func doNotDisrupt(pod *corev1.Pod) {
	pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
}

func tolerant(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
}

func ofDaemonSet(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" }

func (f *fleet) awaitEvicted(pods ...*corev1.Pod) {
	f.Helper()
	for _, pod := range pods {
		f.eventually(pod.Name+" is evicted", func() bool { return !f.exists(pod) })
	}
}

func (f *fleet) wantPods(pods ...*corev1.Pod) {
	f.Helper()
	for _, pod := range pods {
		if !f.exists(pod) {
			f.Errorf("%s was evicted", pod.Name)
		}
	}
}

// hookEvictions has the API server put every eviction to admit, which may take its time.
func (f *fleet) hookEvictions(admit func(pod string, dryRun bool) bool) {
	var inForce atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		inForce.Store(true)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: admit(review.Request.Name, *review.Request.DryRun)}
		_ = json.NewEncoder(w).Encode(review) // the API server reports a broken answer
	}))
	f.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	f.must(f.admin.Create(f.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: named("evictions"),
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "evictions.example.com", AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			SideEffects:  new(registrationv1.SideEffectClassNoneOnDryRun),
			ClientConfig: registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
		}},
	}))
	f.eventually("the webhook is in force", func() bool {
		probe := metav1.ObjectMeta{Namespace: namespace, Name: "probe"}
		_ = f.admin.SubResource("eviction").Create(f.Context(), &corev1.Pod{ObjectMeta: probe}, &policyv1.Eviction{ObjectMeta: probe}) // there is no such pod
		return inForce.Load()
	})
}

func TestADrainThatIsBlockedAlreadyEvictsNothing(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	pods := []*corev1.Pod{f.addPod("api", "w1"), f.addPod("db", "w1"), f.addPod("web", "w1")}
	budget := f.protect(pods[1])
	f.item("boot", needsReboot)
	commit := f.push()
	f.await(rolledOut, "DrainBlocked", "w1", "nodeseal-system/db", "db-budget")
	f.awaitCordon("w1", true)
	for _, pod := range pods {
		if !f.exists(pod) {
			t.Fatalf("%s was evicted by a drain that could not end", pod.Name)
		}
	}

	// The budget has room for one of its two pods, so the drain begins, and then waits for the other.
	second := f.addPod("db-2", "w1")
	f.patch(f.admin, second, `{"metadata":{"labels":{"app":"db"}}}`)
	budget.Status.DisruptionsAllowed = 1
	f.must(f.admin.Status().Update(t.Context(), budget))
	f.eventually("the pods that may leave have left", func() bool { return !f.exists(pods[0]) && !f.exists(pods[1]) && !f.exists(pods[2]) })
	f.await(rolledOut, "DrainBlocked", "nodeseal-system/db-2")
	late := f.addPod("late", "w1")
	f.eventually("a drain that has begun evicts what it can", func() bool { return !f.exists(late) })

	f.must(f.admin.Delete(t.Context(), budget))
	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestAPodThatNothingWouldMakeAgainBlocksADrain(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	web, notebook, training := f.addPod("web", "w1"), f.addPod("notebook", "w1", bare), f.addPod("training", "w1", doNotDisrupt)
	exporter := f.addPod("exporter", "w1", ofDaemonSet, doNotDisrupt)
	f.item("boot", needsReboot)
	f.push()
	f.await(rolledOut, "DrainBlocked", "kubectl delete pod -n nodeseal-system notebook", "nodeseal hold w1", "set evictUnmanagedPods",
		"nodeseal-system/training", "karpenter.sh/do-not-disrupt")
	f.wantPods(web, notebook, training)

	// The setting reaches the drain that is under way, and the annotation still holds that.
	f.group("workers", "soak: '0', evictUnmanagedPods: true")
	commit := f.push()
	f.await(rolledOut, "DrainBlocked", "draining w1: pod nodeseal-system/training")
	f.wantPods(web, notebook, training)
	f.wantReboots(agents, nil)

	f.must(f.admin.Delete(t.Context(), training))
	f.awaitRollout(commit)
	f.awaitEvicted(web, notebook)
	f.wantPods(exporter)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestAPodThatToleratesTheCordonIsEvictedOnce(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	first := f.addPod("dns", "w1", tolerant)
	slow := f.addPod("slow", "w1", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/slow"} })
	f.item("boot", needsReboot)
	commit := f.push()
	f.awaitEvicted(first)
	pinnedByOperator := func(pod *corev1.Pod) { pod.OwnerReferences[0].APIVersion = "example.com/v1" }
	successors := []*corev1.Pod{f.addPod("dns", "w1", tolerant), f.addPod("debug", "w1", tolerant, bare), f.addPod("engine", "w1", pinnedByOperator)}
	f.await(rolledOut, "Draining", "waiting for pod nodeseal-system/slow")

	f.controller.Kill() // the next one has never seen the first pod
	f.patch(f.admin, slow, `{"metadata":{"finalizers":null}}`)
	f.restartController()
	f.awaitRollout(commit)
	f.wantPods(successors...)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestAFinishedPodHoldsNoDrain(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	finish := func(pod *corev1.Pod, phase corev1.PodPhase) *corev1.Pod {
		f.must(f.admin.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		pod.Status.Phase = phase
		f.must(f.admin.Status().Update(t.Context(), pod))
		return pod
	}
	kept := func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/keep"} }
	f.must(f.admin.Delete(t.Context(), finish(f.addPod("deleted", "w1", kept), corev1.PodSucceeded)))
	finish(f.addPod("succeeded", "w1", kept), corev1.PodSucceeded)
	failed := finish(f.addPod("failed", "w1", bare, doNotDisrupt), corev1.PodFailed)
	running := f.addPod("running", "w1", kept)
	f.item("boot", needsReboot)
	commit := f.push()
	f.await(rolledOut, "Draining", "waiting for pod nodeseal-system/running to leave")
	finish(running, corev1.PodFailed)
	f.awaitRollout(commit)
	f.wantPods(failed)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestABudgetThatNeverSyncedIsNamedAtOnce(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	db := f.addPod("db", "w1")
	f.must(f.admin.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "unsynced"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: db.Labels}},
	}))
	f.group("workers", "soak: '0', drainTimeout: 90s") // a client that obeys Retry-After takes 100 s to tell
	f.item("boot", needsReboot)
	f.push()
	f.await(rolledOut, "DrainBlocked", "draining w1", "nodeseal-system/db", "unsynced")
	f.wantPods(db)
}

func TestAPodOfATerminatingNamespaceIsWaitedFor(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	old := &corev1.Namespace{ObjectMeta: named("old")}
	f.must(f.admin.Create(t.Context(), old))
	doomed := f.addPod("doomed", "w1", bare, func(pod *corev1.Pod) { pod.Namespace = old.Name })
	web := f.addPod("web", "w1")
	f.must(f.admin.Delete(t.Context(), old))
	f.item("boot", needsReboot)
	commit := f.push()
	f.awaitEvicted(web)
	f.await(rolledOut, "Draining", "waiting for pod old/doomed to leave")
	f.wantReboots(agents, nil)
	f.must(f.admin.Delete(t.Context(), doomed))
	f.awaitRollout(commit)
}

func TestAnEvictionSparesANewPodOfTheSameName(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	old := f.addPod("db-0", "w1")
	var evicting, replaced atomic.Bool
	f.hookEvictions(func(pod string, dryRun bool) bool {
		if pod == old.Name && !dryRun {
			evicting.Store(true)
			for !replaced.Load() && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
		return true
	})
	f.item("boot", needsReboot)
	commit := f.push()
	f.eventually("the eviction is on its way", evicting.Load)
	f.must(f.admin.Delete(t.Context(), old))
	anew := f.addPod("db-0", "elsewhere")
	replaced.Store(true)
	f.awaitRollout(commit)
	f.wantPods(anew)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestAWebhookThatMovesAPodItselfIsAskedInEarnest(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	vm, web := f.addPod("vm", "w1"), f.addPod("web", "w1")
	var migrating atomic.Bool
	f.hookEvictions(func(pod string, dryRun bool) bool {
		if pod == vm.Name && !dryRun {
			migrating.Store(true)
		}
		return pod != vm.Name
	})
	f.item("boot", needsReboot)
	commit := f.push()
	f.eventually("the webhook has had a real eviction", migrating.Load)
	f.await(rolledOut, "DrainBlocked", "nodeseal-system/vm", "evictions.example.com")
	f.wantPods(vm, web)
	f.must(f.admin.Delete(t.Context(), vm))
	f.awaitRollout(commit)
}
