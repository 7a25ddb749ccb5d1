package controlplane_test

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func (n node) pod(component string) keyfile.Doc {
	doc, err := keyfile.Pod.Parse([]byte(n.Read(manifests + "/" + component + ".yaml")))
	n.Must(err)
	return doc
}

func TestDeletedSettingsLeaveANodeThatJoinedWithThePatches(t *testing.T) {
	n := newNode(t)
	n.generate(api, "v1.34.0", false)
	plain := n.pod(api)
	s := abac()
	s.ComponentArgs = append(s.ComponentArgs,
		arg("allow-privileged", "false"), arg("secure-port", "6443"), arg("enable-admission-plugins"), arg("profiling", "false"))
	for name, meanwhile := range map[string]func(){
		"at once":       func() {},
		"after a turn":  func() { n.apply(s) },
		"with no state": func() { n.Must(os.RemoveAll(n.At(desired.StateDir))); n.apply(s) },
	} {
		n.Must(os.Remove(n.At(manifest)))
		n.Must(os.RemoveAll(n.At(patches)))
		n.apply(s)
		n.generate(api, "v1.34.0", true)
		meanwhile()
		n.apply(args())
		if got := n.pod(api); !got.Equal(plain) {
			t.Errorf("deleted %s, the manifest differs from kubeadm's own:\n%s", name, cmp.Diff(plain, got))
		}
	}
}

func TestNoFlagOfKubeadmsOwnIsLostForHavingBeenSetToItsValue(t *testing.T) {
	n := newNode(t)
	var s v1alpha1.KubeadmState
	plain := map[string]keyfile.Doc{}
	for _, component := range desired.Components {
		n.generate(component, "v1.34.0", false)
		plain[component] = n.pod(component)
		n.Must(os.Remove(n.At(manifests + "/" + component + ".yaml")))
		for name, words := range plain[component].Table(keyfile.PodFlags) {
			_, value, _ := strings.Cut(keyfile.Words(words)[0], "=")
			s.ComponentArgs = append(s.ComponentArgs, v1alpha1.ComponentArgState{Component: component, Name: name, Values: []string{value}})
		}
	}
	n.apply(s)
	for _, component := range desired.Components {
		n.generate(component, "v1.34.0", true)
	}
	n.apply(args())
	for component, want := range plain {
		if got := n.pod(component); !got.Equal(want) {
			t.Errorf("%s:\n%s", component, cmp.Diff(want, got))
		}
	}
}

func TestAJoinedNodeIsNotAppliedWhileItKeepsAVolumeInPlaceOfKubeadms(t *testing.T) {
	n := newNode(t)
	unmet := func(s v1alpha1.KubeadmState) string {
		state := v1alpha1.NodeState{Format: desired.Format, KubeadmState: s}
		result, err := n.Open().Apply(t.Context(), transaction.Request{ID: rand.Text(), State: state, Allow: v1alpha1.Restart})
		if n.Must(err); result.Outcome != transaction.Committed {
			t.Fatalf("%s: %s", result.Outcome, result.Message)
		}
		return strings.Join(result.Unmet, "; ")
	}
	s := v1alpha1.KubeadmState{ComponentVolumes: []v1alpha1.ComponentVolumeState{{Component: api, Name: "ca-certs", HostPath: "/srv", MountPath: "/etc/ssl/certs"}}}
	unmet(s)
	n.generate(api, "v1.34.0", true)
	if got := unmet(s); got != "" {
		t.Errorf("while it is wanted: %s", got)
	}
	for range 2 {
		if got := unmet(args()); !strings.Contains(got, "kube-apiserver volume ca-certs is still in "+manifest) {
			t.Errorf("once it is deleted: %q", got)
		}
	}
	n.generate(api, "v1.34.0", false)
	if got := unmet(args()); got != "" {
		t.Errorf("once kubeadm has written the manifest anew: %s", got)
	}
}
