package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

const (
	verified  = v1alpha1.VerifiedCondition
	ready     = v1alpha1.ReadyCondition
	rolledOut = v1alpha1.RolledOutCondition
)

// wantOnlyStatus fails if anything but the GitSource's status and its events was written.
func (f *fleet) wantOnlyStatus(what string, writes []string) {
	f.Helper()
	for _, write := range writes {
		if write != "gitsources/fleet/status" && !strings.HasPrefix(write, "events") {
			f.Errorf("%s wrote %s", what, write)
		}
	}
}

func TestOnlySignedContentReachesANode(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	first := f.rollOut()
	f.await(verified, "Approved", first, "ana")

	// A PGP key counts from the moment that it is in the Secret.
	ben := gittest.NewPGPSigner(t, "ben")
	f.motd("two")
	second := f.pushAs(ben)
	f.await(verified, "UnknownKey", second[:7])
	f.wantMOTD("one", "w1")
	f.must(f.admin.Update(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "signers"}, Data: gittest.Keys(f.ana, ben)}))
	f.awaitRollout(second)

	f.wantOnlyStatus("an unsigned commit, alone or under a signed one", f.writesDuring(func() {
		f.motd("unsigned")
		unsigned := f.pushAs(nil)
		f.await(ready, "Unsigned", unsigned[:7], "staying at main@"+second[:7])
		f.push()
		f.idle()
		f.await(ready, "Unsigned", unsigned[:7])
	}))

	f.wantOnlyStatus("a rewind, before and after a restart", f.writesDuring(func() {
		f.repo.Git("reset", "--hard", first)
		f.publish()
		f.await(verified, "Rewound")
		f.restartController()
		f.idle()
		f.await(ready, "Rewound", "staying at main@"+second[:7])
	}))

	var requests atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer elsewhere.Close()
	f.repo.Git("reset", "--hard", second)
	f.repo.Write("fleet/kustomization.yaml", "resources: ["+elsewhere.URL+"/motd.yaml]\n")
	f.push()
	f.await(ready, "InvalidConfiguration", "fleet/kustomization.yaml")
	if requests.Load() > 0 {
		t.Error("a remote base was fetched")
	}

	// Even past the admission policy, an object that no source applied goes nowhere.
	content := "by hand"
	stray := &v1alpha1.NodeConfigItem{ObjectMeta: named("stray"), Spec: v1alpha1.NodeConfigItemSpec{
		Scope: v1alpha1.Scope{Priority: 100}, Files: []v1alpha1.File{{Path: "/etc/motd", Content: &content}},
	}}
	f.must(f.insider.Create(t.Context(), stray))
	f.eventually("the stray item says so", func() bool {
		return says(get[v1alpha1.NodeConfigItem](f, "stray").Status.Conditions, ready, "NotFromGit")
	})
	f.patch(f.insider, stray, `{"metadata":{"labels":{%q:"fleet"}}}`, v1alpha1.SourceLabel)
	f.eventually("the stray item with a forged label is pruned", func() bool { return get[v1alpha1.NodeConfigItem](f, "stray").Name == "" })
	f.idle()
	f.wantMOTD("two", "w1")
	f.wantTurns(0, "w1", "w1")

	// Only the administrator can move the anchor back.
	f.repo.Git("reset", "--hard", first)
	f.publish()
	f.patchSource(`{"verify":{"since":"` + first + `"}}`)
	f.awaitRollout(first)
	f.wantMOTD("one", "w1")
}

// deny adds an admission policy that refuses the item "last" whenever the CEL expression holds.
func (f *fleet) deny(name, when string) {
	f.kubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [nodeseal.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [nodeconfigitems]}]
  validations: [{expression: "request.name != 'probe' && (request.name != 'last' || !(%[2]s))", message: %[1]s, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, name, when), "apply", "-f", "-")
	f.eventually("the policy is in force", func() bool {
		return apierrors.IsForbidden(f.insider.Create(f.Context(), &v1alpha1.NodeConfigItem{ObjectMeta: named("probe")}, client.DryRunAll))
	})
}

