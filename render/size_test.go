package render_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"sort"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render"
)

func TestWhatIsTooLargeForEveryNodeIsRefusedAndForSomeIsAWarning(t *testing.T) {
	large := func(name string, spec ...string) string {
		return object("NodeConfigItem", name, append(spec, "files: [{path: /"+name+", from: {file: half}}]")...)
	}
	repo := func(a, b string) files {
		return files{"a.yaml": a, "b.yaml": b, "half": strings.Repeat("x", 530_000)}
	}
	refused(t, repo(large("a"), large("b")).fs(), ".", render.Options{}, "a.yaml:1", "every node", "NodeConfigItem/a, NodeConfigItem/b", "1 MiB")

	override := object("NodeConfigItem", "c", "selector: pool=small", "priority: 200", "files: [{path: /a, content: x}]")
	for name, c := range map[string]struct {
		repo    files
		warning string
	}{
		"one has a selector":        {repo(large("a"), large("b", "selector: pool=gpu")), "a node with pool=gpu would get 1060000 bytes"},
		"they are for two pools":    {repo(large("a", "selector: pool=db"), large("b", "selector: pool=gpu")), ""},
		"one replaces the other":    {repo(large("a"), strings.Replace(large("b", "priority: 200"), "/b", "/a", 1)), ""},
		"a pool makes do with less": {repo(large("a"), large("b")).with("c.yaml", override), ""},
	} {
		got := strings.Join(accepted(t, c.repo, ".", render.Options{}).Warnings, "\n")
		if !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
			t.Errorf("%s: the warnings are %q, want %q", name, got, c.warning)
		}
	}
}

// TestEtcdAgreesOnWhatIsTooLarge finds the largest object that a render accepts, in several forms. A real etcd
// must refuse that one too, so that nothing which it stores is refused, and must store one that is a little smaller.
func TestEtcdAgreesOnWhatIsTooLarge(t *testing.T) {
	crds, err := config.CRDs()
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{CRDs: crds})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Stop()
	api := cluster.Clientset.Discovery().RESTClient()
	store := func(obj v1alpha1.Object) error {
		obj.SetLabels(map[string]string{v1alpha1.SourceLabel: "f"})
		obj.SetAnnotations(map[string]string{v1alpha1.CommitAnnotation: "1234567", "nodeseal.io/metadata-digest": "0123456789abcdef"})
		body, err := json.Marshal(obj)
		if err != nil {
			t.Fatal(err)
		}
		const path = "/apis/nodeseal.io/v1alpha1/nodeconfigitems/a"
		defer api.Delete().AbsPath(path).Do(t.Context())
		return api.Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", "nodeseal-sync").Body(body).Do(t.Context()).Error()
	}

	var entries, keys string
	for i := range 100 {
		entries += fmt.Sprintf(", {path: /etc/%d.conf, mode: '0600', content: x}", i)
		keys += fmt.Sprintf("net.ipv4.conf.eth%d.forwarding: '1', ", i)
	}
	for name, c := range map[string]struct{ first, entries, spec string }{
		"plain text":       {first: strings.Repeat("x", 900_000)},
		"escaped text":     {first: strings.Repeat("<\n", 100_000)},
		"bytes, as base64": {first: strings.Repeat("\xff", 700_000)},
		"many fields":      {strings.Repeat("x", 900_000), entries, "sysctl: {param: {" + keys + "}}"},
	} {
		manifest := item("selector: pool=none", "files: [{path: /a, from: {file: a}}, {path: /b, from: {file: b}}"+c.entries+"]", c.spec)
		repo := func(padding int) files {
			return only(manifest).with("a", c.first).with("b", strings.Repeat("x", padding))
		}
		var builder render.Builder
		tooMuch := sort.Search(1<<20, func(padding int) bool {
			_, err := builder.Build(t.Context(), repo(padding).fs(), ".")
			return errors.Is(err, render.ErrInvalid)
		})
		builder.Close()
		refused(t, repo(tooMuch).fs(), ".", render.Options{}, "a.yaml:1", "NodeConfigItem/a", "etcd's limit of 1.5 MiB")
		if err := store(accepted(t, repo(tooMuch-1), ".", render.Options{}).Objects[0]); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%s: at the render's limit the API server says %v", name, err)
		}
		if err := store(accepted(t, repo(tooMuch-512), ".", render.Options{}).Objects[0]); err != nil {
			t.Errorf("%s: just below the render's limit: %v", name, err)
		}
	}

	// A revision holds its content as base64, which a state's limit leaves room for.
	content := strings.Repeat("x", desired.MaxSize-200)
	fleet, err := desired.Compile(accepted(t, only(item("files: [{path: /a, from: {file: a}}]")).with("a", content), ".", render.Options{}).Objects)
	if err != nil {
		t.Fatal(err)
	}
	node := fleet.For(desired.Node{})
	body, err := json.Marshal(v1alpha1.NodeConfigRevision{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeConfigRevision"},
		ObjectMeta: metav1.ObjectMeta{Name: node.Revision}, Spec: node.State,
	})
	if err := errors.Join(node.Err, err, api.Post().AbsPath("/apis/nodeseal.io/v1alpha1/nodeconfigrevisions").Body(body).Do(t.Context()).Error()); err != nil {
		t.Errorf("the revision of the largest state: %v", err)
	}
}
