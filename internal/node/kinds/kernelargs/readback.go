package kernelargs

import (
	"context"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ReadBack compares the arguments with those that the running kernel was given.
func ReadBack(_ context.Context, m *draft.Machine, state v1alpha1.NodeState, _ draft.Owned) (all []draft.Reading, err error) {
	running, err := booted(m)
	if err != nil {
		return nil, err
	}
	want := line(state.KernelArgs)
	for setting, ours := range desired.KernelArgsBySetting(state.KernelArgs) {
		family := desired.KernelArgFamily(ours[0])
		akin := func(arg string) bool { return desired.KernelArgFamily(arg) == family }
		r := draft.Reading{Setting: setting, InForce: running.gives(want.where(akin)), Found: line(ours).String()}
		if !r.InForce {
			found := running.where(akin)
			if desired.KernelArgAdds(family) { // others' arguments of such a name may hold credentials
				found = found.where(want.has)
			}
			r.Found = found.String()
		}
		all = append(all, r)
	}
	return all, nil
}
