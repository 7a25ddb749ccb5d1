package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestARosterPairsNodesRightlyHoweverTheyChangeBetweenCalls(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	nodes, configs := map[string]any{}, map[string]any{}
	var roster Roster
	for step := range 5000 {
		for range random.IntN(4) {
			name, uid := fmt.Sprint("n", random.IntN(5)), types.UID(fmt.Sprint(random.IntN(2)))
			switch random.IntN(6) {
			case 0:
				delete(nodes, name)
			case 1:
				delete(configs, name)
			case 2, 3:
				nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}}
			default:
				configs[name] = &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{UID: uid, Controller: new(true)}}}}
			}
		}
		var want []Member
		wantStrays := maps.Clone(configs)
		for _, name := range slices.Sorted(maps.Keys(nodes)) {
			m := Member{Node: nodes[name].(*corev1.Node)}
			if config, _ := configs[name].(*v1alpha1.NodeConfig); config != nil && config.OwnerReferences[0].UID == m.Node.UID {
				m.Config = config
				delete(wantStrays, name)
			}
			want = append(want, m)
		}
		members, strays := roster.pair(slices.Collect(maps.Values(nodes)), slices.Collect(maps.Values(configs)))
		unwanted := func(config *v1alpha1.NodeConfig) bool { return wantStrays[config.Name] != config }
		if !slices.Equal(members, want) || len(strays) != len(wantStrays) || slices.ContainsFunc(strays, unwanted) {
			t.Fatalf("step %d: got %v and the strays %v, want %v and %v", step, members, strays, want, wantStrays)
		}
	}
}
