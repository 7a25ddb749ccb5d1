package controlplane

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// A component has two patches, since no one kind of patch can replace a flag whatever its place in
// the command. The first takes flags out by their text, and merges volumes. The second appends flags.
// Kubeadm applies patches in the order of their names, and "_" follows ".", "-" and the digits.
const (
	strategicPatch = "_nodeseal-1+strategic.yaml"
	jsonPatch      = "_nodeseal-2+json.yaml"

	header = "# Written by Nodeseal for kubeadm's --patches. Changes here are undone.\n"
)

// kubeadmLists are kubeadm's values of the flags that add up when they are repeated, or that are taken
// out to make way for others. They are known even where there is no manifest yet.
var kubeadmLists = map[string]string{
	"authorization-mode":                 "Node,RBAC",
	"controllers":                        "*,bootstrapsigner,tokencleaner",
	"enable-admission-plugins":           "NodeRestriction",
	"etcd-servers":                       "https://127.0.0.1:2379",
	"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
	"requestheader-allowed-names":        "front-proxy-client",
	"requestheader-extra-headers-prefix": "X-Remote-Extra-",
	"requestheader-group-headers":        "X-Remote-Group",
	"requestheader-username-headers":     "X-Remote-User",
	"service-account-issuer":             "https://kubernetes.default.svc.cluster.local",
	"service-account-key-file":           "/etc/kubernetes/pki/sa.pub",
}

// A keptKey is one that was kept on removal. It stays in the patches for as long as the manifest has it,
// or the next upgrade would undo it.
type keptKey struct {
	table, name string
	// absent says that what was kept is the removal of a flag.
	absent bool
}

// keptLine matches the comment that is the only record of a keptKey, in the first patch.
var keptLine = regexp.MustCompile(`(?m)^# Kept (out of|in) (` + keyfile.PodFlags + "|" + keyfile.PodVolumes + `): (\S+)$`)

func (k keptKey) String() string {
	return fmt.Sprintf("# Kept %s %s: %s\n", map[bool]string{false: "in", true: "out of"}[k.absent], k.table, k.name)
}

// keptKeys returns those of this revision and of earlier ones.
func keptKeys(d *draft.Draft, component string) (all []keptKey) {
	for _, key := range leaving(d, component) {
		all = append(all, keptKey{key.Path[0], key.Path[1], key.Value == "null"})
	}
	for file := range d.Base.Owned.Paths {
		if path.Base(file) != component+strategicPatch {
			continue
		}
		text, _ := d.Host.ReadFile(file) // whoever removes it has given them up
		for _, match := range keptLine.FindAllStringSubmatch(string(text), -1) {
			all = append(all, keptKey{match[2], match[3], match[1] != "in"})
		}
	}
	slices.SortFunc(all, func(a, b keptKey) int { return strings.Compare(a.String(), b.String()) })
	return all
}

// claimPatches writes the patches that make the keys of the original, which is nil with no manifest.
func claimPatches(d *draft.Draft, c staticpods.Component, original keyfile.Doc, keys []v1alpha1.KeyState, kept []keptKey) error {
	comments := ""
	for _, k := range kept {
		at := []string{k.table, k.name}
		if value := original.Get(at...); (value == nil) == k.absent && !keyfile.HasPath(keys, at) {
			keys = append(keys, keyfile.Key(value, at...))
			comments += k.String()
		}
	}
	if len(keys) == 0 {
		return nil
	}
	want := keyfile.Doc{keyfile.PodFlags: map[string]any{}, keyfile.PodVolumes: map[string]any{}}
	for _, key := range keys {
		var value any
		if err := json.Unmarshal([]byte(key.Value), &value); err != nil {
			return err
		}
		want.Table(key.Path[0])[key.Path[1]] = value
	}
	if err := ownPatch(d, c.Name+strategicPatch, comments, strategic(c.Name, original, want)); err != nil {
		return err
	}
	_, index, _ := keyfile.MainContainer(c.Pod) // the first, if there is no manifest
	return ownPatch(d, c.Name+jsonPatch, "", appending(c.Name, index, want))
}

func ownPatch(d *draft.Draft, name, comments string, patch any) error {
	text, err := yaml.Marshal(patch)
	if err != nil {
		return err
	}
	file := draft.File(append([]byte(header+comments), text...))
	file.Mode = 0o600 // as the manifest, whose flags it repeats
	return d.Own(path.Join(kubelet.PatchDir, name), file)
}

func strategic(component string, original, want keyfile.Doc) keyfile.Doc {
	var stale []string
	for name, words := range want.Table(keyfile.PodFlags) {
		// Our own words too, since kubeadm's configuration may come to have them.
		stale = slices.Concat(stale, keyfile.Words(original.Get(keyfile.PodFlags, name)), keyfile.Words(words))
		if value, ok := kubeadmLists[name]; ok {
			stale = append(stale, "--"+name+"="+value)
		}
	}
	container, spec := keyfile.Doc{"name": component}, keyfile.Doc{}
	if slices.Sort(stale); len(stale) > 0 {
		container["$deleteFromPrimitiveList/command"] = slices.Compact(stale)
	}
	var volumes, mounts []keyfile.Doc
	for _, name := range slices.Sorted(maps.Keys(want.Table(keyfile.PodVolumes))) {
		volume := keyfile.Doc{"name": name}
		volume.Merge(want.Table(keyfile.PodVolumes, name, "source"))
		if hostPath := volume.Table("hostPath"); hostPath != nil && hostPath["type"] == nil && original.Get(keyfile.PodVolumes, name) != nil {
			hostPath["type"] = nil // or the old path's would be merged in
		}
		volumes = append(volumes, volume)
		for _, old := range mountPaths(original, name) {
			if !slices.Contains(mountPaths(want, name), old) {
				mounts = append(mounts, keyfile.Doc{"mountPath": old, "$patch": "delete"})
			}
		}
		for _, fields := range mountsOf(want, name) {
			mount := keyfile.Doc{"name": name, "readOnly": false}
			mount.Merge(fields)
			mounts = append(mounts, mount)
		}
	}
	if len(volumes) > 0 {
		spec["volumes"], container["volumeMounts"] = volumes, mounts
	}
	spec["containers"] = []keyfile.Doc{container}
	return keyfile.Doc{"spec": spec}
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value"`
}

func appending(component string, index int, want keyfile.Doc) []operation {
	container := fmt.Sprintf("/spec/containers/%d", index)
	all := []operation{{"test", container + "/name", component}}
	for _, name := range slices.Sorted(maps.Keys(want.Table(keyfile.PodFlags))) {
		for _, word := range keyfile.Words(want.Get(keyfile.PodFlags, name)) {
			all = append(all, operation{"add", container + "/command/-", word})
		}
	}
	return all
}
