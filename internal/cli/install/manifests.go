// Package install puts Nodeseal into a cluster, and takes it out again.
package install

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
)

const (
	// Namespace is fixed, since the admission policies name its service accounts.
	Namespace      = "nodeseal-system"
	controllerName = "nodeseal-controller"
	crdKind        = "CustomResourceDefinition"
)

// kustomization is as much of kustomize as config/ uses. Anything more is an error, and a test
// compares the result with kustomize's own, which is too large to link for this.
type kustomization struct {
	metav1.TypeMeta `json:",inline"`
	Resources       []string `json:"resources"`
	Labels          []struct {
		Pairs map[string]string `json:"pairs"`
	} `json:"labels"`
}

// manifests returns the embedded objects in the order in which to apply them. An empty image leaves theirs.
func manifests(image string) ([]*unstructured.Unstructured, error) {
	objects, err := readFolder(".")
	if err != nil {
		return nil, fmt.Errorf("read the embedded manifests: %w", err)
	}
	rank := map[string]int{"Namespace": -2, crdKind: -1, "Deployment": 1, "DaemonSet": 1}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return rank[a.GetKind()] - rank[b.GetKind()] })
	for _, obj := range objects {
		field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "template", "spec", "containers")
		if containers, ok := field.([]any); ok && image != "" {
			maps.Copy(containers[0].(map[string]any), map[string]any{"image": image, "imagePullPolicy": string(pullPolicy(image))})
		}
	}
	return objects, nil
}

// pullPolicy is Kubernetes' default. The API server sets that only once, so it would outlast the image that it was for.
func pullPolicy(image string) corev1.PullPolicy {
	if name := path.Base(image); !strings.Contains(name, ":") || strings.HasSuffix(name, ":latest") {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func readFolder(dir string) (objects []*unstructured.Unstructured, err error) {
	data, err := config.FS.ReadFile(path.Join(dir, "kustomization.yaml"))
	if err != nil {
		return nil, err
	}
	var k kustomization
	if err := yaml.UnmarshalStrict(data, &k); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	for _, name := range k.Resources {
		read := readFolder
		if path.Ext(name) == ".yaml" {
			read = readFile
		}
		more, err := read(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	for _, set := range k.Labels {
		for _, obj := range objects {
			labels := map[string]string{}
			maps.Copy(labels, obj.GetLabels())
			maps.Copy(labels, set.Pairs)
			obj.SetLabels(labels)
		}
	}
	return objects, nil
}

func readFile(name string) (objects []*unstructured.Unstructured, err error) {
	data, err := config.FS.ReadFile(name)
	if err != nil {
		return nil, err
	}
	for decoder := kubeyaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		obj := new(unstructured.Unstructured)
		if err := decoder.Decode(obj); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if obj.Object != nil {
			objects = append(objects, obj)
		}
	}
}

func newSecret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Data:       data,
	}
}

// Export prints what Apply would write. Secrets with credentials are left out, and returned as
// their names with their keys.
func (s *Setup) Export(w io.Writer) (leftOut map[string][]string, err error) {
	embedded, err := manifests(s.Image)
	if err != nil {
		return nil, err
	}
	var objects []runtime.Object
	for _, obj := range embedded {
		objects = append(objects, obj)
	}
	leftOut = map[string][]string{}
	if s.Source != nil {
		for name, data := range s.secrets {
			if ref := s.Source.Spec.Verify.SecretRef; ref != nil && ref.Name == name {
				objects = append(objects, newSecret(name, data))
			} else {
				leftOut[name] = slices.Sorted(maps.Keys(data))
			}
		}
		src := s.Source.DeepCopy()
		src.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("GitSource"))
		objects = append(objects, src)
	}
	return leftOut, printAll(w, objects)
}

// ExportCRDs prints the part of an export that a cluster must have taken before it can take the GitSource.
func ExportCRDs(w io.Writer) error {
	embedded, err := manifests("")
	if err != nil {
		return err
	}
	return printAll(w, slices.DeleteFunc(embedded, func(obj *unstructured.Unstructured) bool { return obj.GetKind() != crdKind }))
}

func printAll[T runtime.Object](w io.Writer, objects []T) error {
	for _, obj := range objects {
		data, err := yaml.Marshal(obj)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", data); err != nil {
			return err
		}
	}
	return nil
}
