// Package objectset handles the objects of one GitSource as a whole: their digest, and the copies
// that are kept in the cluster.
package objectset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Kinds returns an empty object of each kind that comes from Git.
func Kinds() []v1alpha1.Object {
	return []v1alpha1.Object{&v1alpha1.NodeConfigItem{}, &v1alpha1.KubeletConfig{}, &v1alpha1.ContainerdConfig{}, &v1alpha1.ApplyGroup{}}
}

// List returns every object of those kinds. They share memory with the cache, so do not change them.
func List(ctx context.Context, cache client.Reader) ([]v1alpha1.Object, error) {
	var objects []v1alpha1.Object
	for _, list := range []client.ObjectList{
		&v1alpha1.NodeConfigItemList{}, &v1alpha1.KubeletConfigList{}, &v1alpha1.ContainerdConfigList{}, &v1alpha1.ApplyGroupList{},
	} {
		if err := cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(obj runtime.Object) error {
			objects = append(objects, obj.(v1alpha1.Object))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Owner returns the name of the GitSource that applied obj, or "".
func Owner(obj v1alpha1.Object) string { return obj.GetLabels()[v1alpha1.SourceLabel] }

// OwnedBy returns the objects that a source applied.
func OwnedBy(objects []v1alpha1.Object, source string) []v1alpha1.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(obj v1alpha1.Object) bool { return Owner(obj) != source })
}

// Spec returns obj's spec in the one form that survives the API server: no nulls, plain numbers.
func Spec(obj v1alpha1.Object) map[string]any {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		panic(err) // every object here was decoded from JSON
	}
	spec, _ := content["spec"].(map[string]any)
	dropNulls(spec)
	return spec
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, v any) bool { return v == nil })
		for _, v := range value {
			dropNulls(v)
		}
	case []any:
		for _, v := range value {
			dropNulls(v)
		}
	}
}

// Hash is the SHA-256 of a value's JSON.
func Hash(value any) string {
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode(value); err != nil {
		panic(err) // only strings, and what was decoded from JSON, come here
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// SpecDigest identifies what an object asks for.
func SpecDigest(obj v1alpha1.Object) string { return Hash(Spec(obj)) }

// Digest identifies a set by its objects' kinds, names and specs, given a way to get a SpecDigest.
func Digest(objects []v1alpha1.Object, specDigest func(v1alpha1.Object) string) string {
	lines := make([]string, len(objects))
	for i, obj := range objects {
		lines[i] = desired.RefOf(obj).String() + " " + specDigest(obj)
	}
	slices.Sort(lines)
	return "sha256:" + Hash(lines)
}

// Digests remembers the SpecDigest of objects in the cluster, by generation. Its zero value is ready.
type Digests struct{ now, before map[string]string }

// Of returns SpecDigest(obj).
func (d *Digests) Of(obj v1alpha1.Object) string {
	key := fmt.Sprint(obj.GetUID(), " ", obj.GetGeneration())
	digest, known := d.now[key]
	if known {
		return digest
	}
	if digest, known = d.before[key]; !known {
		digest = SpecDigest(obj)
	}
	if d.now == nil {
		d.now = map[string]string{}
	}
	d.now[key] = digest
	return digest
}

// Sweep forgets the objects that were not asked about since the last Sweep.
func (d *Digests) Sweep() { d.now, d.before = nil, d.now }

// Short abbreviates a revision: "main@sha1:<commit>" becomes "main@1a2b3c4".
func Short(revision string) string {
	ref, commit, _ := strings.Cut(revision, "sha1:")
	return ref + commit[:min(len(commit), 7)]
}
