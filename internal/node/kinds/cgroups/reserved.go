package cgroups

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// A kubelet that enforces a reservation limits the reservation's cgroup as it starts, and no kubelet ever lifts that limit.
// It is lifted before the restarts, since a limit that is too tight may be what keeps the kubelet from starting.
var renewLimits = &draft.Action{
	Name: "reserved limits", Stage: draft.AfterFiles,
	Do: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, c limitChange) error {
		return lift(ctx, m, c.Going)
	}),
	Undo: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, c limitChange) error {
		return lift(ctx, m, c.Coming)
	}),
}

// A limit is one resource of one cgroup, both as the kubelet's configuration names them.
type limit struct {
	Cgroup   string `json:"cgroup"`
	Resource string `json:"resource"`
}

// A limitChange holds the limits that only the old kubelet sets, and those that only the new one does.
type limitChange struct {
	Going  []limit `json:"going,omitempty"`
	Coming []limit `json:"coming,omitempty"`
}

// A control is a file of a cgroup, and the property through which systemd sets it.
type control struct{ hierarchy, file, unlimited, property string }

// controls are those of each resource, in cgroup v2 and then in v1.
var controls = map[string][]control{
	"memory": {{"", "memory.max", "max", "MemoryMax"}, {"memory", "memory.limit_in_bytes", "-1", "MemoryLimit"}},
	"cpu":    {{"", "cpu.weight", "100", "CPUWeight"}, {"cpu", "cpu.shares", "1024", "CPUShares"}},
	"pid":    {{"", "pids.max", "max", "TasksMax"}, {"pids", "pids.max", "max", "TasksMax"}},
}

const (
	cgroupRoot = "/sys/fs/cgroup"
	// runtimeProperties is where systemd keeps, until the next boot, what a program has set on a unit.
	runtimeProperties = "/run/systemd/system.control"
)

// followLimits also takes a kubelet that cannot read its files, which has set no limit.
func followLimits(d *draft.Draft, old, next kubelet.Config) error {
	if !d.Live {
		return nil
	}
	before, after := limits(old), limits(next)
	c := limitChange{Going: without(before, after), Coming: without(after, before)}
	if len(c.Going)+len(c.Coming) == 0 {
		return nil
	}
	return d.Step(renewLimits, draft.Step{Verb: "renew", Name: "the limits of reserved cgroups"}, c, v1alpha1.NoDisruption)
}

func without(all, others []limit) []limit {
	return slices.DeleteFunc(slices.Clone(all), func(l limit) bool { return slices.Contains(others, l) })
}

// limits returns those that a kubelet sets.
func limits(k kubelet.Config) (all []limit) {
	enforced := enforcement(k)
	for _, owner := range []string{"system", "kube"} {
		cgroup := k.Setting(owner + "ReservedCgroup")
		for _, resource := range []string{"cpu", "memory", "pid"} {
			compressible := resource == "cpu" && slices.Contains(enforced, owner+"-reserved-compressible")
			isEnforced := compressible || slices.Contains(enforced, owner+"-reserved")
			if isEnforced && cgroup != "" && reserves(k, owner, resource) {
				all = append(all, limit{Cgroup: cgroup, Resource: resource})
			}
		}
	}
	return all
}

func enforcement(k kubelet.Config) (names []string) {
	if values := k.Flags.Values("--enforce-node-allocatable"); len(values) > 0 {
		return strings.Split(strings.Join(values, ","), ",")
	}
	list, _ := k.Doc.Get("enforceNodeAllocatable").([]any)
	for _, name := range list {
		names = append(names, fmt.Sprint(name))
	}
	return names
}

func reserves(k kubelet.Config, owner, resource string) bool {
	values := k.Flags.Values("--" + owner + "-reserved")
	if len(values) == 0 {
		return k.Doc.Get(owner+"Reserved", resource) != nil
	}
	return slices.ContainsFunc(strings.Split(strings.Join(values, ","), ","), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return strings.TrimSpace(name) == resource
	})
}

// lift takes the limits off, and has systemd set again what the units' own files say.
func lift(ctx context.Context, m *draft.Machine, all []limit) (err error) {
	if len(all) == 0 {
		return nil
	}
	for _, l := range all {
		for _, c := range controls[l.Resource] {
			err = errors.Join(err, c.lift(m, l.Cgroup))
		}
	}
	_, reloadErr := systemd.Ctl(ctx, m, "daemon-reload")
	return errors.Join(err, reloadErr)
}

func (c control) lift(m *draft.Machine, cgroup string) error {
	if slice := slicePath(cgroup); m.FS.Exists(path.Join(cgroupRoot, c.hierarchy, slice)) {
		cgroup = slice
	}
	if err := m.FS.Remove(path.Join(runtimeProperties, path.Base(cgroup)+".d", "50-"+c.property+".conf")); err != nil {
		return err
	}
	file, err := m.FS.OpenFile(path.Join(cgroupRoot, c.hierarchy, path.Join("/", cgroup), c.file), os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The cgroup has gone, or is of the other version.
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(c.unlimited)
	return errors.Join(err, file.Close())
}

// slicePath returns the cgroup that a name means under the systemd driver: "/a-b" is "/a.slice/a-b.slice".
func slicePath(cgroup string) string {
	parts := strings.Split(strings.TrimSuffix(path.Base(cgroup), ".slice"), "-")
	dir := "/"
	for i := range parts {
		dir = path.Join(dir, strings.Join(parts[:i+1], "-")+".slice")
	}
	return dir
}
