package objects

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func FuzzPack(f *testing.F) {
	repo := gittest.NewRepo(f)
	for _, end := range []string{"one", "two"} {
		repo.Write("dir/file", strings.Repeat("a line that makes a delta worth while\n", 4)+end)
		repo.Commit(nil, end)
	}
	pack, err := repo.Command("pack-objects", "-q", "--all", "--delta-base-offset", "--stdout").Output()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(pack, []byte("100644 a\x00"+strings.Repeat("x", 20)+"40000 b\x00"+strings.Repeat("y", 20)))
	dir := filepath.Join(f.TempDir(), "packs")
	f.Fuzz(func(t *testing.T, pack, rawTree []byte) {
		if tree, err := parseTree(rawTree); err == nil {
			for _, e := range tree {
				if tree.Find(e.Name) != e {
					t.Fatalf("the name %q has two readings", e.Name)
				}
			}
		}
		packs := NewPacks(dir, 1<<20)
		defer func() { _ = packs.Delete() }()
		if packs.Add(t.Context(), func(w io.Writer) error { _, err := w.Write(pack); return err }) != nil {
			return
		}
		ids, _ := packs.list.HashesWithPrefix(nil)
		for _, id := range ids {
			size, _ := packs.Size(id)
			if _, data, err := packs.ReadAny(id); err == nil && size != int64(len(data)) {
				t.Fatalf("object %s has %d bytes and the size %d", id, len(data), size)
			}
		}
	})
}
