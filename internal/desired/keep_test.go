package desired

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

func TestEveryKindWithOnRemoveIsKeptByItsFieldOrByItsID(t *testing.T) {
	with := func(keep bool) v1alpha1.NodeState {
		state := Empty()
		state.Files = []v1alpha1.FileState{{Path: "/etc/data", Kind: v1alpha1.FileContent, Keep: keep}}
		state.Packages = []v1alpha1.PackageState{{Name: "tar", Keep: keep}}
		state.ComponentArgs = []v1alpha1.ComponentArgState{{Component: "etcd", Name: "log-level", Keep: keep}}
		state.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: "etcd", Name: "backup", Keep: keep}}
		return state
	}
	var all []string
	for _, e := range Outline(with(false)).Entries {
		all = append(all, changes.SettingID(e.Setting))
	}
	for name, c := range map[string]struct{ got, want v1alpha1.NodeState }{
		"by the field": {Kept(with(true), nil), with(true)},
		"by the ID":    {Kept(with(false), all), with(false)},
		"by neither":   {Kept(with(false), nil), Empty()},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
