package plan_test

import (
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/plan"
)

func TestAKernelIsLastingOnlyWhereItCannotBeTriedForOneBoot(t *testing.T) {
	changed := item("a", "selector: pool=gpu, kernelargs: [iommu=pt], kernelmodules: [{name: sctp, blacklist: true}]")
	gpu := map[string]string{"pool": "gpu"}
	for _, c := range []struct{ noTrialBoot, want []string }{
		{nil, nil},
		{[]string{"c"}, nil},
		{[]string{"b", "c"}, []string{"a kernel that does not boot stays down on b"}},
	} {
		list := []plan.Node{{Name: "a", Labels: gpu}, {Name: "b", Labels: gpu}, {Name: "c"}}
		nodes := plan.Nodes{From: "the cluster", List: list, NoTrialBoot: c.noTrialBoot}
		p, err := plan.Make(t.Context(), plan.Request{
			Head:  repository{"prod/a.yaml": changed}.fs(),
			Bases: []plan.Commit{{Name: "abc", Files: repository{"prod/a.yaml": item("a", "")}.fs()}},
			Nodes: func([]string) (map[string]plan.Nodes, error) { return map[string]plan.Nodes{"prod": nodes}, nil },
		})
		if err != nil {
			t.Fatal(err)
		}
		class := p.Clusters[0].Classes[0]
		if len(class.Changes) != 2 || !slices.Equal(class.Lasting, c.want) {
			t.Errorf("with no trial on %q, the class is %+v", c.noTrialBoot, class)
		}
		for _, change := range class.Changes {
			if !change.TrialBoot || !slices.Equal(change.Lasting, c.want) {
				t.Errorf("with no trial on %q, a change is %+v", c.noTrialBoot, change)
			}
		}
	}
}
