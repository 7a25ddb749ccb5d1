package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Volumes say what is attached to a node.
//
// Neither of the first two is enough. A volume leaves the Node's status before its detach begins,
// and only a CSI driver's has a VolumeAttachment.
type Volumes struct {
	Status      corev1.NodeStatus
	Attachments []storagev1.VolumeAttachment
	// Kept are the volumes that are bound to State.KeptClaims.
	Kept []*corev1.PersistentVolume
}

// KeptClaims returns the claims of the pods that stay. Their volumes will not detach.
func (s State) KeptClaims() []types.NamespacedName {
	var claims []types.NamespacedName
	for i := range s.Pods {
		pod := &s.Pods[i]
		if finished(pod) || !s.stays(pod) {
			continue
		}
		for _, volume := range pod.Spec.Volumes {
			switch {
			case volume.PersistentVolumeClaim != nil:
				claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
			case volume.Ephemeral != nil:
				claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name})
			}
		}
	}
	return claims
}

// volumesToDetach names the attached volumes that no pod on the node needs any more. It goes by the
// pods that stay, and not by those that left, which a new leader has never seen.
func (s State) volumesToDetach() []string {
	var names []string
	for _, attachment := range s.Volumes.Attachments {
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
			names = append(names, *name)
		}
	}
	slices.Sort(names)
	names = append(names, s.Volumes.inStatus()...)
	for _, volume := range s.Volumes.Kept {
		names = slices.DeleteFunc(names, func(name string) bool { return name == volume.Name || name == nameInStatus(volume) })
	}
	return names
}

func (v Volumes) inStatus() (names []string) {
	for _, volume := range v.Status.VolumesAttached {
		names = append(names, string(volume.Name))
	}
	for _, name := range v.Status.VolumesInUse {
		if !slices.Contains(names, string(name)) {
			names = append(names, string(name))
		}
	}
	return names
}

// nameInStatus is what a Node's status calls a CSI volume. It is empty for any other.
func nameInStatus(volume *corev1.PersistentVolume) string {
	if csi := volume.Spec.CSI; csi != nil {
		return "kubernetes.io/csi/" + csi.Driver + "^" + csi.VolumeHandle
	}
	return ""
}
