package render_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render"
)

func group(name string, spec ...string) string { return "---\n" + object("ApplyGroup", name, spec...) }

func kubelet(spec ...string) files { return only(object("KubeletConfig", "a", spec...)) }

func apiServerArgs(args string) files {
	return only(item("controlplane: {apiserver: {args: [" + args + "]}}"))
}

func targeting(target string) files {
	return kustomized(item(), "patches: [{target: "+target+", patch: 'spec: {priority: 1}'}]")
}

func replacing(target string) files {
	return kustomized(item("selector: a=b")+"---\n"+object("NodeConfigItem", "b", "selector: a=b"), "commonLabels: {team: x}",
		"replacements: [{sourceValue: c=d, targets: [{fieldPaths: [spec.selector], "+target+"}]}]")
}

func TestSlipsAreRefusedWithTheEditAndTheirNeighboursPass(t *testing.T) {
	const sysctl, sum = "sysctl: {param: {vm.swappiness: 1}}", "0000000000000000000000000000000000000000000000000000000000000000"
	two := item(twoFiles) + "---\n" + object("NodeConfigItem", "b")
	deleting := func(path string) files {
		return kustomized(two, "patches: [{target: {kind: NodeConfigItem}, patch: 'spec: {files: [{path: "+path+", $patch: delete}]}'}]")
	}
	builder := new(render.Builder)
	defer builder.Close()
	for _, c := range []struct {
		name string
		repo files
		// want is empty for what passes.
		want string
	}{
		{"only groups", only(group("workers")), `add a NodeConfigItem with "spec: {}"`},
		{"a base that is commented out", kustomized("# all\n", "components: [c]").with("c/kustomization.yaml", "{kind: Component, resources: [g.yaml]}").with("c/g.yaml", group("workers")), "no objects but ApplyGroups"},
		{"a last base that is taken off its list", files{"kustomization.yaml": "resources: []\ncomponents: [c]", "c/kustomization.yaml": "{kind: Component, resources: [g.yaml]}", "c/g.yaml": group("workers")}, "no objects but ApplyGroups"},
		{"groups and an empty spec", only(item() + group("workers")), ""},
		{"a listed file with nothing in it", files{"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": item(), "b.yaml": "\ufeff\r\n"}, "b.yaml: the file is empty"},
		{"a listed file with a comment", files{"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": item(), "b.yaml": "# later"}, ""},
		{"a plain folder's file with nothing in it", files{"a.yaml": item(), "b.yaml": ""}, "b.yaml: the file is empty"},
		{"admission plugins without NodeRestriction", apiServerArgs("{name: enable-admission-plugins, value: AlwaysPullImages}"), "add NodeRestriction"},
		{"no admission plugins", apiServerArgs("{name: enable-admission-plugins, exist: false}"), "add NodeRestriction"},
		{"admission plugins with NodeRestriction", apiServerArgs("{name: enable-admission-plugins, values: [AlwaysPullImages, 'PodSecurity,NodeRestriction']}"), ""},
		{"NodeRestriction turned off by name", apiServerArgs("{name: enable-admission-plugins, exist: false}, {name: disable-admission-plugins, value: NodeRestriction}"), ""},
		{"an emptied patch", merged(item(), "# all\n"), "p.yaml: the file is empty"},

		{"a CA from a port", only(item("certificates: [{name: a, url: 'ca.example:443'}]")), "openssl s_client -showcerts -connect 'ca.example:443'"},
		{"a CA over http", only(item("certificates: [{name: a, url: 'http://ca.example/a.crt'}]")), "curl -fsSL 'http://ca.example/a.crt'"},
		{"a CA over https", only(item("certificates: [{name: a, url: 'https://ca.example/a.crt'}]")), ""},
		{"a pinned CA", only(item("certificates: [{name: a, url: 'ca.example:443', sha256: '" + sum + "'}]")), ""},
		{"a CA that is removed", only(item("certificates: [{name: a, url: 'ca.example:443', exist: false}]")), ""},

		{"a target's name", targeting("{name: b}"), `kustomization.yaml:2: the patch's target matches no object: there is no b;`},
		{"a name with a dot", targeting("{name: b.example}"), `by a name pattern such as "(b.example)?"`},
		{"a name of another kind", targeting("{kind: KubeletConfig, name: a}"), "there is no KubeletConfig/a"},
		{"a name with its kind", targeting("{name: NodeConfigItem/a}"), "there is no NodeConfigItem/a"},
		{"a list of names", targeting("{name: 'a, b'}"), "there is no a, b"},
		{"a misspelt kind", targeting("{kind: NodeconfigItems}"), "write NodeConfigItem"},
		{"a kind", targeting("{kind: KubeletConfig}"), ""},
		{"a label", targeting("{name: a, labelSelector: x=y}"), ""},
		{"a pattern", targeting("{name: '(b)?'}"), ""},

		{"an entry", merged(item(twoFiles), item("files: [{path: /typo, $patch: delete}]")), "p.yaml:5: the patch deletes an entry that the object does not have: /typo"},
		{"an entry of a missing one", merged(item(), item("systemdunits: [{name: u, dropins: [{name: e, $patch: delete}]}]")), "does not have: e"},
		{"an entry that no target has", deleting("/typo"), "does not have: /typo"},
		{"an entry that one target has", deleting("/a"), ""},
		{"a map", merged(item(), item("sysctl: {$patch: delete}")), "does not have: sysctl"},
		{"a map's key", merged(item(sysctl), item("sysctl: {param: {vm.swapiness: null}}")), "does not have: vm.swapiness"},
		{"a key that is there", merged(item(sysctl), item("sysctl: {param: {vm.swappiness: null}}")), ""},
		{"a field that is not set", merged(item(sysctl), item("files: null")), ""},

		{"a replacement's name", replacing("select: {name: c}"), "there is no c"},
		{"all rejected by name", replacing("select: {kind: NodeConfigItem}, reject: [{name: a}, {name: b}]"), "rejects every object"},
		{"all rejected by label", replacing("select: {name: a}, reject: [{labelSelector: team=x}]"), "rejects every object"},
		{"a misspelt reject", replacing("select: {kind: NodeConfigItem}, reject: [{name: c}]"), "reject matches no object"},
		{"some rejected", replacing("select: {kind: NodeConfigItem}, reject: [{name: a}]"), ""},

		{"a fact in a flag", kubelet("extraArgs: {node-ip: '${hostIp}'}"), "write ${hostIP}"},
		{"a fact in a file", kubelet("files: [{path: /a, content: '${hostname}'}]"), "write ${hostName}"},
		{"a fact in an expression", kubelet("extraArgs: {a: '${EXPR|echo ${providerId}|END}'}"), "write ${providerID}"},
		{"a fact in a variable", kubelet("kubeletService: {variables: {ip: '${HostIP}'}}", "extraArgs: {a: '${ip}'}"), "write ${hostIP}"},
		{"a variable", kubelet("kubeletService: {variables: {nodeIP: a}}", "extraArgs: {a: '${nodeIp}'}"), "write ${nodeIP}"},
		{"capitals, an escape and another name", kubelet(`files: [{path: /a, content: '${HOSTNAME} \$\{hostIp\} ${other} ${hostIP}'}]`), ""},

		{"a group with no selector", only(item() + group("gpu", "selector: ' '")), `"selector: nodeseal.io/applygroup=gpu" for the nodes that have its label, or "selector: kubernetes.io/os"`},
		{"groups with selectors", only(item() + group("a", "selector: kubernetes.io/os") + group("b", "nodeconfigselector: {a: b}")), ""},
		{"both names of a built-in group", kustomized(item("selector: nodeseal.io/applygroup in (p-workers,workers)")+group("workers"), "namePrefix: p-"), ""},
		{"a prefixed built-in name", kustomized(item("selector: nodeseal.io/applygroup in (p-workers)")+group("workers"), "namePrefix: p-"), "write workers"},
		{"the same, with no such object", kustomized(item("nodeconfigselector: {nodeseal.io/applygroup: control-plane-s}"), "nameSuffix: -s"), "write control-plane"},
		{"a name from before the prefix", kustomized(item("selector: nodeseal.io/applygroup=gpu")+group("gpu", "selector: a"), "namePrefix: p-"), "write p-gpu"},
		{"a prefixed control plane with an order", kustomized(item()+group("control-plane", "order: 1"), "namePrefix: p-"), "delete its order"},
		{"a built-in group twice", files{"w.yaml": item() + group("workers"), "b/kustomization.yaml": "resources: [../w.yaml]\nnamePrefix: b-"}, "both the built-in group workers"},
	} {
		result, err := builder.Build(t.Context(), c.repo.fs(), ".")
		if err != nil {
			t.Errorf("%s does not render: %v", c.name, err)
		} else if err = result.Refused(); errors.Is(err, render.ErrInvalid) != (c.want != "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: %v, want %q", c.name, err, c.want)
		}
	}
}

