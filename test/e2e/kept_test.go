package e2e

import (
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// operator returns a function that runs nodeseal with only the rights of the role nodeseal-operator, and
// wants an exit code and words. The sandbox aggregates no roles, so the two that make it up are bound.
func (f *fleet) operator() func(code int, args []string, words ...string) {
	f.must(f.admin.Create(f.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "on-call"}}))
	for _, role := range []string{"nodeseal-levers", "nodeseal-viewer"} {
		f.must(f.admin.Create(f.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: named("on-call-" + role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: "on-call"}},
		}))
	}
	token := f.token("on-call")
	onCall := f.clientAs(token)
	f.eventually("the roles are in force", func() bool { return onCall.List(f.Context(), &v1alpha1.GitSourceList{}) == nil })
	kubeconfig, err := f.cluster.WriteKubeconfig(token)
	f.must(err)
	return func(code int, args []string, words ...string) {
		f.Helper()
		cmd := exec.Command(nodeseal, append(args, "--kubeconfig", kubeconfig)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !containsAll(string(out), words...) {
			f.Fatalf("nodeseal %v: %v, want exit %d and %q\n%s", args, cmd.ProcessState, code, words, out)
		}
	}
}

func (f *fleet) loseKeptSets() {
	f.must(f.admin.DeleteAllOf(f.Context(), &corev1.ConfigMap{}, client.InNamespace(namespace), client.HasLabels{v1alpha1.SourceLabel}))
}

func (f *fleet) awaitKeptSets(want int) {
	f.Helper()
	f.eventually("the sets are kept", func() bool {
		var kept corev1.ConfigMapList
		f.must(f.admin.List(f.Context(), &kept, client.HasLabels{v1alpha1.SourceLabel}))
		return len(kept.Items) == want
	})
}

func TestALostSetIsKeptAgainAndNoRollbackGoesToOneThatIsGone(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	onCall, rollback := f.operator(), []string{"rollback"}
	f.motd("one")
	first := f.rollOut()
	f.motd("two")
	second := f.rollOut()

	// The lever is pulled before any controller has seen the loss.
	f.controller.Kill()
	f.loseKeptSets()
	f.controller = f.startController()
	onCall(1, rollback, first, "are gone", "revert the commit in Git")
	if asked, ok := f.source().Annotations[v1alpha1.RollbackAnnotation]; ok {
		t.Errorf("the source is still asked to leave %s", asked)
	}
	f.awaitRollout(second)
	f.awaitKeptSets(1)

	// The live set is kept again with nothing else going on, and a refused lever writes nothing.
	f.loseKeptSets()
	f.awaitKeptSets(1)
	before := f.source().ResourceVersion
	onCall(1, rollback, "are gone")
	if f.source().ResourceVersion != before {
		t.Error("the refused rollback wrote to the source")
	}

	f.patch(f.admin, f.source(), `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.RollbackAnnotation, f.source().Status.AppliedDigest)
	f.await(rolledOut, "RollingBack", "are gone", "revert the commit in Git", "rollback --cancel")
	onCall(0, []string{"rollback", "--cancel"})

	// The copy that was written again serves the next rollback, which outlasts the loss of both.
	f.motd("three")
	f.rollOut()
	onCall(0, rollback, second)
	f.await(rolledOut, "RolledBack")
	f.wantMOTD("two", "w1")
	if c := meta.FindStatusCondition(f.source().Status.Conditions, "RollbackUnavailable"); c != nil {
		t.Errorf("the source still says %q", c.Message)
	}
	f.loseKeptSets()
	f.awaitKeptSets(1)

	// With nothing left to write it from, the nodes stay as they are.
	f.controller.Kill()
	f.loseKeptSets()
	f.controller = f.startController()
	f.await(rolledOut, "RollingBack", "are gone", "revert the commit in Git")
	f.wantMOTD("two", "w1")

	f.patchSource(`{"leave":"Keep"}`)
	onCall(1, rollback, "spec.leave")
}

func TestLeversTakeTheNameOfADeletedNodeThatAGroupRemembers(t *testing.T) {
	f := newCluster(t)
	onCall := f.operator()
	f.addNode("w1")
	group := &v1alpha1.ApplyGroup{ObjectMeta: named("workers")}
	f.must(f.insider.Create(t.Context(), group))
	base := group.DeepCopy()
	group.Status.Marks = []v1alpha1.Mark{{Node: "gone", Turn: 1, Kind: v1alpha1.Vanished}}
	f.must(f.insider.Status().Patch(t.Context(), group, client.MergeFrom(base)))

	for _, lever := range []string{"hold", "release"} {
		onCall(0, []string{lever, "gone", "w1"}, "gone is deleted, so it gets no turn", "nodeseal retry gone")
		onCall(1, []string{lever, "unknown"}, "unknown")
	}
	onCall(1, []string{"retry", "unknown"}, "no node has the name")
	onCall(0, []string{"retry", "gone"}, "goes on without it")
	onCall(0, []string{"retry", "w1"})
	if got := get[v1alpha1.ApplyGroup](f, "workers").Annotations[v1alpha1.RetryAnnotation]; got != "gone,w1" {
		t.Errorf("the request is %q, want both nodes, since no controller has taken the first", got)
	}
}
