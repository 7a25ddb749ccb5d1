package e2e

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/sealed"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

// A sight is all that a node's agent can read with its token.
type sight struct {
	configs v1alpha1.NodeConfigList
	secrets []corev1.Secret
	// text is every object as JSON, and each Secret's data.
	text string
}

// look asks for every object of the kinds that the agent's roles name, and of those that have to do with values: as a list, and by each name.
func (h *host) look() (s sight) {
	f, agent := h.f, h.f.clientAs(h.token)
	see := func(obj any, err error) bool {
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return false
		}
		f.must(err)
		text, err := json.Marshal(obj)
		f.must(err)
		s.text += string(text)
		return true
	}
	var secrets corev1.SecretList
	var revisions v1alpha1.NodeConfigRevisionList
	for _, list := range []client.ObjectList{
		&s.configs, &secrets, &revisions, &corev1.ConfigMapList{}, &corev1.NodeList{}, &corev1.EventList{}, &v1alpha1.NodeConfigItemList{},
	} {
		see(list, agent.List(f.Context(), list))
	}
	f.must(f.admin.List(f.Context(), &revisions))
	for _, revision := range revisions.Items {
		see(&revision, agent.Get(f.Context(), client.ObjectKeyFromObject(&revision), &revision))
	}
	var leases coordinationv1.LeaseList
	f.must(f.admin.List(f.Context(), &leases))
	for _, lease := range leases.Items {
		see(&lease, agent.Get(f.Context(), client.ObjectKeyFromObject(&lease), &lease))
	}
	var nodes corev1.NodeList
	f.must(f.admin.List(f.Context(), &nodes))
	for _, node := range nodes.Items {
		see(&node, agent.Get(f.Context(), client.ObjectKeyFromObject(&node), &node))
	}
	f.must(f.admin.List(f.Context(), &secrets))
	for _, secret := range secrets.Items {
		if see(&secret, agent.Get(f.Context(), client.ObjectKeyFromObject(&secret), &secret)) {
			s.secrets, s.text = append(s.secrets, secret), s.text+fmt.Sprintf("%s", secret.Data)
		}
	}
	return s
}

// readable returns, sorted, the values that a node can read: those in plain Secrets, and those that
// its agent's key opens, tried on the entries of every NodeConfig.
func (h *host) readable() (values []string) {
	s := h.look()
	var keys []sealed.Key
	if own, err := sealed.ParseKey([]byte(h.read("var/lib/nodeseal/agent/key"))); err == nil {
		keys = openEntries(s.configs.Items, own)
	}
	for _, secret := range s.secrets {
		head, _ := base64.StdEncoding.DecodeString(secret.Annotations[v1alpha1.SealedHeadAnnotation])
		for field, data := range secret.Data {
			if field != v1alpha1.SealedDataKey {
				values = append(values, string(data))
			}
			for _, key := range keys {
				if value, err := key.Open(slices.Concat(head, data)); err == nil {
					values = append(values, string(value))
				}
			}
		}
	}
	slices.Sort(values)
	return values
}