func TestAllOfACommitOrNoneOfIt(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.patch(f.admin, &corev1.Node{ObjectMeta: named("w1")}, `{"metadata":{"labels":{"pool":"gpu","zone":"east"}}}`)
	f.motd("one")
	f.item("gpu", "selector: pool=gpu, sysctl: {param: {vm.swappiness: '1'}}")
	f.rollOut()

	f.deny("house-rules", "object.spec.?priority.orValue(0) == 13")
	f.motd("two")
	for _, c := range []struct {
		kind, spec, reason string
		words              []string
	}{
		{"KubeletConfig", "kubeletConfig: {maxPod: 5}", "InvalidConfiguration", []string{"fleet/last.yaml", "maxPod"}},
		{"NodeConfigItem", "selector: zone=east, sysctl: {param: {vm.swappiness: '2'}}", "Conflict", []string{"w1", "NodeConfigItem/gpu", "NodeConfigItem/last"}},
		{"NodeConfigItem", "priority: 13", "DryRunFailed", []string{"NodeConfigItem/last", "house-rules"}},
	} {
		f.wantOnlyStatus("a commit refused for "+c.reason, f.writesDuring(func() {
			f.write(c.kind, "last", c.spec)
			f.await(ready, c.reason, append(c.words, f.push()[:7])...)
		}))
	}

	// The dry run passes, and the real write of one object does not.
	f.kubectl("", "delete", "validatingadmissionpolicybinding", "house-rules")
	f.eventually("the policy is gone", func() bool {
		return f.insider.Create(t.Context(), &v1alpha1.NodeConfigItem{ObjectMeta: named("probe")}, client.DryRunAll) == nil
	})
	f.awaitRollout(f.repo.Head())
	before := f.hosts["w1"].files(true)
	f.deny("halfway", "!request.dryRun")
	f.motd("three")
	f.item("last", "priority: 14")
	commit := f.push()
	f.await(ready, "ApplyFailed", "halfway")
	f.await(rolledOut, "Frozen")
	if got := *get[v1alpha1.NodeConfigItem](f, "motd").Spec.Files[0].Content; got != "three" {
		t.Fatalf("the set is not half-applied: motd is %q", got)
	}
	if diff := cmp.Diff(before, f.hosts["w1"].files(true)); diff != "" {
		t.Errorf("half a commit changed the node:\n%s", diff)
	}
	f.kubectl("", "delete", "validatingadmissionpolicybinding", "halfway")
	f.awaitRollout(commit)
	f.wantMOTD("three", "w1")
	f.wantTurns(0, "w1", "w1", "w1")
}

func TestControlPlaneGoesFirstWithinEachBudget(t *testing.T) {
	f := newFleet(t)
	all := []string{"a1", "a2", "a3", "a4", "cp1", "cp2", "cp3", "gpu1"}
	f.addHosts(all...)
	f.patch(f.admin, &corev1.Node{ObjectMeta: named("gpu1")}, `{"metadata":{"labels":{"pool":"gpu"}}}`)
	f.group("workers", "maxUnavailable: 50%, canary: 1, soak: 2s")
	f.group("gpu", "order: 200, selector: pool=gpu, soak: '0'")
	f.motd("one")
	f.rollOut()

	f.wantMOTD("one", all...)
	f.wantBudget(0, 2)
	turns := f.turns.since(0)
	var order []string
	for _, turn := range turns {
		order = append(order, turn.node)
	}
	slices.Sort(order[4:7])
	if want := []string{"cp1", "cp2", "cp3", "a1", "a2", "a3", "a4", "gpu1"}; !slices.Equal(order, want) {
		t.Fatalf("turns went to %v, want %v", order, want)
	}
	if !get[v1alpha1.NodeConfig](f, "a2").Spec.GivenAt.Equal(get[v1alpha1.NodeConfig](f, "a3").Spec.GivenAt) {
		t.Errorf("after the canary, two workers did not go together: %v", turns)
	}
	// Both the canary and the whole group soak before the next node goes.
	for _, pair := range [][2]string{{"a1", "a2"}, {"a4", "gpu1"}} {
		done, next := get[v1alpha1.NodeConfig](f, pair[0]).Status.AppliedAt, get[v1alpha1.NodeConfig](f, pair[1]).Spec.GivenAt
		if soaked := next.Sub(done.Time); soaked.Seconds() < 2 {
			t.Errorf("%s got its turn %v after %s ended its own, want at least 2s", pair[1], soaked, pair[0])
		}
	}
}

// breaks is an item that passes validation and fails on every host: /etc/hostname is a plain file.
const breaks = "files: [{path: /etc/a, content: a}, {path: /etc/hostname/b, content: b}]"

