package sync

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
)

const (
	// fieldManager owns what comes from Git, and nothing else: an apply drops what it no longer names.
	fieldManager = "nodeseal-sync"
	// metadataAnnotation holds the digest of the labels and annotations, so that a removal shows.
	metadataAnnotation = "nodeseal.io/metadata-digest"
)

// change is one object to write. With no want it is pruned; with no have it is new.
type change struct {
	want, have v1alpha1.Object
	// olderValues is the desired.OlderValuesAnnotation of want.
	olderValues string
}

// stored is the objects in the cluster, whoever owns them.
type stored struct {
	objects    []v1alpha1.Object
	specDigest func(v1alpha1.Object) string
}

// diff returns what must be written for source to own exactly set: applies first, then prunes.
func diff(source string, set *rendering, live stored) []change {
	byRef := make(map[desired.Ref]v1alpha1.Object, len(live.objects))
	for _, obj := range live.objects {
		byRef[desired.RefOf(obj)] = obj
	}
	var changes []change
	for _, want := range set.objects {
		c := change{want: want, have: byRef[desired.RefOf(want)]}
		delete(byRef, desired.RefOf(want))
		if c.have == nil || live.specDigest(c.have) != set.digests[want] || !hasMetadata(c.have, want, set.specsOnly) {
			changes = append(changes, c)
		}
	}
	for _, have := range live.objects {
		if byRef[desired.RefOf(have)] != nil && objectset.Owner(have) == source {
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
	return contains(have.GetLabels(), want.GetLabels()) && contains(have.GetAnnotations(), storedAnnotations(want)) &&
		(specsOnly || have.GetAnnotations()[metadataAnnotation] == metadataDigest(want))
}

func metadataDigest(obj v1alpha1.Object) string {
	return objectset.Hash([]map[string]string{obj.GetLabels(), storedAnnotations(obj)})[:16]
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
		return fmt.Errorf("%s: %w", desired.RefOf(obj), err)
	}
	return nil
}

func (w *writer) put(ctx context.Context, c change) error {
	annotations := map[string]string{
		metadataAnnotation: metadataDigest(c.want), v1alpha1.CommitAnnotation: objectset.Short(w.revision),
	}
	if c.olderValues != "" {
		annotations[desired.OlderValuesAnnotation] = c.olderValues
	}
	maps.Copy(annotations, storedAnnotations(c.want))
	manifest := newManifest(desired.RefOf(c.want), objectset.Spec(c.want))
	manifest.SetLabels(c.want.GetLabels())
	manifest.SetAnnotations(annotations)
	_, err := w.applyExactly(ctx, manifest, c.have)
	return err
}

// applyExactly leaves an object with the manifest's spec and no other. Server-side apply alone does
// not: it keeps what another writer added, and turns a map that loses its last field into null,
// which the schema refuses. In both cases the spec is replaced whole. A dry run may return nil.
func (w *writer) applyExactly(ctx context.Context, manifest *unstructured.Unstructured, have v1alpha1.Object) (v1alpha1.Object, error) {
	spec := manifest.Object["spec"].(map[string]any)
	applied, err := w.apply(ctx, manifest.DeepCopy())
	if have != nil && apierrors.IsInvalid(err) {
		if err := w.replaceSpec(ctx, have.DeepCopyObject().(v1alpha1.Object), spec); err != nil || w.dryRun {
			return nil, err
		}
		applied, err = w.apply(ctx, manifest.DeepCopy())
	}
	if err == nil && !w.dryRun && objectset.SpecDigest(applied) != objectset.Hash(spec) {
		err = w.replaceSpec(ctx, applied, spec)
	}
	return applied, err
}

func newManifest(ref desired.Ref, spec map[string]any) *unstructured.Unstructured {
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

// prune deletes an object, but for a group, which holds its nodes' turns, failures and pause.
func (w *writer) prune(ctx context.Context, obj v1alpha1.Object) error {
	if desired.RefOf(obj).Kind == v1alpha1.ApplyGroupKind {
		return w.disownGroup(ctx, obj)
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

// disownGroup resets a built-in group. Any other it retires, for the rollout to delete.
func (w *writer) disownGroup(ctx context.Context, g v1alpha1.Object) error {
	manifest := newManifest(desired.RefOf(g), map[string]any{})
	if !desired.IsBuiltIn(g.GetName()) {
		manifest = newManifest(desired.RefOf(g), objectset.Spec(g))
		manifest.SetAnnotations(map[string]string{v1alpha1.RetiredAnnotation: objectset.Short(w.revision)})
	}
	disowned, err := w.applyExactly(ctx, manifest, g)
	if err != nil || w.dryRun || objectset.Owner(disowned) == "" {
		return err
	}
	// The label was put there by hand, so the apply left it.
	base := disowned.DeepCopyObject().(v1alpha1.Object)
	delete(disowned.GetLabels(), v1alpha1.SourceLabel)
	return w.client.Patch(ctx, disowned, client.MergeFrom(base))
}
