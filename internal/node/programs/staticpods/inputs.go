package staticpods

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// restartForInputs restarts the components that would go on with the old content of a file.
func restartForInputs(ctx context.Context, d *draft.Draft) error {
	dir := manifestDir(ctx, d.Machine, d.View)
	for _, name := range desired.Components {
		c, err := findIn(d, dir, name)
		if err != nil || c.Pod == nil {
			continue // a manifest that is not kubeadm's shows no flag, and must not block other changes
		}
		inputs := desired.StartupInputs(c.args(), Volumes(d.View, c.Manifest, name))
		stale := slices.ContainsFunc(inputs, func(input string) bool {
			return rewritten(d, input) && (name != Etcd || scheduledForEtcd(d, input))
		})
		if !stale {
			continue
		}
		if err := Restart(ctx, d, c); err != nil {
			return err
		}
	}
	return nil
}

// rewritten reports whether the plan has a path lead to another file or content. It is false for a
// file that goes: the component could not start without it, and a revert would fail.
func rewritten(d *draft.Draft, name string) bool {
	before, _ := d.Host.Resolve(name) // a path that cannot be resolved leads to no file
	after, _ := d.Resolve(name)
	if e, err := d.Lstat(after); err != nil || e.Type != hostfs.File {
		return false
	}
	return before != after || slices.ContainsFunc(d.Plan().Files, func(f draft.FileChange) bool {
		return f.Path == after && !f.Before.SameBody(f.After)
	})
}

// scheduledForEtcd reports whether the controller knows that a change at a path restarts etcd. Only
// then has it made sure that the other members are up.
func scheduledForEtcd(d *draft.Draft, name string) bool {
	return desired.MayRestartEtcd(d.Want, name) || desired.MayRestartEtcd(d.Base.State, name)
}

func (c Component) args() (all []v1alpha1.ComponentArgState) {
	for name, words := range keyfile.Flags(commandLine(c.Pod)) {
		arg := v1alpha1.ComponentArgState{Component: c.Name, Name: name}
		for _, word := range words {
			_, value, _ := strings.Cut(word, "=")
			arg.Values = append(arg.Values, value)
		}
		all = append(all, arg)
	}
	return all
}

// Volumes returns the mounts of the host's paths in a component's manifest.
func Volumes(v draft.View, manifest, component string) (all []v1alpha1.ComponentVolumeState) {
	doc, _ := v.Parse(keyfile.Pod, manifest) // one that is missing has no volumes
	for _, name := range slices.Sorted(maps.Keys(doc.Table(keyfile.PodVolumes))) {
		source := doc.Text(keyfile.PodVolumes, name, "source", "hostPath", "path")
		mounts, _ := doc.Get(keyfile.PodVolumes, name, "mounts").([]any)
		for _, item := range mounts {
			fields, _ := item.(map[string]any)
			if mount := keyfile.Doc(fields); source != "" {
				all = append(all, v1alpha1.ComponentVolumeState{
					Component: component, Name: name, ReadOnly: mount["readOnly"] == true,
					HostPath: path.Join(source, mount.Text("subPath")), MountPath: path.Clean(mount.Text("mountPath")),
				})
			}
		}
	}
	return all
}
