//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"
)

const (
	labKey   = "{aescbc: {keys: [{name: one, secret: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=}]}}"
	identity = "{identity: {}}"
)

// encryptionScenario takes the providers for Secrets, more flags and more fields.
func encryptionScenario(providers, args, more string) Files {
	config := "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers: [" + providers + "]\n"
	return nodeScenario(nodeItem(fmt.Sprintf(`
selector: node-role.kubernetes.io/control-plane
files: [{path: /etc/keys/encryption.yaml, content: %q}]
controlplane:
  apiserver:
    args: [{name: encryption-provider-config, value: /etc/keys/encryption.yaml}, %s]
    volumes: [{name: keys, hostpath: /etc/keys, readonly: true}]
%s`, config, args, more)))
}

// expectEncryptedSecret checks that etcd has the Secret encrypted, and that an API server which has no cache of it reads it.
func expectEncryptedSecret(l *Lab, n *Node) {
	l.t.Helper()
	n.Run("grep -rqa k8s:enc:aescbc:v1:one: /var/lib/etcd; ! grep -rqa correct-horse /var/lib/etcd")
	process := strings.Fields(n.Run(apiProcess))[0]
	n.Run("kill -9 " + process)
	n.await("now=$(" + apiProcess + "); [ ${now%% *} != " + process + " ]; curl -skf https://127.0.0.1:6443/readyz")
	if got := l.Kubectl("get", "secret", "precious", "-o", "go-template={{.data.word | base64decode}}"); got != "correct-horse" {
		l.t.Errorf("the Secret reads %q", got)
	}
}

// turnEncryptionOff follows the manual, and checks that nothing is left.
func turnEncryptionOff(l *Lab, n *Node, original string) {
	l.t.Helper()
	l.Kubectl("delete", "secret", "precious")
	l.RollOut("Stop encrypting", encryptionScenario(identity+", "+labKey, "", ""))
	l.RollOut("Drop the key", encryptionScenario(identity+" # "+l.t.Name()+"\n    ", "", "")) // a content that the node has had would count as going back
	l.RollOut("Drop the flag", Files{"scenario.yaml": ""})
	if n.ReadFile(apiManifest) != original || n.Exists("/etc/keys/encryption.yaml") {
		l.t.Errorf("the key is left, or the manifest is\n%s", n.ReadFile(apiManifest))
	}
}

func TestASecretCanBeReadAfterEncryptionIsReverted(t *testing.T) {
	l, n := useControlPlane(t)
	original := n.ReadFile(apiManifest)
	on := l.Commit("Encrypt Secrets", encryptionScenario(labKey+", "+identity, "", ""))
	l.WaitRolledOut(on)
	l.Kubectl("create", "secret", "generic", "precious", "--from-literal=word=correct-horse")

	l.WaitRolledOut(l.Revert(on))
	n.awaitStatus("kept the encryption key one")
	expectEncryptedSecret(l, n)
	turnEncryptionOff(l, n, original)
}

func TestANodesOwnUndoLeavesOnlyAKeyThatItsAPIServerRanWith(t *testing.T) {
	l, n := useControlPlane(t)
	original := n.ReadFile(apiManifest)
	l.Commit("Encrypt, with a slip", encryptionScenario(labKey+", "+identity, "{name: no-such-flag, value: x}", ""))
	awaitRollback(l, "unknown flag: --no-such-flag")
	if n.ReadFile(apiManifest) != original || n.Exists("/etc/keys/encryption.yaml") {
		t.Errorf("a key that no API server ran with is left, or the manifest is\n%s", n.ReadFile(apiManifest))
	}

	// A check runs before the change too. Its text is in etcd, so it must not hold the word whole.
	const writeAndFail = "test -f /etc/keys/encryption.yaml && kubectl --kubeconfig /etc/kubernetes/admin.conf create secret generic precious --from-literal=word=correct-''horse; false"
	l.Commit("Encrypt, with a check that fails", encryptionScenario(labKey+", "+identity, "{name: v, value: '1'}",
		fmt.Sprintf("checks: [{name: writer, command: %q, timeout: 20s}]", writeAndFail)))
	awaitRollback(l, "check writer")
	if process := n.Run(apiProcess); strings.Contains(process, " --v=1") {
		t.Errorf("the rest of the change is not undone: %s", process)
	}
	expectEncryptedSecret(l, n)
	turnEncryptionOff(l, n, original)
}
