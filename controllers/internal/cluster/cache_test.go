package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestAnInformerGetsEveryNodeInTrimmedPagesThoughAListExpires(t *testing.T) {
	const nodes = 2*pageSize + 1
	expired := false
	informer := NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, o metav1.ListOptions) (runtime.Object, error) {
			if o.ResourceVersion != "" || o.Limit != pageSize {
				t.Errorf("an API server would not answer %+v with a page", o)
			}
			if o.Continue != "" && !expired {
				expired = true
				return nil, apierrors.NewResourceExpired("the provided continue parameter is too old")
			}
			page := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
			from, _ := strconv.Atoi(o.Continue)
			for i := from; i < min(from+pageSize, nodes); i++ {
				page.Items = append(page.Items, corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}, Status: corev1.NodeStatus{Images: make([]corev1.ContainerImage, 1)},
				})
			}
			if from+pageSize < nodes {
				page.Continue = fmt.Sprint(from + pageSize)
			}
			return page, nil
		},
		WatchFuncWithContext: func(_ context.Context, o metav1.ListOptions) (watch.Interface, error) {
			if o.SendInitialEvents != nil {
				return nil, errors.New("this server cannot stream a list")
			}
			return watch.NewFake(), nil
		},
	}, &corev1.Node{}, 0, nil)
	go informer.RunWithContext(t.Context())
	toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)

	cached := informer.GetStore().List()
	if len(cached) != nodes {
		t.Errorf("%d nodes are cached, want %d", len(cached), nodes)
	}
	for _, obj := range cached {
		if node := obj.(*corev1.Node); node.Status.Images != nil {
			t.Fatalf("%s was not trimmed", node.Name)
		}
	}
}

func TestTheCacheHoldsNoReadings(t *testing.T) {
	nc := &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Needs: v1alpha1.Restart, ReadBack: &v1alpha1.ReadBack{More: 1}}}
	if _, err := Trim(nc); err != nil || nc.Status.ReadBack != nil || nc.Status.Needs != v1alpha1.Restart {
		t.Errorf("the trimmed status is %+v, %v", nc.Status, err)
	}
}
