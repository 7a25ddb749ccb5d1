package desired

import (
	"slices"
	"testing"
)

func TestOnlyTheRoleLabelEarnsTheControlPlanesValues(t *testing.T) {
	fleet := compile(t,
		`ag control-plane {selector: tier=top}`,
		`nci all {files: [{path: /etc/all, from: {secret: {name: all, key: k}}}, {path: /etc/token, from: {secret: {name: admin, key: k}}}]}`,
		`nci workers {selector: nodeseal.io/applygroup=workers, priority: 1, files: [{path: /etc/token, content: none}]}`,
		`nci top {selector: nodeseal.io/applygroup=control-plane, files: [{path: /etc/top, from: {secret: {name: all, key: top}}}]}`,
	)
	controlPlanes := []string{"admin k", "all top"}
	for name, c := range map[string]struct {
		node Node
		want []string
	}{
		"a worker":             {Node{}, nil},
		"the role label":       {Node{Labels: map[string]string{ControlPlaneRoleLabel: ""}}, nil},
		"the old role label":   {Node{Labels: map[string]string{"node-role.kubernetes.io/master": "true"}}, nil},
		"a manifest":           {Node{ControlPlane: true}, controlPlanes},
		"the group's label":    {Node{Labels: map[string]string{"nodeseal.io/applygroup": "control-plane"}}, controlPlanes},
		"the other such label": {Node{Labels: map[string]string{shturvalGroupLabel: "control-plane"}}, controlPlanes},
		"the group's selector": {Node{Labels: map[string]string{"tier": "top"}}, controlPlanes},
	} {
		var got []string
		for _, s := range fleet.Withheld(c.node, fleet.For(c.node)) {
			got = append(got, s.Name+" "+s.Key)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q are withheld, want %q", name, got, c.want)
		}
	}
}
