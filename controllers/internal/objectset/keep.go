package objectset

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// A kept set is a gzipped JSON list of its objects, sealed and cut into ConfigMaps.
const (
	chunkSize        = 900 << 10 // a ConfigMap holds 1 MiB
	chunkKey         = "objects.json.gz"
	setLabel         = "nodeseal.io/set"
	chunksAnnotation = "nodeseal.io/chunks"
)

// Keeper stores sets in the controller's namespace.
type Keeper struct {
	Client    client.Client
	Namespace string
	// checked holds a *finding for each set, by setName, until one of its ConfigMaps changes.
	checked sync.Map
}

// finding is what Check found. It is stored before the set is read, so that a change meanwhile voids it.
type finding struct {
	err      error
	unsealed bool
	// keyID is that of the key that there was then. Another key voids it too.
	keyID string
}

// LostError says that a kept set is not there, or is not what was kept. Reading it again will not help.
type LostError struct {
	Revision string
	// How completes "the kept objects".
	How string
}

// Error is what the nodes of a rollback are frozen with, so it names the ways on.
func (e *LostError) Error() string {
	return fmt.Sprintf("the kept objects of %s %s; revert the commit in Git and all since, or roll out what Git says with nodeseal rollback --cancel", Short(e.Revision), e.How)
}

func setID(digest string) string {
	id := strings.TrimPrefix(digest, "sha256:")
	return id[:min(len(id), 16)]
}

func setName(source, digest string) string { return fmt.Sprintf("set-%s-%s", source, setID(digest)) }

func chunkName(source, digest string, i int) string {
	return fmt.Sprintf("%s-%d", setName(source, digest), i)
}

// Keep stores the objects that src has applied.
func (k *Keeper) Keep(ctx context.Context, src *v1alpha1.GitSource, objects []v1alpha1.Object) error {
	return k.KeepAs(ctx, src, src.Status.AppliedDigest, objects)
}

// KeepAs stores objects of src that have the given digest.
func (k *Keeper) KeepAs(ctx context.Context, src *v1alpha1.GitSource, digest string, objects []v1alpha1.Object) error {
	k.checked.Delete(setName(src.Name, digest))
	data, err := pack(objects)
	if err != nil {
		return err
	}
	data, keyID, err := k.seal(ctx, data)
	if err != nil {
		return fmt.Errorf("seal the objects of %s: %w", src.Name, err)
	}
	owner := metav1ac.OwnerReference().WithAPIVersion(v1alpha1.GroupVersion.String()).WithKind("GitSource").WithName(src.Name).WithUID(src.UID)
	chunks := slices.Collect(slices.Chunk(data, chunkSize))
	for i, chunk := range chunks {
		configMap := corev1ac.ConfigMap(chunkName(src.Name, digest, i), k.Namespace).
			WithLabels(map[string]string{v1alpha1.SourceLabel: src.Name, setLabel: setID(digest)}).
			WithAnnotations(map[string]string{chunksAnnotation: strconv.Itoa(len(chunks)), sealedAnnotation: keyID}).
			WithOwnerReferences(owner).
			WithBinaryData(map[string][]byte{chunkKey: chunk})
		if err := k.Client.Apply(ctx, configMap, client.ForceOwnership); err != nil {
			return fmt.Errorf("keep the objects of %s: %w", src.Name, err)
		}
	}
	return nil
}

func pack(objects []v1alpha1.Object) ([]byte, error) {
	documents := make([]map[string]any, len(objects))
	for i, obj := range objects {
		documents[i] = map[string]any{
			"apiVersion": v1alpha1.GroupVersion.String(),
			"kind":       desired.RefOf(obj).Kind,
			"metadata":   map[string]string{"name": obj.GetName()},
			"spec":       Spec(obj),
		}
	}
	return gzipJSON(documents)
}

func gzipJSON(value any) ([]byte, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(value); err != nil {
		return nil, err
	}
	err := w.Close()
	return packed.Bytes(), err
}

// Load reads a kept set, and checks it against its digest. The objects have the source's label.
func (k *Keeper) Load(ctx context.Context, source string, set v1alpha1.KeptSet) ([]v1alpha1.Object, error) {
	objects, _, err := k.load(ctx, source, set)
	return objects, err
}

