package sync

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/nodestate"
)

const (
	// fieldManager owns what comes from Git, and nothing else: an apply drops what it no longer names.
	fieldManager = "nodeseal-sync"
	// specAnnotation holds the digest of the spec as it was applied; another spec is a hand edit.
	specAnnotation = "nodeseal.io/spec-digest"
	// metadataAnnotation holds the digest of the labels and annotations, so that a removal shows.
	metadataAnnotation = "nodeseal.io/metadata-digest"
)

// change is one object to write. With no want it is pruned; with no have it is new.
type change struct {
	want, have v1alpha1.Object
	digest     string
	// edited is set when someone else wrote have's spec.
	edited bool
}

// stored is the objects in the cluster, whoever owns them.
type stored struct {
	objects    []v1alpha1.Object
	specDigest func(v1alpha1.Object) string
}

// diff returns what must be written for source to own exactly set: applies first, then prunes.
func diff(source string, set *rendering, live stored) []change {
	byRef := make(map[nodestate.Ref]v1alpha1.Object, len(live.objects))
	for _, obj := range live.objects {
		byRef[nodestate.RefOf(obj)] = obj
	}
	var changes []change
	for _, want := range set.objects {
		c := change{want: want, have: byRef[nodestate.RefOf(want)], digest: set.digests[want]}
		delete(byRef, nodestate.RefOf(want))
		if c.have != nil {
			if live.specDigest(c.have) == c.digest && hasMetadata(c.have, want, set.specsOnly) {
				continue
			}
			c.edited = live.specDigest(c.have) != c.have.GetAnnotations()[specAnnotation]
		}
		changes = append(changes, c)
	}
	for _, have := range live.objects {
		if byRef[nodestate.RefOf(have)] != nil && objectset.Owner(have) == source {
			changes = append(changes, change{have: have})
		}
	}
	return changes
}

func hasMetadata(have, want v1alpha1.Object, specsOnly bool) bool {
	contains := func(all, some map[string]string) bool {
		for key, value := range some {
			if got, ok := all[key]; !ok || got != value {
				return false
			}
		}
		return true
	}
	return contains(have.GetLabels(), want.GetLabels()) && contains(have.GetAnnotations(), want.GetAnnotations()) &&
		(specsOnly || have.GetAnnotations()[metadataAnnotation] == metadataDigest(want))
}

func metadataDigest(obj v1alpha1.Object) string {
	return objectset.Hash([]map[string]string{obj.GetLabels(), obj.GetAnnotations()})[:16]
}

type writer struct {
	client   client.Client
	dryRun   bool
	revision string
	writes   cluster.Writes
}

func (w *writer) write(ctx context.Context, c change) error {
	var err error
	obj := c.want
	if c.want == nil {
		obj, err = c.have, w.prune(ctx, c.have)
	} else {
		err = w.put(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", nodestate.RefOf(obj), err)
	}
	return nil
}

// put applies an object. Server-side apply leaves a field that another writer added or co-owns, so
// such a spec is replaced whole: before, lest the two be invalid together, or after, when it shows.
func (w *writer) put(ctx context.Context, c change) error {
	spec := objectset.Spec(c.want)
	if c.edited {
		if err := w.replaceSpec(ctx, c.have.DeepCopyObject().(v1alpha1.Object), spec); err != nil || w.dryRun {
			return err
		}
	}
	annotations := map[string]string{
		specAnnotation: c.digest, metadataAnnotation: metadataDigest(c.want), v1alpha1.CommitAnnotation: objectset.Short(w.revision),
	}
	maps.Copy(annotations, c.want.GetAnnotations())
	manifest := newManifest(nodestate.RefOf(c.want), spec)
	manifest.SetLabels(c.want.GetLabels())
	manifest.SetAnnotations(annotations)
	applied, err := w.apply(ctx, manifest)
	if err == nil && !w.dryRun && objectset.SpecDigest(applied) != c.digest {
		err = w.replaceSpec(ctx, applied, spec)
	}
	return err
}

func newManifest(ref nodestate.Ref, spec map[string]any) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	manifest.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(ref.Kind))
	manifest.SetName(ref.Name)
	return manifest
}

func (w *writer) apply(ctx context.Context, manifest *unstructured.Unstructured) (v1alpha1.Object, error) {
	typed, err := w.client.Scheme().New(manifest.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if err := w.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest), client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, typed); err != nil {
		return nil, err
	}
	applied := typed.(v1alpha1.Object)
	if !w.dryRun {
		w.writes.Wrote(applied)
	}
	return applied, nil
}

func (w *writer) replaceSpec(ctx context.Context, obj v1alpha1.Object, spec map[string]any) error {
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/spec", "value": spec}})
	if err != nil {
		return err
	}
	if err := w.client.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return client.IgnoreNotFound(err) // the apply makes it anew
	}
	if !w.dryRun {
		w.writes.Wrote(obj)
	}
	return nil
}

// prune deletes an object. A built-in group is reset instead, which keeps its turns and its pause.
func (w *writer) prune(ctx context.Context, obj v1alpha1.Object) error {
	if ref := nodestate.RefOf(obj); ref.Kind == v1alpha1.ApplyGroupKind && nodestate.IsBuiltIn(ref.Name) {
		reset, err := w.apply(ctx, newManifest(ref, map[string]any{}))
		if err != nil || w.dryRun || objectset.Owner(reset) == "" {
			return err
		}
		// The label was put there by hand, so the apply left it.
		base := reset.DeepCopyObject().(v1alpha1.Object)
		delete(reset.GetLabels(), v1alpha1.SourceLabel)
		return w.client.Patch(ctx, reset, client.MergeFrom(base))
	}
	uid := obj.GetUID()
	if err := w.client.Delete(ctx, obj.DeepCopyObject().(v1alpha1.Object), client.Preconditions{UID: &uid}); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !w.dryRun {
		w.writes.Deleted(obj)
	}
	return nil
}
