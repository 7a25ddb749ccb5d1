package render_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/examples"
	"github.com/nodeseal/nodeseal/render"
)

// files is a repository, as text by path.
type files map[string]string

func (f files) fs() fstest.MapFS {
	repo := fstest.MapFS{}
	for name, text := range f {
		repo[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return repo
}

// object returns a manifest whose spec starts on line 5, a line for each argument.
func object(kind, name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: nodeseal.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n", kind, name, strings.Join(spec, "\n  "))
}

func item(spec ...string) string { return object("NodeConfigItem", "a", spec...) }

func only(manifest string) files { return files{"a.yaml": manifest} }

// kustomized returns a repository of a.yaml and a kustomization, whose own lines start at 2.
func kustomized(manifest string, lines ...string) files {
	return files{"a.yaml": manifest, "kustomization.yaml": "resources: [a.yaml]\n" + strings.Join(lines, "\n") + "\n"}
}

func (f files) with(name, text string) files {
	f[name] = text
	return f
}

func merged(manifest, patch string) files {
	return kustomized(manifest, "patches: [{path: p.yaml}]").with("p.yaml", patch)
}

func jsonPatched(manifest string, operations ...string) files {
	return kustomized(manifest, "patches: [{path: p.yaml, target: {name: a}}]").with("p.yaml", strings.Join(operations, "\n"))
}

func indented(text string) string { return "      " + strings.ReplaceAll(text, "\n", "\n      ") }

func build(t *testing.T, repo fs.FS, dir string) *render.Result {
	t.Helper()
	result, err := render.Build(t.Context(), repo, dir, render.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// checkField compares a top-level field of the only object with YAML.
func checkField(t *testing.T, result *render.Result, field, wantYAML string) {
	t.Helper()
	if len(result.Objects) != 1 {
		t.Fatalf("got %d objects, want 1", len(result.Objects))
	}
	data, err := json.Marshal(result.Objects[0])
	if err != nil {
		t.Fatal(err)
	}
	var got map[string]json.RawMessage
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	sorted, err := yaml.YAMLToJSON(got[field])
	if err != nil {
		t.Fatal(err)
	}
	want, err := yaml.YAMLToJSON([]byte(wantYAML))
	if err != nil {
		t.Fatal(err)
	}
	if string(sorted) != string(want) {
		t.Errorf("%s:\n got %s\nwant %s", field, sorted, want)
	}
}

const (
	twoFiles   = "files: [{path: /a, content: a}, {path: /b, content: b}]"
	twoMirrors = "runtimecfg: {registries: [{name: r.io, host: 'http://one'}, {name: r.io, host: 'http://two'}, {name: s.io, host: 'http://one'}]}"
)

func TestSpecs(t *testing.T) {
	const (
		typed     = "files: [{path: /a, content: 1.10, mode: 0640, owner: 0}]"
		asTyped   = `files: [{path: /a, content: "1.10", mode: "0640", owner: "0"}]`
		toReplace = "files: [{path: /a, content: x, mode: '0600'}]"
	)
	for _, c := range []struct {
		name string
		repo files
		want string
	}{
		{"a patch adds a file", merged(item(twoFiles), item("files: [{path: /c, content: c}]")),
			"files: [{path: /c, content: c}, {path: /a, content: a}, {path: /b, content: b}]"},
		{"a patch changes one field of a file", merged(item(twoFiles), item("files: [{path: /a, owner: bin}]")),
			"files: [{path: /a, content: a, owner: bin}, {path: /b, content: b}]"},
		{"a patch deletes a file", merged(item(twoFiles), item("files: [{path: /a, $patch: delete}]")), "files: [{path: /b, content: b}]"},
		{"a patch deletes one field of a file", merged(item(twoFiles), item("files: [{path: /a, content: null, type: directory}]")),
			"files: [{path: /a, type: directory}, {path: /b, content: b}]"},
		{"a patch replaces the list", merged(item(twoFiles), item("files: [{$patch: replace}, {path: /c, content: c}]")), "files: [{path: /c, content: c}]"},
		{"a patch replaces a list that is not there", merged(item("priority: 0"), item("files: [{$patch: replace}, {path: /c, content: c}]")), "files: [{path: /c, content: c}]"},
		{"a patch clears the list", merged(item(twoFiles), item("files: null")), "{}"},
		{"a patch deletes from a list that is not there", merged(item("priority: 1"), item("files: [{path: /a, $patch: delete}]")), "priority: 1"},
		{"a patch deletes a key of a map that is not there", merged(item("priority: 1"), item("sysctl: {param: {a.b: null, a.c: 1}}")),
			`{priority: 1, sysctl: {param: {a.c: "1"}}}`},
		{"a patch replaces a map", merged(item("sysctl: {param: {a.b: 1}}"), item("sysctl: {param: {$patch: replace, a.c: 2}}")), `sysctl: {param: {a.c: "2"}}`},
		{"a list in a list merges", merged(item("systemdunits: [{name: u, dropins: [{name: a, content: a}]}]"), item("systemdunits: [{name: u, dropins: [{name: b, content: b}]}]")),
			"systemdunits: [{name: u, dropins: [{name: b, content: b}, {name: a, content: a}]}]"},
		{"a list with no key is replaced", merged(item("files: [{path: /a, content: a, onchange: {restart: [x]}}]"), item("files: [{path: /a, onchange: {restart: [z]}}]")),
			"files: [{path: /a, content: a, onchange: {restart: [z]}}]"},

		{"a new mirror goes first", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, host: 'http://near'}]}")),
			strings.Replace(twoMirrors, "[", "[{name: r.io, host: 'http://near'}, ", 1)},
		{"a mirror is changed by both keys", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, host: 'http://one', license: x}]}")),
			strings.Replace(twoMirrors, "one'", "one', license: x", 1)},
		{"a mirror is deleted by both keys", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, host: 'http://one', $patch: delete}]}")),
			strings.Replace(twoMirrors, "{name: r.io, host: 'http://one'}, ", "", 1)},
		{"a mirror that is not first is changed in its place", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, host: 'http://two', license: x}]}")),
			strings.Replace(twoMirrors, "two'", "two', license: x", 1)},
		{"mirrors take the order of a patch that replaces them", merged(item(twoMirrors), item("runtimecfg: {registries: [{$patch: replace}, {name: r.io, host: 'http://two'}, {name: r.io, host: 'http://one'}]}")),
			"runtimecfg: {registries: [{name: r.io, host: 'http://two'}, {name: r.io, host: 'http://one'}]}"},

		{"scalars in a resource", only(item(typed)), asTyped},
		{"scalars in a patch file", merged(item(toReplace), item(typed)), asTyped},
		{"scalars in an inline patch", kustomized(item(toReplace), "patches:", "  - patch: |", indented(item(typed))), asTyped},
		{"scalars in a patch with a target", kustomized(item(toReplace), "patches: [{target: {kind: NodeConfigItem}, patch: 'spec: {"+typed+"}'}]"), asTyped},
		{"scalars in patchesStrategicMerge", kustomized(item(toReplace), "patchesStrategicMerge: [p.yaml]").with("p.yaml", item(typed)), asTyped},
		{"scalars in an inline patchesStrategicMerge", kustomized(item(toReplace), "patchesStrategicMerge:", "  - |", indented(item(typed))), asTyped},
		{"scalars in a JSON patch", jsonPatched(item(toReplace),
			"- {op: replace, path: /spec/files/0, value: {path: /a, content: 1.10, owner: 0}}", "- {op: add, path: /spec/files/0/mode, value: 0640}"), asTyped},
		{"scalars in patchesJson6902", kustomized(item(toReplace), "patchesJson6902: [{target: {name: a}, patch: '[{op: add, path: /spec, value: {"+typed+"}}]'}]"), asTyped},
		{"scalars in a replacement", kustomized(item("files: [{path: /a, content: '1.10', owner: '0'}]"),
			"replacements: [{sourceValue: 0640, targets: [{select: {name: a}, fieldPaths: ['spec.files.[path=/a].mode'], options: {create: true}}]}]"), asTyped},
		{"sysctls and label values", only(item("nodeconfigselector: {gpu: true, spot: no}", "sysctl: {param: {vm.max_map_count: 262144, kernel.shmmax: 18446744073692774399}}")),
			`{nodeconfigselector: {gpu: "true", spot: "no"}, sysctl: {param: {vm.max_map_count: "262144", kernel.shmmax: "18446744073692774399"}}}`},
		{"soak: 0", only(object("ApplyGroup", "a", "soak: 0", "canary: 0")), `{soak: "0", canary: 0}`},
		{"a count over a percentage", merged(object("ApplyGroup", "a", `maxUnavailable: "10%"`), object("ApplyGroup", "a", "maxUnavailable: 2")), "maxUnavailable: 2"},
		{"a percentage over a count", merged(object("ApplyGroup", "a", "maxUnavailable: 2"), object("ApplyGroup", "a", "maxUnavailable: 10%")), "maxUnavailable: 10%"},
		{"a JSON patch keeps large integers", jsonPatched(object("KubeletConfig", "a", "kubeletConfig: {podPidsLimit: 9007199254740993}"), "- {op: add, path: /spec/priority, value: 1}"),
			"{priority: 1, kubeletConfig: {podPidsLimit: 9007199254740993}}"},
		{"the kubelet's own types and header", only(object("KubeletConfig", "a", "kubeletConfig:", "  apiVersion: kubelet.config.k8s.io/v1beta1", "  kind: KubeletConfiguration",
			"  systemReserved: {cpu: 1}", "  reservedSystemCPUs: 0", "  serializeImagePulls: no", "  memoryThrottlingFactor: 0.9", "  logging: {flushFrequency: 0, verbosity: 2}")),
			`kubeletConfig: {systemReserved: {cpu: "1"}, reservedSystemCPUs: "0", serializeImagePulls: false, memoryThrottlingFactor: 0.9, logging: {flushFrequency: 0, verbosity: 2}}`},

		{"no spec", only("{apiVersion: nodeseal.io/v1alpha1, kind: ApplyGroup, metadata: {name: a}}"), "{}"},
		{"a block whose entries are commented out", only(item("files:", "# - path: /a")), "{}"},
		{"anchors and merge keys", only(item("files: [&f {path: /a, content: a}, {<<: *f, path: /b}]")), "files: [{path: /a, content: a}, {path: /b, content: a}]"},
		{"a local ConfigMap feeds a replacement", files{
			"a.yaml": object("KubeletConfig", "a", "kubeletConfig: {maxPods: 1}"),
			"v.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: v, annotations: {config.kubernetes.io/local-config: 'true'}}, data: {pods: '250'}}",
			"r.yaml": "- {source: {name: v, fieldPath: data.pods}, targets: [{select: {name: a}, fieldPaths: [spec.kubeletConfig.maxPods]}]}",

			"kustomization.yaml": "{resources: [a.yaml, v.yaml], namePrefix: x-, replacements: [{path: r.yaml}]}",
		}, "kubeletConfig: {maxPods: 250}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			checkField(t, build(t, c.repo.fs(), "."), "spec", c.want)
		})
	}
}

