// Package simulation runs the scheduler and the agent's decisions in small, seeded fleets that live
// and fail, and checks the manual's promises after every step.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/internal/schedule"
)

var (
	firstSeed = flag.Uint64("simulation.first", 0, "the first seed")
	seeds     = flag.Uint64("simulation.seeds", 10_000, "how many seeds to run")
	traced    = flag.Int64("simulation.trace", -1, "run this seed alone, and print all that happens in it")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1600) // the heap is tiny, and all of it is garbage
	m.Run()
}

// A tally is the outcome of many seeds.
type tally struct {
	counts map[string]int
	// breaches holds the failed seeds of each rule.
	breaches map[string][]breach
}

type breach struct {
	seed uint64
	err  error
}

func ruleOf(err error) string {
	rule, _, _ := strings.Cut(err.Error(), ":")
	return rule
}

// simulate runs seeds on every core.
func simulate(first, count uint64) tally {
	all := tally{map[string]int{}, map[string][]breach{}}
	var next atomic.Uint64
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			r := newRunner(sabotage{})
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				if err := r.run(first + i); err != nil {
					mu.Lock()
					all.breaches[ruleOf(err)] = append(all.breaches[ruleOf(err)], breach{first + i, err})
					mu.Unlock()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for what, times := range r.counts {
				all.counts[what] += times
			}
			for reason, times := range r.waits {
				all.counts["waits: "+string(reason)] += times
			}
		})
	}
	workers.Wait()
	return all
}

func TestALivingFleetKeepsEveryPromise(t *testing.T) {
	if *traced >= 0 {
		r := newRunner(sabotage{})
		r.trace = os.Stdout
		if err := r.run(uint64(*traced)); err != nil {
			t.Error(err)
		}
		return
	}
	all := simulate(*firstSeed, *seeds)
	for _, rule := range slices.Sorted(maps.Keys(all.breaches)) {
		failed := all.breaches[rule]
		slices.SortFunc(failed, func(a, b breach) int { return int(a.seed) - int(b.seed) })
		var lines strings.Builder
		for _, b := range failed[:min(len(failed), 10)] {
			fmt.Fprintf(&lines, "\nseed %d: %v", b.seed, b.err)
		}
		t.Errorf("%d seeds break the rule %q; see one with -simulation.trace%s", len(failed), rule, &lines)
	}
	for _, what := range slices.Sorted(maps.Keys(all.counts)) {
		if testing.Verbose() {
			t.Logf("%9d %s", all.counts[what], what)
		}
	}
	for _, what := range situations() {
		if *seeds >= 10_000 && uint64(all.counts[what]) < *seeds/200 {
			t.Errorf("%q came up only %d times in %d seeds", what, all.counts[what], *seeds)
		}
	}
}

// situations must each come up once in 200 seeds, or the promises about them are hardly tried.
func situations() []string {
	all := []string{
		"commits with one object for each host", "reverts of a commit that is not the newest", "reverts past a dead node",
		"tainted joiners", "joiners of an empty group", "joiners under a name used before", "rollouts under a stream of joiners",
		"nodes killed in their turn", "nodes killed in their soak", "dead nodes deleted and replaced", "nodes that vanish",
		"commits that kill a second node", "halts by vanished nodes", "turns rolled back", "rollbacks that fail", "checks that fail in the soak",
		"passes with a sick node cordoned", "reboots that end before the Node is Ready", "changes staged for a person's reboot",
		"nodes that move between groups", "passes with a node that is observed", "soaks on a skewed clock",
		"turns of canaries", "turns after the canaries", "turns of tainted joiners", "turns that catch up", "turns that repair drift",
		"turns that go back", "turns that go back over 7 days", "turns of a rollback",
		"drains", "drains beside a node that is down or cordoned", "drains for a lost label",
		"restores with Git up", "restores with Git down", "sets that roll out", "passes in which a set waits for nodes that are down",
		"paused nodes that change their group", "nodes that leave an opened group", "groups removed with a failure",
		"groups removed with turns under way", "commits that a rollback outlasts", "commits that end a rollback",
		"crashes", "writes that meet a lock",
	}
	for _, f := range append([]fault{goodCommits, badCommits, fatalCommits}, otherFaults...) {
		all = append(all, f.name)
	}
	for _, reason := range []schedule.Reason{
		schedule.ReasonHalted, schedule.ReasonPaused, schedule.ReasonGit, schedule.ReasonControlPlaneDown, schedule.ReasonQuorum,
		schedule.ReasonRelabelled, schedule.ReasonFrozen, schedule.ReasonDrainBlocked, schedule.ReasonNodesDown, schedule.ReasonRebootPending,
		schedule.ReasonWindow, schedule.ReasonNoAgent, schedule.ReasonSoaking, schedule.ReasonCanary, schedule.ReasonBudget, schedule.ReasonGate,
	} {
		all = append(all, "waits: "+string(reason))
	}
	return all
}
