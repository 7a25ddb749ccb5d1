package packages_test

import (
	"os"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// brings has the package tool come with a unit that it enables and starts, and go with it.
func (h *dnfHost) brings(unit string) {
	h.scriptlets = func() {
		if file := "/usr/lib/systemd/system/" + unit; h.have["tool"] == "" {
			delete(h.Units, unit)
			h.Must(os.Remove(h.At(file)))
		} else {
			h.Units[unit] = &hosttest.Unit{Active: true, Enabled: true}
			h.Write(file, "[Service]\n")
		}
	}
}

func TestAUnitThatGoesWithItsPackageBlocksNoRevert(t *testing.T) {
	t.Parallel()
	tool := []v1alpha1.UnitName{"tool.service"}
	config := func(on v1alpha1.OnChange) []v1alpha1.FileState {
		return []v1alpha1.FileState{{Path: "/etc/tool.conf", Kind: v1alpha1.FileContent, OnChange: &on}}
	}
	for name, s := range map[string]v1alpha1.NodeState{
		"restart": {Files: config(v1alpha1.OnChange{Restart: tool})},
		"reload":  {Files: config(v1alpha1.OnChange{Reload: tool})},
		"state":   {Units: []v1alpha1.UnitState{{Name: "tool.service", Active: new(true), Enabled: new(true)}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newDNF(t, "5")
			h.brings("tool.service")
			s.Packages = []pkg{{Name: "tool"}}
			h.Apply(s)
			h.Apply(state())
			h.did("install tool", "remove tool")
		})
	}
}

func TestAUnitThatItsPackageLeavesLoadedIsNotRestarted(t *testing.T) {
	h, unit := newDNF(t, "5"), &hosttest.Unit{Active: true}
	h.Units["tool.service"] = unit
	h.have["tool"] = "1.0"
	h.Apply(state(pkg{Name: "tool", Absent: true, OnChange: &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"tool.service"}}}))
	if unit.Starts != 0 {
		t.Errorf("%d restarts", unit.Starts)
	}
}

func TestAKubeletThatAPackageStartsIsRestartedAndNotStopped(t *testing.T) {
	h := newDNF(t, "5")
	h.brings("kubelet.service")
	s := state(pkg{Name: "tool"})
	s.Files = []v1alpha1.FileState{{
		Path: "/etc/tool.conf", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"kubelet.service"}},
	}}
	if h.Apply(s); *h.Units["kubelet.service"] != (hosttest.Unit{Active: true, Enabled: true, Starts: 1}) {
		t.Errorf("the kubelet is %+v", h.Units["kubelet.service"])
	}
}
