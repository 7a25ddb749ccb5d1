package packages_test

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func TestAnotherVersionOfContainerdNeedsADrainAndThePlanSaysSo(t *testing.T) {
	for _, c := range []struct {
		have string
		pkg  pkg
		want v1alpha1.Disruption
	}{
		{"1.0", pkg{Name: "containerd.io", Version: "2.0"}, v1alpha1.Drain},
		{"1.0", pkg{Name: "containerd", Absent: true}, v1alpha1.Drain},
		{"", pkg{Name: "containerd"}, v1alpha1.Restart},
		{"1.0", pkg{Name: "tool", Version: "2.0"}, v1alpha1.Restart},
	} {
		h := newDNF(t, "5")
		if c.have != "" {
			h.have[c.pkg.Name] = c.have
		}
		plan, err := h.Plan(state(c.pkg))
		h.Must(err)
		forecast := desired.Forecast(state(), state(c.pkg))[0]
		foretold := forecast.Needs == c.want
		if c.have == "" { // only the node knows that it runs none
			foretold = forecast.Needs == v1alpha1.Drain && forecast.If != ""
		}
		if plan.Needs != c.want || !foretold {
			t.Errorf("%+v needs %s and is forecast as %+v, want %s", c.pkg, plan.Needs, forecast.Effect, c.want)
		}
	}
}
