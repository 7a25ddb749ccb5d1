package e2e

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// turnLog follows every write to every NodeConfig, in the order in which they happened.
type turnLog struct {
	mu    sync.Mutex
	given []turn
}

// turn is one that was given, with the nodes that were in a turn at that moment.
type turn struct {
	node   string
	allow  v1alpha1.Disruption
	beside []string
}

func watchTurns(f *fleet) *turnLog {
	log := new(turnLog)
	var list v1alpha1.NodeConfigList
	w, err := sandbox.Follow(f.Context(), f.admin, &list)
	f.must(err)
	f.Cleanup(w.Stop)
	go func() {
		last, open := map[string]int64{}, map[string]bool{}
		for _, nc := range list.Items {
			if last[nc.Name] = nc.Spec.Turn; nc.Spec.Turn > nc.Status.Turn && !nc.Spec.Withdrawn {
				open[nc.Name] = true
			}
		}
		for event := range w.ResultChan() {
			nc := event.Object.(*v1alpha1.NodeConfig)
			delete(open, nc.Name)
			if event.Type == watch.Deleted {
				delete(last, nc.Name)
				continue
			}
			if nc.Spec.Turn > last[nc.Name] && !nc.Spec.Withdrawn {
				t := turn{node: nc.Name, allow: nc.Spec.Allow}
				for name := range open {
					t.beside = append(t.beside, name)
				}
				log.mu.Lock()
				log.given = append(log.given, t)
				log.mu.Unlock()
			}
			if last[nc.Name] = nc.Spec.Turn; nc.Spec.Turn > nc.Status.Turn && !nc.Spec.Withdrawn {
				open[nc.Name] = true
			}
		}
	}()
	return log
}

func (l *turnLog) mark() int { return len(l.since(0)) }

func (l *turnLog) since(mark int) []turn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.given[mark:])
}

// wantTurns checks which nodes were given turns since mark, in order.
func (f *fleet) wantTurns(mark int, want ...string) {
	f.Helper()
	f.eventually("the watch has caught up", func() bool { return len(f.turns.since(mark)) >= len(want) })
	var got []string
	for _, t := range f.turns.since(mark) {
		got = append(got, t.node)
	}
	if !slices.Equal(got, want) {
		f.Errorf("turns went to %v, want %v", got, want)
	}
}

// wantBudget checks that since mark a control-plane node was always alone in its turn, and that at
// most so many workers were in theirs.
func (f *fleet) wantBudget(mark, workers int) {
	f.Helper()
	controlPlane := func(name string) bool { return name[:2] == "cp" }
	for _, t := range f.turns.since(mark) {
		if len(t.beside) >= workers || len(t.beside) > 0 && (controlPlane(t.node) || slices.ContainsFunc(t.beside, controlPlane)) {
			f.Errorf("%s was given a turn while %v had theirs", t.node, t.beside)
		}
	}
}
