package desired_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func forecastState(t *testing.T, spec string) v1alpha1.NodeState {
	t.Helper()
	var object v1alpha1.Object = new(v1alpha1.NodeConfigItem)
	if strings.HasPrefix(spec, "kubeletConfig") {
		object = new(v1alpha1.KubeletConfig)
	} else if strings.HasPrefix(spec, "main") || strings.HasPrefix(spec, "registry") {
		object = new(v1alpha1.ContainerdConfig)
	}
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: a}, spec: {"+spec+"}}"), object); err != nil {
		t.Fatal(err)
	}
	fleet, err := desired.Compile([]v1alpha1.Object{object})
	if err != nil {
		t.Fatal(err)
	}
	return fleet.For(desired.Node{}).State
}

// That a forecast says enough is for internal/cli/plan's property test to show. Here it must say no more.
func TestAForecastDoesNotCryWolf(t *testing.T) {
	const (
		mirror   = "registry: {configs: {docker.io: {mirrors: [{host: %s}]}}}"
		reserved = "kubeletConfig: {%ssystemReserved: {cpu: %s}}"
		app      = "files: [{path: /etc/app, content: %s}]"
		whole    = `files: [{path: /etc/containerd/config.toml, content: "version = 2\n%s"}]`
		dropIn   = `systemdunits: [{name: kubelet, dropins: [{name: a, content: "[Service]\n%s"}]}]`
	)
	f := fmt.Sprintf
	for _, c := range []struct{ name, from, to, want string }{
		{"a sysctl", "", "sysctl: {param: {vm.swappiness: '1'}}", ""},
		{"the first mirror", "", f(mirror, "a"), "Restart containerd.service if the node's own config.toml has no config_path, or a list of folders there"},
		{"another mirror", f(mirror, "a"), f(mirror, "b"), ""},
		{"a kubelet key", "", "kubeletConfig: {maxPods: 200}", "Restart kubelet.service"},
		{"reserved CPUs", f(reserved, "", "1m"), f(reserved, "", "2m"), "Drain kubelet.service if the node's own CPU or memory manager policy is static"},
		{"with no static policy", f(reserved, "cpuManagerPolicy: none, ", "1m"), f(reserved, "cpuManagerPolicy: none, ", "2m"), "Restart kubelet.service"},
		{"with a static policy", f(reserved, "cpuManagerPolicy: static, ", "1m"), f(reserved, "cpuManagerPolicy: static, ", "2m"), "Drain kubelet.service"},
		{"a default spelt out", "", "main: {root: /var/lib/containerd}", "Reboot containerd.service if the node's own root differs"},
		{"an onchange alone", f(app, "a"), f(app, "a, onchange: {reboot: true}"), ""},
		{"its command alone", f(app, "a"), f(app, "a, onchange: {reboot: true, command: x}"), "Restart"},
		{"a removal", f(app, "a, onchange: {drain: true}"), "", "Drain"},
		{"a removal that keeps", f(app, "a, onchange: {drain: true}, onremove: keep"), "", ""},
		{"a comment in a whole file", f(whole, ""), f(whole, "# note"), ""},
		{"a key in a whole file", f(whole, ""), f(whole, "oom_score = 1"), "Restart containerd.service"},
		{"a value that JSON lacks", f(whole, ""), f(whole, "a = nan"), "Reboot containerd.service kubelet.service if the node's own root differs"},
		{"a unit's limit", "", f(dropIn, "LimitNOFILE=9"), "Restart kubelet.service"},
		{"a slice", "", "systemdunits: [{name: a.slice, content: x}]", ""},
		{"a unit's start at boot", "", "systemdunits: [{name: a, enabled: true}]", ""},
	} {
		changes := desired.Forecast(forecastState(t, c.from), forecastState(t, c.to))
		if len(changes) != 1 {
			t.Fatalf("%s: %d changes", c.name, len(changes))
		}
		got := strings.Join(append([]string{string(changes[0].Needs)}, changes[0].Restarts...), " ")
		if changes[0].If != "" {
			got += " if " + changes[0].If
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAForecastSeesAKillModeInAnyOfContainerdsUnitFiles(t *testing.T) {
	const (
		dropIn = `systemdunits: [{name: containerd, dropins: [{name: a, content: "[Service]\n%s"}]}]`
		unit   = `systemdunits: [{name: containerd, content: "[Service]\n%s"%s}]`
		file   = `files: [{path: /usr/lib/systemd/system/%s.service.d/a.conf, %s}]`
	)
	f := fmt.Sprintf
	for spec, want := range map[string]v1alpha1.Disruption{
		f(dropIn, "KillMode = mixed"):         v1alpha1.Drain,
		f(dropIn, "KillMode="):                v1alpha1.Drain,
		f(dropIn, "#KillMode=mixed"):          v1alpha1.Restart,
		f(unit, "KillMode=control-group", ""): v1alpha1.Drain,
		f(unit, "KillMode=process", ""):       v1alpha1.Restart,
		f(unit, "Delegate=yes", ""):           v1alpha1.Drain,
		f(unit, "Delegate=yes", `, dropins: [{name: a, content: "[Service]\nKillMode=process"}]`): v1alpha1.Restart,
		f(file, "containerd", `content: "[Service]\nKillMode=mixed"`):                             v1alpha1.Drain,
		f(file, "containerd", "from: {secret: {name: a, key: b}}"):                                v1alpha1.Drain,
		f(file, "containerd", "exist: false"):                                                     v1alpha1.Restart,
		f(file, "other", `content: "[Service]\nKillMode=mixed"`):                                  v1alpha1.Restart,
	} {
		changes := desired.Forecast(forecastState(t, spec), forecastState(t, spec+", runtimecfg: {pauseimage: pause}"))
		if len(changes) != 1 || changes[0].Needs != want {
			t.Errorf("beside %s: %+v, want %s", spec, changes, want)
		}
	}
}
