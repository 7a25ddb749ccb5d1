package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// ReadBack compares flags and volumes with the process of each component that the host has a manifest for.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	var all []draft.Reading
	disk := m.Disk()
	for _, component := range desired.Components {
		keys := keysOf(state, component, nil)
		if len(keys) == 0 {
			continue
		}
		manifest, err := disk.Resolve(staticpods.Manifest(ctx, m, disk, component))
		if err != nil || !disk.Exists(manifest) {
			continue
		}
		process, err := staticpods.Running(ctx, m, component)
		if err != nil {
			return nil, err
		}
		readings := readFlags(state, component, owned.Shared[manifest].Keys, process.Flags)
		readings = append(readings, readVolumes(disk, state, component, process)...)
		for i, r := range readings {
			if !r.InForce {
				readings[i].Winner, _ = twin(disk, manifest, component) // the reading stands without it
			}
		}
		all = append(all, readings...)
	}
	if slices.ContainsFunc(all, func(r draft.Reading) bool { return !r.InForce }) {
		// Pods outlive their kubelet, and only it can replace them.
		if status, err := systemd.Show(ctx, m, systemd.Kubelet); err != nil || status.Active != "active" {
			return nil, cmp.Or(err, errors.New("the kubelet is not running"))
		}
	}
	return all, nil
}

func setting(component string, key ...string) desired.Setting {
	return desired.Setting{Area: "controlplane", Name: settingName(component, key)}
}

// readFlags leaves out a flag that the manifest was given in another form, as for an encryption key that must stay.
func readFlags(state v1alpha1.NodeState, component string, given []v1alpha1.KeyState, flags map[string][]string) []draft.Reading {
	var all []draft.Reading
	for _, a := range state.ComponentArgs {
		if a.Component != component {
			continue
		}
		key := keyfile.Key(wordsOf(a), keyfile.PodFlags, a.Name)
		amends := func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, key.Path) && k.Value != key.Value }
		if slices.ContainsFunc(given, amends) {
			continue
		}
		have := flags[a.Name]
		all = append(all, draft.Reading{
			Setting: setting(component, key.Path...),
			InForce: slices.EqualFunc(wordsOf(a), have, staticpods.PassedOn),
			Found:   cmp.Or(strings.Join(have, "\n"), "absent"),
		})
	}
	return all
}

func readVolumes(disk draft.View, state v1alpha1.NodeState, component string, process staticpods.Process) (all []draft.Reading) {
	resolve := func(name string) string {
		resolved, _ := disk.Resolve(name) // a path that leads nowhere is compared as it is
		return cmp.Or(resolved, name)
	}
	for _, v := range state.ComponentVolumes {
		if v.Component != component {
			continue
		}
		r := draft.Reading{Setting: setting(component, keyfile.PodVolumes, v.Name), Found: "nothing at " + v.MountPath}
		for _, mount := range process.Mounts {
			if path.Clean(mount.GetContainerPath()) != v.MountPath {
				continue
			}
			access := "writable"
			if mount.GetReadonly() {
				access = "read-only"
			}
			r.Found = fmt.Sprintf("%s at %s, %s", mount.GetHostPath(), v.MountPath, access)
			r.InForce = resolve(mount.GetHostPath()) == resolve(v.HostPath) && mount.GetReadonly() == v.ReadOnly
		}
		all = append(all, r)
	}
	return all
}
