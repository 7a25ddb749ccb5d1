package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	soakSteps = flag.Int("soak.steps", 40, "how many commits and faults the soak draws")
	// With the default seed, the first 40 steps hold every kind of move. With most seeds they do not.
	soakSeed = flag.Uint64("soak.seed", 27, "the seed from which it draws them")
)

var (
	soakControlPlane = []string{"cp1", "cp2"}
	soakWorkers      = []string{"w1", "w2", "w3", "w4"}
	// soakFiles are written by each commit, all with its number.
	soakFiles = []string{"etc/motd", "etc/soak/a", "opt/soak/b"}
)

const soakBudget = 2

// A soak pushes commits and breaks things at random, while a reader checks the nodes' files.
type soak struct {
	*fleet
	random *rand.Rand
	done   map[string]int
	// number is that of the last commit, and good that of the last one that nodes may get.
	number, good int
	// undo takes back the bad commit at the tip, if there is one.
	undo func()

	mu sync.Mutex
	// forbidden says why a number must reach no node.
	forbidden map[int]string
	// seen is the highest number that each node has settled on; looks counts the consistent readings.
	seen  map[string]int
	looks int
}

func TestSoak(t *testing.T) {
	s := &soak{
		fleet: newFleet(t), random: rand.New(rand.NewPCG(*soakSeed, 0)),
		done: map[string]int{}, forbidden: map[int]string{}, seen: map[string]int{},
	}
	names := slices.Concat(soakControlPlane, soakWorkers)
	s.addHosts(names...)
	installed := map[string]string{}
	for _, name := range names {
		if slices.Contains(soakControlPlane, name) {
			s.hosts[name].write("etc/trap/full", "a file cannot take this folder's place")
		}
		installed[name] = s.hosts[name].files(false)
	}
	s.group("workers", fmt.Sprintf("soak: '0', maxUnavailable: %d", soakBudget))
	s.item("steady", "files: [{path: /etc/steady, content: never changes}]")
	s.pushGood()
	s.awaitRollout(s.repo.Head())
	steady := s.steadyFiles()

	stop := s.watchFiles()
	defer stop()
	for step := 0; step < *soakSteps && !t.Failed(); step++ {
		s.step()
		time.Sleep(time.Duration(s.random.IntN(600)) * time.Millisecond)
	}
	s.converge()
	stop()
	if now := s.steadyFiles(); !slices.EqualFunc(steady, now, os.SameFile) {
		t.Error("a file that no commit changed was written again")
	}
	s.wantGroupBudgets()

	s.repo.Remove("fleet/numbered.yaml")
	s.repo.Remove("fleet/steady.yaml")
	s.rollOut()
	for _, name := range names {
		if got := s.hosts[name].files(false); got != installed[name] {
			t.Errorf("with all lines deleted, %s has\n%s\nwant\n%s", name, got, installed[name])
		}
	}
	if s.done["turn"] += s.turns.mark(); s.done["turn"] == 0 || s.looks == 0 {
		t.Error("no turn or no settled node was seen, so the checks judged nothing")
	}
	t.Logf("seed %d, %d steps: %v; %d readings of nodes' files", *soakSeed, *soakSteps, s.done, s.looks)
}

func (s *soak) step() {
	moves := []struct {
		name   string
		weight int
		do     func()
	}{
		{"good commit", 10, s.pushGood},
		{"unsigned commit", 1, s.pushUnsigned},
		{"invalid commit", 1, func() { s.pushBad("does not validate", ", {path: relative}") }},
		{"commit that fails on the control plane", 2, func() { s.pushBad("fails on the control plane", ", {path: /etc/trap, content: x}") }},
		{"rewind", 1, s.rewind},
		{"controller killed", 4, s.killController},
		{"agent killed", 6, s.killAgent},
		{"Git server down", 2, s.remote.Stop},
		{"Git server up", 5, s.remote.Start},
		{"API server killed", 1, s.killAPIServer},
		{"convergence", 2, s.converge},
	}
	var lots []int
	for i, move := range moves {
		lots = append(lots, slices.Repeat([]int{i}, move.weight)...)
	}
	move := moves[lots[s.random.IntN(len(lots))]]
	s.done[move.name]++
	move.do()
}

// writeNumbered takes back a bad tip, and writes the next commit's files.
func (s *soak) writeNumbered(forbidden, moreFiles string) {
	s.takeBack()
	s.number++
	s.mu.Lock()
	s.forbidden[s.number] = forbidden
	s.mu.Unlock()
	var files []string
	for _, path := range soakFiles {
		files = append(files, fmt.Sprintf("{path: /%s, content: '%d'}", path, s.number))
	}
	s.item("numbered", "files: ["+strings.Join(files, ", ")+moreFiles+"]")
}

func (s *soak) takeBack() {
	if s.undo != nil {
		s.undo()
		s.undo = nil
	}
}

func (s *soak) pushGood() {
	s.writeNumbered("", "")
	s.push()
	s.good = s.number
}

func (s *soak) pushBad(why, moreFiles string) {
	s.writeNumbered(why, moreFiles)
	s.push()
	s.undo = func() { s.revert() }
}

