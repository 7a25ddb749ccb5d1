package sysfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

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
		r, told, err := read(ctx, m, a, names, owned)
		if err != nil {
			return nil, err
		} else if told {
			all = append(all, r)
		}
	}
	return all, nil
}

// read passes over a device that has gone since it was listed, as a pod's interface may at any time.
func read(
	ctx context.Context, m *draft.Machine, a v1alpha1.SysfsState, names []string, owned draft.Owned,
) (draft.Reading, bool, error) {
	r, told := draft.Reading{Setting: desired.Setting{Area: "sysfs", Name: a.Path}}, false
	for _, name := range names {
		have, err := get(ctx, m, name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV) {
			continue
		} else if err != nil {
			return r, false, fmt.Errorf("%s: %w", name, err)
		}
		r.Found, told = have, true
		// Seen is the kernel's own spelling of the value.
		if r.InForce = have == a.Value || have == owned.Values[attributes.Name][name].Seen; r.InForce {
			continue
		}
		if name != a.Path {
			r.Found += " in " + name
		}
		break
	}
	return r, told, nil
}
