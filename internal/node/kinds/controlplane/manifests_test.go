package controlplane_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const commented = `metadata:
  name: kube-apiserver
spec:
  containers:
  - name: kube-apiserver
    command:
    - kube-apiserver
    # for the network
    - --allow-privileged=true # do not remove
    - "--bind-address"
    - 0.0.0.0
    # while we debug
    - --v=4
    # see the audit
    - --enable_admission_plugins=A
    - --profiling=true
    args:
    # the last word
    - --secure-port=1
    volumeMounts:
    # certificates
    - {name: pki, mountPath: /pki}
  volumes:
  # from the image
  - name: pki
    hostPath:
      path: /pki # shared
`

func TestCommentsAndSpellingsInTheListsStay(t *testing.T) {
	n := node{Host: hosttest.New(t, manifest, commented)}
	s := args(arg("enable-admission-plugins"), arg("new", "1"), arg("secure-port", "2"), arg("v", "2"))
	s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: api, Name: "log", HostPath: "/log", MountPath: "/log"}}
	n.apply(s)
	n.has(manifest, strings.NewReplacer(
		"--v=4", "--v=2", "port=1", "port=2", "    - --enable_admission_plugins=A\n", "",
		"    args:\n", "    - --new=1\n    args:\n",
		"  volumes:\n", "    - mountPath: /log\n      name: log\n  volumes:\n",
	).Replace(commented)+"  - hostPath:\n      path: /log\n    name: log\n")
	n.apply(args())
	n.has(manifest, commented)
}

func TestAManifestIsFoundByItsPodWhateverItsName(t *testing.T) {
	const hidden = manifests + "/.old"
	for _, name := range []string{"/kube-apiserver.manifest", "/api.json"} {
		n := node{Host: hosttest.New(t, manifests+name, byHand, hidden, byHand, manifests+"/README", "no: [pod")}
		n.apply(args(arg("v", "3")))
		if !strings.Contains(n.Read(manifests+name), `"--v=3"`) || n.Read(manifest) != "" {
			t.Errorf("%s has:\n%s", name, n.Read(manifests+name))
		}
		n.apply(args())
		n.has(manifests+name, byHand)
		n.has(hidden, byHand)
	}
	n := node{Host: hosttest.New(t, manifests+"/api.yml", "metadata: {name: api, labels: {component: kube-apiserver}}")}
	if result := n.try(args(arg("v", "3"))); result.Outcome != transaction.Refused || !strings.Contains(result.Message, "api.yml is not as kubeadm") {
		t.Errorf("a pod of another name gives %s: %s", result.Outcome, result.Message)
	}
}
