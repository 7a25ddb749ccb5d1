package desired

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// parse reads objects written as "short-name name spec".
func parse(t *testing.T, texts ...string) []v1alpha1.Object {
	t.Helper()
	var objects []v1alpha1.Object
	for _, text := range texts {
		parts := strings.SplitN(text, " ", 3)
		obj := map[string]v1alpha1.Object{
			"nci": &v1alpha1.NodeConfigItem{}, "kct": &v1alpha1.KubeletConfig{},
			"cct": &v1alpha1.ContainerdConfig{}, "ag": &v1alpha1.ApplyGroup{},
		}[parts[0]]
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: %s}, spec: %s}", parts[1], parts[2]), obj); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, obj)
	}
	return objects
}

func compile(t *testing.T, texts ...string) *Fleet {
	t.Helper()
	fleet, err := Compile(parse(t, texts...))
	if err != nil {
		t.Fatal(err)
	}
	return fleet
}

func desired(t *testing.T, texts ...string) *Desired {
	t.Helper()
	d := compile(t, texts...).For(Node{})
	if d.Err != nil {
		t.Fatal(d.Err)
	}
	return d
}

func TestHigherPriorityWinsPerSetting(t *testing.T) {
	got := desired(t,
		`nci base {sysctl: {param: {vm.a: "1", vm.b: "1"}}, runtimecfg: {pauseimage: "old:1"}, systemdunits: [{name: x, active: true, enabled: true}]}`,
		`nci over {priority: 5, sysctl: {param: {vm/b: "2"}}, systemdunits: [{name: x.service, active: false}]}`,
		`cct pause {priority: 1, main: {sandboxImage: "new:1"}}`,
		`kct one {kubeletConfig: {kind: KubeletConfiguration, evictionHard: {memory.available: 1Gi, nodefs.available: 5%}, logging: {}}}`,
		`kct two {priority: 1, kubeletConfig: {evictionHard: {memory.available: 2Gi}}}`,
	).State
	no, yes := false, true
	want := v1alpha1.NodeState{
		Format:     1,
		Sysctl:     map[string]string{"vm.a": "1", "vm.b": "2"},
		Containerd: []v1alpha1.KeyState{{Path: SandboxImageKey, Value: `"new:1"`}},
		Kubelet: []v1alpha1.KeyState{
			{Path: []string{"evictionHard", "memory.available"}, Value: `"2Gi"`},
			{Path: []string{"evictionHard", "nodefs.available"}, Value: `"5%"`},
		},
		Units: []v1alpha1.UnitState{{Name: "x.service", Active: &no, Enabled: &yes}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("state (-want +got):\n%s", diff)
	}
}

func TestTwoValuesAtOnePriorityNameBothObjects(t *testing.T) {
	for name, objects := range map[string][]string{
		"one path":          {`nci a {files: [{path: /x, content: "1"}]}`, `nci b {files: [{path: //x, content: "2"}]}`},
		"across kinds":      {`nci a {files: [{path: /x, content: "1"}]}`, `kct b {files: [{path: /x, content: "2"}]}`},
		"pause image":       {`nci a {runtimecfg: {pauseimage: p}}`, `cct b {main: {sandboxImage: q}}`},
		"a unit's file":     {`nci a {files: [{path: /etc/systemd/system/x.service, content: "1"}]}`, `nci b {systemdunits: [{name: x, content: "2"}]}`},
		"hosts.toml":        {`nci a {files: [{path: /etc/containerd/certs.d/r.io/hosts.toml, content: ""}]}`, `cct b {registry: {configs: {r.io: {}}}}`},
		"moved hosts.toml":  {`nci a {files: [{path: /hosts.d/r.io/hosts.toml, content: ""}]}`, `cct b {registry: {configPath: /hosts.d, configs: {r.io: {}}}}`},
		"whole config.toml": {`nci a {files: [{path: /etc/containerd/config.toml, content: ""}]}`, `cct b {main: {root: /r}}`},
		"time zone":         {`nci a {files: [{path: /etc/localtime, type: symlink, target: /x}]}`, `nci b {ntp: {timezone: UTC}}`},
		"its name":          {`nci a {files: [{path: /etc/timezone, content: x}]}`, `nci b {ntp: {timezone: UTC}}`},
		"beneath a winner":  {`nci a {sysctl: {param: {vm.x: "1"}}}`, `nci b {sysctl: {param: {vm.x: "2"}}}`, `nci c {priority: 1, sysctl: {param: {vm.x: "3"}}}`},
	} {
		fleet := compile(t, objects...)
		for _, err := range []error{fleet.For(Node{}).Err, fleet.CertainConflict()} {
			if !errors.As(err, new(*ConflictError)) || !strings.Contains(err.Error(), "/a") || !strings.Contains(err.Error(), "/b") {
				t.Errorf("%s: got %v, want a conflict that names a and b", name, err)
			}
		}
	}
}

func TestOnlyOverlappingSelectorsConflict(t *testing.T) {
	a := `nci a {selector: pool=gpu, sysctl: {param: {vm.x: "1"}}}`
	fleet := compile(t, a, `nci b {nodeconfigselector: {zone: east}, sysctl: {param: {vm.x: "2"}}}`)
	if err := fleet.CertainConflict(); err != nil {
		t.Errorf("selectors that may never meet: %v", err)
	}
	if err := fleet.For(Node{Labels: map[string]string{"pool": "gpu"}}).Err; err != nil {
		t.Errorf("a node that one selects: %v", err)
	}
	if fleet.For(Node{Labels: map[string]string{"pool": "gpu", "zone": "east"}}).Err == nil {
		t.Error("a node that both select has no conflict")
	}
	if compile(t, a, `nci b {nodeconfigselector: {a: b, pool: gpu}, sysctl: {param: {vm.x: "2"}}}`).CertainConflict() == nil {
		t.Error("a selector that implies the other has no certain conflict")
	}
}

func TestWholeFilesAndTheirKeysRankByPriority(t *testing.T) {
	keys := `cct keys {priority: 1, main: {root: /r}, registry: {configs: {r.io: {}}}}`
	files := `files: [{path: /etc/containerd/config.toml, content: ""}, {path: /etc/containerd/certs.d/r.io/hosts.toml, content: ""}]}`
	if s := desired(t, keys, `nci f {priority: 2, `+files).State; len(s.Files) != 2 || len(s.Containerd)+len(s.Registries) != 0 {
		t.Errorf("files above keys: %+v", s)
	}
	s := desired(t, keys, `nci f {`+files).State
	if len(s.Files) != 1 || s.Files[0].Path != ContainerdConfigPath || len(s.Containerd) != 1 || len(s.Registries) != 1 {
		t.Errorf("files beneath keys: %+v", s)
	}
}

func TestATimeZoneAndItsFilesRankByPriority(t *testing.T) {
	zone := `nci zone {priority: 1, ntp: {timezone: UTC}}`
	files := `files: [{path: /etc/localtime, type: symlink, target: /x}, {path: /etc/timezone, content: x}]}`
	if s := desired(t, zone, `nci f {priority: 2, `+files).State; len(s.Files) != 2 || s.Timezone != nil {
		t.Errorf("files above the zone: %+v", s)
	}
	if s := desired(t, zone, `nci f {`+files).State; len(s.Files) != 0 || s.Timezone == nil {
		t.Errorf("files beneath the zone: %+v", s)
	}
	if s := desired(t, zone, `nci f {priority: 1, files: [{path: /etc/timezone, exist: false}]}`).State; len(s.Files) != 1 || s.Timezone == nil {
		t.Errorf("a file that the zone can do without: %+v", s)
	}
}

func TestAModeFromAboveKeepsTheContentBelow(t *testing.T) {
	d := desired(t, `nci a {files: [{path: /x, content: hi, owner: ana}]}`, `nci b {priority: 1, files: [{path: /x, mode: "0600"}]}`)
	want := []v1alpha1.FileState{{Path: "/x", Kind: v1alpha1.FileContent, Content: []byte("hi"), Mode: "0600", Owner: "ana"}}
	if diff := cmp.Diff(want, d.State.Files); diff != "" || len(d.Owners[Setting{"file", "/x"}]) != 2 {
		t.Errorf("owners %v, files (-want +got):\n%s", d.Owners, diff)
	}
}

func TestDigestCoversOnlyWhatTheNodeMustDo(t *testing.T) {
	plain := desired(t, `nci a {files: [{path: /a, content: hi, mode: "0640"}, {path: /b, type: directory}], checks: [{name: c, command: "true"}]}`)
	spelled := desired(t,
		`nci x {priority: 3, files: [{path: /b/, type: directory, exist: true, onchange: {}}], sysctl: {}}`,
		`nci y {files: [{path: /a, type: file, content: aGk=, encoding: base64, mode: "640"}], checks: [{name: c, command: "true", timeout: 0.5m}]}`,
		`kct z {kubeletConfig: {}}`,
	)
	if plain.Revision != spelled.Revision {
		t.Errorf("revisions differ:\n%s", cmp.Diff(plain.State, spelled.State))
	}
	if changed := desired(t, `nci a {files: [{path: /a, content: ho, mode: "0640"}]}`); changed.Revision == plain.Revision {
		t.Error("another state has the same revision")
	} else if got := Changed(plain.State, changed.State); len(got) != 3 || !slices.Contains(got, Setting{"file", "/a"}) {
		t.Errorf("Changed = %v, want /a, /b and the check", got)
	}
}

// A change here would give every node in every cluster a turn when Nodeseal is upgraded.
func TestDigestIsStable(t *testing.T) {
	got := desired(t,
		`nci a {files: [{path: /a, content: "<é>", mode: "600", owner: root, onchange: {restart: [x], reboot: true}}, {path: /l, type: symlink, target: a}],
		  sysctl: {param: {vm.x: "1"}}, systemdunits: [{name: x, enabled: true, dropins: [{name: d, content: t}]}], checks: [{name: c, http: "http://h", timeout: 5s}]}`,
		`kct b {kubeletConfig: {maxPods: 200, clusterDNS: [a, b]}}`,
		`cct c {main: {sandboxImage: p}, registry: {configs: {r.io: {host: m.io, skipVerify: true, auth: {auth: eDp5}}}}}`,
	).Revision
	if want := "f546fb5c6bdeacbec6c1be2670abd65894900be1e18e6f6fa45c0eebc92025aa"; got != want {
		t.Errorf("revision = %s, want %s", got, want)
	}
}

func TestGroupMembership(t *testing.T) {
	fleet := compile(t,
		`ag late {order: 300, selector: pool}`, `ag gpu {order: 200, selector: pool=gpu}`, `ag workers {soak: 5m}`, `ag control-plane {soak: 5m}`,
		`nci only-gpu {selector: nodeseal.io/applygroup=gpu}`,
	)
	for _, c := range []struct {
		node Node
		want string
	}{
		{Node{}, "workers"},
		{Node{Labels: map[string]string{"pool": "gpu"}}, "gpu"},
		{Node{Labels: map[string]string{"pool": "db"}}, "late"},
		{Node{Labels: map[string]string{"pool": "gpu", "node.shturval.tech/applygroup": "workers"}}, "workers"},
		{Node{Labels: map[string]string{"nodeseal.io/applygroup": "gpu"}}, "gpu"},
		{Node{Labels: map[string]string{"nodeseal.io/applygroup": "missing"}}, "workers"},
		{Node{Labels: map[string]string{"node-role.kubernetes.io/master": "", "nodeseal.io/applygroup": "gpu"}}, "control-plane"},
		{Node{Labels: map[string]string{"pool": "gpu"}, ControlPlane: true}, "control-plane"},
	} {
		d := fleet.For(c.node)
		if d.Group != c.want || (len(d.Objects) == 1) != (c.want == "gpu") {
			t.Errorf("%+v: group %s with %v, want %s", c.node, d.Group, d.Objects, c.want)
		}
	}
}

func TestHostsTOMLKeepsOrderAndText(t *testing.T) {
	registry := desired(t, `cct r {registry: {configs: {"10.10.8.7:80": {plainHTTP: true, skipVerify: true, mirrors: [
		{host: z.io, tls: {caFile: '/c"a', certFile: /c, keyFile: /k}, auth: {username: u, password: p}},
		{host: a.io/v2/x, overridePath: true, capabilities: [resolve, pull], header: {x-note: ['a"] \ <b']}}]}}}}`).State.Registries[0]
	type host struct {
		Capabilities []string
		CA           string
		Client       [][]string
		SkipVerify   bool `toml:"skip_verify"`
		OverridePath bool `toml:"override_path"`
		Header       map[string][]string
	}
	var got struct {
		Server string
		Host   map[string]host
	}
	if err := toml.NewDecoder(strings.NewReader(registry.HostsTOML)).DisallowUnknownFields().Decode(&got); err != nil {
		t.Fatalf("%v in:\n%s", err, registry.HostsTOML)
	}
	want := map[string]host{
		"https://z.io":        {CA: `/c"a`, Client: [][]string{{"/c", "/k"}}, Header: map[string][]string{"Authorization": {"Basic dTpw"}}},
		"https://a.io/v2/x":   {Capabilities: []string{"pull", "resolve"}, OverridePath: true, Header: map[string][]string{"X-Note": {`a"] \ <b`}}},
		"http://10.10.8.7:80": {},
	}
	if diff := cmp.Diff(want, got.Host); diff != "" {
		t.Errorf("hosts (-want +got):\n%s", diff)
	}
	if got.Server != "http://10.10.8.7:80" || !registry.Private || strings.Index(registry.HostsTOML, "z.io") > strings.Index(registry.HostsTOML, "a.io") {
		t.Errorf("want a plain server, a private file and z.io first: %+v", registry)
	}
}

func TestValidateNamesTheField(t *testing.T) {
	var bomb bytes.Buffer
	w := gzip.NewWriter(&bomb)
	if _, err := w.Write(make([]byte, 8*MaxSize)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	for object, want := range map[string]string{
		`nci a {selector: "a in b"}`:                                                                                             "spec.selector",
		`nci a {files: [{path: /a, content: "!", encoding: base64}]}`:                                                            "spec.files[0].content",
		`nci a {files: [{path: /a, content: x}, {path: /./a, content: z}]}`:                                                      "spec.files[1]",
		`nci a {files: [{path: /var/lib/nodeseal/hold, content: x}]}`:                                                            "spec.files[0].path",
		`nci a {files: [{path: /a, from: {file: b}}]}`:                                                                           "spec.files[0].from",
		`cct a {main: {configPath: /a}, registry: {configPath: /b}}`:                                                             "spec.registry.configPath",
		`cct a {registry: {configs: {r: {header: {"a b": [c]}}}}}`:                                                               "spec.registry.configs[r].header",
		`cct a {registry: {configs: {r: {host: m, mirrors: [{host: m}]}}}}`:                                                      "spec.registry.configs[r]",
		`ag a {windows: [{cron: "61 * * * *", duration: 1h}]}`:                                                                   "spec.windows[0].cron",
		`ag a {windows: [{cron: "0 0 30 2 *", duration: 1h}]}`:                                                                   "spec.windows[0].cron",
		`ag a {windows: [{cron: "0 * * * *", duration: 1h, timeZone: Oz}]}`:                                                      "spec.windows[0].timeZone",
		`nci a {files: [{path: /a, encoding: gzip+base64, content: "` + base64.StdEncoding.EncodeToString(bomb.Bytes()) + `"}]}`: "spec.files[0].content",
	} {
		if errs := Validate(parse(t, object)[0]); len(errs) != 1 || errs[0].Field != want {
			t.Errorf("%.80s: got %v, want one error at %s", object, errs, want)
		}
	}
}

func TestStateIsLimitedToOneMebibyte(t *testing.T) {
	half := func(name string, size int) string {
		return fmt.Sprintf(`nci %s {files: [{path: /%[1]s, content: %s}]}`, name, strings.Repeat("x", size))
	}
	desired(t, half("a", MaxSize/2), half("b", MaxSize/2-200))
	if err := compile(t, half("a", MaxSize/2), half("b", MaxSize/2)).For(Node{}).Err; !errors.Is(err, errTooLarge) {
		t.Errorf("got %v, want the limit", err)
	}
}
