package desired

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestAValueKeepsTheCommitThatSetIt(t *testing.T) {
	var have v1alpha1.Object
	for _, step := range []struct{ commit, spec, wantA, wantB string }{
		{"1", `{sysctl: {param: {vm.a: "1", vm.b: "1"}}}`, "1", "1"},
		{"2", `{sysctl: {param: {vm.a: "1", vm.b: "2"}}}`, "1", "2"},
		{"3", `{sysctl: {param: {vm.a: "1", vm.b: "2", vm.c: "1"}}}`, "1", "2"},
		{"4", `{sysctl: {param: {vm.a: "4", vm.b: "2"}}}`, "4", "2"},
	} {
		want := new(v1alpha1.NodeConfigItem)
		if err := yaml.UnmarshalStrict([]byte(step.spec), &want.Spec); err != nil {
			t.Fatal(err)
		}
		want.Annotations = map[string]string{v1alpha1.CommitAnnotation: step.commit, OlderValuesAnnotation: new(Lineage).OlderValues(have, want)}
		have = want
		if a, b := Commits(have)(Setting{"sysctl", "vm.a"}), Commits(have)(Setting{"sysctl", "vm.b"}); a != step.wantA || b != step.wantB {
			t.Errorf("after commit %s, a is from %s and b from %s; want %s and %s", step.commit, a, b, step.wantA, step.wantB)
		}
	}
}