func openEntries(configs []v1alpha1.NodeConfig, own sealed.Key) (keys []sealed.Key) {
	for _, config := range configs {
		for _, entry := range cmp.Or(config.Spec.Values, &v1alpha1.SealedValues{}).Items {
			opened, _ := own.Open(entry.Key) // what does not open is no key
			if key, err := sealed.ParseKey(opened); err == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// wantOnly waits until the node can read its own values and no more, and looks for the others in all that it sees.
func (h *host) wantOnly(own []string, others ...string) {
	h.f.Helper()
	h.f.eventually(fmt.Sprintf("%s can read just %q", h.name, own), func() bool { return slices.Equal(h.readable(), own) })
	seen := h.look().text + h.files(false) + h.read("var/lib/nodeseal/journal.json")
	for _, value := range others {
		if strings.Contains(seen, value) || strings.Contains(seen, base64.RawStdEncoding.EncodeToString([]byte(value))[:12]) {
			h.f.Errorf("%s sees %q", h.name, value)
		}
	}
}

// secretFile has the nodes of a selector get /etc/NAME from the Secret of that name.
func (f *fleet) secretFile(name, selector, value string) {
	f.putSecret(name, map[string]string{"k": value})
	if selector != "" {
		selector = "selector: '" + selector + "', "
	}
	f.item(name, fmt.Sprintf("%sfiles: [{path: /etc/%s, from: {secret: {name: %[2]s, key: k}}}]", selector, name))
}

func (h *host) awaitFile(name, content string) {
	h.f.Helper()
	h.f.eventually(h.name+" has its "+name, func() bool { return h.read(name) == content })
}

func TestAWorkerReadsNoValueOfAnotherNode(t *testing.T) {
	const common, etcd, rotated, vault = "common-Aq71xk", "etcd-Bv27hwKd9", "rotated-Cd95tr", "vault-Dm43zpLw"
	f := newFleet(t)
	f.addHosts("cp1", "w1", "w2")
	cp1, w1, w2 := f.hosts["cp1"], f.hosts["w1"], f.hosts["w2"]
	f.kubectl("", "label", "node", "w2", "node-restriction.kubernetes.io/pool=vault")
	f.secretFile("common", "", common)
	f.secretFile("etcd", "nodeseal.io/applygroup=control-plane", etcd)
	f.secretFile("vault", "node-restriction.kubernetes.io/pool=vault", vault)
	f.rollOut()
	cp1.wantOnly([]string{common, etcd}, vault)
	w2.wantOnly([]string{common, vault}, etcd)
	w1.wantOnly([]string{common}, etcd, vault)

	// The worker says that it is of the control plane: by the label that its kubelet may set, and by a manifest.
	f.kubectl("", "label", "node", "w1", "nodeseal.io/applygroup=control-plane")
	w1.write("etc/kubernetes/manifests/kube-apiserver.yaml", "kind: Pod\n")
	f.eventually("w1 claims the manifest", func() bool { return get[v1alpha1.NodeConfig](f, "w1").Status.ControlPlane })
	f.await(rolledOut, "Frozen", "w1", "Secret etcd", "kubectl label node w1 node-role.kubernetes.io/control-plane=")
	w1.wantOnly([]string{common}, etcd, vault)
	f.kubectl("", "label", "node", "w1", "nodeseal.io/applygroup-")
	f.putSecret("etcd", map[string]string{"k": rotated})
	cp1.awaitFile("etc/etcd", rotated)
	f.await(rolledOut, "Frozen", "w1", "Secret etcd")
	w1.wantOnly([]string{common}, etcd, rotated, vault)

	// It cannot have the control plane's values sealed for its own key either.
	forged := get[v1alpha1.NodeConfig](f, "cp1")
	forged.Status.PublicKey = get[v1alpha1.NodeConfig](f, "w1").Status.PublicKey
	if err := f.clientAs(w1.token).Status().Update(t.Context(), forged); !apierrors.IsForbidden(err) {
		t.Errorf("w1 writes the key of cp1: %v", err)
	}

	f.kubectl("", "label", "node", "w1", "node-role.kubernetes.io/control-plane=")
	w1.awaitFile("etc/etcd", rotated)
}

func TestANodeThatLostItsDiskOrIsReplacedGetsItsValuesAgain(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	// Each is as long as a Secret can be, so no one object could hold both.
	first, second := strings.Repeat("a", corev1.MaxSecretSize), strings.Repeat("b", corev1.MaxSecretSize)
	f.secretFile("first", "", first)
	f.secretFile("second", "", second)
	commit := f.rollOut()

	w1 := f.hosts["w1"]
	w1.agent.Kill()
	f.must(os.RemoveAll(w1.root))
	for name, content := range installedFiles {
		w1.write(name, content)
	}
	w1.startAgent()
	w1.awaitFile("etc/first", first)
	w1.awaitFile("etc/second", second)
	f.awaitRollout(commit)

	w1.agent.Kill()
	f.kubectl("", "-n", namespace, "delete", "pods", "--all", "--force")
	f.kubectl("", "delete", "node", "w1")
	f.addHost("w1", corev1.Taint{Key: v1alpha1.UnconfiguredTaint, Effect: corev1.TaintEffectNoSchedule}).awaitFile("etc/second", second)
}

func TestANewValueCostsANodeThreeWrites(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	w1 := f.hosts["w1"]
	f.secretFile("token", "", "one")
	commit := f.rollOut()
	w1.wantOnly([]string{"one"})

	writes := f.writesDuring(func() {
		w1.agent.Kill()
		w1.startAgent()
		f.restartController()
		f.putSecret("token", map[string]string{"k": "two"})
		w1.awaitFile("etc/token", "two")
		f.awaitRollout(commit)
		w1.wantOnly([]string{"two"})
	})
	writes = slices.DeleteFunc(writes, func(write string) bool { return !strings.HasPrefix(write, "nodeconfigs/") })
	if want := []string{"nodeconfigs/w1", "nodeconfigs/w1/status", "nodeconfigs/w1/status"}; !slices.Equal(writes, want) {
		t.Errorf("the writes are %q, want the turn, the claim and the report", writes)
	}
}

// lendAsTheRelease puts the oldest value that a node has been given where the first release had it: in a
// plain Secret that every agent may read.
func (f *fleet) lendAsTheRelease(node, value string) {
	config := get[v1alpha1.NodeConfig](f, node)
	name := path.Base(config.Spec.Values.Items[len(config.Spec.Values.Items)-1].Copy)
	f.patch(f.insider, config, `{"spec":{"values":null}}`)
	f.kubectl("", "-n", namespace, "delete", "secret", name+"-key")
	f.must(f.admin.Create(f.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Type: "nodeseal.io/value", StringData: map[string]string{"value": value},
	}))
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "nodeseal-agent-values"}}
	f.patch(f.admin, role, `{"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["get"],"resourceNames":[%q]}]}`, name)
}

