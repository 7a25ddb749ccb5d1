package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func TestHandEditsArePutBackEvenWhileGitIsDown(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	want := get[v1alpha1.NodeConfigItem](f, "motd").Spec
	putBack := func() bool {
		item := get[v1alpha1.NodeConfigItem](f, "motd")
		return equality.Semantic.DeepEqual(item.Spec, want) && item.Labels[v1alpha1.SourceLabel] == "fleet"
	}
	motd := func() *v1alpha1.NodeConfigItem { return &v1alpha1.NodeConfigItem{ObjectMeta: named("motd")} }

	f.remote.Stop()
	f.await(ready, "Unreachable", "staying at")
	for _, edit := range []string{
		`{"spec":{"files":[{"path":"/etc/motd","content":"edited"}]}}`,
		`{"spec":{"sysctl":{"param":{"vm.swappiness":"1"}}}}`,
		`{"spec":{"files":[{"path":"/etc/motd","type":"symlink","target":"/x"}]}}`,
		`{"metadata":{"labels":{"nodeseal.io/source":null}}}`,
	} {
		f.patch(f.insider, motd(), "%s", edit)
		f.eventually(edit+" is put back", putBack)
	}
	f.must(f.insider.Delete(t.Context(), motd()))
	f.eventually("the deletion is put back", putBack)

	// A controller that was not there to see the edit has only the kept copy to go by.
	f.controller.Kill()
	f.must(f.insider.Delete(t.Context(), motd()))
	f.restartController()
	f.eventually("the deletion is put back after a restart", putBack)

	// While nothing puts an edit back, it reaches no node, and nothing is undone.
	f.patchSource(`{"suspend":true}`)
	f.await(ready, "Suspended")
	f.must(f.insider.Delete(t.Context(), motd()))
	f.await(rolledOut, "Frozen")
	f.remote.Start()
	f.patchSource(`{"suspend":false}`)
	f.await(rolledOut, "RolledOut")
	f.wantMOTD("one", "w1")
	f.wantTurns(0, "w1")
}

func TestGitTroublePrunesNothing(t *testing.T) {
	f := newFleet(t, "--git-timeout=3s")
	f.motd("one")
	f.rollOut()

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer silent.Close()
	const password = "correct-horse"
	f.must(f.admin.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "git"}, StringData: map[string]string{"username": "bot", "password": password},
	}))
	guard, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer guard.Close()
	go http.Serve(guard, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // it ends with the listener
		http.Error(w, "no user with the password "+password, http.StatusUnauthorized)
	}))

	for _, c := range []struct{ spec, reason, word string }{
		{`{"ref":{"branch":"mian"}}`, "RefNotFound", "mian"},
		{`{"ref":null,"path":"fleeet"}`, "InvalidConfiguration", "fleeet"},
		{`{"path":"fleet","secretRef":{"name":"missing"}}`, "SecretNotFound", "missing"},
		{fmt.Sprintf(`{"secretRef":{"name":"git"},"url":"http://%s/fleet.git"}`, guard.Addr()), "AuthenticationFailed", ""},
		{fmt.Sprintf(`{"url":"http://%s/fleet.git"}`, silent.Addr()), "Timeout", "--git-timeout"},
	} {
		f.patchSource(c.spec)
		f.await(ready, c.reason, c.word)
		if get[v1alpha1.NodeConfigItem](f, "motd").Name == "" {
			t.Fatalf("%s pruned the objects", c.reason)
		}
	}
	if said := f.kubectl("", "get", "gits,events", "-A", "-o", "yaml") + f.controller.Tail(1000); strings.Contains(said, password) {
		t.Errorf("the password shows in:\n%s", said)
	}

	// The silent server holds up no other source.
	f.repo.Write("other/item.yaml", manifest("NodeConfigItem", "other", ""))
	f.push()
	f.addSource("other", "other")
	f.awaitOn("other", ready, "Applied")
}

func TestSourcesOwnTheirObjects(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	f.addSource("next", "fleet")
	f.awaitOn("next", ready, "OwnedElsewhere", "GitSource fleet")
	f.patch(f.admin, &v1alpha1.GitSource{ObjectMeta: named("next")}, `{"spec":{"suspend":true}}`)
	f.awaitOn("next", ready, "Suspended")

	// Deleting a source undoes nothing.
	f.must(f.admin.Delete(t.Context(), f.source()))
	f.eventually("the item is an orphan", func() bool {
		return says(get[v1alpha1.NodeConfigItem](f, "motd").Status.Conditions, ready, "Orphaned", "fleet")
	})

	f.patch(f.admin, &v1alpha1.GitSource{ObjectMeta: named("next")}, `{"spec":{"suspend":false}}`)
	f.awaitOn("next", rolledOut, "RolledOut", "1 of 1")
	f.wantMOTD("one", "w1")
	f.wantTurns(0, "w1")
}

func TestPruningResetsABuiltInGroup(t *testing.T) {
	f := newFleet(t)
	f.group("workers", "maxUnavailable: 5, order: 7")
	f.group("gpu", "selector: pool=gpu")
	f.rollOut()
	f.lever("pause", "workers")
	before := get[v1alpha1.ApplyGroup](f, "workers")

	f.repo.Remove("fleet/workers.yaml")
	f.repo.Remove("fleet/gpu.yaml")
	f.rollOut()
	after := get[v1alpha1.ApplyGroup](f, "workers")
	if after.UID != before.UID || after.Spec.MaxUnavailable != nil || after.Status.Order != 100 || after.Annotations[v1alpha1.PausedAnnotation] == "" {
		t.Errorf("want the same workers group, still paused, with its defaults: %+v", after)
	}
	if get[v1alpha1.ApplyGroup](f, "gpu").Name != "" {
		t.Error("the custom group was not pruned")
	}
}

