package render_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/examples"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/render"
)

// TestTheAPIServerAgrees checks that a real API server stores what a render accepts exactly as it
// was rendered, and refuses what a render refuses by the CRDs.
func TestTheAPIServerAgrees(t *testing.T) {
	crds, err := config.CRDs()
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{CRDs: crds})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Stop()
	// apply returns the spec that was sent, and the one that would be stored.
	apply := func(body []byte) (sent, stored any, err error) {
		var in, out struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     any
		}
		if err := json.Unmarshal(body, &in); err != nil {
			t.Fatal(err)
		}
		body, err = cluster.Clientset.Discovery().RESTClient().Patch(types.ApplyPatchType).
			AbsPath("/apis/nodeseal.io/v1alpha1", strings.ToLower(in.Kind)+"s", in.Metadata.Name).
			Param("fieldManager", "test").Param("dryRun", "All").Body(body).DoRaw(t.Context())
		if err == nil {
			err = json.Unmarshal(body, &out)
		}
		return in.Spec, out.Spec, err
	}

	objects := build(t, examples.Fleet, "clusters/prod").Objects
	for _, r := range "\x00\t\r\x1b\x7f\u0085\u009f\u00a0\u2028\ufeff\ufffd\ufffe\uffff🙂" {
		text := fmt.Sprintf("%+q", "a "+string(r)+" b")
		objects = append(objects, build(t, only(item("files: [{path: /a, content: "+text+"}]")).fs(), ".").Objects...)
		if unit, err := render.Build(t.Context(), only(item("systemdunits: [{name: u, content: "+text+"}]")).fs(), ".", render.Options{}); err == nil {
			objects = append(objects, unit.Objects...)
		} else if !strings.Contains(err.Error(), fmt.Sprintf("a.yaml:5: NodeConfigItem/a: spec.systemdunits[0].content: holds %U", r)) {
			t.Error(err)
		}
	}
	for _, o := range objects {
		body, err := json.Marshal(o)
		if err != nil {
			t.Fatal(err)
		}
		if sent, stored, err := apply(body); err != nil || !cmp.Equal(sent, stored) {
			t.Errorf("%+q is stored as %+q, %v", body, stored, err)
		}
	}

	for _, manifest := range []string{
		item("files: [{path: relative}]"),
		item("files: [{path: /a, type: symlink}]"),
		item("files: [{path: /a}, {path: /a}]"),
		item("sysctl: {param: {a..b: '1'}}"),
		item("checks: [{name: c, command: x, timeout: 11m}]"),
		object("ApplyGroup", "workers", "order: 0"),
		object("ApplyGroup", "a", "maxUnavailable: 0"),
		object("ApplyGroup", strings.Repeat("a", 64), "order: 1"),
		object("ContainerdConfig", "a", "registry: {configs: {'https://r.io': {}}}"),
	} {
		if _, err := render.Build(t.Context(), only(manifest).fs(), ".", render.Options{}); !errors.Is(err, render.ErrInvalid) {
			t.Errorf("got %v for:\n%s", err, manifest)
		}
		body, err := yaml.YAMLToJSON([]byte(manifest))
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := apply(body); err == nil {
			t.Errorf("the API server accepts:\n%s", manifest)
		}
	}
}
