package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

var mostGroups = flag.Int("groups", 200, "the groups of the larger fleet; the smaller has a tenth of them")

// BenchmarkGroups takes a change through groups of one node, each of which waits for all those before it.
func BenchmarkGroups(b *testing.B) {
	for b.Loop() {
		few, many := *mostGroups/10, *mostGroups
		small, large := measureGroups(b, few), measureGroups(b, many)
		s, l := float64(len(small)), float64(len(large))

		t := newTable("Groups", fmt.Sprint(few, " groups"), fmt.Sprint(many, " groups"), "Growth", "Target")
		t.row("status writes", figure(s), figure(l), figure(l/s), "growth "+atMost(l/s, 12))
		t.row("  per group", figure(s/float64(few)), figure(l/float64(many)), "", "")
		t.print()
		fmt.Printf("Status writes for %d groups: %s\nStatus writes for %d groups: %s\n", few, tally(small), many, tally(large))
	}
}

// measureGroups returns the controller's writes to the status of groups and of the source.
func measureGroups(b *testing.B, groups int) []sandbox.Request {
	r := newRig(b)
	defer r.cluster.Stop()
	fleet, stop := r.startNodes(groups)
	defer stop()
	defer r.startController().Kill()
	fleet.awaitReports()
	var manifests []string
	for i := range groups {
		manifests = append(manifests, fmt.Sprintf(`apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata: {name: group-%d}
spec: {order: %d, selector: kubernetes.io/hostname=%s, soak: '0'}
`, i, 200+i, nodeName(i)))
	}
	r.writeFleet(1, manifests...)
	source := r.addSource()
	r.rollOut(source)
	r.settle(3 * time.Second)

	fleet.locked(func() { fleet.turn = 200 * time.Millisecond })
	mark := r.mark()
	r.writeItem(0)
	r.rollOut(source)
	r.settle(3 * time.Second)
	return slices.DeleteFunc(writes(r.requestsSince(mark)), func(w sandbox.Request) bool {
		return w.Subresource != "status" || !slices.Contains([]string{"applygroups", "gitsources"}, w.Resource)
	})
}
