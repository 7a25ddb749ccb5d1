package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const attachedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-NAME}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: NAME}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: NAME, namespace: nodeseal-system}
spec: {volumeName: pv-NAME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: NAME}
spec: {attacher: disk.example.com, nodeName: NODE, source: {persistentVolumeName: pv-NAME}}
`

// attach makes a volume that is attached to a node, and returns the edit that gives it to a pod.
func (f *fleet) attach(name, node string) func(*corev1.Pod) {
	f.kubectl(strings.NewReplacer("NAME", name, "NODE", node).Replace(attachedVolume), "apply", "-f", "-")
	return func(pod *corev1.Pod) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}
}

// reportAttached sets the volumes in a Node's status.
func (f *fleet) reportAttached(name string, volumes ...string) {
	node := get[corev1.Node](f, name)
	base := client.MergeFrom(node.DeepCopy())
	node.Status.VolumesAttached = nil
	for _, volume := range volumes {
		unique := corev1.UniqueVolumeName("kubernetes.io/csi/disk.example.com^" + volume)
		node.Status.VolumesAttached = append(node.Status.VolumesAttached, corev1.AttachedVolume{Name: unique})
	}
	f.must(f.admin.Status().Patch(f.Context(), node, base))
}

func TestADrainWaitsForTheVolumesOfEvictedPods(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	db := f.addPod("db", "w1", f.attach("db", "w1"))
	f.addPod("logs", "w1", ofDaemonSet, f.attach("logs", "w1"))
	f.attach("other", "w2")
	f.reportAttached("w1", "db", "logs", "cache")
	f.item("boot", needsReboot)
	commit := f.push()
	f.awaitEvicted(db)
	f.await(rolledOut, "Draining", "waiting for volume pv-db to detach")

	// A volume leaves the Node's status before its detach begins. The next controller has never seen its pod.
	f.reportAttached("w1", "logs", "cache")
	f.restartController()
	f.idle()
	f.wantReboots(agents, nil)
	f.kubectl("", "delete", "volumeattachment", "db")
	f.await(rolledOut, "Draining", "disk.example.com^cache to detach")
	f.wantReboots(agents, nil)

	f.reportAttached("w1", "logs")
	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 1})
	if events := f.kubectl("", "get", "events"); strings.Contains(events, "VolumesStillAttached") {
		t.Errorf("the drain waited for a volume that had no reason to detach:\n%s", events)
	}
}

func TestAVolumeThatNeverDetachesHoldsADrainOnlyForAWhile(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	f.addPod("db", "w1", f.attach("db", "w1"))
	f.group("workers", "soak: '0', drainTimeout: 8s")
	f.item("boot", needsReboot)
	f.rollOut()
	f.wantReboots(agents, map[string]int{"w1": 1})
	f.eventually("an event names the volume", func() bool {
		return containsAll(f.kubectl("", "get", "events"), "VolumesStillAttached", "pv-db")
	})
}
