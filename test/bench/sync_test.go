package bench

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// syncQuiet is how long a controller must make no request to count as finished.
const syncQuiet = 700 * time.Millisecond

// A syncer is what takes commits to the cluster: it polls when source is asked to, and has a
// lastAppliedRevision in the status of result.
type syncer struct{ source, result *unstructured.Unstructured }

// commitCost is the median time of several commits, and the requests of the one that took most.
type commitCost struct {
	time     time.Duration
	requests []sandbox.Request
}

type syncFigures struct {
	change, elsewhere commitCost
	idle              []sandbox.Request
	peakMiB           float64
}

// BenchmarkSync follows commits from the reconcile annotation to lastAppliedRevision, first through
// Nodeseal and then, with FLUX_DIR, through Flux. The cluster has no nodes.
func BenchmarkSync(b *testing.B) {
	for _, size := range []struct {
		objects           int
		change, elsewhere float64 // how many times faster than Flux to be
	}{{200, 5, 10}, {1000, 3, 30}} {
		b.Run(fmt.Sprint(size.objects), func(b *testing.B) {
			for b.Loop() {
				r := newRig(b, fluxCRDs(b)...)
				r.writeFleet(size.objects)
				ours, renderMiB := r.syncWithNodeseal()
				flux := r.syncWithFlux()

				t := newTable(fmt.Sprintf("Sync of %d objects", size.objects), "Nodeseal", "Flux", "Flux/Nodeseal", "Target")
				for _, row := range []syncRow{
					{"one object changes, s", func(f *syncFigures) float64 { return f.change.time.Seconds() }, size.change, 0},
					{"  requests", func(f *syncFigures) float64 { return float64(len(f.change.requests)) }, 0, 12},
					{"another cluster changes, s", func(f *syncFigures) float64 { return f.elsewhere.time.Seconds() }, size.elsewhere, 0},
					{"  requests", func(f *syncFigures) float64 { return float64(len(f.elsewhere.requests)) }, 0, 3},
					{"nothing changes, requests", func(f *syncFigures) float64 { return float64(len(f.idle)) }, 0, 0},
					{"peak memory, MiB", func(f *syncFigures) float64 { return f.peakMiB }, 2, 0},
				} {
					t.row(row.cells(ours, flux)...)
				}
				t.row("  of a render process, MiB", figure(renderMiB), "", "", "")
				t.print()
				fmt.Printf("One object changes: %s\nAnother cluster changes: %s\n", tally(ours.change.requests), tally(ours.elsewhere.requests))
				r.cluster.Stop()
			}
		})
	}
}

// A syncRow has as its target a ratio to Flux or, without one, a limit of its own.
type syncRow struct {
	name         string
	value        func(*syncFigures) float64
	ratio, limit float64
}

func (s syncRow) cells(ours, flux *syncFigures) []string {
	got, theirs, ratio, target := s.value(ours), "", "", ""
	if flux != nil {
		theirs = figure(s.value(flux))
	}
	if flux != nil && got > 0 {
		ratio = figure(s.value(flux) / got)
	}
	if s.ratio == 0 {
		target = atMost(got, s.limit)
	} else if flux != nil {
		target = "ratio " + atLeast(s.value(flux)/got, s.ratio)
	}
	return []string{s.name, figure(got), theirs, ratio, target}
}

// syncWithNodeseal leaves the cluster without its controller and its objects.
func (r *rig) syncWithNodeseal() (figures *syncFigures, renderMiB float64) {
	controller, source := r.startController(), r.addSource()
	s := syncer{source, source}
	r.rollOut(source)
	figures = r.measureCommits(s, 5)
	renderMiB = renderPeakMiB(controller, func() {
		r.writeItem(0)
		r.sync(s)
	})

	r.patch(source, `{"spec":{"interval":"200ms"}}`)
	r.timeUntil(source, "lastHandledReconcileAt", func() string { return r.ask(source) })
	r.settle(syncQuiet)
	mark, polls := r.mark(), r.remote.Requests()
	r.eventually("the controller has polled five times", func() bool { return r.remote.Requests() > polls+5 })
	figures.idle, figures.peakMiB = r.requestsSince(mark), r.usage(controller).peakMiB

	controller.Kill()
	r.kubectl("", "create", "clusterrolebinding", "flux", "--clusterrole=cluster-admin", "--user="+controllerUser)
	r.kubectl("", "--as="+controllerUser, "delete", "--raw=/apis/"+v1alpha1.GroupVersion.String()+"/nodeconfigitems")
	return figures, renderMiB
}

// measureCommits times commits of both sorts.
func (r *rig) measureCommits(s syncer, commits int) *syncFigures {
	r.settle(2 * syncQuiet)
	measure := func(edit func(i int)) (cost commitCost) {
		var times []time.Duration
		for i := range commits {
			edit(i)
			mark := r.mark()
			times = append(times, r.sync(s))
			if requests := r.requestsSince(mark); len(requests) > len(cost.requests) {
				cost.requests = requests
			}
		}
		cost.time = percentile(times, 50)
		return cost
	}
	return &syncFigures{change: measure(r.writeItem), elsewhere: measure(func(int) { r.writeOverlay("staging") })}
}

// sync pushes the work tree and returns how long it took to apply, once all that follows has ended too.
func (r *rig) sync(s syncer) time.Duration {
	revision := r.push()
	took := r.timeUntil(s.result, "lastAppliedRevision", func() string {
		r.ask(s.source)
		return revision
	})
	r.settle(syncQuiet)
	return took
}
