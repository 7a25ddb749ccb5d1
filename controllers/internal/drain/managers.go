package drain

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// CordonManager is the field manager that sets our cordons.
const CordonManager = "nodeseal-controller"

// CordonIsAnothers reports whether a Node that bears our mark has been uncordoned and then cordoned
// by someone else. No controller need have seen that: the API server notes who last set each field.
func CordonIsAnothers(node *corev1.Node) bool {
	ours := append(managersOf(node, "metadata", "annotations", v1alpha1.CordonedAnnotation), CordonManager)
	return slices.ContainsFunc(managersOf(node, "spec", "unschedulable"), func(manager string) bool { return !slices.Contains(ours, manager) })
}

// managersOf returns who has set the field at a path.
func managersOf(object metav1.Object, path ...string) (managers []string) {
	for _, entry := range object.GetManagedFields() {
		var fields map[string]any
		if raw, err := json.Marshal(entry.FieldsV1); err != nil || json.Unmarshal(raw, &fields) != nil {
			continue
		}
		for _, name := range path {
			fields, _ = fields["f:"+name].(map[string]any)
		}
		if fields != nil {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}