func TestRequestsSecretsAndMetrics(t *testing.T) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	// Another address on loopback with the same port is free for as long as this one is held.
	address := strings.Replace(port.Addr().String(), "127.0.0.1", "127.0.0.2", 1)
	f := newFleet(t, "--metrics-addr="+address)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	f.patchSource(`{"interval":"1h"}`)
	f.eventually("the new interval is seen", func() bool { src := f.source(); return src.Status.ObservedGeneration == src.Generation })

	request := func(token string) {
		f.patch(f.admin, f.source(), `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token)
		f.eventually("the request is echoed", func() bool { return f.source().Status.LastHandledReconcileAt == token })
	}
	f.repo.Write("README.md", "Our nodes.")
	commit := f.push()
	request("first")
	if got := f.source().Status.LastAppliedRevision; got != "main@sha1:"+commit {
		t.Errorf("the request was echoed with %s applied, want %s", got, commit)
	}
	f.pushAs(nil)
	request("second")
	request("third")

	soon := time.Now().AddDate(0, 0, 10).Format("20060102")
	keys := map[string][]byte{"allowed_signers": fmt.Appendf(nil, "ben valid-before=%q %s", soon, gittest.NewSSHSigner(t, "ben").Public), f.ana.Entry: f.ana.Public}
	f.must(f.admin.Update(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "signers"}, Data: keys}))
	f.await(v1alpha1.KeysExpiringCondition, "KeyExpiring", "ben")

	f.eventually("the metrics tell the story", func() bool {
		resp, err := http.Get("http://" + address + "/metrics")
		f.must(err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		f.must(err)
		return containsAll(string(body),
			`nodeseal_syncs_total{result="applied",source="fleet"} 2`+"\n", `nodeseal_renders_total{source="fleet"} 1`+"\n",
			`nodeseal_refusals_total{reason="Unsigned",source="fleet"} 1`+"\n", `nodeseal_nodes{group="workers",state="updated"} 1`+"\n",
			`nodeseal_turns_total{group="workers",purpose="Update"} 1`+"\n", `person="ben",source="fleet"}`)
	})

	f.patchSource(`{"verify":{"mode":"None"}}`)
	f.await(verified, "VerificationOff")
	if !meta.IsStatusConditionTrue(f.source().Status.Conditions, ready) {
		t.Error("mode None did not deploy the unsigned commit")
	}
}

func TestARefusedTagDoesNotRollBackToSince(t *testing.T) {
	f := newFleet(t)
	f.motd("one")
	since := f.rollOut()
	release := func(tag, how string) string {
		f.motd(tag)
		commit := f.repo.Commit(nil, tag)
		f.repo.As(f.ana).Git("tag", "--annotate", how, "-m", tag, tag)
		f.repo.Push(f.remote, "refs/tags/"+tag)
		f.patchSource(fmt.Sprintf(`{"ref":{"tag":%q},"verify":{"mode":"Tag","since":%q,"keysPath":"kyes"}}`, tag, since))
		return commit
	}
	good := release("v1", "--sign")
	f.await(ready, "Applied", "v1@"+good[:7], "warning", "kyes")
	release("v2", "--no-sign")
	f.await(ready, "Unsigned", "staying at v1@"+good[:7])
	f.idle()
	if got := f.source().Status; got.LastVerifiedRevision != "v1@sha1:"+good || got.LastAppliedRevision != got.LastVerifiedRevision {
		t.Errorf("after a refused tag: %+v", got)
	}
	f.await(ready, "Applied", "v3@"+release("v3", "--sign")[:7])
}

func TestASetThatCannotBeKeptSaysSo(t *testing.T) {
	f := newFleet(t)
	f.rollOut()
	var role rbacv1.Role
	f.must(f.admin.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "nodeseal-controller"}, &role))
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "configmaps") })
	f.must(f.admin.Update(t.Context(), &role))
	f.eventually("the right is gone", func() bool {
		return apierrors.IsForbidden(f.insider.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "any"}, &corev1.ConfigMap{}))
	})
	f.motd("one")
	commit := f.push()
	f.await(rolledOut, "NotKept", "configmaps")
	f.kubectl("", "apply", "--server-side", "--force-conflicts", "-k", "../../config")
	f.awaitRollout(commit)
}

func TestAnyEditInGitEndsAsExactlyThatSpec(t *testing.T) {
	f := newFleet(t)
	const a, b = "{name: r.io, host: 'https://a'}", "{name: r.io, host: 'https://b'}"
	for _, specs := range [][3]string{
		{"sysctl: {param: {vm.a: 1}}, runtimecfg: {registries: [" + a + ", " + b + "]}", "kubeletConfig: {logging: {verbosity: 2}}", "registry: {configs: {q.io: {host: m}}}"},
		{"sysctl: {}, runtimecfg: {registries: [" + b + ", " + a + "]}", "kubeletConfig: {logging: {}}", "registry: {configs: {q.io: {}}}"},
		{"files: [{path: /a, content: x, onchange: {drain: true}}]", "kubeletConfig: {}", "main: {runtimes: {x: {options: {Big: 9007199254740993, Half: 0.5}}}}"},
		{"files: [{path: /a, type: directory, onchange: {}}]", "priority: 1", "main: {runtimes: {x: {}}}"},
		{"", "", ""},
		{"priority: 1", "kubeletConfig: {maxPods: 5}", "main: {}"},
	} {
		f.item("item", specs[0])
		f.write("KubeletConfig", "kubelet", specs[1])
		f.write("ContainerdConfig", "containerd", specs[2])
		f.rollOut() // which takes the objects in the cluster to have the commit's digest
	}
}
