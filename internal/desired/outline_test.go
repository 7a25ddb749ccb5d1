package desired

import (
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// The history of changes holds these hashes. With others, no change before an upgrade could be gone back on.
func TestTheHashesOfASettingStayAsTheyAre(t *testing.T) {
	got := Outline(desired(t, `nci a {sysctl: {param: {vm.swappiness: "1"}}}`).State).Entries[0].Change
	if want := (changes.Change{Setting: 0x752d3fc6758b9355, Value: 0x391552c099c101b1}); got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
}

func TestObjectsAssignWhatTheirNodesOutlineHas(t *testing.T) {
	fleet := compile(t,
		`nci a {files: [{path: /a, content: a}, {path: /b, from: {secret: {name: s, key: k}}}], systemdunits: [{name: x, active: true, enabled: true}]}`,
		`nci b {sysctl: {param: {vm.a: "1"}}, kernelargs: [console=tty0, console=ttyS0, hugepagesz=2M, hugepages=8]}`, `cct c {main: {sandboxImage: "new:1"}}`,
	).WithSecrets(func(v1alpha1.SecretState) (string, error) { return "copy", nil })
	outline, assigned := Outline(fleet.For(Node{}).State), fleet.Assignments()[""]
	if len(assigned) != len(outline.Entries) || len(assigned) < 6 {
		t.Fatalf("%d assignments, and %d settings", len(assigned), len(outline.Entries))
	}
	for _, a := range assigned {
		if outline.Value(a.Setting) != a.Value {
			t.Errorf("the node lacks %+v", a)
		}
	}
}

func TestWhichSettingsCanRestartEtcd(t *testing.T) {
	for spec, want := range map[string]bool{
		`{controlplane: {etcd: {args: [{name: quota-backend-bytes, value: "1"}]}}}`:          true,
		`{kubecerts: {renewbefore: 720h}}`:                                                   true,
		`{files: [{path: /etc/kubernetes/manifests/etcd.yaml, content: a}]}`:                 true,
		`{files: [{path: /etc/systemd/system/etcd.service.d/a.conf, content: a}]}`:           true,
		`{files: [{path: /etc/a, content: a, onchange: {restart: [etcd]}}]}`:                 true,
		`{systemdunits: [{name: etcd, active: true}]}`:                                       true,
		`{controlplane: {apiserver: {args: [{name: etcd-compaction-interval, value: 1m}]}}}`: false,
		`{files: [{path: /etc/systemd/system/etcd-backup.service, content: a}]}`:             false,
	} {
		entries := Outline(desired(t, "nci a "+spec).State).Entries
		if got := slices.ContainsFunc(entries, func(e changes.Entry) bool { return e.Etcd }); got != want {
			t.Errorf("%s: %v, want %v", spec, got, want)
		}
	}
}