func (s *soak) pushUnsigned() {
	s.writeNumbered("is not signed", "")
	s.pushAs(nil)
	s.undo = func() {
		s.repo.Git("reset", "--hard", "HEAD~")
		s.publish()
	}
}

// rewind pushes the branch back to its first commit, which is signed.
func (s *soak) rewind() {
	s.takeBack()
	s.repo.Push(s.remote, "+"+strings.TrimSpace(s.repo.Git("rev-list", "--max-parents=0", "HEAD"))+":refs/heads/main")
	s.undo = s.publish
}

// killAPIServer starts a new log of turns, since no watch outlasts the server's cache.
func (s *soak) killAPIServer() {
	// A controller that is still starting ends if it finds no API server, and no kubelet restarts it here.
	s.must(s.controller.Ended())
	s.must(s.cluster.RestartAPIServer(s.Context()))
	if err := s.controller.Ended(); err != nil {
		if !strings.Contains(err.Error(), "exit status 1") {
			s.Fatal(err)
		}
		s.restartController()
	}
	s.wantGroupBudgets()
	s.done["turn"] += s.turns.mark()
	s.turns = watchTurns(s.fleet)
}

// killController and killAgent first make sure that the new process hides no crash.
func (s *soak) killController() {
	s.must(s.controller.Ended())
	s.restartController()
}

func (s *soak) killAgent() {
	names := slices.Sorted(maps.Keys(s.hosts))
	h := s.hosts[names[s.random.IntN(len(names))]]
	s.must(h.agent.Ended())
	h.agent.Kill()
	h.startAgent()
}

// converge mends what is broken, and waits until every node has the last good commit.
func (s *soak) converge() {
	s.remote.Start()
	s.takeBack()
	s.awaitRollout(s.repo.Head())
	// A node that let a turn lapse is passed over, and catches up by itself.
	s.awaitMOTD(strconv.Itoa(s.good), slices.Concat(soakControlPlane, soakWorkers)...)
}

func (s *soak) steadyFiles() (files []os.FileInfo) {
	for _, name := range slices.Sorted(maps.Keys(s.hosts)) {
		// An open file keeps its inode from being used again.
		file, err := os.Open(filepath.Join(s.hosts[name].root, "etc/steady"))
		s.must(err)
		s.Cleanup(func() { file.Close() })
		info, err := file.Stat()
		s.must(err)
		files = append(files, info)
	}
	return files
}

func (s *soak) watchFiles() (stop func()) {
	stopped := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for !s.Failed() {
			select {
			case <-stopped:
				return
			case <-time.After(10 * time.Millisecond):
				s.checkFiles()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		reader.Wait()
	})
}

// checkFiles reads the workers first. Numbers only rise, so the control plane, read later, cannot be behind.
func (s *soak) checkFiles() {
	highestWorker := 0
	for _, name := range soakWorkers {
		highestWorker = max(highestWorker, s.checkNode(s.hosts[name]))
	}
	for _, name := range soakControlPlane {
		if has := s.checkNode(s.hosts[name]); has < highestWorker {
			s.Errorf("a worker has commit %d while %s has %d", highestWorker, name, has)
		}
	}
}

// checkNode returns the highest number on a node.
func (s *soak) checkNode(h *host) int {
	const journal = "var/lib/nodeseal/journal.json"
	before := h.read(journal)
	var numbers []int
	for _, path := range soakFiles {
		number, err := strconv.Atoi(h.read(path))
		if err != nil {
			s.Errorf("%s has a torn or missing /%s: %v", h.name, path, err)
		}
		numbers = append(numbers, number)
	}
	var state struct{ Open json.RawMessage }
	settled := json.Unmarshal([]byte(before), &state) == nil && state.Open == nil && h.read(journal) == before

	s.mu.Lock()
	defer s.mu.Unlock()
	highest := slices.Max(numbers)
	for _, number := range numbers {
		if why := s.forbidden[number]; why != "" {
			s.Errorf("%s has commit %d, which %s", h.name, number, why)
		}
	}
	if highest < s.seen[h.name] {
		s.Errorf("%s went back from commit %d to %d", h.name, s.seen[h.name], highest)
	}
	// A transaction that a kill cut short may be undone, so only what is settled must stay.
	if settled {
		s.seen[h.name] = highest
		if s.looks++; slices.Min(numbers) != highest {
			s.Errorf("%s is half changed with no transaction open: %v", h.name, numbers)
		}
	}
	return highest
}

// wantGroupBudgets counts each group alone: a new commit starts on the control plane while workers end their turns for the last.
func (s *soak) wantGroupBudgets() {
	for _, t := range s.turns.since(0) {
		group, budget := soakWorkers, soakBudget
		if slices.Contains(soakControlPlane, t.node) {
			group, budget = soakControlPlane, 1
		}
		if beside := slices.DeleteFunc(slices.Clone(t.beside), func(name string) bool { return !slices.Contains(group, name) }); len(beside) >= budget {
			s.Errorf("%s was given a turn while %v had theirs", t.node, beside)
		}
	}
}
