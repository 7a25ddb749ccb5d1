// Package cluster holds how both controllers read and write the cluster.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each calls do for every item, a few at a time, and returns all the errors.
func Each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errors.Join(errs...)
}

// Locked is a patch from base that fails if the object has changed since base was read.
func Locked(base client.Object) client.Patch {
	return client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})
}

// WriteStatus stores the status of obj, unless the object has changed since old was read, and waits for the cache to have it.
func WriteStatus(ctx context.Context, c client.Client, old, obj client.Object) error {
	if err := c.Status().Patch(ctx, obj, Locked(old)); err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	var writes Writes
	writes.Wrote(obj)
	writes.Await(ctx, c)
	return nil
}

// Writes notes what a reconciliation wrote, so that the next one does not start from a cache that
// lacks it and write it again. Safety does not rest on this: that is what Locked is for.
type Writes struct {
	mu      sync.Mutex
	pending []func(context.Context, client.Reader) bool
}

// Wrote notes an object as the API server returned it.
func (w *Writes) Wrote(obj client.Object) {
	version := obj.GetResourceVersion()
	w.until(obj, func(cached client.Object, err error) bool {
		order, _ := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), version)
		return err == nil && order >= 0
	})
}

// Deleted notes a deletion.
func (w *Writes) Deleted(obj client.Object) {
	uid := obj.GetUID()
	w.until(obj, func(cached client.Object, err error) bool {
		return apierrors.IsNotFound(err) || cached.GetUID() != uid || cached.GetDeletionTimestamp() != nil
	})
}

func (w *Writes) until(obj client.Object, seen func(client.Object, error) bool) {
	cached := obj.DeepCopyObject().(client.Object)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, func(ctx context.Context, cache client.Reader) bool {
		return seen(cached, cache.Get(ctx, client.ObjectKeyFromObject(cached), cached))
	})
}

// Await returns when the cache shows the writes, or when it has had time enough.
func (w *Writes) Await(ctx context.Context, cache client.Reader) {
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, 3*time.Second, true, func(ctx context.Context) (bool, error) {
		for len(w.pending) > 0 && w.pending[0](ctx, cache) {
			w.pending = w.pending[1:]
		}
		return len(w.pending) == 0, nil
	})
}

// Brief makes text fit a condition's message or an event's note: one line, of bounded length.
func Brief(text string) string {
	const most = 1000
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
