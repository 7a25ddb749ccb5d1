package desired

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestControlPlaneSettingsMergeOneByOne(t *testing.T) {
	got := Values(desired(t,
		`nci base {controlplane: {apiserver: {args: [{name: v, value: "1"}, {name: a, values: [z, ""]}, {name: gone, value: x}]}, etcd: {args: [{name: v, value: "3"}]}}}`,
		`nci over {priority: 1, kubecerts: {renewbefore: 43200m}, controlplane: {apiserver: {onremove: keep, args: [{name: v, value: "2"}, {name: gone, exist: false}]},
			scheduler: {volumes: [{name: p, hostpath: /p/, readonly: true}]}}}`,
	).State)
	want := map[Setting]string{
		{"controlplane", "etcd --v"}:                "--v=3",
		{"controlplane", "kube-apiserver --a"}:      "--a=z\n--a=",
		{"controlplane", "kube-apiserver --gone"}:   "absent\nonremove: keep",
		{"controlplane", "kube-apiserver --v"}:      "--v=2\nonremove: keep",
		{"controlplane", "kube-scheduler volume p"}: "/p at /p, read-only",
		{"kubecerts", "renewbefore"}:                "720h0m0s",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}
}

func TestTwoVolumesCannotShareAMountPath(t *testing.T) {
	errs := Validate(parse(t, `nci a {controlplane: {etcd: {volumes: [{name: a, hostpath: /a}, {name: b, hostpath: /b, mountpath: /a/}]}}}`)[0])
	if len(errs) != 1 || errs[0].Field != "spec.controlplane.etcd.volumes[1]" {
		t.Errorf("got %v", errs)
	}
}

func TestOnlyWhatReachesAComponentRestartsIt(t *testing.T) {
	const (
		flag   = `{controlplane: {scheduler: {args: [{name: v, value: "1"}]}}}`
		kept   = `{controlplane: {scheduler: {args: [{name: v, values: ["1"]}], onremove: keep}}}`
		volume = `{controlplane: {etcd: {volumes: [{name: a, hostpath: /a}]}}}`
		month  = `{kubecerts: {renewbefore: 720h}}`
	)
	for _, c := range [][3]string{
		{"{}", flag, "Restart [kube-scheduler] false"},
		{volume, "{}", "Restart [etcd] false"},
		{flag, kept, "[] false"},
		{kept, "{}", "[] true"},
		{"{}", month, "Restart [etcd kube-apiserver kube-controller-manager kube-scheduler] false"},
		{month, `{kubecerts: {renewbefore: 24h}}`, "[] false"},
		{month, "{}", "[] false"},
	} {
		from, to := desired(t, "nci a "+c[0]).State, desired(t, "nci a "+c[1]).State
		e := areaEffect(Changed(from, to)[0], &from, &to)
		if got := strings.TrimSpace(fmt.Sprintf("%s %v %v", e.Needs, e.Restarts, e.Kept)); got != c[2] {
			t.Errorf("from %s to %s: %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
