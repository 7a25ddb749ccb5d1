package examples_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/examples"
	"github.com/nodeseal/nodeseal/render"
)

func TestEachOverlayRenders(t *testing.T) {
	const rest = "ContainerdConfig/registries KubeletConfig/reservations NodeConfigItem/banner NodeConfigItem/sysctl"
	want := map[string]string{
		"clusters/dev":     "ApplyGroup/workers " + rest,
		"clusters/staging": "ApplyGroup/gpu ContainerdConfig/gpu " + rest,
		"clusters/prod":    "ApplyGroup/gpu ApplyGroup/workers ContainerdConfig/gpu " + rest,
	}
	dirs, err := fs.Glob(examples.Fleet, "clusters/*")
	if err != nil || len(dirs) != len(want) {
		t.Fatalf("overlays = %v, %v", dirs, err)
	}
	for _, dir := range dirs {
		result, err := render.Build(t.Context(), examples.Fleet, dir, render.Options{})
		if err != nil {
			t.Fatalf("%s: %v", dir, err)
		}
		var names []string
		for _, o := range result.Objects {
			names = append(names, fmt.Sprintf("%s/%s", o.GetObjectKind().GroupVersionKind().Kind, o.GetName()))
		}
		if got := strings.Join(names, " "); got != want[dir] || len(result.Warnings) > 0 {
			t.Errorf("%s renders %s with warnings %q, want %s", dir, got, result.Warnings, want[dir])
		}
	}
}

func TestGitSourceNamesAnOverlay(t *testing.T) {
	data, err := fs.ReadFile(examples.Fleet, "gitsource.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var source v1alpha1.GitSource
	if err := yaml.UnmarshalStrict(data, &source); err != nil {
		t.Fatal(err)
	}
	if _, err := fs.Stat(examples.Fleet, string(source.Spec.Path)+"/kustomization.yaml"); err != nil {
		t.Error(err)
	}
}
