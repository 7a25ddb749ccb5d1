//go:build linux

package e2e

import (
	"crypto/rand"
	"flag"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var large = flag.Bool("large", false, "also try the limits that take minutes: 512 MiB of history, 5,000 objects, a render of 60 s or 1 GiB")

const (
	// Render's child inherits the controller's cap, so one that may reach its own limit needs the higher.
	tightCap, renderCap = 512 << 20, 1280 << 20
	agentCap            = 256 << 20
)

// newCappedFleet has one node, and processes that the kernel ends if they pass their share of memory.
func newCappedFleet(t *testing.T, controllerCap uint64, flags ...string) *fleet {
	f := newFleet(t, flags...)
	f.addHosts("w1")
	for pid, most := range map[int]uint64{f.controller.PID(): controllerCap, f.hosts["w1"].agent.PID(): agentCap} {
		f.must(unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: most, Max: most}, nil))
	}
	return f
}

// refuses pushes the work tree, waits for the refusal, and checks that nothing has changed.
func (f *fleet) refuses(words ...string) {
	f.Helper()
	before := f.hosts["w1"].files(true)
	f.motd("too-much")
	commit := f.push()
	f.eventually(fmt.Sprintf("a condition says %q", words), func() bool {
		f.must(f.controller.Ended())
		for _, c := range f.source().Status.Conditions {
			if c.Status == "False" && containsAll(c.Message, words...) {
				return true
			}
		}
		return false
	})
	if strings.HasSuffix(f.source().Status.LastAppliedRevision, commit) || f.hosts["w1"].files(true) != before {
		f.Errorf("the commit was applied, or the node changed, although %q", words)
	}
}

func TestLimitsOfAFileAndOfANodesState(t *testing.T) {
	f := newCappedFleet(t, tightCap)
	padded := func(size int) {
		text := manifest(v1alpha1.NodeConfigItemKind, "padded", "")
		f.repo.Write("fleet/padded.yaml", text+"#"+strings.Repeat("x", size-len(text)-1))
	}
	content := func(size int) {
		f.repo.Write("content", strings.Repeat("x", size))
		f.item("large", "files: [{path: /large, from: {file: content}}]")
	}
	padded(4 << 20)
	content(1<<20 - 1<<10)
	f.rollOut()
	if got := len(f.hosts["w1"].read("large")); got != 1<<20-1<<10 {
		t.Errorf("the node has %d bytes", got)
	}

	padded(4<<20 + 1)
	f.refuses("padded.yaml", "limit of 4 MiB")
	f.awaitRollout(f.revert())
	content(1 << 20)
	f.refuses("1 MiB")
	f.awaitRollout(f.revert())
}

func TestLimitOfARendersMemory(t *testing.T) {
	flags, limit := []string{"--render-memory=256MiB"}, "256 MiB"
	if *large {
		flags, limit = nil, "1 GiB"
	}
	// On a busy machine the deadline could come first.
	f := newCappedFleet(t, renderCap, append(flags, "--render-timeout=1h")...)
	// Each operation copies the options into themselves, so they double.
	doubling := func(times int) {
		const options = "/spec/main/runtimes/r/options"
		f.write("ContainerdConfig", "a", "selector: none, main: {runtimes: {r: {options: {k: "+strings.Repeat("x", 50_000)+"}}}}")
		var patch strings.Builder
		for i := range times {
			fmt.Fprintf(&patch, "- {op: copy, from: %s, path: %[1]s/k%d}\n", options, i)
		}
		f.repo.Write("fleet/patch.yaml", patch.String())
		f.repo.Write("fleet/kustomization.yaml", "resources: [a.yaml, motd.yaml, workers.yaml]\npatches: [{path: patch.yaml, target: {name: a}}]")
	}
	f.motd("fits")
	doubling(3)
	f.rollOut()
	doubling(40)
	f.refuses("more memory than the limit of " + limit)
	f.awaitRollout(f.revert())
}

func TestLimitOfARendersTime(t *testing.T) {
	flags, limit := []string{"--render-timeout=20s"}, "20s"
	if *large {
		flags, limit = nil, "1m0s"
	}
	f := newCappedFleet(t, renderCap, flags...)
	f.motd("fits")
	// Each folder names the next twice.
	for i := range 60 {
		f.repo.Write(fmt.Sprintf("%d/kustomization.yaml", i), fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1))
	}
	f.repo.Write("60/kustomization.yaml", "resources: []")
	f.repo.Write("fleet/kustomization.yaml", "resources: [motd.yaml, workers.yaml, ../55]")
	f.rollOut()
	f.repo.Write("fleet/kustomization.yaml", "resources: [motd.yaml, workers.yaml, ../0]")
	f.refuses("limit of " + limit)
	f.awaitRollout(f.revert())
}

func TestLimitOfObjects(t *testing.T) {
	most, flags := 20, []string{"--max-objects=20"}
	if *large {
		most, flags = 5000, nil
	}
	f := newCappedFleet(t, tightCap, flags...)
	f.motd("fits")
	for i := range most - 4 { // the fleet has four of its own
		f.item(fmt.Sprint("item-", i), fmt.Sprintf("files: [{path: /etc/app/%d, content: x}]", i))
	}
	f.rollOut()
	f.item("one-more", "")
	f.refuses(fmt.Sprintf("limit of %d objects", most))
}

func TestLimitOfHistory(t *testing.T) {
	mebibytes, flags := 16, []string{"--max-history-size=16MiB"}
	if *large {
		mebibytes, flags = 512, nil
	}
	f := newCappedFleet(t, tightCap, flags...)
	f.repo.Git("config", "core.compression", "0")
	ballast := func(from, to int) {
		for i := from; i < to; i++ {
			noise := make([]byte, 1<<20)
			_, _ = rand.Read(noise) // it never fails
			f.repo.Write(fmt.Sprint("ballast/", i), string(noise))
		}
	}
	ballast(0, mebibytes-1)
	f.motd("fits")
	f.rollOut()
	ballast(mebibytes-1, mebibytes+1)
	f.refuses(fmt.Sprintf("%d MiB", mebibytes))
}
