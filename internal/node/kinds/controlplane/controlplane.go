// Package controlplane is the kind of setting for flags and volumes of kubeadm's static pods. It
// changes their manifests and writes kubeadm's patch files; package staticpods proves the result.
package controlplane

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// Kind sets NodeState.ComponentArgs and ComponentVolumes.
var Kind = draft.Kind{Keep: keep, Claim: claim, React: react}

// keysOf returns a component's settings as keys of its manifest. A volume that the manifest has
// already, at the same path, keeps the type that it has there.
func keysOf(state v1alpha1.NodeState, component string, manifest keyfile.Doc) (keys []v1alpha1.KeyState) {
	for _, a := range state.ComponentArgs {
		if a.Component == component {
			keys = append(keys, keyfile.Key(wordsOf(a), keyfile.PodFlags, a.Name))
		}
	}
	for _, v := range state.ComponentVolumes {
		if v.Component != component {
			continue
		}
		source, mount := manifest.Table(keyfile.PodVolumes, v.Name, "source"), keyfile.Doc{"mountPath": v.MountPath}
		if source.Text("hostPath", "path") != v.HostPath {
			source = keyfile.Doc{"hostPath": keyfile.Doc{"path": v.HostPath}}
		}
		if v.ReadOnly {
			mount["readOnly"] = true
		}
		keys = append(keys, keyfile.Key(keyfile.Doc{"source": source, "mounts": []any{mount}}, keyfile.PodVolumes, v.Name))
	}
	return keys
}

// wordsOf returns a flag as a manifest's command has it.
func wordsOf(a v1alpha1.ComponentArgState) (words []string) {
	for _, value := range a.Values {
		words = append(words, "--"+a.Name+"="+staticpods.Escape(value))
	}
	return words
}

// settingName returns the name of the setting that a key of a component's manifest stands for.
func settingName(component string, key []string) string {
	return component + map[string]string{keyfile.PodFlags: " --", keyfile.PodVolumes: " volume "}[key[0]] + key[1]
}

// leaving returns the keys that are kept although this revision drops them.
func leaving(d *draft.Draft, component string) []v1alpha1.KeyState {
	wanted, kept := keysOf(d.Want, component, nil), keysOf(d.Kept, component, nil)
	return slices.DeleteFunc(kept, func(k v1alpha1.KeyState) bool { return keyfile.HasPath(wanted, k.Path) })
}

// manifests calls do for each manifest in which keys are owned, with its component.
func manifests(owned draft.Owned, do func(file, component string, keys []v1alpha1.KeyState) error) error {
	for _, file := range slices.Sorted(maps.Keys(owned.Shared)) {
		if shared := owned.Shared[file]; shared.Format == keyfile.Pod {
			original, _ := keyfile.YAML.Parse(shared.Original.Content) // it parsed when it was claimed
			if err := do(file, original.Text("metadata", "name"), shared.Keys); err != nil {
				return err
			}
		}
	}
	return nil
}

func keep(d *draft.Draft) error {
	return manifests(d.Base.Owned, func(file, component string, keys []v1alpha1.KeyState) error {
		kept := leaving(d, component)
		return d.ForgetKeys(file, slices.DeleteFunc(slices.Clone(keys), func(k v1alpha1.KeyState) bool { return !keyfile.HasPath(kept, k.Path) }))
	})
}

func claim(ctx context.Context, d *draft.Draft) error {
	for _, name := range desired.Components {
		kept := keptKeys(d, name)
		claims := len(keysOf(d.Want, name, nil))+len(kept) > 0
		if !claims && len(keysOf(d.Base.State, name, nil)) == 0 && !hasLeftovers(d, name) {
			continue
		}
		c, err := staticpods.Find(ctx, d, name)
		if err != nil && !claims {
			continue // a manifest that cannot be read must not block the removal of its settings
		} else if err != nil {
			return err
		}
		var original keyfile.Doc
		if c.Pod != nil {
			if err := unpatch(d, c, kept); err != nil {
				return err
			}
			if original, err = d.Parse(keyfile.Pod, c.Manifest); err != nil {
				return err
			}
		}
		keys := keysOf(d.Want, name, original)
		if c.Pod != nil && len(keys) > 0 {
			if err := claimManifest(d, c, keys); err != nil {
				return err
			}
		}
		if err := claimPatches(d, c, original, keys, kept); err != nil {
			return err
		}
	}
	return nil
}

