package render_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/render"
)

func TestABuilderGivesWhatBuildGives(t *testing.T) {
	var b render.Builder
	defer b.Close()
	good, bad := only(itemHeader+"spec: {files: [{path: /a, content: a}]}"), only(itemHeader+"spec: {files: [{path: a, content: a}]}")
	for i, repo := range []files{good, bad, bad, good} {
		if i == 3 { // a render that is cut short takes the process with it
			cancelled, cancel := context.WithCancel(t.Context())
			cancel()
			_, _ = b.Build(cancelled, repo.fs(), ".")
		}
		want, wantErr := render.Build(t.Context(), repo.fs(), ".", render.Options{})
		got, err := b.Build(t.Context(), repo.fs(), ".")
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || (err != nil) != (i == 1 || i == 2) || err == nil && !cmp.Equal(got.Objects, want.Objects) {
			t.Errorf("render %d gives %v, %v; want %v, %v", i, got, err, want, wantErr)
		}
	}
}

func TestABuilderLetsNoOverlayChangeTheBaseOfTheNext(t *testing.T) {
	var b render.Builder
	defer b.Close()
	repo := files{
		"base/kustomization.yaml":    "resources: [item.yaml]",
		"plain/kustomization.yaml":   "resources: [../base]",
		"patched/kustomization.yaml": "resources: [../base]\nnamePrefix: p-\npatches: [{path: patch.yaml}]",
		"patched/patch.yaml":         itemHeader + "spec: {files: [{path: /a, content: patched}, {path: /b, content: b}]}",
	}
	for _, content := range []string{"one", "two", "one"} {
		repo["base/item.yaml"] = itemHeader + "spec: {files: [{path: /a, content: " + content + "}]}"
		for _, dir := range []string{"patched", "plain", "patched"} {
			want, wantErr := render.Build(t.Context(), repo.fs(), dir, render.Options{})
			got, err := b.Build(t.Context(), repo.fs(), dir)
			if err != nil || wantErr != nil {
				t.Fatal(err, wantErr)
			}
			if diff := cmp.Diff(want.Objects, got.Objects); diff != "" {
				t.Errorf("%s on the base %q: -alone +in a Builder:\n%s", dir, content, diff)
			}
		}
	}
}
