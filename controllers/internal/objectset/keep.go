package objectset

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// A kept set is a gzipped JSON list of its objects, cut into ConfigMaps.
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
}

func setID(digest string) string {
	id := strings.TrimPrefix(digest, "sha256:")
	return id[:min(len(id), 16)]
}

func chunkName(source, digest string, i int) string {
	return fmt.Sprintf("set-%s-%s-%d", source, setID(digest), i)
}

// Keep stores the objects that src has applied.
func (k Keeper) Keep(ctx context.Context, src *v1alpha1.GitSource, objects []v1alpha1.Object) error {
	data, err := pack(objects)
	if err != nil {
		return err
	}
	digest := src.Status.AppliedDigest
	owner := metav1ac.OwnerReference().WithAPIVersion(v1alpha1.GroupVersion.String()).WithKind("GitSource").WithName(src.Name).WithUID(src.UID)
	chunks := slices.Collect(slices.Chunk(data, chunkSize))
	for i, chunk := range chunks {
		configMap := corev1ac.ConfigMap(chunkName(src.Name, digest, i), k.Namespace).
			WithLabels(map[string]string{v1alpha1.SourceLabel: src.Name, setLabel: setID(digest)}).
			WithAnnotations(map[string]string{chunksAnnotation: strconv.Itoa(len(chunks))}).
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
			"kind":       nodestate.RefOf(obj).Kind,
			"metadata":   map[string]string{"name": obj.GetName()},
			"spec":       Spec(obj),
		}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(documents); err != nil {
		return nil, err
	}
	err := w.Close()
	return packed.Bytes(), err
}

// Load reads a kept set, and checks it against its digest. The objects have the source's label.
func (k Keeper) Load(ctx context.Context, source string, set v1alpha1.KeptSet) ([]v1alpha1.Object, error) {
	var data []byte
	for i, chunks := 0, 1; i < chunks; i++ {
		var chunk corev1.ConfigMap
		if err := k.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: chunkName(source, set.Digest, i)}, &chunk); err != nil {
			return nil, fmt.Errorf("read the kept objects of %s: %w", Short(set.Revision), err)
		}
		chunks, _ = strconv.Atoi(chunk.Annotations[chunksAnnotation]) // a wrong count fails the digest
		data = append(data, chunk.BinaryData[chunkKey]...)
	}
	objects, err := unpack(data, k.Client.Scheme())
	if err != nil || Digest(objects, SpecDigest) != set.Digest {
		return nil, fmt.Errorf("the kept objects of %s do not match their digest", Short(set.Revision))
	}
	for _, obj := range objects {
		obj.SetLabels(map[string]string{v1alpha1.SourceLabel: source})
		obj.SetAnnotations(nil) // the digest does not cover them
	}
	return objects, nil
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

// Prune deletes the sets of src that its status no longer names.
func (k Keeper) Prune(ctx context.Context, src *v1alpha1.GitSource) error {
	query := fmt.Sprintf("%s=%s,%s", v1alpha1.SourceLabel, src.Name, setLabel)
	for _, set := range src.Status.RolledOutSets {
		query += fmt.Sprintf(",%s!=%s", setLabel, setID(set.Digest))
	}
	selector, err := labels.Parse(query)
	if err != nil {
		return err
	}
	return k.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(k.Namespace), client.MatchingLabelsSelector{Selector: selector})
}
