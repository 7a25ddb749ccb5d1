package install

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheManifestsAreWhatKustomizeBuilds(t *testing.T) {
	want, got := map[string]string{}, map[string]string{}
	for _, r := range must(krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../../../config")).Resources() {
		want[r.GetKind()+" "+r.GetNamespace()+" "+r.GetName()] = string(must(yaml.JSONToYAML(must(r.MarshalJSON()))))
	}
	for _, obj := range must(manifests("")) {
		got[obj.GetKind()+" "+obj.GetNamespace()+" "+obj.GetName()] = string(must(yaml.Marshal(obj)))
	}
	// kustomize adds a blank line to a folded block that has indented lines.
	if diff := cmp.Diff(want, got, cmpopts.AcyclicTransformer("words", strings.Fields)); diff != "" || len(got) == 0 {
		t.Errorf("-kustomize +ours:\n%s", diff)
	}
}

func installed() Present {
	return Present{
		Image: "old",
		Source: &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: v1alpha1.GitSourceSpec{
			URL: "https://git.example.com/nodes.git", Path: "./clusters/prod/", SecretRef: &v1alpha1.SecretRef{Name: "auth"}, Leave: v1alpha1.LeaveKeep,
			Verify: v1alpha1.Verification{SecretRef: &v1alpha1.SecretRef{Name: "signers"}, Since: "abc", Threshold: 2},
		}},
		Secrets: map[string]map[string][]byte{
			"auth":    {"username": []byte("ci"), "password": []byte("old")},
			"signers": {"ana.pub": []byte("a"), "stolen.revoked": []byte("s")},
		},
	}
}

func TestAnUpgradeChangesOnlyTheImageAndCallsOffLeaving(t *testing.T) {
	s, want := must(Decide(Wishes{Image: "new"}, installed())), installed().Source
	want.Spec.Leave = ""
	if diff := cmp.Diff(want, s.Source); diff != "" || s.Image != "new" || len(s.secrets) > 0 || !s.OnlyUpgrades() {
		t.Errorf("image %s, secrets %s, source:\n%s", s.Image, s.secrets, diff)
	}
	if s := must(Decide(Wishes{}, installed())); s.Image != "old" {
		t.Errorf("with no image named, it is %q", s.Image)
	}
}

func TestNewSecretsKeepRevocationsAndWhatWasNotNamed(t *testing.T) {
	s := must(Decide(Wishes{Keys: map[string][]byte{"ben.pub": []byte("b")}, Credentials: map[string][]byte{"password": []byte("new")}}, installed()))
	want := map[string]map[string][]byte{
		"auth":    {"username": []byte("ci"), "password": []byte("new")},
		"signers": {"ben.pub": []byte("b"), "stolen.revoked": []byte("s\n")},
	}
	if diff := cmp.Diff(want, s.secrets); diff != "" || s.OnlyUpgrades() {
		t.Errorf("only upgrades: %v; secrets:\n%s", s.OnlyUpgrades(), diff)
	}
}

func TestARevocationOutlivesItsGitSource(t *testing.T) {
	left := Present{Secrets: map[string]map[string][]byte{"fleet-signers": {"stolen.revoked": []byte("s")}}}
	s := must(Decide(Wishes{URL: "https://git.example.com/nodes.git", Keys: map[string][]byte{"ben.pub": []byte("b")}}, left))
	if keys := s.secrets["fleet-signers"]; keys["stolen.revoked"] == nil || keys["ben.pub"] == nil {
		t.Errorf("the signers are %s", keys)
	}
}

func TestAClusterMovesOnlyWhenToldToAndLeavesItsCredentialsBehind(t *testing.T) {
	if _, err := Decide(Wishes{Path: "clusters/prod"}, installed()); err != nil {
		t.Errorf("the same overlay, spelled otherwise: %v", err)
	}
	if _, err := Decide(Wishes{Path: "clusters/staging"}, installed()); err == nil || !strings.Contains(err.Error(), "--replace") {
		t.Errorf("another overlay: %v", err)
	}
	for url, keeps := range map[string]bool{"https://git.example.com/other.git": true, "https://git.example.net/nodes.git": false} {
		if s := must(Decide(Wishes{URL: url, ReplaceLocation: true}, installed())); (s.Source.Spec.SecretRef != nil) != keeps {
			t.Errorf("%s has the credentials %v", url, s.Source.Spec.SecretRef)
		}
	}
}

func TestAnImageThatCannotBePulledEndsTheWait(t *testing.T) {
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "typo"}}}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	if _, err := starting([]corev1.Pod{pod}, "typo"); err == nil || !strings.Contains(err.Error(), "--image") {
		t.Errorf("starting = %v", err)
	}
	if _, err := starting([]corev1.Pod{pod}, "mended"); err != nil {
		t.Errorf("the pod of the last attempt counts: %v", err)
	}
}

func TestAnUpgradeStopsAtAnySourceThatSendsCredentialsInTheClear(t *testing.T) {
	const plain = "http://git.example.com/team/nodes.git"
	for name, spoil := range map[string]func(*Present){
		"Git": func(p *Present) { p.Source.Spec.URL = plain },
		"statuses": func(p *Present) {
			p.Source.Spec.URL = "https://gitea.example.com/team/nodes.git"
			p.Source.Spec.CommitStatus = &v1alpha1.CommitStatus{APIURL: "http://gitea.example.com/api/v1"}
		},
		"another source": func(p *Present) {
			p.Others = append(p.Others, p.Source.DeepCopy())
			p.Others[0].Spec.URL = plain
		},
	} {
		present := installed()
		spoil(&present)
		if _, err := Decide(Wishes{Image: "new"}, present); err == nil || !strings.Contains(err.Error(), "--insecure-http") {
			t.Errorf("%s: %v", name, err)
		}
		s := must(Decide(Wishes{Image: "new", InsecureHTTP: new(true)}, present))
		if !s.Source.Spec.InsecureHTTP || len(s.AlsoInsecure) != len(present.Others) || !s.OnlyUpgrades() {
			t.Errorf("%s, with --insecure-http: %+v", name, s)
		}
	}
}
