package render_test

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render"
)

const (
	itemHeader  = "apiVersion: nodeseal.io/v1alpha1\nkind: NodeConfigItem\nmetadata: {name: a}\n"
	openAPIFile = render.SchemaDir + "/openapi.json"
)

// keyedRepository patches each sort of keyed list: plain, nested, and with two keys.
func keyedRepository(t *testing.T) files {
	repo := files{
		"base/kustomization.yaml": "resources: [a.yaml]\ncomponents: [../" + render.SchemaDir + "]\n",
		"base/a.yaml": itemHeader + `spec:
  files: [{path: /a, content: a}, {path: /b, content: b}, {path: /c, content: c}]
  systemdunits: [{name: u, active: true, dropins: [{name: one, content: "1"}]}]
  runtimecfg: {registries: [{name: r.example, host: "https://one.example"}]}`,
		"prod/kustomization.yaml": "resources: [../base]\npatches: [{path: a.yaml}]\n",
		"prod/a.yaml": itemHeader + `spec:
  files: [{path: /a, mode: "0600"}, {path: /b, $patch: delete}, {path: /d, content: d}]
  systemdunits: [{name: u, dropins: [{name: two, content: "2"}]}]
  runtimecfg: {registries: [{name: r.example, host: "https://two.example"}]}`,
	}
	schemas, err := render.SchemaFiles()
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range schemas {
		repo[path.Join(render.SchemaDir, name)] = string(data)
	}
	return repo
}

func plainKustomize(t *testing.T, repo files) (item v1alpha1.NodeConfigItem) {
	openapi.ResetOpenAPI()
	t.Cleanup(openapi.ResetOpenAPI)
	root := t.TempDir()
	if err := os.CopyFS(root, repo.fs()); err != nil {
		t.Fatal(err)
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), filepath.Join(root, "prod"))
	if err == nil {
		err = yaml.Unmarshal([]byte(built.Resources()[0].MustYaml()), &item)
	}
	if err != nil {
		t.Fatal(err)
	}
	return item
}

func TestPlainKustomizeMergesAsWeDoWithTheSchema(t *testing.T) {
	repo := keyedRepository(t)
	result, err := render.Build(t.Context(), repo.fs(), "prod", render.Options{})
	if err != nil || len(result.Warnings) > 0 {
		t.Fatal(result, err)
	}
	ours := result.Objects[0].(*v1alpha1.NodeConfigItem).Spec
	if diff := cmp.Diff(ours, plainKustomize(t, repo).Spec); diff != "" {
		t.Errorf("-ours +kustomize's:\n%s", diff)
	}
	repo["base/kustomization.yaml"] = "resources: [a.yaml]\n"
	if cmp.Equal(ours, plainKustomize(t, repo).Spec) {
		t.Error("kustomize gives the same without the schema, so this test shows nothing")
	}
}

func TestOnlyOurOpenAPIFileMayBeNamed(t *testing.T) {
	repo := keyedRepository(t)
	current := repo[openAPIFile]
	edited := func(edit func(spec map[string]any)) string {
		var doc map[string]any
		if err := json.Unmarshal([]byte(current), &doc); err != nil {
			t.Fatal(err)
		}
		at := doc
		for _, key := range []string{"definitions", "io.nodeseal.v1alpha1.NodeConfigItem", "properties", "spec", "properties"} {
			at = at[key].(map[string]any)
		}
		edit(at)
		data, _ := json.Marshal(doc)
		return string(data)
	}
	for name, c := range map[string]struct{ file, warning, refusal string }{
		"saved on Windows":   {file: "\ufeff" + strings.ReplaceAll(current, "\n", "\r\n")},
		"an earlier version": {file: edited(func(spec map[string]any) { delete(spec, "files") }), warning: "lacks some keyed lists"},
		"another key": {
			file:    edited(func(spec map[string]any) { spec["files"].(map[string]any)["x-kubernetes-patch-merge-key"] = "mode" }),
			refusal: "spec.files in another way",
		},
		"one more list": {file: edited(func(spec map[string]any) { spec["kernelargs"] = spec["files"] }), refusal: "spec.kernelargs in another way"},
		"not JSON":      {file: "{", refusal: "it is another file"},
	} {
		repo[openAPIFile] = c.file
		switch result, err := render.Build(t.Context(), repo.fs(), "prod", render.Options{}); {
		case c.refusal != "":
			if err == nil || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: error %v, want %q", name, err, c.refusal)
			}
		case err != nil:
			t.Errorf("%s: %v", name, err)
		case (len(result.Warnings) > 0) != (c.warning != "") || !strings.Contains(strings.Join(result.Warnings, ""), c.warning):
			t.Errorf("%s: warnings %q, want %q", name, result.Warnings, c.warning)
		}
	}
}

func TestEditorSchemasTakePatchesAndCatchSlips(t *testing.T) {
	repo := keyedRepository(t)
	const kubelet = "apiVersion: nodeseal.io/v1alpha1\nkind: KubeletConfig\nmetadata: {name: a}\n"
	for text, valid := range map[string]bool{
		repo["base/a.yaml"]: true,
		repo["prod/a.yaml"]: true,
		itemHeader + "spec: {sysctl: {param: {vm.max_map_count: 262144, vm.swappiness: null}}, checks: null}": true,
		itemHeader + "spec: {files: [{path: /a, contnet: x}]}":                                                false,
		itemHeader + "spec: {files: [{path: /a, type: pipe}]}":                                                false,
		kubelet + "spec: {kubeletConfig: {maxPods: 200}}":                                                     true,
		kubelet + "spec: {kubeletConfig: {maxpods: 200}}":                                                     false,
		kubelet + "spec: {kubeletConfig: {maxPods: many}}":                                                    false,
	} {
		var doc map[string]any
		var schema spec.Schema
		if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
			t.Fatal(err)
		}
		file := strings.ToLower(doc["kind"].(string)) + ".json"
		if err := json.Unmarshal([]byte(repo[path.Join(render.SchemaDir, file)]), &schema); err != nil {
			t.Fatal(err)
		}
		if err := validate.AgainstSchema(&schema, doc, strfmt.Default); (err == nil) != valid {
			t.Errorf("%s\nerror %v, want valid = %t", text, err, valid)
		}
		if !strings.Contains(repo[render.SchemaDir+"/nodeseal.json"], `"$ref": "`+file+`"`) {
			t.Errorf("nodeseal.json does not refer to %s", file)
		}
	}
}
