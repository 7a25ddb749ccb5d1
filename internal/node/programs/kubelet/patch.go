package kubelet

import (
	"context"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// PatchDir is the folder to give to kubeadm's --patches.
const PatchDir = "/etc/kubernetes/patches"

const (
	patchFile = PatchDir + "/kubeletconfiguration_nodeseal+merge.yaml"
	// kubeadmFlags is what kubeadm leaves beside the kubelet's file, and so shows who writes that.
	kubeadmFlags = "kubeadm-flags.env"
)

// claimPatch has kubeadm keep the keys when an upgrade writes the kubelet's file anew. A key that the
// file had without Nodeseal needs no patch, so a node that matches stays as it is.
func claimPatch(ctx context.Context, d *draft.Draft, c Config, keys []v1alpha1.KeyState) error {
	if c.File != desired.KubeletConfigPath || !d.Exists(path.Join(path.Dir(c.File), kubeadmFlags)) {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), c.Doc.Has)
	if len(keys) == 0 || patchWaits(ctx, d, keys) {
		return nil
	}
	text, err := keyfile.YAML.Set([]byte(draft.Header+header), keys)
	if err != nil {
		return err
	}
	file := draft.File(text)
	file.Mode = 0o600 // a key such as staticPodURLHeader may hold a token
	return d.Own(patchFile, file)
}

// patchWaits reports whether a first patch would be all that the node lacks of the state that it has.
// That is no drift, so the patch comes with the node's next change.
func patchWaits(ctx context.Context, d *draft.Draft, keys []v1alpha1.KeyState) bool {
	resolved, _ := d.Resolve(patchFile) // what cannot be resolved is not owned
	if _, owned := d.Base.Owned.Paths[resolved]; owned || !d.Repairs() {
		return false
	}
	now, _ := Read(ctx, d.Machine, d.Host) // a broken file has no keys
	return !slices.ContainsFunc(keys, func(key v1alpha1.KeyState) bool { return !now.Doc.Has(key) })
}