func claimManifest(d *draft.Draft, c staticpods.Component, keys []v1alpha1.KeyState) error {
	if err := d.OwnKeys(c.Manifest, keyfile.Pod, "", keys); err != nil {
		return err
	}
	d.Watch(path.Dir(c.Manifest)) // a twin that appears there is a reason to look at the process
	doc, err := d.Parse(keyfile.Pod, c.Manifest)
	if err != nil {
		return err
	}
	mounted := map[string]string{}
	for _, volume := range slices.Sorted(maps.Keys(doc.Table(keyfile.PodVolumes))) {
		for _, at := range mountPaths(doc, volume) {
			if other, taken := mounted[path.Clean(at)]; taken {
				return fmt.Errorf("%s would have both the volumes %s and %s at %s; to replace a volume, use its name", c.Name, other, volume, at)
			}
			mounted[path.Clean(at)] = volume
		}
	}
	return nil
}

func mountPaths(doc keyfile.Doc, volume string) (paths []string) {
	for _, mount := range mountsOf(doc, volume) {
		paths = append(paths, mount.Text("mountPath"))
	}
	return paths
}

func mountsOf(doc keyfile.Doc, volume string) (all []keyfile.Doc) {
	mounts, _ := doc.Get(keyfile.PodVolumes, volume, "mounts").([]any)
	for _, mount := range mounts {
		fields, _ := mount.(map[string]any)
		all = append(all, fields)
	}
	return all
}

// react names the flags and volumes that change, and refuses a change that the kubelet might not follow.
func react(_ context.Context, d *draft.Draft) error {
	return manifests(draft.Owned{Shared: changedManifests(d)}, func(file, component string, keys []v1alpha1.KeyState) error {
		before, _ := d.Host.Parse(keyfile.Pod, file) // a manifest that is missing has no keys
		after, _ := d.Parse(keyfile.Pod, file)
		for i, key := range keys {
			if !keyfile.HasPath(keys[:i], key.Path) && !before.Has(keyfile.Key(after.Get(key.Path...), key.Path...)) {
				d.NameKey(file, settingName(component, key.Path))
			}
		}
		if _, owned := d.Plan().Owned.Shared[file]; !owned {
			return nil
		}
		return refuseTwin(d, file, component)
	})
}

// changedManifests returns the shared files that change, with the keys owned before or after.
func changedManifests(d *draft.Draft) map[string]draft.Shared {
	all := map[string]draft.Shared{}
	for _, owned := range []draft.Owned{d.Base.Owned, d.Plan().Owned} {
		for file, shared := range owned.Shared {
			if d.Changed(file) {
				shared.Keys = slices.Concat(shared.Keys, all[file].Keys)
				all[file] = shared
			}
		}
	}
	return all
}

func refuseTwin(d *draft.Draft, manifest, component string) error {
	file, err := twin(d.View, manifest, component)
	if file != "" {
		return fmt.Errorf("%s also defines the pod %s, and the kubelet may run it in place of %s; move it out of that folder",
			file, component, path.Base(manifest))
	}
	return err
}

// twin returns a copy of a manifest beside it, or "". The kubelet reads every file there, and runs either.
func twin(v draft.View, manifest, component string) (string, error) {
	names, err := v.List(path.Dir(manifest))
	for _, name := range names {
		if file := path.Join(path.Dir(manifest), name); file != manifest && !strings.HasPrefix(name, ".") {
			if pod, _ := v.Parse(keyfile.YAML, file); pod.Text("metadata", "name") == component {
				return file, nil
			}
		}
	}
	return "", err
}
