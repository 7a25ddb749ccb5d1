package e2e

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestTheAPIServerRejectsBadValues(t *testing.T) {
	f := newCluster(t)
	const source = "url: 'https://git.example.com/a', verify: {secretRef: {name: k}"
	for _, c := range []struct{ kind, name, spec, field string }{
		{"NodeConfigItem", "a", "files: [{path: etc/a}]", "spec.files[0].path"},
		{"NodeConfigItem", "a", "files: [{path: /etc/../a}]", "spec.files[0].path"},
		{"NodeConfigItem", "a", "files: [{path: /a, mode: 420}]", "spec.files[0].mode"},
		{"NodeConfigItem", "a", "files: [{path: /a, mode: '0999'}]", "spec.files[0].mode"},
		{"NodeConfigItem", "a", "files: [{path: /a}, {path: /a}]", "spec.files[1]"},
		{"NodeConfigItem", "a", "files: [{path: /a, type: symlink}]", "spec.files[0]"},
		{"NodeConfigItem", "a", "files: [{path: /a, type: directory, content: x}]", "spec.files[0]"},
		{"NodeConfigItem", "a", "sysctl: {param: {net..ipv4: '1'}}", "spec.sysctl.param"},
		{"NodeConfigItem", "a", `sysctl: {param: {vm.a: "1\nvm.b=2"}}`, "spec.sysctl.param"},
		{"NodeConfigItem", "a", "runtimecfg: {registries: [{name: docker.io, host: no-scheme}]}", "spec.runtimecfg.registries[0].host"},
		{"NodeConfigItem", "a", "checks: [{name: a}]", "spec.checks[0]"},
		{"KubeletConfig", "a", "kubeletConfig: text", "spec.kubeletConfig"},
		{"ContainerdConfig", "a", "registry: {configs: {../up: {}}}", "spec.registry.configs"},
		{"ContainerdConfig", "a", "registry: {configs: {r: {capabilities: [delete]}}}", "capabilities[0]"},
		{"ApplyGroup", "a", "order: 0", "spec.order"},
		{"ApplyGroup", "control-plane", "order: 5", "spec.order"},
		{"ApplyGroup", "a", "maxUnavailable: 0", "spec.maxUnavailable"},
		{"ApplyGroup", "a", "maxUnavailable: 150%", "spec.maxUnavailable"},
		{"ApplyGroup", "a", "soak: soon", "spec.soak"},
		{"ApplyGroup", "a", "windows: [{cron: daily, duration: 1h}]", "spec.windows[0].cron"},
		{"GitSource", "a", "url: 'file:///etc', verify: {mode: None}", "spec.url"},
		{"GitSource", "a", "url: 'https://bot:secret@git.example.com/a', verify: {mode: None}", "spec.url"},
		{"GitSource", "a", "url: 'https://git.example.com/a'", "spec.verify"},
		{"GitSource", "a", "url: 'https://git.example.com/a', verify: {}", "spec.verify"},
		{"GitSource", "a", source + ", mode: Tag}", "ref.tag"},
		{"GitSource", "a", source + "}, ref: {branch: a, tag: b}", "spec.ref"},
		{"GitSource", "a", source + "}, path: ../up", "spec.path"},
		{"GitSource", "a", source + "}, interval: 0s", "spec.interval"},
	} {
		var obj unstructured.Unstructured
		f.must(yaml.Unmarshal([]byte(manifest(c.kind, c.name, c.spec)), &obj))
		as := f.insider
		if c.kind == "GitSource" {
			as = f.admin
		}
		if err := as.Create(t.Context(), &obj); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), c.field) {
			t.Errorf("%s {%s}: got %v, want it invalid at %s", c.kind, c.spec, err, c.field)
		}
	}
}

func TestKubectlTellsWhichCommitIsWhere(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1", "w1")
	f.motd("one")
	first := f.rollOut()[:7]
	f.lever("pause", "workers")
	f.motd("two")
	second := f.push()[:7]
	f.await(rolledOut, "Paused")

	var out string
	defer func() { t.Log("\n" + out) }()
	f.eventually("kubectl shows it all", func() bool {
		out = f.kubectl("", "get", "gits,ag,nc,nci")
		for _, line := range []string{
			`fleet +True +True +False +applied main@` + second + `.* 1 of 2 nodes updated; workers is paused`,
			`control-plane +0 +1 +1 +0 +0 +True`,
			`workers +100 +1 +0 +0 +0 +False +Paused`,
			`cp1 +control-plane +true +main@` + second,
			`w1 +workers +true +main@` + first,
			`motd +false +2 +1 +main@` + second,
		} {
			if !regexp.MustCompile(line).MatchString(out) {
				return false
			}
		}
		return true
	})
}