func (k *Keeper) load(ctx context.Context, source string, set v1alpha1.KeptSet) (objects []v1alpha1.Object, unsealed bool, err error) {
	var data []byte
	var keyID string
	for i, chunks := 0, 1; i < chunks; i++ {
		var chunk corev1.ConfigMap
		err := k.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: chunkName(source, set.Digest, i)}, &chunk)
		if apierrors.IsNotFound(err) {
			return nil, false, &LostError{set.Revision, "are gone"}
		} else if err != nil {
			return nil, false, fmt.Errorf("read the kept objects of %s: %w", Short(set.Revision), err)
		}
		chunks, _ = strconv.Atoi(chunk.Annotations[chunksAnnotation]) // a wrong count fails the digest
		data, keyID = append(data, chunk.BinaryData[chunkKey]...), chunk.Annotations[sealedAnnotation]
	}
	if keyID != "" {
		if data, err = k.open(ctx, set, data, keyID); err != nil {
			return nil, false, err
		}
	}
	objects, err = unpack(data, k.Client.Scheme())
	if err != nil || Digest(objects, SpecDigest) != set.Digest {
		return nil, false, &LostError{set.Revision, "do not match their digest"}
	}
	for _, obj := range objects {
		obj.SetLabels(map[string]string{v1alpha1.SourceLabel: source})
		obj.SetAnnotations(nil) // the digest does not cover them
	}
	return objects, keyID == "", nil
}

// Check returns the error that Load would. It reads a set once, and again only after Changed or Doubt.
// Only one goroutine may call it.
func (k *Keeper) Check(ctx context.Context, source string, set v1alpha1.KeptSet) error {
	key, err := k.readKey(ctx)
	if err != nil {
		return err
	}
	stored, known := k.checked.LoadOrStore(setName(source, set.Digest), new(finding))
	found := stored.(*finding)
	if known && found.keyID == key.id {
		return found.err
	}
	found.keyID = key.id
	_, found.unsealed, found.err = k.load(ctx, source, set)
	if _, lost := errors.AsType[*LostError](found.err); found.err != nil && !lost {
		k.Doubt(source, set)
	}
	return found.err
}

// Doubt has the next Check read a set again.
func (k *Keeper) Doubt(source string, set v1alpha1.KeptSet) {
	k.checked.Delete(setName(source, set.Digest))
}

// Changed takes the name of a ConfigMap that was written or deleted, and has the next Check read its set again.
func (k *Keeper) Changed(configMap string) {
	k.checked.Delete(configMap[:max(0, strings.LastIndex(configMap, "-"))])
}

func unpack(data []byte, scheme *runtime.Scheme) ([]v1alpha1.Object, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var documents []json.RawMessage
	if err := json.NewDecoder(r).Decode(&documents); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	objects := make([]v1alpha1.Object, len(documents))
	for i, document := range documents {
		decoded, _, err := decoder.Decode(document, nil, nil)
		obj, ok := decoded.(v1alpha1.Object)
		if !ok {
			return nil, fmt.Errorf("decode object %d: %w", i, err)
		}
		objects[i] = obj
	}
	return objects, nil
}

// Prune deletes the sets of src that its status no longer names. In a rollback it spares the applied
// one, which may have been kept just now for a commit that is about to replace it.
func (k *Keeper) Prune(ctx context.Context, src *v1alpha1.GitSource) error {
	query := fmt.Sprintf("%s=%s,%s", v1alpha1.SourceLabel, src.Name, setLabel)
	spared := slices.Clone(src.Status.RolledOutSets)
	if r := src.ActiveRollback(); r != nil {
		spared = append(spared, r.From, v1alpha1.KeptSet{Digest: src.Status.AppliedDigest})
	}
	for _, set := range spared {
		query += fmt.Sprintf(",%s!=%s", setLabel, setID(set.Digest))
	}
	selector, err := labels.Parse(query)
	if err != nil {
		return err
	}
	return k.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(k.Namespace), client.MatchingLabelsSelector{Selector: selector})
}