func TestPrefixesAndSuffixesSkipTheBuiltInGroups(t *testing.T) {
	result := build(t, files{
		"base/a.yaml":             item("selector: nodeseal.io/applygroup=workers") + group("control-plane", "order: 0") + group("workers") + group("gpu", "selector: a"),
		"base/kustomization.yaml": "resources: [a.yaml]\nnamePrefix: p-",
		"kustomization.yaml":      "resources: [base]\nnameSuffix: -s\npatches: [{target: {name: workers}, patch: 'spec: {canary: 2}'}]",
	}.fs(), ".")
	var names []string
	for _, object := range result.Objects {
		names = append(names, object.GetName())
	}
	if want := []string{"control-plane", "p-gpu-s", "workers", "p-a-s"}; !slices.Equal(names, want) || result.Refused() != nil {
		t.Errorf("got %v and %v, want %v", names, result.Refused(), want)
	}
}

func TestTheAdvisedCommandPrintsTheFingerprint(t *testing.T) {
	for _, program := range []string{"openssl", "curl", "awk"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	secure := httptest.NewTLSServer(nil)
	defer secure.Close()
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(secure.Certificate().Raw) }))
	defer plain.Close()
	for _, url := range []string{secure.Listener.Addr().String(), plain.URL + "/it's.der?a&b"} {
		cmd := exec.Command("sh", "-c", desired.FingerprintCommand(url))
		cmd.Env = append(cmd.Environ(), "no_proxy=*")
		out, err := cmd.Output()
		if got := strings.ToLower(strings.ReplaceAll(string(out), ":", "")); err != nil || !strings.Contains(got, desired.Fingerprint(secure.Certificate())) {
			t.Errorf("%s prints %q: %v", cmd, out, err)
		}
	}
}