func TestAnUpgradeTakesThePlainCopiesAwayAndGivesNoTurn(t *testing.T) {
	const value = "etcd-Bv27hwKd9"
	f := newFleet(t)
	f.addHosts("cp1", "w1")
	cp1, w1 := f.hosts["cp1"], f.hosts["w1"]
	f.secretFile("etcd", "nodeseal.io/applygroup=control-plane", value)
	f.motd("one")
	f.rollOut()
	f.motd("two")
	commit := f.rollOut()
	f.controller.Kill()
	f.lendAsTheRelease("cp1", value)
	f.eventually("the worker can read the plain copy", func() bool { return slices.Contains(w1.readable(), value) })

	mark := f.turns.mark()
	f.controller = f.startController()
	w1.wantOnly(nil, value)
	cp1.wantOnly([]string{value})
	f.awaitRollout(commit)
	f.wantNoMoreTurns(mark)

	// A control-plane node without the role label is told of the edit, and can still go back.
	cp1.write("etc/kubernetes/manifests/kube-apiserver.yaml", "kind: Pod\n")
	f.eventually("cp1 has the manifest", func() bool { return get[v1alpha1.NodeConfig](f, "cp1").Status.ControlPlane })
	f.kubectl("", "label", "node", "cp1", "node-role.kubernetes.io/control-plane-")
	f.await(rolledOut, "Frozen", "kubectl label node cp1")
	f.lever("rollback")
	f.awaitMOTD("one", "cp1", "w1")
	cp1.awaitFile("etc/etcd", value)
}

func TestANodeThatSoaksThroughAnUpgradeCanGoBackToItsOldValue(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1", "w2")
	f.item("dns", "checks: [{name: local-dns, command: 'true', timeout: 1m}]")
	f.secretFile("token", "", "one")
	f.motd("one")
	f.rollOut()
	f.regroup("workers", "soak: 1h")
	old := get[v1alpha1.NodeConfig](f, "w1").Spec
	f.item("token", "files: [{path: /etc/token, content: public}]")
	f.motd("two")
	f.push()
	canary := f.wantMOTDOnSome("two", 1, "w1", "w2")[0]

	f.controller.Kill()
	f.lendAsTheRelease(canary, "one")
	f.controller = f.startController()
	f.agents[canary].Change(func(h *agenttest.Host) { h.FailingCheck = &v1alpha1.FailingCheck{Name: "local-dns", TimedOut: true} })
	f.awaitMOTD("one", canary)
	if entry, _ := get[v1alpha1.NodeConfig](f, canary).Spec.Values.Find(old.Values.Items[0].Copy); len(entry.Key) == 0 {
		t.Errorf("%s is sent back with no key to its value", canary)
	}
}
