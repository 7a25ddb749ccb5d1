package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodeseal/nodeseal/internal/cli/plan"
)

// A repository is text by path.
type repository map[string]string

func (r repository) fs() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range r {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: nodeseal.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func item(name, spec string) string { return object("NodeConfigItem", name, spec) }

// planOf plans the one overlay of a repository, given as its one file before and after.
func planOf(t *testing.T, before, after string, nodes ...plan.Node) *plan.Plan {
	t.Helper()
	known := plan.Nodes{List: nodes}
	if len(nodes) > 0 {
		known.From = "nodes.json"
	}
	p, err := plan.Make(t.Context(), plan.Request{
		Head: repository{"prod/a.yaml": after}.fs(), Bases: []plan.Commit{{Name: "abc", Files: repository{"prod/a.yaml": before}.fs()}},
		Nodes: func([]string) (map[string]plan.Nodes, error) { return map[string]plan.Nodes{"prod": known}, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestWhatAPlanSays(t *testing.T) {
	const reboots = "files: [{path: /a, content: a, onchange: {reboot: true}}]"
	nodes := []plan.Node{
		{Name: "a", Labels: map[string]string{"pool": "gpu", "zone": "1"}}, {Name: "b", Labels: map[string]string{"pool": "gpu"}}, {Name: "c"},
	}
	nothing, observe := item("none", ""), object("ApplyGroup", "workers", "mode: Observe")
	static := object("KubeletConfig", "policy", "kubeletConfig: {cpuManagerPolicy: none}") +
		object("KubeletConfig", "static", "priority: 1, selector: pool=gpu, kubeletConfig: {cpuManagerPolicy: static}")
	reserve := func(cpu string) string {
		return object("KubeletConfig", "reserve", "selector: zone=1, kubeletConfig: {kubeReserved: {cpu: "+cpu+"}}")
	}
	conflict := item("x", "selector: pool=gpu, files: [{path: /a, content: x}]") + item("y", "selector: zone=1, files: [{path: /a, content: y}]")
	for _, c := range []struct {
		name, before, after string
		nodes               []plan.Node
		want                []string
	}{
		{"a renamed object", item("a", reboots), item("b", reboots), nodes, []string{"Plan: no node changes.\n"}},
		{"a new group", nothing, nothing + object("ApplyGroup", "gpu", "selector: pool=gpu"), nodes, []string{
			"Plan: no node changes; 1 changed ApplyGroup.", "+selector: pool=gpu", "2 nodes move from workers to gpu: a, b",
		}},
		{"windows", nothing, item("a", reboots) + object("ApplyGroup", "workers", `maxUnavailable: 2, windows: [{cron: "0 22 * * *", duration: 6h}]`), nodes, []string{
			"3 nodes reboot; it takes at least 2m", `3 nodes in 2 waves (1 canary, then up to 2 at a time), 2m of soak; drains wait for "0 22 * * *" UTC for 6h`,
		}},
		{"observed nodes", observe, observe + item("a", reboots), nodes, []string{"Plan: no node changes; 3 nodes report a difference."}},
		{"the end of observing", observe + item("a", reboots), item("a", reboots), nodes, []string{"3 nodes reboot"}},
		{"a selector with a slip", nothing, item("a", "selector: pool=gpus, "+reboots), nodes, []string{"the selector of NodeConfigItem/a matches no node"}},
		{"one that no node can meet", nothing, item("a", "selector: 'pool=a,pool=b', "+reboots), nil, []string{"the selector of NodeConfigItem/a matches no node"}},
		{"nodes that a selector now leaves out", item("a", reboots), item("a", "selector: pool!=gpu, "+reboots), nil, []string{
			"Nodes in workers (pool=gpu): drain and reboot", "file /a is removed",
		}},
		{"nodes that meet two selectors", static + reserve("1m"), static + reserve("2m"), nil, []string{
			"Nodes in workers (zone=1): restart kubelet", "Nodes in workers (pool=gpu,zone=1): drain; restart kubelet",
		}},
		{"a conflict on a node", nothing, conflict, nodes, []string{"1 invalid overlay", "node a: NodeConfigItem/x and NodeConfigItem/y both set file /a"}},
		{"a conflict on no known node", nothing, conflict, nil, []string{"refused if a node has these labels (pool=gpu,zone=1)"}},
		{"the fix of a conflict", conflict, item("a", reboots), nodes, []string{"the base abc is invalid, so every setting is shown as new", "3 nodes reboot"}},
		{"unsigned input", nothing, item("a", "packages: [{name: jq}], files: [{path: /a, from: {secret: {name: s, key: k}}}]"), nodes, []string{
			"file /a takes unsigned input: the Secret s", "package jq takes unsigned input", "some of it cannot be undone",
		}},
		{"a line break at the end", item("a", "files: [{path: /a, content: a}]"), item("a", `files: [{path: /a, content: "a\n"}]`), nodes, []string{"No newline at end of file"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			text := planOf(t, c.before, c.after, c.nodes...).Text(false)
			for _, want := range c.want {
				if !strings.Contains(text, want) {
					t.Errorf("no %q in:\n%s", want, text)
				}
			}
		})
	}
}

func TestAChangeOfTheSignersIsNoEmptyPlan(t *testing.T) {
	before := repository{"prod/a.yaml": item("a", ""), ".nodeseal/keys/same": "1", ".nodeseal/keys/swapped": "2", ".nodeseal/keys/gone": "3"}
	after := repository{"prod/a.yaml": item("a", ""), ".nodeseal/keys/same": "1", ".nodeseal/keys/swapped": "4", ".nodeseal/keys/new": "5"}
	p, err := plan.Make(t.Context(), plan.Request{
		Head: after.fs(), Bases: []plan.Commit{{Files: before.fs()}},
		Nodes: func([]string) (map[string]plan.Nodes, error) { return map[string]plan.Nodes{}, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Plan: no node changes; 3 changed signing keys.", "keys/swapped changes", "keys/gone is removed", "keys/new is added"} {
		if text := p.Text(false); !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestPrivateContentNeverShows(t *testing.T) {
	fleet := func(secret, mode string) string {
		return strings.ReplaceAll(item("a", `files: [{path: /changed, mode: "0600", content: ?}, {path: /opened, mode: "`+mode+`", content: ?},
			{path: /`+mode+`, mode: "0640", content: ?}, {path: /proxy, content: "proxy=http://alice:?@proxy.example"}],
			runtimecfg: {registries: [{name: r.example, host: "https://m.example", license: ?}]}`)+
			object("ContainerdConfig", "b", "registry: {configs: {s.example: {header: {X-Token: ['?']}}}}"), "?", secret)
	}
	p := planOf(t, fleet("hunter1", "0600"), fleet("hunter2", "0644"))
	data, _ := json.Marshal(p)
	for _, report := range []string{p.Text(true), p.Markdown(), string(data)} {
		if strings.Contains(report, "hunter") || !strings.Contains(report, "private content changes") || !strings.Contains(report, "s.example") {
			t.Error(report)
		}
	}
}

func TestOverlaysAreFound(t *testing.T) {
	a := item("a", "")
	repo := repository{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": a, "base/unlisted/a.yaml": a,
		"parts/gpu/kustomization.yaml": "{kind: Component, resources: [a.yaml]}", "parts/gpu/a.yaml": a,
		"shared/a.yaml": a, "patches/a.yaml": a,
		"envs/eu/prod/kustomization.yml":      "{resources: [../../../shared/a.yaml], patches: [{path: ../../../patches/a.yaml}]}",
		"clusters/staging/kustomization.yaml": "resources: [../../base]",
		"clusters/prod/kustomization.yaml":    "resources: [../staging]",
		"clusters/plain/one/a.yaml":           a, "clusters/plain/two/a.yaml": a,
		"edge/a.yaml": a, "edge/more/a.yaml": a,
		"slip/kustomization.yaml": "resources: [",
		"apps/kustomization.yaml": "resources: [web.yaml, 'https://example.com/x.yaml']", "apps/web.yaml": "{apiVersion: apps/v1, kind: Deployment}",
		"install/source.yaml": "{apiVersion: nodeseal.io/v1alpha1, kind: GitSource}", ".github/a.yaml": a,
	}
	var found []string
	_, _ = plan.Make(t.Context(), plan.Request{
		Head: repo.fs(), Bases: []plan.Commit{{Files: repository{"gone/a.yaml": a}.fs()}},
		Nodes: func(overlays []string) (map[string]plan.Nodes, error) {
			found = overlays
			return nil, fmt.Errorf("enough")
		},
	})
	if want := []string{"clusters/plain", "clusters/prod", "clusters/staging", "edge", "envs/eu/prod", "gone", "slip"}; !slices.Equal(found, want) {
		t.Errorf("found %q, want %q", found, want)
	}
}

func TestNodesAreReadAsPeopleSaveThem(t *testing.T) {
	const list = `{"kind": "List", "items": [{"metadata": {"name": "b"}}, {"kind": "Node", "metadata": {"name": "a", "labels": {"x": "true"}}, "status": {}}]}`
	const want = "[{a map[x:true]} {b map[]}]"
	for text, want := range map[string]string{
		list:            want,
		"\ufeff" + list: want,
		"\xff\xfe" + strings.Join(strings.Split(list, ""), "\x00") + "\x00":                               want,
		`{"metadata": {"name": "b"}} {"metadata": {"name": "a", "labels": {"x": "true"}}}`:                want,
		"kind: Node\r\nmetadata: {name: a, labels: {x: true}}\r\n---\r\n---\r\n{metadata: {name: b}}\r\n": want,
		strings.Replace(list, `"status": {}`, "\"status\": {\"note\": \"caf\xe9\"}", 1):                   want,
		list + list:                     `it lists the node "a" twice`,
		"":                              "it lists no node",
		list[:40]:                       "not the output of",
		"NAME   STATUS\nnode-1 Ready\n": "not the output of",
		`{"items": [{"kind": "Pod", "metadata": {"name": "a"}}]}`: "only Nodes belong there",
	} {
		if nodes, err := plan.ReadNodes([]byte(text)); !strings.Contains(fmt.Sprint(nodes, err), want) {
			t.Errorf("%q gives %v, %v; want %s", text, nodes, err, want)
		}
	}
}
