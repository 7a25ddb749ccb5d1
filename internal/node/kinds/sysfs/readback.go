package sysfs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ReadBack asks the kernel for each attribute. A pattern is in force if all that it stands for are.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	var all []draft.Reading
	host := &draft.Draft{Host: m.Disk()}
	for _, a := range state.Sysfs {
		names, err := expand(host, "/", strings.Split(a.Path, "/")[1:])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Path, err)
		}
		// A more exact path has given the others their values, or their device is newer than the last plan.
		names = slices.DeleteFunc(names, func(name string) bool { return owned.Values[attributes.Name][name].Wanted != a.Value })
		if len(names) == 0 {
			continue
		}
		r := draft.Reading{Setting: desired.Setting{Area: "sysfs", Name: a.Path}}
		for _, name := range names {
			if r.Found, err = get(ctx, m, name); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			// Seen is the kernel's own spelling of the value.
			if r.InForce = r.Found == a.Value || r.Found == owned.Values[attributes.Name][name].Seen; r.InForce {
				continue
			}
			if name != a.Path {
				r.Found += " in " + name
			}
			break
		}
		all = append(all, r)
	}
	return all, nil
}