func TestOnlyACommitThatGoesBackPassesARefusal(t *testing.T) {
	// A commit is written as the contents of /a and /b, a group's canary, and how many slips it has.
	commit := func(text string) files {
		parts := strings.Fields(text)
		var entries []string
		for i, content := range parts[:2] {
			if content != "-" {
				entries = append(entries, fmt.Sprintf("{path: /%c, content: %s}", 'a'+i, content))
			}
		}
		objects := group("workers", "canary: "+parts[2])
		if len(entries) > 0 {
			objects = item("files: ["+strings.Join(entries, ", ")+"]") + objects
		}
		slips := strings.Repeat("\n- {target: {name: typo}, patch: 'spec: {}'}", int(parts[3][0]-'0'))
		return kustomized(objects, "patches:"+slips).with("README", text)
	}
	builder := new(render.Builder)
	defer builder.Close()
	for _, c := range []struct {
		name, next string
		// history is the newest first. A commit with "judged" came after the rule.
		history []string
		passes  bool
	}{
		{"a new cluster", "x x 1 1", nil, false},
		{"no change", "x x 1 1", []string{"x x 1 1"}, true},
		{"a new value", "y x 1 1", []string{"x x 1 1", "z x 1 1"}, false},
		{"a group's new value", "x x 2 1", []string{"x x 1 1"}, false},
		{"a revert", "x x 1 1", []string{"y x 1 1", "x x 1 1"}, true},
		{"a revert of an older commit", "x y 2 1", []string{"y y 2 1", "y y 1 1", "y x 1 1", "x x 1 1"}, true},
		{"a revert of an addition", "x - 1 1", []string{"x x 1 1", "x - 1 1"}, true},
		{"a revert and a new value", "x z 1 1", []string{"y x 1 1", "x x 1 1"}, false},
		{"a revert to before the slip, which stays", "x x 1 1", []string{"y x 1 1", "x x 1 0"}, true},
		{"a revert of the mend", "x x 1 1", []string{"y x 1 0", "x x 1 1"}, true},
		{"a slip that gives an old value", "x x 1 1", []string{"y x 1 0", "x x 1 0"}, false},
		{"a second slip like the first", "x x 1 2", []string{"x x 1 1"}, false},
		{"a return to what was refused", "y x 1 1", []string{"x x 1 1", "y x 1 1 judged", "x x 1 1"}, false},
		{"a revert of the first setting", "- - 1 0", []string{"x x 1 0", "- - 1 0"}, true},
		{"a lost base, in a repository that began with groups", "- - 2 0", []string{"x x 2 0", "x x 1 0", "- - 1 0"}, false},
	} {
		next, err := builder.Build(t.Context(), commit(c.next).fs(), ".")
		if err != nil {
			t.Fatal(err)
		}
		var history []render.Past
		for _, text := range c.history {
			history = append(history, render.Past{Files: commit(text).fs(), Judged: strings.HasSuffix(text, "judged")})
		}
		err = builder.Admit(t.Context(), next, ".", slices.Values(history))
		if (err == nil) != c.passes || len(next.Excuses()) == 0 {
			t.Errorf("%s: %v, with the warnings %q", c.name, err, next.Excuses())
		}
	}
}