func TestTheAdmissionPolicyAndRoles(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2")
	f.motd("one")
	f.rollOut()

	out, err := f.tryKubectl(manifest("NodeConfigItem", "by-hand", "priority: 1"), "apply", "-f", "-")
	if err == nil || !containsAll(out, "Git", "signed commit") {
		t.Errorf("an administrator's kubectl apply: %v\n%s", err, out)
	}

	// No controller manager runs here to aggregate nodeseal-operator, so its parts are bound.
	for _, role := range []string{"nodeseal-viewer", "nodeseal-levers"} {
		f.kubectl("", "create", "clusterrolebinding", "on-call-"+role, "--clusterrole", role, "--user", "on-call")
	}
	f.kubectl("", "create", "clusterrolebinding", "collector", "--clusterrole", "cluster-admin", "--serviceaccount", "kube-system:generic-garbage-collector")
	as := func(user string) client.Client {
		cfg := rest.CopyConfig(f.cluster.Config)
		cfg.Impersonate.UserName = user
		return f.clientFor(cfg)
	}
	operator, collector := as("on-call"), as("system:serviceaccount:kube-system:generic-garbage-collector")
	agent, unbound := f.clientAs(f.hosts["w1"].token), f.clientAs(f.token("nodeseal-agent"))
	item, group := &v1alpha1.NodeConfigItem{ObjectMeta: named("motd")}, &v1alpha1.ApplyGroup{ObjectMeta: named("workers")}
	src, w1, w2 := f.source(), &v1alpha1.NodeConfig{ObjectMeta: named("w1")}, &v1alpha1.NodeConfig{ObjectMeta: named("w2")}
	try := func(c client.Client, obj client.Object, patch string) error {
		obj = obj.DeepCopyObject().(client.Object)
		switch raw := client.RawPatch(types.MergePatchType, []byte(patch)); {
		case patch == "":
			return c.Delete(t.Context(), obj, client.DryRunAll)
		case strings.HasPrefix(patch, `{"status"`):
			return c.Status().Patch(t.Context(), obj, raw, client.DryRunAll)
		default:
			return c.Patch(t.Context(), obj, raw, client.DryRunAll)
		}
	}
	const pause = `{"metadata":{"annotations":{"nodeseal.io/paused":"","nodeseal.io/retry":""}}}`
	f.eventually("the bindings are in force", func() bool { return try(operator, group, pause) == nil && try(collector, w1, "") == nil })

	for _, c := range []struct {
		what    string
		who     client.Client
		obj     client.Object
		patch   string
		allowed bool
	}{
		{"an administrator edits an item", f.admin, item, `{"spec":{"priority":1}}`, false},
		{"an administrator relabels an item", f.admin, item, `{"metadata":{"labels":{"nodeseal.io/source":"x"}}}`, false},
		{"an administrator deletes an item", f.admin, item, "", false},
		{"an administrator gives a turn", f.admin, w1, `{"spec":{"turn":9}}`, false},
		{"an administrator writes a node's status", f.admin, w1, `{"status":{"ready":false}}`, false},
		{"an administrator moves the anchor by status", f.admin, src, `{"status":{"lastVerifiedRevision":"x"}}`, false},
		{"an administrator deletes a revision", f.admin, &v1alpha1.NodeConfigRevision{ObjectMeta: named(get[v1alpha1.NodeConfig](f, "w1").Spec.Revision)}, "", false},
		{"an administrator edits the source", f.admin, src, `{"spec":{"path":"x"}}`, true},
		{"an operator asks for a poll", operator, src, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`, true},
		{"an operator holds a node", operator, &corev1.Node{ObjectMeta: named("w1")}, `{"metadata":{"annotations":{"nodeseal.io/hold":""}}}`, true},
		{"an operator edits a group", operator, group, `{"spec":{"canary":0}}`, false},
		{"an operator forges an annotation", operator, group, `{"metadata":{"annotations":{"nodeseal.io/commit":"x"}}}`, false},
		{"an operator turns verification off", operator, src, `{"spec":{"verify":{"mode":"None"}}}`, false},
		{"the controller turns verification off", f.insider, src, `{"spec":{"verify":{"mode":"None"}}}`, false},
		{"an agent writes its own status", agent, w1, `{"status":{"ready":false}}`, true},
		{"an agent writes another's status", agent, w2, `{"status":{"ready":false}}`, false},
		{"an agent's token with no node writes a status", unbound, w1, `{"status":{"ready":false}}`, false},
		{"an agent writes its own spec", agent, w1, `{"spec":{"turn":9}}`, false},
		{"an agent cordons its node", agent, &corev1.Node{ObjectMeta: named("w1")}, `{"spec":{"unschedulable":true}}`, false},
		{"the garbage collector orphans a NodeConfig", collector, w1, `{"metadata":{"ownerReferences":null}}`, true},
		{"the garbage collector deletes an item", collector, item, "", false},
	} {
		if err := try(c.who, c.obj, c.patch); c.allowed && err != nil || !c.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want allowed=%v", c.what, err, c.allowed)
		}
	}
	if err := agent.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "signers"}, &corev1.Secret{}); !apierrors.IsForbidden(err) {
		t.Errorf("an agent reads a Secret: %v", err)
	}
	if err := f.insider.List(t.Context(), &corev1.SecretList{}, client.InNamespace(metav1.NamespaceSystem)); !apierrors.IsForbidden(err) {
		t.Errorf("the controller reads another namespace's Secrets: %v", err)
	}
}
