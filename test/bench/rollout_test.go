package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

var (
	mostNodes = flag.Int("nodes", 5000, "the nodes of the larger rollout; the smaller has a tenth of them")
	items     = flag.Int("items", 20, "the objects that select each node of a rollout")
	turnTime  = flag.Duration("turn", 8*time.Second, "how long a node's turn lasts on average")
)

const idleTime = 10 * time.Second

type rolloutFigures struct {
	nodes, replaced int
	// took is the whole rollout, and idle how much of it the machine had nothing to do.
	took, idle time.Duration
	// cpu and writtenMiB are the controller's for the change; peakMiB is for its whole life.
	cpu                 time.Duration
	writtenMiB, peakMiB float64
	writes, idleWrites  []sandbox.Request
	// handovers are the times from a node finishing to the turn that takes its place.
	handovers []time.Duration
}

// BenchmarkRollout takes a change to one object to every node, a tenth of them at a time.
// A fifth of the nodes have an object of their own, and nodes are replaced all the while.
func BenchmarkRollout(b *testing.B) {
	for b.Loop() {
		small, large := measureRollout(b, *mostNodes/10), measureRollout(b, *mostNodes)

		t := newTable("Rollout", fmt.Sprint(small.nodes, " nodes"), fmt.Sprint(large.nodes, " nodes"), "Growth", "Target")
		row := func(name string, value func(rolloutFigures) float64, target func(small, large float64) string) {
			s, l, growth := value(small), value(large), ""
			if s > 0 {
				growth = figure(l / s)
			}
			t.row(name, figure(s), figure(l), growth, target(s, l))
		}
		none := func(_, _ float64) string { return "" }
		linear := func(s, l float64) string { return "growth " + atMost(l/s, 12) }
		limit := func(limit float64) func(s, l float64) string {
			return func(s, l float64) string { return atMost(max(s, l), limit) }
		}
		handover := func(p int) func(rolloutFigures) float64 {
			return func(f rolloutFigures) float64 { return 1000 * percentile(f.handovers, p).Seconds() }
		}
		row("whole rollout, s", func(f rolloutFigures) float64 { return f.took.Seconds() }, none)
		row("nodes replaced meanwhile", func(f rolloutFigures) float64 { return float64(f.replaced) }, none)
		row("writes per node", func(f rolloutFigures) float64 { return float64(len(f.writes)) / float64(f.nodes) }, limit(4))
		row("writes when idle", func(f rolloutFigures) float64 { return float64(len(f.idleWrites)) }, limit(0))
		row("controller's CPU, s", func(f rolloutFigures) float64 { return f.cpu.Seconds() }, linear)
		row("controller's bytes written, MiB", func(f rolloutFigures) float64 { return f.writtenMiB }, linear)
		row("controller's peak memory, MiB", func(f rolloutFigures) float64 { return f.peakMiB }, limit(200))
		row("finish to next turn, median, ms", handover(50), limit(250))
		row("  99th percentile, ms", handover(99), none)
		row("the whole machine was busy, %", func(f rolloutFigures) float64 { return 100 * (1 - f.idle.Seconds()/f.took.Seconds()) }, none)
		t.print()
		for _, f := range []rolloutFigures{small, large} {
			fmt.Printf("Writes for %d nodes: %s\n", f.nodes, tally(f.writes))
		}
	}
}

// hostObjects returns an object for each of the first nodes.
func hostObjects(count int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, fmt.Sprintf(`apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata: {name: host-%d}
spec:
  selector: kubernetes.io/hostname=%s
  files: [{path: /etc/app/host.conf, content: "host = %[1]d"}]
`, i, nodeName(i)))
	}
	return manifests
}

func measureRollout(b *testing.B, nodes int) rolloutFigures {
	r := newRig(b)
	defer r.cluster.Stop()
	fleet, stop := r.startNodes(nodes)
	defer stop()
	controller := r.startController()
	fleet.awaitReports()
	ownObjects := nodes / 5
	r.writeFleet(*items, append(hostObjects(ownObjects), workers("10%"))...)
	source := r.addSource()
	r.rollOut(source)
	r.settle(3 * time.Second)

	// The peak may come at a start, when the controller lists the whole cluster.
	f := rolloutFigures{nodes: nodes, peakMiB: r.usage(controller).peakMiB}
	controller.Kill()
	controller = r.startController()
	defer controller.Kill()
	r.timeUntil(source, "lastHandledReconcileAt", func() string { return r.ask(source) })
	mark := r.mark()
	time.Sleep(idleTime)
	f.idleWrites = writes(r.requestsSince(mark))

	fleet.locked(func() { fleet.turn, fleet.given, fleet.finished = *turnTime, nil, nil })
	mark, before := r.mark(), r.usage(controller)
	r.writeItem(0)
	idleBefore := r.machineIdle()
	stopReplacing := fleet.startReplacing(ownObjects)
	f.took = r.rollOut(source)
	f.idle = r.machineIdle() - idleBefore
	f.replaced = stopReplacing()
	r.settle(3 * time.Second)
	after := r.usage(controller)
	f.cpu, f.writtenMiB, f.peakMiB = after.cpu-before.cpu, after.writtenMiB-before.writtenMiB, max(f.peakMiB, after.peakMiB)
	f.writes = writes(r.requestsSince(mark))

	fleet.locked(func() {
		// A node may go before its turn, and the one that replaces it has a turn of its own.
		stayed := nodes - f.replaced
		if len(fleet.finished) < stayed || len(fleet.given) > nodes+f.replaced {
			r.Fatalf("%d nodes, of which %d were replaced, were given %d turns and finished %d", nodes, f.replaced, len(fleet.given), len(fleet.finished))
		}
		for i, given := range fleet.given[max(nodes/10, 1):stayed] {
			f.handovers = append(f.handovers, given.Sub(fleet.finished[i]))
		}
	})
	return f
}
