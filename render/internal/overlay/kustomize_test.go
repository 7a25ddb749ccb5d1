package overlay

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/nodeseal/nodeseal/render/internal/kinds"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// TestBuildEqualsKustomize compares random repositories with kustomize's own build, given the same
// merge schema. Whatever Build accepts, kustomize must accept, with the same objects.
func TestBuildEqualsKustomize(t *testing.T) {
	known, err := kinds.Load()
	if err != nil {
		t.Fatal(err)
	}
	if err := (&builder{Input: Input{Kinds: known}}).loadMergeSchema(); err != nil {
		t.Fatal(err)
	}
	const runs = 150
	compared := 0
	for seed := range uint64(runs) {
		repo := randomRepository(seed)
		out := buildTop(t, known, repo)
		want, err := kustomize(t, repo)
		if len(out.Problems) > 0 {
			first := out.Problems[0].Text
			if err == nil && !strings.Contains(first, "would not keep this order") && !strings.Contains(first, "renders no objects") {
				t.Fatalf("seed %d: kustomize accepts, but: %v\n%s", seed, out.Problems, listing(repo))
			}
			continue
		}
		if err != nil {
			t.Fatalf("seed %d: accepted, but kustomize says: %v\n%s", seed, err, listing(repo))
		}
		var got []map[string]any
		for _, o := range out.Objects {
			got = append(got, plainJSON(t, o.Value))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("seed %d (-kustomize +ours):\n%s\n%s", seed, diff, listing(repo))
		}
		compared++
	}
	if compared < runs/2 {
		t.Errorf("only %d of %d repositories built, so the generator tests little", compared, runs)
	}
}

func buildTop(t *testing.T, known kinds.Set, repo fstest.MapFS) Output {
	files := tree.New(repo, 1<<20)
	return Build(Input{Kinds: known, MaxObjects: 100, Ask: func(req tree.Request) tree.Entry {
		entry, err := files.Answer(req)
		if err != nil {
			t.Fatal(err)
		}
		return entry
	}}, "top")
}

func kustomize(t *testing.T, repo fstest.MapFS) ([]map[string]any, error) {
	memory := filesys.MakeFsInMemory()
	for name, file := range repo {
		if err := memory.WriteFile("/"+name, file.Data); err != nil {
			t.Fatal(err)
		}
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(memory, "/top")
	if err != nil {
		return nil, err
	}
	var objects []map[string]any
	for _, r := range built.Resources() {
		objects = append(objects, plainJSON(t, r))
	}
	return objects, nil
}

// plainJSON returns an object as plain JSON, less the namespace and empty annotations.
func plainJSON(t *testing.T, object any) (fields map[string]any) {
	if err := json.Unmarshal(toJSON(object), &fields); err != nil {
		t.Fatal(err)
	}
	unstructured.RemoveNestedField(fields, "metadata", "namespace")
	if annotations, _, _ := unstructured.NestedMap(fields, "metadata", "annotations"); len(annotations) == 0 {
		unstructured.RemoveNestedField(fields, "metadata", "annotations")
	}
	return fields
}

func toJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func listing(repo fstest.MapFS) string {
	var text strings.Builder
	for name, file := range repo {
		fmt.Fprintf(&text, "-- %s --\n%s\n", name, file.Data)
	}
	return text.String()
}

type (
	fields = map[string]any
	list   = []any
)

// generator writes repositories from few names, so that patches and selectors often meet.
type generator struct {
	*rand.Rand
	repo  fstest.MapFS
	names []string
	// replaces allows "$patch: replace", which kustomize's own build gets wrong where there is nothing to replace.
	replaces bool
}

func randomRepository(seed uint64) fstest.MapFS {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), repo: fstest.MapFS{}}
	g.layer("base", fields{}, nil)
	g.layer("middle", fields{}, list{"../base"})
	g.layer("component", fields{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}, nil)
	g.layer("top", fields{"components": list{"../component"}}, list{"../middle"})
	return g.repo
}

func (g *generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) write(dir string, v any) string {
	name := fmt.Sprintf("f%d.yaml", len(g.repo))
	g.repo[path.Join(dir, name)] = &fstest.MapFile{Data: toJSON(v)}
	return name
}

func (g *generator) layer(dir string, k fields, resources list) {
	for range 1 + g.IntN(2) {
		g.names = append(g.names, fmt.Sprintf("item%d", len(g.names)))
		resources = append(resources, g.write(dir, g.item(g.names[len(g.names)-1], false)))
	}
	k["resources"] = resources
	var patches list
	for range g.IntN(4) {
		patches = append(patches, g.patch(dir))
	}
	k["patches"] = patches
	for _, option := range []struct {
		key   string
		value any
	}{
		{"namePrefix", dir + "-"},
		{"nameSuffix", "-" + dir},
		{"labels", list{fields{"pairs": fields{"tier": g.oneOf("a", "b")}, "includeSelectors": g.IntN(2) == 0}}},
		{"commonAnnotations", fields{"team": dir}},
		{"replacements", list{g.replacement()}},
	} {
		if g.IntN(4) == 0 {
			k[option.key] = option.value
		}
	}
	g.repo[dir+"/kustomization.yaml"] = &fstest.MapFile{Data: toJSON(k)}
}

