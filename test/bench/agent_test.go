package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/internal/sandbox"
)

const (
	agents = 20
	// agentIdleTime covers one of the full comparisons that an agent makes each minute.
	agentIdleTime = 65 * time.Second
)

// BenchmarkAgent runs real agents, each on a folder: through a change, idle, and through a restart
// of the API server.
func BenchmarkAgent(b *testing.B) {
	for b.Loop() {
		r := newRig(b)
		controller, processes := r.startController(), r.startAgents()
		r.writeFleet(*items, workers("100%"))
		source := r.addSource()
		r.rollOut(source)
		r.settle(time.Second)
		mark := r.mark()
		r.writeItem(0)
		r.rollOut(source)
		r.settle(time.Second)
		change := r.requestsSince(mark)
		controller.Kill() // from here on, every request is an agent's
		watches := slices.DeleteFunc(r.requestsSince(0), func(req sandbox.Request) bool { return req.User != agentUser || req.Verb != "watch" })

		mark = r.mark()
		residentMiB, cpuPercent := r.measureIdle(processes)
		idle := r.requestsSince(mark)
		back, busiest := r.measureRestart()

		t := newTable(fmt.Sprintf("%d real agents", agents), "Figure", "Target")
		row := func(name string, value, limit float64) { t.row(name, figure(value), atMost(value, limit)) }
		row("writes per node for a change", float64(len(writes(change)))/agents, 4)
		row("idle: requests of all", float64(len(idle)), 0)
		row("idle: most resident memory, MiB", residentMiB, 70)
		row("idle: most CPU, % of a core", cpuPercent, 0.5)
		row("API server restart: writes", float64(len(writes(back))), 0)
		t.row("  requests per agent", figure(float64(len(back))/agents), "")
		t.row("  in the busiest second", figure(float64(busiest)/agents), "")
		t.print()
		fmt.Printf("Watches opened before the restart: %s\nA change: %s\nThe restart: %s\n", tally(watches), tally(change), tally(back))
		for _, p := range processes {
			p.Kill()
		}
		r.cluster.Stop()
	}
}

func (r *rig) startAgents() (processes []*sandbox.Process) {
	for i := range agents {
		node, err := r.cluster.Clientset.CoreV1().Nodes().Create(r.Context(), realisticNode(i), metav1.CreateOptions{})
		r.must(err)
		token, err := r.cluster.PodToken(r.Context(), namespace, "nodeseal-agent", node.Name)
		r.must(err)
		processes = append(processes, r.start(token, r.nodeseal, "agent", "--node-name", node.Name, "--root", r.TempDir()))
	}
	return processes
}

func (r *rig) measureIdle(processes []*sandbox.Process) (residentMiB, cpuPercent float64) {
	var before []usage
	for _, p := range processes {
		before = append(before, r.usage(p))
	}
	time.Sleep(agentIdleTime)
	for i, p := range processes {
		after := r.usage(p)
		residentMiB = max(residentMiB, after.residentMiB)
		cpuPercent = max(cpuPercent, 100*float64(after.cpu-before[i].cpu)/float64(agentIdleTime))
	}
	return residentMiB, cpuPercent
}

// measureRestart returns the agents' requests until all are back, and the most that came in one second.
func (r *rig) measureRestart() (requests []sandbox.Request, busiest int) {
	mark := r.mark()
	r.must(r.cluster.RestartAPIServer(r.Context()))
	// An agent may back off for longer than this, so all of them must have been heard as well.
	const quiet = 20
	for still := 0; still < quiet || len(agentsIn(requests)) < agents; still++ {
		all := r.requestsSince(mark)
		if len(all) > len(requests) {
			still = 0
		} else if still > 120 {
			r.Fatalf("only %d of %d agents came back", len(agentsIn(requests)), agents)
		}
		requests, busiest = all, max(busiest, len(all)-len(requests))
		time.Sleep(time.Second)
	}
	return requests, busiest
}

// agentsIn returns the nodes whose NodeConfig is watched in requests.
func agentsIn(requests []sandbox.Request) map[string]bool {
	nodes := map[string]bool{}
	for _, req := range requests {
		if req.Verb == "watch" {
			nodes[req.Name] = true
		}
	}
	return nodes
}
