package sync

import (
	"maps"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// storedAnnotations returns the annotations of a rendered object as the cluster is to have them. A
// pause in Git gets a key of its own, so that no apply ever owns the one that people set.
func storedAnnotations(rendered v1alpha1.Object) map[string]string {
	g, isGroup := rendered.(*v1alpha1.ApplyGroup)
	if _, says := rendered.GetAnnotations()[v1alpha1.PausedAnnotation]; !isGroup || !says {
		return rendered.GetAnnotations()
	}
	annotations := maps.Clone(g.Annotations)
	delete(annotations, v1alpha1.PausedAnnotation)
	if g.PausedByPerson() {
		annotations[v1alpha1.PausedInGitAnnotation] = "true"
	}
	return annotations
}
