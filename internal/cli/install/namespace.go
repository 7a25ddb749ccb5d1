package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// removeNamespace deletes what Nodeseal made in its namespace, and the namespace too unless it may hold something else.
func (c Cluster) removeNamespace(ctx context.Context) error {
	kinds, discoveryErr := c.namespacedKinds()
	objects, listErr := c.listNamespace(ctx, kinds)
	var others []string
	for _, obj := range objects {
		switch {
		case madeByNodeseal(&obj):
			uid := obj.GetUID()
			if err := c.Client.Delete(ctx, &obj, client.Preconditions{UID: &uid}); err != nil && !absent(err) {
				return fmt.Errorf("delete %s %s: %w", obj.GetKind(), obj.GetName(), err)
			}
		case !madeByKubernetes(&obj) && !goesWithItsOwners(&obj, kinds):
			others = append(others, obj.GetKind()+" "+obj.GetName())
		}
	}

	if why := whyNamespaceStays(others, errors.Join(discoveryErr, listErr)); why != "" {
		c.Say("removed Nodeseal from the cluster; the namespace " + Namespace + " stays, since " + why)
		return nil
	}
	if err := c.Client.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}); err != nil && !absent(err) {
		return fmt.Errorf("delete the namespace %s: %w", Namespace, err)
	}
	c.Say("removed Nodeseal from the cluster; its namespace goes as its pods end")
	return nil
}

func whyNamespaceStays(others []string, unseen error) string {
	switch {
	case len(others) > 0:
		return "it holds what is not Nodeseal's alone: " + strings.Join(slices.Sorted(slices.Values(others)), ", ")
	case unseen != nil:
		return "not all that it holds can be seen: " + unseen.Error()
	default:
		return ""
	}
}

// namespacedKinds returns the kinds whose objects go with a namespace. With an error, it returns those that could be learnt.
func (c Cluster) namespacedKinds() ([]schema.GroupVersionKind, error) {
	groups, err := c.Discovery.ServerPreferredNamespacedResources()
	var kinds []schema.GroupVersionKind
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, groups) {
		for _, resource := range group.APIResources {
			kinds = append(kinds, schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind))
		}
	}
	return kinds, err
}

// listNamespace returns all that can be listed, and the errors of the rest.
func (c Cluster) listNamespace(ctx context.Context, kinds []schema.GroupVersionKind) (objects []unstructured.Unstructured, err error) {
	for _, kind := range kinds {
		if kind.Kind == "Event" || kind.Kind == "Endpoints" {
			continue // they only tell of other objects
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		if listErr := c.Client.List(ctx, &list, client.InNamespace(Namespace)); listErr != nil && !absent(listErr) {
			err = errors.Join(err, listErr)
		}
		objects = append(objects, list.Items...)
	}
	return objects, err
}

// madeByNodeseal reports whether an object holds nothing of anyone else's. The API server's record of who
// wrote each field tells a Secret that install made from one that it only added to, or that a person has added to since.
func madeByNodeseal(obj *unstructured.Unstructured) bool {
	secretType, _, _ := unstructured.NestedString(obj.Object, "type")
	if obj.GetKind() == "Secret" && strings.HasPrefix(secretType, v1alpha1.GroupVersion.Group+"/") {
		return true
	}
	writers := obj.GetManagedFields()
	return len(writers) > 0 && !slices.ContainsFunc(writers, func(writer metav1.ManagedFieldsEntry) bool {
		return writer.Manager != "nodeseal" && writer.Manager != controllerName
	})
}

// madeByKubernetes reports whether every namespace has the object.
func madeByKubernetes(obj *unstructured.Unstructured) bool {
	name := obj.GetKind() + " " + obj.GetName()
	return name == "ServiceAccount default" || name == "ConfigMap kube-root-ca.crt"
}

// goesWithItsOwners reports whether all of an object's owners are Nodeseal's kinds, or are in the namespace and so count for it.
func goesWithItsOwners(obj *unstructured.Unstructured, namespaced []schema.GroupVersionKind) bool {
	for _, owner := range obj.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		inNamespace := slices.ContainsFunc(namespaced, func(k schema.GroupVersionKind) bool { return k.GroupKind() == kind })
		if !inNamespace && kind.Group != v1alpha1.GroupVersion.Group {
			return false
		}
	}
	return len(obj.GetOwnerReferences()) > 0
}