func TestRevertAlwaysWorks(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1", "w1", "w2", "w3")
	installed := f.hosts["w2"].files(false)
	f.motd("one")
	f.item("tuning", "sysctl: {param: {vm.max_map_count: 262144}}, files: [{path: /opt/new/dir/file, content: x}, {path: /etc/hostname, mode: '0600'}]")
	f.write("KubeletConfig", "kubelet", "kubeletConfig: {maxPods: 200}")
	f.write("ContainerdConfig", "containerd", "main: {sandboxImage: 'pause:2'}, registry: {configs: {docker.io: {host: mirror.example.com}}}")
	f.rollOut()
	for path, want := range map[string]string{
		"var/lib/kubelet/config.yaml": "maxPods: 200", "etc/containerd/config.toml": "pause:2", "etc/containerd/certs.d/docker.io/hosts.toml": "mirror.example.com",
	} {
		if got := f.hosts["w2"].read(path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", path, want, got)
		}
	}

	// A bad commit stops at its first node. Its revert needs no other step, even with that node dead.
	good, mark := f.hosts["w1"].files(false), f.turns.mark()
	f.motd("two")
	f.item("bad", "selector: nodeseal.io/applygroup=workers, "+breaks)
	f.push()
	f.await(rolledOut, "Halted", "w1", "/etc/hostname")
	f.idle()
	f.wantTurns(mark, "cp1", "w1")
	if diff := cmp.Diff(good, f.hosts["w1"].files(false)); diff != "" {
		t.Errorf("the failed node is not as it was:\n%s", diff)
	}
	f.hosts["w1"].die()
	f.awaitRollout(f.revert())
	f.wantMOTD("one", "cp1", "w1", "w2", "w3")
	f.hosts["w1"].revive()
	f.eventually("w1 is ready again", func() bool { return get[v1alpha1.NodeConfig](f, "w1").Status.Ready })

	// A fix works as well as a revert, and the node that failed tries it first.
	f.hosts["w2"].write("etc/only-here", "")
	f.item("bad", "files: [{path: /etc/only-here/b, content: b}]")
	f.push()
	f.await(rolledOut, "Halted", "w2")
	mark = f.turns.mark()
	f.item("bad", "selector: nodeseal.io/applygroup=workers, files: [{path: /etc/fixed, content: b}]")
	f.rollOut()
	f.wantTurns(mark, "cp1", "w2", "w1", "w3")

	// Deleting the lines restores what the node had.
	for _, name := range []string{"motd", "tuning", "kubelet", "containerd", "bad"} {
		f.repo.Remove("fleet/" + name + ".yaml")
	}
	f.rollOut()
	if diff := cmp.Diff(installed, f.hosts["w3"].files(false)); diff != "" {
		t.Errorf("the node is not as it was installed:\n%s", diff)
	}
	f.eventually("only the revision in use is left", func() bool {
		var revisions v1alpha1.NodeConfigRevisionList
		f.must(f.admin.List(t.Context(), &revisions))
		return len(revisions.Items) == 1
	})
}

func TestNoNeedlessDisruption(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1", "w1")
	for i := range 199 {
		f.item(fmt.Sprint("item-", i), fmt.Sprintf("selector: kubernetes.io/hostname=w1, files: [{path: /etc/items/%d, content: old}]", i))
	}
	f.motd("one")
	f.rollOut()
	cp1 := f.hosts["cp1"].files(true)

	if writes := f.writesDuring(func() {}); len(writes) > 0 {
		t.Errorf("polls that found nothing wrote %v", writes)
	}
	writes := f.writesDuring(func() {
		f.repo.Write("fleet/README.md", "Our nodes.")
		f.rollOut()
	})
	if !slices.Equal(writes, []string{"gitsources/fleet/status"}) {
		t.Errorf("a change to the README wrote %v, want only the GitSource's status, once", writes)
	}

	var items []string
	for _, write := range f.writesDuring(func() {
		f.item("item-7", "selector: kubernetes.io/hostname=w1, files: [{path: /etc/items/7, content: new}]")
		f.rollOut()
	}) {
		if strings.HasPrefix(write, "nodeconfigitems/") && write != "nodeconfigitems/item-7/status" {
			items = append(items, write)
		} else if strings.Contains(write, "/cp1") || strings.HasPrefix(write, "applygroups/control-plane") {
			t.Errorf("a change for w1 wrote %s", write)
		}
	}
	if !slices.Equal(items, []string{"nodeconfigitems/item-7"}) || f.hosts["w1"].read("etc/items/7") != "new" {
		t.Errorf("a change to one of 200 objects wrote %v", items)
	}

	// Neither another way to say the same, nor restarting both programs, gives a node a turn.
	mark, w1 := f.turns.mark(), f.hosts["w1"].files(true)
	f.repo.Remove("fleet/motd.yaml")
	f.item("renamed", "priority: 5, files: [{path: /etc/motd, type: file, encoding: base64, content: b25l}]")
	f.rollOut()
	if writes := f.writesDuring(func() {
		f.restartController()
		f.hosts["w1"].agent.Kill()
		f.hosts["w1"].startAgent()
		f.idle()
	}); len(writes) > 0 {
		t.Errorf("restarts wrote %v", writes)
	}
	f.wantTurns(mark)
	if diff := cmp.Diff(cp1+w1, f.hosts["cp1"].files(true)+f.hosts["w1"].files(true)); diff != "" {
		t.Errorf("files were written:\n%s", diff)
	}
}
