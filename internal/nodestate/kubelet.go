package nodestate

import (
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func (o *object) readKubelet(spec v1alpha1.KubeletConfigSpec) {
	at := specPath.Child("kubeletConfig")
	keys := slices.DeleteFunc(o.readKeys(at, spec.KubeletConfig), func(k v1alpha1.KeyState) bool {
		return k.Path[0] == "apiVersion" || k.Path[0] == "kind"
	})
	o.set(at, v1alpha1.NodeState{Kubelet: keys})

	for i, f := range spec.Files {
		owner, group, _ := strings.Cut(f.Owner, ":")
		o.readFile(specPath.Child("files").Index(i), v1alpha1.File{
			Path: f.Path, Content: &f.Content, Mode: f.Permissions,
			Owner: v1alpha1.Account(owner), Group: v1alpha1.Account(group),
			OnChange: &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"kubelet"}},
		})
	}
}
