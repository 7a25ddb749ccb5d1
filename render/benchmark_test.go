package render_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/nodeseal/nodeseal/render"
)

func writeFleet(b *testing.B, repo files) string {
	root := b.TempDir()
	if err := os.CopyFS(root, repo.fs()); err != nil {
		b.Fatal(err)
	}
	return root
}

func benchmarkBuild(b *testing.B, repo fs.FS) {
	for b.Loop() {
		if _, err := render.Build(b.Context(), repo, "prod", render.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkBuild times a whole render, with its process and its validation, beside kustomize's
// bare build of the same files.
func BenchmarkBuild(b *testing.B) {
	for _, n := range []int{200, 1000, 5000} {
		plain := writeFleet(b, fleet(n))
		b.Run(fmt.Sprint(n, "/plain"), func(b *testing.B) { benchmarkBuild(b, os.DirFS(plain)) })
		b.Run(fmt.Sprint(n, "/each-patched"), func(b *testing.B) {
			overlay := []string{"labels: [{pairs: {cluster: prod}}]", "patches:"}
			for i := range n {
				overlay = append(overlay, fmt.Sprintf("- {target: {name: item-%d}, patch: 'spec: {files: [{path: /etc/prod/%[1]d, content: x}]}'}", i))
			}
			benchmarkBuild(b, os.DirFS(writeFleet(b, fleet(n, overlay...))))
		})
		b.Run(fmt.Sprint(n, "/plain-kustomize"), func(b *testing.B) {
			for b.Loop() {
				if _, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), filepath.Join(plain, "prod")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
