package cluster

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// pageSize is how many objects are held whole at once while a cache fills.
const pageSize = 250

// NewInformer makes informers that list in pages, and trim each page before they ask for the next.
// An API server that cannot stream a list would otherwise send every Node in one answer.
func NewInformer(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(lw)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			// The API server ignores a limit beside the resourceVersion "0". The newest is never too old.
			o.ResourceVersion, o.ResourceVersionMatch, o.Limit = "", "", pageSize
			page, err := whole.ListWithContext(ctx, o)
			if o.Continue != "" && apierrors.IsResourceExpired(err) {
				// Told that it expired, the informer would ask once more and take that page for the whole list.
				return nil, errors.New("the list expired between two pages")
			} else if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(obj runtime.Object) error {
				_, err := Trim(obj)
				return err
			})
		},
	}, obj, resync, indexers)
}

// Trim is a cache transform that drops what no controller reads. Patch such an object; never update it.
func Trim(obj any) (any, error) {
	switch obj := obj.(type) {
	case *corev1.Node:
		*obj = trimmedNode(obj)
	case *v1alpha1.NodeConfig:
		obj.ManagedFields, obj.Status.NCIState, obj.Status.ReadBack = nil, nil, nil
	case metav1.Object:
		obj.SetManagedFields(nil)
	}
	return obj, nil
}

// trimmedNode lacks all that a heartbeat changes, but for the resourceVersion.
func trimmedNode(node *corev1.Node) corev1.Node {
	trimmed := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels,
			CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
		},
		Spec:   corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status: corev1.NodeStatus{Addresses: node.Status.Addresses},
	}
	for _, key := range []string{v1alpha1.HoldAnnotation, v1alpha1.NoRebootAnnotation, v1alpha1.CordonedAnnotation, v1alpha1.ForgetSourceAnnotation} {
		if value, ok := node.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	return trimmed
}