// entries returns a keyed list, in a random order. In a patch some entries delete.
func (g *generator) entries(patch bool, keys ...fields) list {
	var entries list
	for _, i := range g.Perm(len(keys))[:1+g.IntN(len(keys))] {
		if patch && g.IntN(4) == 0 {
			keys[i]["$patch"] = "delete"
		}
		entries = append(entries, keys[i])
	}
	if patch && g.replaces && g.IntN(4) == 0 {
		entries = slices.Insert(entries, g.IntN(len(entries)+1), any(fields{"$patch": "replace"}))
	}
	return entries
}

func (g *generator) item(name string, patch bool) fields {
	spec := fields{"sysctl": fields{"param": fields{g.oneOf("a", "b"): g.oneOf("1", "2", "yes")}}}
	if patch && g.IntN(4) == 0 {
		spec["sysctl"] = fields{"param": fields{"b": nil}}
	}
	if !patch || g.IntN(2) == 0 {
		spec["priority"] = g.IntN(3)
		spec["files"] = g.entries(patch,
			fields{"path": "/a", "content": g.oneOf("x\n", " y", "")}, fields{"path": "/b", "mode": g.oneOf("0600", "0644")},
			fields{"path": "/c", "onchange": fields{"restart": list{g.oneOf("u", "v")}}})
	}
	if g.IntN(3) == 0 {
		spec["runtimecfg"] = fields{"registries": g.entries(patch,
			fields{"name": "r", "host": "h1"}, fields{"name": "r", "host": "h2", "license": g.oneOf("p", "q")}, fields{"name": "s", "host": "h1"})}
	}
	if g.IntN(3) == 0 {
		spec["systemdunits"] = g.entries(patch,
			fields{"name": "u", "dropins": g.entries(patch, fields{"name": "a", "content": g.oneOf("1", "2")}, fields{"name": "b"})}, fields{"name": "v", "active": true})
	}
	if patch && g.replaces {
		for _, block := range []any{spec, spec["sysctl"], spec["runtimecfg"]} {
			if block != nil && g.IntN(8) == 0 {
				block.(fields)["$patch"] = g.oneOf("replace", "replace", "delete", "merge")
			}
		}
	}
	return fields{
		"apiVersion": "nodeseal.io/v1alpha1", "kind": "NodeConfigItem",
		"metadata": fields{"name": name, "labels": fields{"tier": g.oneOf("a", "b")}}, "spec": spec,
	}
}

func (g *generator) target() fields {
	return []fields{
		{"kind": "NodeConfigItem"},
		{"kind": "ApplyGroup"},
		{"name": g.oneOf(g.names...)},
		{"name": g.oneOf("base-.*", ".*-middle", "item[0-2]", "base-item0")},
		{"group": "nodeseal.io", "labelSelector": g.oneOf("tier=a", "tier!=a")},
		{"annotationSelector": "team in (base,component)"},
	}[g.IntN(6)]
}

func (g *generator) patch(dir string) fields {
	item := g.item(g.oneOf(g.names...), true)
	switch g.IntN(12) {
	case 0, 1, 2, 3:
		return fields{"path": g.write(dir, item)}
	case 4, 5, 6:
		return fields{"patch": string(toJSON(item)), "target": g.target()}
	case 7:
		item["$patch"] = "delete"
		return fields{"patch": string(toJSON(item)), "target": fields{"name": g.oneOf(g.names...)}}
	case 8:
		item["metadata"] = fields{"name": fmt.Sprintf("renamed%d", g.Uint32())}
		return fields{"path": g.write(dir, item), "target": fields{"name": g.oneOf(g.names...)}, "options": fields{"allowNameChange": true}}
	}
	operation := []fields{
		{"op": "add", "path": "/spec/selector", "value": "pool=" + dir},
		{"op": "add", "path": "/spec/files/-", "value": fields{"path": fmt.Sprintf("/%d", g.Uint32())}},
		{"op": "add", "path": "/spec/files/0/owner", "value": dir},
		{"op": "add", "path": "/metadata/annotations/team", "value": "base"},
		{"op": "copy", "from": "/metadata/name", "path": "/metadata/labels/was"},
		{"op": "remove", "path": "/spec/files/0"},
	}[g.IntN(6)]
	return fields{"path": g.write(dir, list{operation}), "target": g.target()}
}

func (g *generator) replacement() fields {
	return fields{
		"source": fields{"name": g.oneOf(g.names...), "fieldPath": g.oneOf("metadata.name", "metadata.labels.tier")},
		"targets": list{fields{
			"select": g.target(), "reject": list{fields{"name": g.oneOf(g.names...)}},
			"fieldPaths": list{g.oneOf("spec.selector", "spec.nodeconfigselector.pool")}, "options": fields{"create": true},
		}},
	}
}
