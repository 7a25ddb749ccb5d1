package sandbox

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCluster(t *testing.T) {
	ctx := t.Context()
	c, err := Start(ctx, Options{Audit: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{{
		ObjectMeta: metav1.ObjectMeta{Name: "things.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "things", Kind: "Thing"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}}})
	check(t, err)
	defer c.Stop()
	kubectl := func(kubeconfig string, args ...string) (string, error) {
		out, err := exec.Command(c.Kubectl, append(args, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir())...).CombinedOutput()
		return string(out), err
	}
	if out, err := kubectl(c.Kubeconfig, "get", "--raw", "/apis/example.com/v1/things"); err != nil {
		t.Errorf("the CRD is not served: %s", out)
	}

	node, err := c.CreateNode(ctx, "n1", map[string]string{"pool": "gpu"})
	check(t, err)
	if node.Labels["pool"] != "gpu" || node.Status.Conditions[0].Status != corev1.ConditionTrue || len(node.Spec.Taints) != 0 {
		t.Errorf("node = %v, want it labelled, Ready and untainted", node)
	}

	_, err = c.Clientset.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "agent"}}, metav1.CreateOptions{})
	check(t, err)
	token, err := c.PodToken(ctx, "default", "agent", "n1")
	check(t, err)
	agent, err := c.WriteKubeconfig(token)
	check(t, err)
	if out, _ := kubectl(agent, "auth", "whoami"); !strings.Contains(out, "node-name") || !strings.Contains(out, "[n1]") {
		t.Errorf("the pod's token does not name its node:\n%s", out)
	}
	if out, _ := kubectl(agent, "get", "nodes"); !strings.Contains(out, "Forbidden") {
		t.Errorf("RBAC let an account with no role list nodes:\n%s", out)
	}

	mark, err := c.AuditMark()
	check(t, err)
	node, err = c.Clientset.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	check(t, err)
	_, err = c.Clientset.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	requests, err := c.AuditSince(mark)
	check(t, err)
	userAgent := requests[0].UserAgent
	want := []Request{
		{User: "admin", UserAgent: userAgent, Verb: "update", Resource: "nodes", Subresource: "status", Name: "n1"},
		{User: "admin", UserAgent: userAgent, Verb: "update", Resource: "nodes", Name: "n1", DryRun: true},
	}
	if diff := cmp.Diff(want, requests); diff != "" || userAgent == "" {
		t.Errorf("audit log (-want +got):\n%s", diff)
	}
	if writes := slices.DeleteFunc(requests, func(r Request) bool { return !r.IsWrite() }); len(writes) != 1 {
		t.Errorf("writes = %v, want only the status update", writes)
	}

	c.Stop()
	if _, err := os.Stat(c.dir); err == nil {
		t.Errorf("Stop left %s", c.dir)
	}
}

func TestKubernetesNamesWhatTheAssetsFolderLacks(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	if _, err := Kubernetes(t.Context()); err == nil || !strings.Contains(err.Error(), "has no etcd") {
		t.Errorf("error = %v, want one that names etcd", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
