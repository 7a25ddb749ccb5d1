package overlay

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/render/internal/kinds"
)

// byKey returns value with each list of entries as a map, where a merge has one obvious meaning.
func byKey(value any) any {
	switch v := value.(type) {
	case fields:
		out := fields{}
		for key, item := range v {
			out[key] = byKey(item)
		}
		return out
	case list:
		out := fields{}
		for _, item := range v {
			entry, ok := item.(fields)
			if !ok {
				return v
			}
			if len(entry) == 1 && entry["$patch"] != nil {
				maps.Copy(out, entry)
			} else {
				out[fmt.Sprint(entry["path"], entry["name"], entry["host"])] = byKey(entry)
			}
		}
		return out
	}
	return value
}

func plainMerge(base, patch any) any {
	given, isMap := patch.(fields)
	if !isMap {
		return patch
	}
	if given["$patch"] == "delete" {
		return nil
	}
	out := fields{}
	if old, ok := base.(fields); ok && given["$patch"] != "replace" {
		maps.Copy(out, old)
	}
	for key, value := range given {
		if out[key] = plainMerge(out[key], value); out[key] == nil || key == "$patch" {
			delete(out, key)
		}
	}
	return out
}

// TestMergeLosesNothing holds kustomize's merge, which has corners where it drops entries or
// ignores a directive, against the plain meaning of a patch.
func TestMergeLosesNothing(t *testing.T) {
	known, err := kinds.Load()
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(2000) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), repo: fstest.MapFS{}, replaces: true}
		base, patch := g.item("a", false), g.item("a", true)
		k := fields{"resources": list{g.write("top", base)}, "patchesStrategicMerge": list{g.write("top", patch)}}
		g.repo["top/kustomization.yaml"] = &fstest.MapFile{Data: toJSON(k)}
		out := buildTop(t, known, g.repo)
		if len(out.Problems) > 0 {
			if !strings.Contains(out.Problems[0].Text, "would not keep this order") {
				t.Fatalf("seed %d: %v\n%s", seed, out.Problems, listing(g.repo))
			}
			continue
		}
		want := plainMerge(byKey(plainJSON(t, base)), byKey(plainJSON(t, patch)))
		if diff := cmp.Diff(want, byKey(plainJSON(t, out.Objects[0].Value))); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s\n%s", seed, diff, listing(g.repo))
		}
	}
}
