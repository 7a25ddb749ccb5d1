package trust_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/trust"
)

// longHistory returns a packed repository of n commits and its first-parent line. With merges, every
// other commit is an unsigned merge of a signed one that forked a step earlier.
func longHistory(b *testing.B, n int, merges bool) (*gittest.Repo, []objects.ID) {
	built := newMemoryRepo(b)
	commit := func(key string, tree objects.ID, parents ...objects.ID) objects.ID {
		text := commitText(tree, parents, 1e9, "Change")
		return built.put(plumbing.CommitObject, withSignature(text, signInMemory(b, key, text)))
	}
	states := []content{{}}
	line := []objects.ID{commit("ana", built.tree(states[0][:]...))}
	for i := 1; len(built.Commits) < n; i++ {
		fork := max(0, i-2)
		side, next := states[fork], states[i-1]
		side[i%4], next[i%4] = i, i
		if states = append(states, next); merges {
			line = append(line, commit("", built.tree(next[:]...), line[i-1], commit("ana", built.tree(side[:]...), line[fork])))
		} else {
			line = append(line, commit("ana", built.tree(next[:]...), line[i-1]))
		}
	}
	var pack bytes.Buffer
	if _, err := packfile.NewEncoder(&pack, built, false).Encode(slices.Collect(maps.Keys(built.Objects)), 0); err != nil {
		b.Fatal(err)
	}
	repo := gittest.NewRepo(b)
	repo.Pipe(pack.String(), "index-pack", "--stdin")
	return repo, line
}

// BenchmarkResolve times the controller's path, from a Git server on loopback to the verdict.
// "all" starts with an empty cache and no anchor; "one" judges the last step, already fetched.
func BenchmarkResolve(b *testing.B) {
	policy := trust.Policy{Keys: seededKeys(b, map[string]string{"ana": "ana"})}
	for _, shape := range []string{"linear", "merges"} {
		for _, n := range []int{10, 1000, 10000} {
			b.Run(fmt.Sprintf("%s/%d", shape, n), func(b *testing.B) {
				repo, line := longHistory(b, n, shape == "merges")
				remote := gittest.NewRemote(b)
				repo.Push(remote, line[len(line)-1].String()+":refs/heads/main")
				store, err := source.NewStore(b.TempDir(), source.Options{})
				if err != nil {
					b.Fatal(err)
				}
				defer store.Retain(nil)
				resolve := func(b *testing.B, anchor string) {
					result, err := store.Resolve(b.Context(), source.Request{URL: remote.URL, Policy: policy, Anchor: anchor, NotBefore: time.Unix(0, 0)})
					if err != nil || result.Verdict.Refusal != nil || len(result.Verdict.Commits) == 0 {
						b.Fatal(result, err)
					}
					result.Snapshot.Close()
				}
				b.Run("all", func(b *testing.B) {
					measure(b, func() {
						store.Retain(nil)
						resolve(b, "")
					})
				})
				b.Run("one", func(b *testing.B) {
					resolve(b, line[len(line)-2].String())
					measure(b, func() { resolve(b, line[len(line)-2].String()) })
				})
			})
		}
	}
}

// measure also reports this process's CPU time, which leaves out the server and a busy machine's other work.
func measure(b *testing.B, work func()) {
	used := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	for b.Loop() {
		work()
	}
	b.ReportMetric(float64(used()-before)/1e6/float64(b.N), "cpu-ms/op")
}
