package demo

import (
	"context"
	"io"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestATurnThatTheWatchMissedStillCounts(t *testing.T) {
	d := &demo{screen: newScreen(io.Discard), nodes: map[string]*v1alpha1.NodeConfig{}}
	see := func(given, done int64) {
		nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Turn: given}, Status: v1alpha1.NodeConfigStatus{Turn: done, Ready: true, Commit: "main@1"}}
		nc.Name = "a"
		d.record(nc)
	}
	see(1, 0)
	see(1, 1)
	see(1, 1)
	if want := parse("a+ a="); d.gap || !slices.Equal(d.history, want) {
		t.Errorf("after a turn that was seen: gap %v, history %v; want false, %v", d.gap, d.history, want)
	}
	see(2, 2)
	if want := parse("a+ a= a+ a="); !d.gap || !slices.Equal(d.history, want) {
		t.Errorf("after one that was not: gap %v, history %v; want true, %v", d.gap, d.history, want)
	}
}

func TestAnOverloadedAPIServerDoesNotEndTheDemo(t *testing.T) {
	for answer, ends := range map[error]bool{
		apierrors.NewTimeoutError("slow", 0):    false,
		apierrors.NewTooManyRequests("busy", 0): false,
		apierrors.NewUnauthorized("who"):        true,
	} {
		d := &demo{screen: newScreen(io.Discard)}
		d.client = interceptor.NewClient(nil, interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return answer
			},
		})
		if err := d.poll(t.Context()); (err != nil) != ends {
			t.Errorf("after %q, poll returned %v", answer, err)
		}
	}
}
