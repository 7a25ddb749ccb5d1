package desired

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestAValueKeepsItsCommitWhileItsNodesKeepIt(t *testing.T) {
	const a, b, other = `sysctl: {param: {vm.a: "1"}}`, `sysctl: {param: {vm.b: "1"}}`, `sysctl: {param: {vm.a: "2"}}`
	const both = `sysctl: {param: {vm.a: "1", vm.b: "1"}}`
	type specs = map[string]string
	for name, tc := range map[string]struct {
		before, after specs
		// want is the commit of vm.a in the object x.
		want string
	}{
		"renamed":                       {specs{"o": a}, specs{"x": a}, "old"},
		"renamed with another value":    {specs{"o": other}, specs{"x": a}, "new"},
		"split by setting":              {specs{"o": both}, specs{"x": a, "o": b}, "old"},
		"merged":                        {specs{"o": a, "x": b}, specs{"x": both}, "old"},
		"split by pool":                 {specs{"o": a}, specs{"x": "selector: pool=db, " + a, "y": "selector: pool=web, " + a}, "old"},
		"a priority that wins nothing":  {specs{"x": a}, specs{"x": "priority: 5, " + a}, "old"},
		"a priority that wins":          {specs{"x": a, "o": "priority: 1, " + other}, specs{"x": "priority: 5, " + a, "o": "priority: 1, " + other}, "new"},
		"a selector spelt otherwise":    {specs{"x": "selector: pool=db, " + a}, specs{"x": "selector: pool!=web, " + a}, "old"},
		"a selector that adds nodes":    {specs{"x": "selector: pool=db, " + a}, specs{"x": a}, "new"},
		"copied for other nodes":        {specs{"o": "selector: pool=db, " + a}, specs{"o": "selector: pool=db, " + a, "x": "selector: pool=web, " + a}, "new"},
		"renamed in a pool of no nodes": {specs{"o": "selector: pool=gpu, " + a}, specs{"x": "selector: pool=gpu, " + a}, "old"},
	} {
		objects := func(all specs, commit string) (list []v1alpha1.Object, x v1alpha1.Object) {
			for name, spec := range all {
				item := new(v1alpha1.NodeConfigItem)
				if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &item.Spec); err != nil {
					t.Fatal(err)
				}
				item.Name, item.Annotations = name, map[string]string{v1alpha1.CommitAnnotation: commit}
				if list = append(list, item); name == "x" {
					x = item
				}
			}
			return list, x
		}
		before, have := objects(tc.before, "old")
		after, want := objects(tc.after, "new")
		l := Lineage{Before: before, After: after, Nodes: []Node{{Labels: specs{"pool": "db"}}, {Labels: specs{"pool": "web"}}}}
		want.GetAnnotations()[OlderValuesAnnotation] = l.OlderValues(have, want)
		if got := Commits(want)(Setting{"sysctl", "vm.a"}); got != tc.want {
			t.Errorf("%s: the value is from the %s commit, want the %s one", name, got, tc.want)
		}
	}
}