func TestMetadataIsOnlyNameLabelsAndAnnotations(t *testing.T) {
	exported := `{apiVersion: nodeseal.io/v1alpha1, kind: ApplyGroup, status: {nodes: 3},
  metadata: {name: a, namespace: old, uid: u, creationTimestamp: null, labels: {v: 1.10}, annotations: {nodeseal.io/paused: true}}}`
	result := build(t, kustomized(exported, "namespace: ns", "nameSuffix: -01", "commonLabels: {gpu: true}").fs(), ".")
	checkField(t, result, "metadata", `{name: a-01, labels: {v: "1.10", gpu: "true"}, annotations: {nodeseal.io/paused: "true"}}`)
	checkField(t, result, "status", "null")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := build(t, examples.Fleet, "clusters/prod").Objects
	for name, save := range map[string]func(string) string{
		"a byte order mark": func(s string) string { return "\ufeff" + s },
		"CRLF":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"a trailing ---":    func(s string) string { return s + "---\n" },
		"empty documents":   func(s string) string { return "---\n---\n# nothing\n---\n" + s + "...\n---\n\n---" },
	} {
		repo := files{}
		err := fs.WalkDir(examples.Fleet, ".", func(path string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() {
				return err
			}
			data, err := fs.ReadFile(examples.Fleet, path)
			repo[path] = save(string(data))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, build(t, repo.fs(), "clusters/prod").Objects); diff != "" {
			t.Errorf("with %s (-clean +got):\n%s", name, diff)
		}
	}
}

func TestContentIsByteForByte(t *testing.T) {
	for _, c := range []struct {
		content  string
		encoding v1alpha1.Encoding
	}{
		{"${X} $$ $(id) {{ x }} <&>\n", ""},
		{"", ""},
		{"\n\n  lead\ttab \r\n---\nkey: *a # b\n\n\n", ""},
		{"yes", ""},
		{"\x00\x1b é 日本 \u2028 🙂", ""},
		{"\ufeffmark \x7f \u0085", v1alpha1.Base64},
		{"\xff\xfe\x00", v1alpha1.Base64},
	} {
		spec := []string{"files:", "- {path: /from, from: {file: ./files/data}}"}
		if strings.ToValidUTF8(c.content, "") == c.content {
			spec = append(spec, fmt.Sprintf("- {path: /inline, content: %q}", c.content))
		}
		repo := kustomized(item(spec...), "labels: [{pairs: {k: v}}]", "patches:",
			"- {target: {name: a}, patch: 'spec: {priority: 1}'}", "- {target: {name: a}, patch: '[{op: remove, path: /spec/priority}]'}")
		want := c.content
		if c.encoding != "" {
			want = base64.StdEncoding.EncodeToString([]byte(want))
		}
		got := build(t, repo.with("files/data", c.content).fs(), ".").Objects[0].(*v1alpha1.NodeConfigItem).Spec.Files
		for i := range len(spec) - 1 {
			if f := got[i]; *f.Content != want || f.Encoding != c.encoding || f.From != nil {
				t.Errorf("%s has %q as %q, want %q as %q", f.Path, *f.Content, f.Encoding, want, c.encoding)
			}
		}
	}
}

func names(result *render.Result) string {
	var all []string
	for _, o := range result.Objects {
		all = append(all, o.GetObjectKind().GroupVersionKind().Kind+"/"+o.GetName())
	}
	return strings.Join(all, " ")
}

func TestFolderWithNoKustomization(t *testing.T) {
	repo := files{
		"top/z.yaml":                 item() + "---\n" + object("ApplyGroup", "z"),
		"top/deep/er/b.YML":          object("NodeConfigItem", "b"),
		"top/own/kustomization.yaml": "resources: [c.yaml]\nnamePrefix: own-",
		"top/own/c.yaml":             object("NodeConfigItem", "c"),
		"top/own/unlisted.yaml":      "not: read",
		"top/.github/ci.yaml":        "not: read",
		"top/README.md":              "not: read",
		"top/foo@.service":           "[Unit]",
	}
	if got, want := names(build(t, repo.fs(), "./top/")), "ApplyGroup/z NodeConfigItem/a NodeConfigItem/b NodeConfigItem/own-c"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatHasNoEffectIsAWarning(t *testing.T) {
	repo := files{
		"a.yaml":     item(),
		"empty.yaml": "# later\n",
		"local.yaml": "{apiVersion: nodeseal.io/v1alpha1, kind: ApplyGroup, metadata: {name: l, annotations: {config.kubernetes.io/local-config: true}}}",
		"kustomization.yaml": `resources: [a.yaml, empty.yaml, local.yaml]
patches:
  - {target: {name: b.*}, patch: 'spec: {priority: 1}'}
  - {target: {labelSelector: x=y}, patch: '[{op: remove, path: /spec}]'}
replacements:
  - {sourceValue: x, targets: [{select: {kind: KubeletConfig}}]}
`}
	want := []string{
		"empty.yaml: the file is empty; bring back what it lost, or take it out of the overlay",
		"kustomization.yaml:3: the patch's target matches no object",
		"kustomization.yaml:4: the patch's target matches no object",
		"kustomization.yaml:6: the replacement's target matches no object",
		"local.yaml:1: ApplyGroup/l is left out, as it has the annotation config.kubernetes.io/local-config",
	}
	if diff := cmp.Diff(want, build(t, repo.fs(), ".").Warnings); diff != "" {
		t.Error(diff)
	}
}
