package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	apiServerManifest = "etc/kubernetes/manifests/kube-apiserver.yaml"
	encryptionFile    = "etc/keys/encryption.yaml"
	firstKey          = "Zmlyc3Qta2V5LWZpcnN0LWtleS1maXJzdC1rZXktISE="
	secondKey         = "c2Vjb25kLWtleS1zZWNvbmQta2V5LXNlY29uZC1rZXk="
)

func (f *fleet) addAPIServers(names ...string) {
	for _, name := range names {
		f.addHost(name).write(apiServerManifest, "metadata:\n  name: kube-apiserver\nspec:\n  containers:\n  - name: kube-apiserver\n    command: [kube-apiserver]\n")
	}
	f.awaitReports(names...)
}

func (f *fleet) putKeys(keys ...string) {
	var entries []string
	for _, key := range keys {
		entries = append(entries, "{name: "+map[string]string{firstKey: "one", secondKey: "two"}[key]+", secret: "+key+"}")
	}
	f.putSecret("keys", map[string]string{"config": "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n" +
		"resources: [{resources: [secrets], providers: [{aescbc: {keys: [" + strings.Join(entries, ", ") + "]}}, {identity: {}}]}]"})
}

func (f *fleet) encrypt(selector string) {
	f.item("encryption", selector+"files: [{path: /"+encryptionFile+", from: {secret: {name: keys, key: config}}}], controlplane: {apiserver: {"+
		"args: [{name: encryption-provider-config, value: /"+encryptionFile+"}], volumes: [{name: keys, hostpath: /etc/keys}]}}")
}

const controlPlaneOnly = "selector: node-role.kubernetes.io/control-plane, "

func (h *host) hasKey(key string) bool {
	return containsAll(h.read(apiServerManifest), "--encryption-provider-config=/"+encryptionFile, "mountPath: /etc/keys") && strings.Contains(h.read(encryptionFile), key)
}

func (f *fleet) awaitKeptKey(key string, names ...string) {
	f.Helper()
	for _, name := range names {
		f.eventually(name+" keeps the key and says so", func() bool {
			status := get[v1alpha1.NodeConfig](f, name).Status
			return f.hosts[name].hasKey(key) && says(status.Conditions, v1alpha1.ConfigAppliedCondition, v1alpha1.AppliedReason, "kept the encryption key")
		})
	}
}

func TestAfterARevertEveryAPIServerHasTheKeyThatOneHasUsed(t *testing.T) {
	f := newFleet(t)
	f.addAPIServers("cp1", "cp2")
	f.addHosts("w1")
	f.group("control-plane", "canary: 1, soak: 1h")
	f.item("token", only("w1")+"files: [{path: /etc/token, content: public}]") // for explain
	base := f.rollOut()
	f.putKeys(firstKey)
	f.encrypt(controlPlaneOnly)
	f.push()
	f.eventually("the canary tells of its key", func() bool { return get[v1alpha1.NodeConfig](f, "cp1").Status.Encryption != nil })
	shown := f.onShow(base, "nodeseal")
	if f.hosts["cp2"].hasKey(firstKey) {
		t.Fatal("cp2 did not wait for the canary")
	}

	f.awaitRollout(f.revert())
	f.must(f.admin.Delete(f.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "keys"}}))
	f.awaitKeptKey(firstKey, "cp1", "cp2")

	// The key outlasts its Secret, the controller and the node that first had it.
	f.hosts["cp1"].agent.Kill()
	f.must(f.admin.Delete(f.Context(), &corev1.Node{ObjectMeta: named("cp1")}))
	f.restartController()
	f.addAPIServers("cp3")
	f.awaitKeptKey(firstKey, "cp3")

	// A worker gets nothing by claiming a manifest.
	f.addAPIServers("w2")
	f.eventually("w2 claims it", func() bool { return get[v1alpha1.NodeConfig](f, "w2").Status.ControlPlane })
	f.idle()
	for _, name := range []string{"w1", "w2"} {
		if spec := get[v1alpha1.NodeConfig](f, name).Spec; len(spec.EncryptionKeys) > 0 || f.hosts[name].read(encryptionFile) != "" {
			t.Errorf("%s is given the key: %+v", name, spec)
		}
	}
	if shown += f.onShow(base, "nodeseal"); strings.Contains(shown, firstKey) {
		t.Error("the key is on show")
	}
}

func TestARollbackPassesOnTheKeyOfANodeThatIsDead(t *testing.T) {
	f := newFleet(t)
	f.addAPIServers("cp1", "cp2")
	f.group("control-plane", "canary: 1, soak: 1h")
	f.rollOut()
	f.putKeys(firstKey)
	f.encrypt(controlPlaneOnly)
	f.push()
	f.eventually("the canary tells of its key", func() bool { return get[v1alpha1.NodeConfig](f, "cp1").Status.Encryption != nil })
	f.hosts["cp1"].die()
	f.lever("rollback")
	f.awaitKeptKey(firstKey, "cp2")
}

func TestAKeyOutlastsItsSecretsOldValueAndARestore(t *testing.T) {
	f := newFleet(t)
	f.addAPIServers("cp1")
	cp1 := f.hosts["cp1"]
	f.putKeys(firstKey)
	f.encrypt(controlPlaneOnly)
	f.rollOut()
	f.putKeys(secondKey, firstKey)
	f.eventually("the second key comes", func() bool { return cp1.hasKey(secondKey) })
	f.putKeys(firstKey)
	f.awaitKeptKey(secondKey, "cp1")
	f.addAPIServers("cp2")
	f.awaitKeptKey(secondKey, "cp2")

	f.patchSource(`{"leave":"Restore"}`)
	for _, name := range []string{"cp1", "cp2"} {
		f.eventually(name+" is left, and says what stays", func() bool {
			return says(get[v1alpha1.NodeConfig](f, name).Status.Conditions, v1alpha1.ConfigAppliedCondition, v1alpha1.LeftReason, "encryption keys")
		})
		if h := f.hosts[name]; !h.hasKey(firstKey) || !h.hasKey(secondKey) {
			t.Errorf("%s has lost a key", name)
		}
	}
}
