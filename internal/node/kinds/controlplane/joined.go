package controlplane

import (
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// kubeadmFlags are the flags that kubeadm gives a component by itself, in some version or for some cluster.
var kubeadmFlags = map[string]string{
	staticpods.APIServer: `advertise-address allow-privileged authorization-mode client-ca-file enable-admission-plugins
		enable-bootstrap-token-auth etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate
		kubelet-client-key kubelet-preferred-address-types proxy-client-cert-file proxy-client-key-file
		requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix
		requestheader-group-headers requestheader-username-headers secure-port service-account-issuer
		service-account-key-file service-account-signing-key-file service-cluster-ip-range tls-cert-file tls-private-key-file`,
	"kube-controller-manager": `allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig bind-address client-ca-file
		cluster-cidr cluster-name cluster-signing-cert-file cluster-signing-key-file controllers kubeconfig leader-elect
		requestheader-client-ca-file root-ca-file service-account-private-key-file service-cluster-ip-range
		use-service-account-credentials`,
	"kube-scheduler": `authentication-kubeconfig authorization-kubeconfig bind-address kubeconfig leader-elect`,
	staticpods.Etcd: `advertise-client-urls cert-file client-cert-auth data-dir experimental-initial-corrupt-check
		experimental-watch-progress-notify-interval feature-gates initial-advertise-peer-urls initial-cluster
		initial-cluster-state key-file listen-client-urls listen-metrics-urls listen-peer-urls name peer-cert-file
		peer-client-cert-auth peer-key-file peer-trusted-ca-file snapshot-count trusted-ca-file watch-progress-notify-interval`,
}

// kubeadmVolumes are the names of the volumes that kubeadm gives one component or another.
var kubeadmVolumes = []string{
	"ca-certs", "etc-ca-certificates", "etc-pki", "etc-pki-ca-trust", "etc-pki-tls-certs", "etcd-certs", "etcd-data",
	"flexvolume-dir", "k8s-certs", "kubeconfig", "usr-local-share-ca-certificates", "usr-share-ca-certificates",
}

// leftoverTopic notes, by setting, a value that kubeadm took from our patches and that cannot be taken out again.
const leftoverTopic = "patched in by kubeadm"

// patchedIn is what the patches on a host do to a component.
type patchedIn struct {
	added, deleted map[string][]string
	volumes        []string
}

func readPatches(host draft.View, component string) (p patchedIn) {
	var operations []operation
	var pod struct {
		Spec struct {
			Containers []struct {
				Deleted []string `json:"$deleteFromPrimitiveList/command"`
			}
			Volumes []struct{ Name string }
		}
	}
	for name, into := range map[string]any{jsonPatch: &operations, strategicPatch: &pod} {
		text, _ := host.ReadFile(path.Join(kubelet.PatchDir, component+name))
		_ = yaml.Unmarshal(text, into) // kubeadm has used no patch that is missing or does not parse
	}
	var added, deleted []string
	for _, o := range operations {
		if o.Op == "add" {
			added = append(added, o.Value)
		}
	}
	for _, container := range pod.Spec.Containers {
		deleted = append(deleted, container.Deleted...)
	}
	for _, volume := range pod.Spec.Volumes {
		p.volumes = append(p.volumes, volume.Name)
	}
	p.added, p.deleted = keyfile.Flags(added), keyfile.Flags(deleted)
	return p
}

// unpatchedFlag returns the arguments that kubeadm would have given a flag without the patches. It is
// false if the manifest, which has have, does not bear their mark.
func (p patchedIn) unpatchedFlag(component, name string, have []string) ([]string, bool) {
	ours := p.added[name]
	rest := len(have) - len(ours)
	if len(p.deleted[name]) == 0 || rest < 0 || !slices.Equal(have[rest:], ours) {
		return nil, false
	}
	if rest > 0 {
		return have[:rest], len(ours) > 0
	}
	// Kubeadm's own word, if it had one, is among those that the first patch took out.
	list := "--" + name + "=" + kubeadmLists[name]
	isKnown := func(word string) bool { return word == list || slices.Contains(ours, word) }
	others := slices.DeleteFunc(slices.Clone(p.deleted[name]), isKnown)
	switch {
	case len(others) > 0:
		return others, true
	case !slices.Contains(strings.Fields(kubeadmFlags[component]), name):
		return nil, true
	case kubeadmLists[name] != "":
		return []string{list}, true
	default:
		return ours, true
	}
}

// unpatch takes our settings out of the draft's manifest where kubeadm put them there before Nodeseal had
// seen it, as on a node that joined with --patches. They would else pass for the host's own, and never go.
func unpatch(d *draft.Draft, c staticpods.Component, kept []keptKey) error {
	manifest, err := d.Parse(keyfile.Pod, c.Manifest)
	if err != nil {
		return err
	}
	resolved, err := d.Resolve(c.Manifest)
	if err != nil {
		return err
	}
	patches, wanted := readPatches(d.Host, c.Name), keysOf(d.Want, c.Name, nil)
	var originals []v1alpha1.KeyState
	for _, key := range slices.Concat(keysOf(d.Base.State, c.Name, nil), wanted) {
		table, name := key.Path[0], key.Path[1]
		isKept := slices.ContainsFunc(kept, func(k keptKey) bool { return k.table == table && k.name == name })
		if isKept || keyfile.HasPath(d.Base.Owned.Shared[resolved].Keys, key.Path) {
			continue
		}
		original, patched := patches.unpatchedFlag(c.Name, name, keyfile.Words(manifest.Get(key.Path...)))
		if table == keyfile.PodVolumes {
			original, patched = nil, slices.Contains(patches.volumes, name) && manifest.Get(key.Path...) != nil
		}
		if patched && mustStay(c, manifest, table, name) {
			d.Note(leftoverTopic, settingName(c.Name, key.Path), keyfile.Key(manifest.Get(key.Path...)).Value)
		} else if patched {
			originals = append(originals, keyfile.Key(original, key.Path...))
		}
	}
	tellOfLeftovers(d, c, manifest, wanted)
	return d.RestoreKeys(c.Manifest, keyfile.Pod, originals)
}

// mustStay is true of a volume that took the place of one of kubeadm's, whose path is not known, and
// of what an API server needs in order to read what it may have encrypted since it joined.
func mustStay(c staticpods.Component, manifest keyfile.Doc, table, name string) bool {
	const encryption = "encryption-provider-config"
	if table == keyfile.PodFlags {
		return name == encryption
	}
	holdsKeys := func(mount string) bool { return strings.HasPrefix(c.Flag(encryption)+"/", path.Clean(mount)+"/") }
	return slices.Contains(kubeadmVolumes, name) || slices.ContainsFunc(mountPaths(manifest, name), holdsKeys)
}

// tellOfLeftovers keeps the notes that still hold, and has the node not count as applied for those that are no longer wanted.
func tellOfLeftovers(d *draft.Draft, c staticpods.Component, manifest keyfile.Doc, wanted []v1alpha1.KeyState) {
	for _, table := range []string{keyfile.PodFlags, keyfile.PodVolumes} {
		for _, name := range slices.Sorted(maps.Keys(manifest.Table(table))) {
			at := []string{table, name}
			setting, value := settingName(c.Name, at), keyfile.Key(manifest.Get(at...)).Value
			if d.Noted(leftoverTopic)[setting] != value && d.Plan().Owned.Notes[leftoverTopic][setting] != value {
				continue
			}
			if keyfile.HasPath(leaving(d, c.Name), at) {
				continue
			}
			if d.Note(leftoverTopic, setting, value); !keyfile.HasPath(wanted, at) {
				d.Unmet(setting + " is still in " + c.Manifest + ", where kubeadm put it from our patches; " +
					"edit that file, or have kubeadm write it anew")
			}
		}
	}
}

// hasLeftovers reports whether a component's manifest must be looked at though nothing is set in it.
func hasLeftovers(d *draft.Draft, component string) bool {
	for setting := range d.Noted(leftoverTopic) {
		if strings.HasPrefix(setting, component+" ") {
			return true
		}
	}
	return false
}
