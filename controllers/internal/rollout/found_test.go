package rollout

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// storedSources lists GitSources at a version that no test of a real cache can hold still.
type storedSources struct {
	client.Reader
	items []v1alpha1.GitSource
}

func (s storedSources) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*v1alpha1.GitSourceList).Items = s.items
	return nil
}

func TestCachedSourcesCountOnlyAtTheVersionThatIsStored(t *testing.T) {
	at := func(version string) v1alpha1.GitSource {
		return v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: "fleet", ResourceVersion: version}}
	}
	for name, c := range map[string]struct {
		stored []v1alpha1.GitSource
		want   error
	}{
		"the same":           {[]v1alpha1.GitSource{at("7")}, nil},
		"from a backup":      {[]v1alpha1.GitSource{at("5")}, errOldSources},
		"not in that backup": {nil, errOldSources},
	} {
		p := &pass{reconciler: &reconciler{api: storedSources{items: c.stored}}, sets: map[string]*set{"fleet": {source: new(at("7"))}}}
		if err := p.confirmSources(t.Context()); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
