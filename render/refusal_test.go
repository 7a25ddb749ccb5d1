package render_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/render"
)

// refused checks that a render fails for its content, with a message that holds each of want.
func refused(t *testing.T, repo fs.FS, dir string, o render.Options, want ...string) string {
	t.Helper()
	_, err := render.Build(t.Context(), repo, dir, o)
	if !errors.Is(err, render.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid with %q", err, want)
	}
	for _, text := range want {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("\n got %v\nwant %s", err, text)
		}
	}
	return err.Error()
}

func multiplyingAliases() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

func TestEachRefusalNamesFileLineAndCause(t *testing.T) {
	kubelet := func(settings ...string) string {
		return object("KubeletConfig", "a", "kubeletConfig:", "  "+strings.Join(settings, "\n    "))
	}
	metadata := func(text string) files { return only(strings.Replace(item(), "name: a", text, 1)) }
	for _, c := range []struct {
		name string
		repo files
		want string
	}{
		{"a misspelt field", only(item("files:", "- path: /a", "  contnet: x")), "a.yaml:7: NodeConfigItem/a: spec.files[0].contnet: unknown field; did you mean content?"},
		{"a field in the wrong case", only(item("nodeConfigSelector: {a: b}")), "a.yaml:5: NodeConfigItem/a: spec.nodeConfigSelector: unknown field; did you mean nodeconfigselector?"},
		{"a field outside spec", only(item() + "files: []"), "a.yaml:6: NodeConfigItem/a: files: unknown field"},
		{"a misspelt kubelet field", only(kubelet("maxPods: 1", "logging: {Verbosity: 2}")), "a.yaml:7: KubeletConfig/a: spec.kubeletConfig.logging.Verbosity: unknown field; did you mean verbosity?"},
		{"a kubelet field of the wrong type", only(kubelet("maxPods: many")), "a.yaml:6: KubeletConfig/a: spec.kubeletConfig.maxPods: must be a whole number"},
		{"a kubelet number out of range", only(kubelet("maxPods: 4294967296")), "a.yaml:6: KubeletConfig/a: spec.kubeletConfig.maxPods: "},
		{"a kubelet duration with no unit", only(kubelet("syncFrequency: 30")), "a.yaml:6: KubeletConfig/a: spec.kubeletConfig.syncFrequency: time: missing unit"},
		{"a reservation in GB", only(kubelet("kubeReserved: {cpu: 0.5, memory: 1GB}")), "a.yaml:6: KubeletConfig/a: spec.kubeletConfig.kubeReserved[memory]: must be a quantity"},
		{"a misspelt reservation", only(kubelet("systemReserved: {memroy: 1Gi}")), `systemReserved[memroy]: supported values: "cpu", "memory"`},
		{"a misspelt eviction signal", only(kubelet("evictionHard: {memory.availble: 5%}")), `evictionHard[memory.availble]: supported values: "memory.available"`},
		{"a threshold with its operator", only(kubelet("evictionHard: {nodefs.available: 7.5%, memory.available: <1Gi}")), "evictionHard[memory.available]: must be a quantity such as 500Mi, or a percentage"},
		{"a header with no space after its colon", only(object("ContainerdConfig", "a", "registry: {configs: {r.io: {header: {X-Team:blue}}}}")), "r.io.header: an entry in { } has no value"},
		{"a pattern", only(item("files:", "- path: /a", "  mode: 0999")), "a.yaml:7: NodeConfigItem/a: spec.files[0].mode: must be three or four octal digits"},
		{"an enum", only(item("runtimecfg:", "  cgroupdriver: System")), `a.yaml:6: NodeConfigItem/a: spec.runtimecfg.cgroupdriver: supported values: "systemd", "cgroupfs"`},
		{"a required field", only(object("KubeletConfig", "a", "files:", "- path: /a")), "a.yaml:6: KubeletConfig/a: spec.files[0].content: required value"},
		{"a rule", only(item("files:", "- {path: /a}", "- {path: /b/../c}")), "a.yaml:7: NodeConfigItem/a: spec.files[1].path: a path may not contain .."},
		{"a key with dots", only(item("sysctl:", "  param:", "    a.b: 1", `    a.b.c: "x\ny"`)), "a.yaml:8: NodeConfigItem/a: spec.sysctl.param.a.b.c: must be one line"},
		{"a priority out of range", only(item("priority: 4294967296")), "a.yaml:5: NodeConfigItem/a: spec.priority: "},
		{"a selector's syntax", only(item("priority: 1", "selector: pool in (a")), "a.yaml:6: NodeConfigItem/a: spec.selector: "},
		{"a time zone", only(object("ApplyGroup", "a", "windows:", "- cron: 0 1 * * *", "  duration: 1h", "  timeZone: Europe/Atlantis")), "a.yaml:8: ApplyGroup/a: spec.windows[0].timeZone: "},
		{"a name", metadata("name: Not_A_Name"), "a.yaml:3: NodeConfigItem/Not_A_Name: metadata.name: a lowercase RFC 1123 subdomain"},
		{"no name", metadata("labels: {}"), "a.yaml:1: metadata.name is missing"},
		{"a label", metadata("name: a,\n  labels: {k: not a value}"), "a.yaml:4: NodeConfigItem/a: metadata.labels[k]: a valid label must"},
		{"the controller's label", metadata("name: a, labels: {nodeseal.io/source: other}"), "a.yaml:3: NodeConfigItem/a: metadata.labels[nodeseal.io/source]: keys under nodeseal.io/"},
		{"the controller's annotation", kustomized(item(), "commonAnnotations:", "  team: x", "  nodeseal.io/commit: y"), "kustomization.yaml:4: NodeConfigItem/a: metadata.annotations[nodeseal.io/commit]: keys under"},
		{"a finalizer", metadata("name: a, finalizers: [x]"), "a.yaml:3: NodeConfigItem/a: metadata.finalizers: unknown field"},
		{"a Pod", only("apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {x: 0644}"), "a.yaml:2: Pod/p: kind: Pod is not for a fleet's overlay"},
		{"a GitSource", only(object("GitSource", "a")), "a.yaml:2: GitSource/a: kind: GitSource is not for a fleet's overlay"},
		{"our kind in another group", only(strings.Replace(item(), "nodeseal.io", "example.com", 1)), "a.yaml:1: NodeConfigItem/a: apiVersion: must be nodeseal.io/v1alpha1"},

		{"a selector label with no value", only(item("nodeconfigselector:", "  pool:")), "a.yaml:6: NodeConfigItem/a: spec.nodeconfigselector.pool: has no value"},
		{"a selector that YAML takes for a tag", only(item("selector: !spot")), "a.yaml:5: YAML reads a leading ! as a tag; put the value in quotes"},
		{"a selector whose ! YAML drops", only(item("selector: ! spot")), "a.yaml:5: YAML reads a leading ! as a tag; put the value in quotes"},
		{"a number that would change, where there is no schema", only(object("ContainerdConfig", "a", "main: {runtimes: {r: {options: {version: 1.10}}}}")),
			"a.yaml:5: ContainerdConfig/a: spec.main.runtimes.r.options.version: 1.10 would become 1.1; write that, or put it in quotes"},
		{"content that YAML takes for a map", only(item("files: [{path: /a, content: {a: b}}]")), "spec.files[0].content: must be text; put it in quotes"},
		{"broken YAML", only(item("files: [", "priority: 1: 2")), "not valid YAML"},
		{"a tab", only(item("files:\n\t- path: /a")), "a.yaml:6: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"a no-break space after a key", only(item("priority:\u00a01", "selector: a")), "a.yaml:5: not valid YAML: mapping values are not allowed in this context; the line has a no-break space"},
		{"a no-break space as indentation", only(item("priority: 1\n\u00a0\u00a0selector: a")), "a.yaml:6: the line has a no-break space"},
		{"a Markdown fence", only("```yaml\n" + item() + "```\n"), "a.yaml:1: not valid YAML: found character that cannot start any token; remove the Markdown fence"},
		{"Latin-1", only(item("# caf\xe9 au lait")), "a.yaml:5: not valid YAML: invalid trailing UTF-8 octet; save the file as UTF-8"},
		{"a duplicate key", only(item("priority: 1", "priority: 2")), `a.yaml:6: duplicate key "priority", first on line 5`},
		{"a duplicate key in a patch", merged(item(), item("priority: 1", "priority: 2")), `p.yaml:6: duplicate key "priority"`},
		{"a duplicate key in a kustomization", kustomized(item(), "resources: []"), `kustomization.yaml:2: duplicate key "resources"`},
		{"an anchor inside itself", only("spec: &a {b: *a}"), "a.yaml:1: the alias *a is inside its own anchor"},
		{"an anchor inside itself in an inline patch", kustomized(item(), "patches:", "  - patch: |", indented("kind: x\nspec: &a {b: *a}")), "kustomization.yaml:5: the alias *a"},
		{"aliases that multiply", only(multiplyingAliases()), "aliases multiply this file"},
		{"aliases that multiply in a kustomization", kustomized(item(), multiplyingAliases()), "aliases multiply this file"},
		{"deep nesting", only(item("files: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000))), "a.yaml:5: values are nested more than 100 deep"},

		{"a patch entry with no path", merged(item(twoFiles), item("files:", "- content: c")), "p.yaml:6: NodeConfigItem/a: spec.files[0]: the entry has no path"},
		{"a patch entry with one of two keys", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, $patch: delete}]}")), "p.yaml:5: NodeConfigItem/a: spec.runtimecfg.registries[0]: the entry has no host"},
		{"two patch entries with one path", merged(item(twoFiles), item("files:", "- {path: /c}", "- {path: /c}")), "p.yaml:7: NodeConfigItem/a: spec.files[1]: the entry on line 6 has the same path"},
		{"an entry that replaces", merged(item(twoFiles), item("files: [{path: /a, $patch: replace}]")), "p.yaml:5: NodeConfigItem/a: spec.files[0]: kustomize ignores $patch: replace in an entry"},
		{"a patch that swaps mirrors", merged(item(twoMirrors), item("runtimecfg:", "  registries:", "  - {name: r.io, host: 'http://two'}", "  - {name: r.io, host: 'http://one'}")),
			"p.yaml:8: NodeConfigItem/a: spec.runtimecfg.registries[1]: a merge would not keep this order for r.io"},
		{"a patch that appends a mirror", merged(item(twoMirrors), item("runtimecfg: {registries: [{name: r.io, host: 'http://two'}, {name: r.io, host: 'http://last'}]}")), "would not keep this order"},
		{"[] in a patch", merged(item(twoFiles), item("files: []")), "p.yaml:5: NodeConfigItem/a: spec.files: [] changes nothing"},
		{"a forgotten value in a patch", merged(item(twoFiles), item("files:")), "p.yaml:5: NodeConfigItem/a: spec.files: has no value; write null to delete it"},
		{"a misspelt field deleted by a patch", merged(item(twoFiles), item("file: null")), "p.yaml:5: NodeConfigItem/a: spec.file: unknown field"},
		{"a misspelt directive", merged(item(twoFiles), item("files: [{path: /a, $patch: remove}]")), "spec.files[0].$patch: must be delete, replace or merge"},
		{"a patch listed as a resource", only(item("files: [{path: /a, $patch: delete}]")), "a.yaml:5: NodeConfigItem/a: spec.files[0].$patch: has a meaning only in a merge patch"},
		{"a patch for no object", merged(item(), object("NodeConfigItem", "b", "priority: 1")), "p.yaml:1: the patch is for NodeConfigItem/b"},
		{"a bad value from a patch", merged(item(twoFiles), item("files:", "- path: /b", "  mode: rw")), "p.yaml:7: NodeConfigItem/a: spec.files[0].mode: must be three or four octal digits"},
		{"a bad value beside a patch", merged(item("files:", "- path: /a", "  mode: rw"), item("files: [{path: /b}]")), "a.yaml:7: NodeConfigItem/a: spec.files[1].mode: must be three or four octal digits"},
		{"a rule that a patch breaks", merged(item(twoFiles), item("files:", "- {path: /c}", "- {path: /b, type: directory}")), "p.yaml:7: NodeConfigItem/a: spec.files[1]: only a file has content"},
		{"a bad value from an inline patch", kustomized(item(twoFiles), "patches:", "  - patch: |", indented(item("files:", "- path: /b", "  mode: rw"))), "kustomization.yaml:10: NodeConfigItem/a: spec.files[0].mode"},
		{"a bad value from a JSON patch", jsonPatched(item(twoFiles), "- op: add", "  path: /spec/files/-", "  value:", "    path: /c", "    mode: rw", "- {op: remove, path: /spec/files/0}"), "p.yaml:5: NodeConfigItem/a: spec.files[1].mode"},
		{"a bad value from a replacement", kustomized(item("selector: a"), "replacements:", "- {sourceValue: '$', targets: [{select: {name: a}, fieldPaths: [spec.selector]}]}"), "kustomization.yaml:3: NodeConfigItem/a: spec.selector"},
		{"a bad name from a prefix", kustomized(item(), "namePrefix: Prod_"), "kustomization.yaml:2: NodeConfigItem/Prod_a: metadata.name"},
		{"a JSON patch of a misspelt field", jsonPatched(item(), "- {op: add, path: /spec/priorty, value: 1}"), "p.yaml:1: NodeConfigItem/a: /spec/priorty: unknown field; did you mean priority?"},
		{"a JSON patch that does not apply", jsonPatched(item(twoFiles), "- {op: remove, path: /spec/files/0}", "- {op: remove, path: /spec/files/1}"), "p.yaml:2: NodeConfigItem/a: remove /spec/files/1: "},
		{"a JSON patch that adds a path twice", jsonPatched(item(twoFiles), "- {op: add, path: /spec/files/-, value: {path: /a}}"), "p.yaml:1: NodeConfigItem/a: spec.files[2]: "},
		{"a JSON patch with no target", merged(item(), "- {op: remove, path: /spec}"), "kustomization.yaml:2: a JSON patch needs a target"},

		{"one object twice", files{"a.yaml": item(), "b.yaml": item()}, "b.yaml:1: NodeConfigItem/a is also defined at a.yaml:1"},
		{"one path set differently", files{"a.yaml": item(twoFiles), "b.yaml": object("NodeConfigItem", "b", "selector: x=y", "files: [{path: /a, content: other}]")},
			"a.yaml:1: NodeConfigItem/a and NodeConfigItem/b both set"},
		{"a file and a registry write one hosts.toml", files{
			"a.yaml": item("files: [{path: /etc/containerd/certs.d/r.io/hosts.toml, content: x}]"),
			"b.yaml": object("ContainerdConfig", "b", "registry: {configs: {r.io: {plainHTTP: true}}}"),
		}, "a.yaml:1: NodeConfigItem/a and ContainerdConfig/b both set /etc/containerd/certs.d/r.io/hosts.toml"},

		{"a missing resource", files{"kustomization.yaml": "resources:\n- gone.yaml"}, "kustomization.yaml:2: gone.yaml does not exist"},
		{"a base with no kustomization", files{"kustomization.yaml": "resources: [base]", "base/a.yaml": item()}, "kustomization.yaml:1: base has no kustomization.yaml"},
		{"a base above the root", files{"kustomization.yaml": "resources: [../base]"}, "kustomization.yaml:1: ../base leaves the repository"},
		{"an absolute path", files{"kustomization.yaml": "resources: [/a.yaml]", "a.yaml": item()}, `"/a.yaml" must be a path from the kustomization's folder`},
		{"bases in a loop", files{"kustomization.yaml": "resources: [b]", "b/kustomization.yaml": "resources: [..]"}, "b/kustomization.yaml:1: folders include each other in a loop: . -> b -> ."},
		{"two kustomizations", kustomized(item()).with("kustomization.yml", "resources: []"), "kustomization.yml is a kustomization too"},
		{"a misnamed kustomization", files{"Kustomization.yaml": "resources: [a.yaml]", "a.yaml": item()}, "Kustomization.yaml:1: a kustomization must be named kustomization.yaml"},
		{"a misspelt kustomization field", kustomized(item(), "patchs: []"), "kustomization.yaml:2: patchs: unknown field; did you mean patches?"},
		{"openapi", kustomized(item(), "openapi: {path: s.json}"), "kustomization.yaml:2: s.json does not exist"},
		{"resources that are commented out", files{"kustomization.yaml": "resources:\n# - a.yaml"}, `renders no objects; to take every setting off the nodes, write "resources: []"`},
		{"only the base says that it is empty", files{"kustomization.yaml": "resources: [b]", "b/kustomization.yaml": "resources: []"}, "renders no objects"},
		{"a folder with no manifest", files{"README.md": ""}, "renders no objects"},
		{"a missing from.file", only(item("files:", "- path: /a", "  from: {file: gone}")), "a.yaml:7: NodeConfigItem/a: spec.files[0].from.file: gone does not exist"},
		{"a from.file above the root", only(item("files: [{path: /a, from: {file: x/../../y}}]")), "from.file: must be a path from the root of the repository"},
		{"a from.file in .git", only(item("files: [{path: /a, from: {file: .git/config}}]")).with(".git/config", "token"), ".git/config does not exist"},
		{"a wrong sha256", only(item("files: [{path: /a, from: {file: f, sha256: "+strings.Repeat("0", 64)+"}}]")).with("f", ""), "from.sha256: f has the SHA-256 e3b0c442"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if text := refused(t, c.repo.fs(), ".", render.Options{}, c.want); strings.Contains(text, "\n") {
				t.Errorf("one fault gave several errors: %s", text)
			}
		})
	}
}

func TestProblemsComeTogetherUpToABound(t *testing.T) {
	repo := files{"00.yaml": "a: [", "01.yaml": item("files: [{path: relative}]")}
	for i := 2; i < 30; i++ {
		repo[fmt.Sprintf("%02d.yaml", i)] = object("ApplyGroup", fmt.Sprint("g", i), strings.Repeat("x", 900)+": 1")
	}
	text := refused(t, repo.fs(), ".", render.Options{}, "00.yaml:1: not valid YAML", "01.yaml:5: ", "19.yaml:5: ", "and 10 more")
	if len(text) > 16<<10 {
		t.Errorf("the error has %d bytes", len(text))
	}
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	repo := files{
		"a.yaml":               object("ContainerdConfig", "a", `registry: {configs: {r.io: {auth: {username: u, password: "hunter2\n"}}}}`),
		"b.yaml":               object("ContainerdConfig", "b", `registry: {configs: {r.io: {auth: {password: hunter2}}}}`),
		"c.yaml":               object("ContainerdConfig", "c", `registry: {configs: {r.io: {auth: {password: !hunter2 , username: u}}}}`),
		"d.yaml":               object("ContainerdConfig", "d", `registry: {configs: {r.io: {auth: {password: *hunter2 , username: u}}}}`),
		"k/kustomization.yaml": "resources: ['https://u:hunter2@git.invalid/r']",
	}
	if text := refused(t, repo.fs(), ".", render.Options{}, "a.yaml:5", "b.yaml:5", "c.yaml:5", "d.yaml:5", "k/kustomization.yaml:1"); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func TestSlipsBesideASecretDoNotPrintIt(t *testing.T) {
	auth := func(text string) files {
		return only(object("ContainerdConfig", "a", "registry: {configs: {r.io: {auth: {username: u, "+text+"}}}}"))
	}
	secret := item("files: [{path: /a, content: hunter2}]")
	replaced := func(source, target string) files {
		return kustomized(secret, "replacements: [{source: {name: a, "+source+"}, targets: [{select: {name: a}, fieldPaths: ["+target+"], options: {create: true}}]}]")
	}
	for _, c := range []struct {
		repo files
		want string
	}{
		{auth("password:hunter2"), "r.io.auth: an entry in { } has no value"},
		{auth("password: a,hunter2"), "r.io.auth: an entry in { } has no value"},
		{replaced("fieldPath: spec.files.content", "spec.selector"), "wrong node kind"},
		{replaced("fieldPath: metadata.name", "spec.files.0.content.x"), "wrong node kind"},
		{replaced("fieldPath: spec.files.0.content, options: {delimiter: ':', index: 3}", "spec.selector"), "out of bounds"},
		{kustomized(secret, "labels: [{pairs: {a: b}, fields: [{path: spec/files/content, create: true}]}]"), "wrong node kind"},
	} {
		if text := refused(t, c.repo.fs(), ".", render.Options{}, c.want); strings.Contains(text, "hunter2") {
			t.Error(text)
		}
	}
}

func TestNothingIsFetched(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, item())
	}))
	defer server.Close()
	const remote, unsupported = "a remote address is refused", "not supported"
	for _, c := range [][2]string{
		{"resources: ['URL/a.yaml']", remote},
		{"resources: ['git::URL/r.git//base?ref=main']", remote},
		{"resources: ['ssh://git@HOST/r.git']", remote},
		{"resources: ['git@HOST:r.git']", remote},
		{"bases: ['URL/r.git']", remote},
		{"components: ['URL/r.git']", remote},
		{"patches: [{path: 'URL'}]", remote},
		{"patchesStrategicMerge: ['URL']", remote},
		{"patchesJson6902: [{path: 'URL', target: {name: a}}]", remote},
		{"replacements: [{path: 'URL'}]", remote},
		{"crds: ['URL']", unsupported},
		{"configurations: ['URL']", unsupported},
		{"openapi: {path: 'URL'}", remote},
		{"generators: ['URL']", unsupported},
		{"validators: ['URL']", unsupported},
		{"transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: URL}']", unsupported},
		{"configMapGenerator: [{name: c, files: ['URL']}]", unsupported},
		{"secretGenerator: [{name: s, envs: ['URL']}]", unsupported},
		{"helmCharts: [{name: c, repo: 'URL'}]", unsupported},
		{"Resources: ['URL']", "unknown field"},
	} {
		line := strings.NewReplacer("URL", server.URL, "HOST", server.Listener.Addr().String()).Replace(c[0])
		repo := files{"kustomization.yaml": "resources: [base]", "base/kustomization.yaml": line}
		refused(t, repo.fs(), ".", render.Options{}, "base/kustomization.yaml:1: ", c[1])
	}
	if n := requests.Load(); n > 0 {
		t.Errorf("the server saw %d requests", n)
	}
}
