package schedule

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// TestEstimateIsWhatDecideDoes runs random rollouts in which every turn ends at once.
func TestEstimateIsWhatDecideDoes(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFleet(t, v1alpha1.ApplyGroupSpec{})
		for i, g := range f.groups {
			g.Spec = v1alpha1.ApplyGroupSpec{
				Order: new(int32(1 + random.IntN(2))), Canary: new(int32(random.IntN(4))), Soak: v1alpha1.Duration(fmt.Sprint(1+random.IntN(3), "m")),
				MaxUnavailable: new(intstr.Parse([]string{"1", "3", "25%", "100%"}[random.IntN(4)])),
			}
			for j := range random.IntN(12) {
				f.add(fmt.Sprintf("%c%02d", "cwx"[i], j)).labels["pool"] = fmt.Sprint(random.IntN(3))
			}
		}
		f.commit(set{setting: "a", value: "1"}, set{setting: "b", value: "1", selector: "pool=0"})
		f.finish()
		before := map[string]string{}
		for _, h := range f.hosts {
			before[h.Name] = h.Target
		}
		f.pass(8 * 24 * time.Hour)

		// A shared change, one for each pool, one for each host, or a mix.
		next := []set{{setting: "a", value: fmt.Sprint(1 + random.IntN(2))}, {setting: "b", value: "1", selector: "pool=0"}}
		for pool := range random.IntN(3) {
			next = append(next, set{setting: "c", value: fmt.Sprint(pool), selector: fmt.Sprint("pool=", pool)})
		}
		for _, h := range f.hosts[:random.IntN(2)*len(f.hosts)] {
			next = append(next, set{setting: "d", value: h.Name, selector: "host=" + h.Name})
		}
		f.commit(next...)
		var loads []Load
		for _, g := range f.groups {
			load := Load{Group: g}
			for _, h := range f.hosts {
				if h.Group == g.Name {
					load.Cohorts = append(load.Cohorts, Cohort{f.outlines[before[h.Name]], f.outlines[f.target(h)], []string{h.Name}})
				}
			}
			loads = append(loads, load)
		}
		paces, least := Estimate(loads)
		began := f.now
		waves := f.finish()
		if took := f.now.Sub(began); took != least {
			t.Errorf("seed %d: it took %s, and the estimate is %s: %+v", seed, took, least, paces)
		}
		for _, p := range paces {
			if waves[p.Group] != p.Waves {
				t.Errorf("seed %d: %d waves, and the estimate is %+v", seed, waves[p.Group], p)
			}
		}
	}
}
