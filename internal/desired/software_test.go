package desired

import (
	"reflect"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestPackageEffectIsTheMostThatItsChangeDoes(t *testing.T) {
	type state = v1alpha1.PackageState
	scripts, unsigned := []string{"the package's scripts run"}, []string{"the package p and its dependencies"}
	drain := &v1alpha1.OnChange{Drain: true, Restart: []v1alpha1.UnitName{"kubelet.service"}, Reload: []v1alpha1.UnitName{"a.service"}}
	for name, c := range map[string]struct {
		before, after *state
		want          Effect
	}{
		"install":           {nil, &state{Name: "p"}, Effect{Needs: v1alpha1.Restart, Lasting: scripts, Unsigned: unsigned}},
		"remove":            {nil, &state{Name: "p", Absent: true}, Effect{Needs: v1alpha1.Restart, Lasting: scripts}},
		"lock":              {&state{Name: "p", OnChange: drain}, &state{Name: "p", OnChange: drain, Lock: new(true)}, Effect{}},
		"delete a kept one": {&state{Name: "p", Version: "1", Keep: true}, nil, Effect{Kept: true}},
		"delete a version": {
			&state{Name: "p", Version: "1", OnChange: drain}, nil,
			Effect{Needs: v1alpha1.Drain, Restarts: []string{"kubelet.service"}, Reloads: []string{"a.service"}, Lasting: scripts, Unsigned: unsigned},
		},
		"edit a command": {
			&state{Name: "p"}, &state{Name: "p", PostInstall: v1alpha1.InstallCommand{Command: "true"}},
			Effect{Needs: v1alpha1.Restart, Lasting: []string{"its commands run"}},
		},
	} {
		if got := packageEffect(c.before, c.after); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
