package desired

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestASelectorIsInTheWayOfARenameUnlessItHasBothNames(t *testing.T) {
	own := []v1alpha1.Object{&v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: "a-workers"}}}
	for selector, inTheWay := range map[string]bool{
		"nodeseal.io/applygroup=a-workers":                    true,
		"nodeseal.io/applygroup!=a-workers":                   true,
		"nodeseal.io/applygroup in (a-workers,control-plane)": true,
		"nodeseal.io/applygroup in (a-workers,workers)":       false,
		"nodeseal.io/applygroup=gpu":                          false,
		"pool=a-workers":                                      false,
	} {
		other := new(v1alpha1.NodeConfigItem)
		other.Spec.Selector = selector
		if obstacle := GroupObstacles(own, []v1alpha1.Object{other})["a-workers"]; (obstacle != "") != inTheWay {
			t.Errorf("%s: the obstacle is %q; want one: %v", selector, obstacle, inTheWay)
		}
	}
}
