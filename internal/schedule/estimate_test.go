package schedule

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// TestEstimateIsWhatDecideDoes runs random rollouts in which every turn ends at once.
func TestEstimateIsWhatDecideDoes(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		c, revisions := Cluster{Now: noon}, 1+random.IntN(2)
		var loads []Load
		for i, name := range []string{v1alpha1.ControlPlaneGroup, v1alpha1.WorkersGroup, "late"} {
			g := &v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ApplyGroupSpec{
				Order: new(int32(1 + random.IntN(2))), Canary: new(int32(random.IntN(4))), Soak: v1alpha1.Duration(fmt.Sprint(random.IntN(4), "m")),
				MaxUnavailable: new(intstr.Parse([]string{"1", "3", "25%", "100%"}[random.IntN(4)])),
			}}
			load := Load{g, map[string]int{}, map[string]int{}}
			for j := range random.IntN(12) {
				n := at(fmt.Sprintf("%c%d", "cwx"[i], j))
				if n.Target = fmt.Sprint("new", random.IntN(revisions)); random.IntN(8) == 0 {
					n.Spec.Revision, n.Status.Revision = n.Target, n.Target
					load.Settled[n.Target]++
				} else {
					load.Changing[n.Target]++
				}
				c.Nodes = append(c.Nodes, n)
			}
			c.Groups, loads = append(c.Groups, g), append(loads, load)
		}
		paces, least := Estimate(loads)
		waves, took := rollOut(c)
		if took != least {
			t.Errorf("seed %d: it took %s, and the estimate is %s: %+v", seed, took, least, paces)
		}
		for _, p := range paces {
			// With several revisions, the names of the nodes decide whether a wave is full.
			if off := waves[p.Group] - p.Waves; off != 0 && revisions == 1 || off < -1 || off > 1 {
				t.Errorf("seed %d: %d waves, and the estimate is %+v", seed, waves[p.Group], p)
			}
		}
	}
}

func rollOut(c Cluster) (waves map[string]int, took time.Duration) {
	waves = map[string]int{}
	for start := c.Now; ; {
		plan, busy := Decide(c), map[string]bool{}
		for i, decided := range plan.Nodes {
			if n := &c.Nodes[i]; decided.Spec.Turn > n.Spec.Turn {
				n.Spec, busy[n.Group] = decided.Spec, true
				n.Status.Revision, n.Status.Turn, n.Status.AppliedAt = n.Spec.Revision, n.Spec.Turn, &metav1.MicroTime{Time: c.Now}
			}
		}
		for group := range busy {
			waves[group]++
		}
		if len(busy) == 0 && plan.Wake.IsZero() {
			return waves, c.Now.Sub(start)
		} else if len(busy) == 0 {
			c.Now = plan.Wake
		}
	}
}
