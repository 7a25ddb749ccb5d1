package bench

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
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
		change := slices.DeleteFunc(r.requestsSince(mark), func(req sandbox.Request) bool { return req.User != agentUser })
		controller.Kill() // from here on, every request is an agent's

		mark = r.mark()
		residentMiB, cpuPercent := r.measureIdle(processes)
		idle, watches := r.requestsSince(mark), r.openWatches()
		back, busiest := r.measureRestart()

		t := newTable(fmt.Sprintf("%d real agents", agents), "Figure", "Target")
		row := func(name string, value, limit float64) { t.row(name, figure(value), atMost(value, limit)) }
		t.row("a change: writes per agent", figure(float64(len(writes(change)))/agents), "")
		row("idle: watches per agent", watches/agents, 1)
		row("idle: requests of all", float64(len(idle)), 0)
		row("idle: most resident memory, MiB", residentMiB, 70)
		row("idle: most CPU, % of a core", cpuPercent, 0.5)
		row("API server restart: writes", float64(len(writes(back))), 0)
		t.row("  requests per agent", figure(float64(len(back))/agents), "")
		t.row("  in the busiest second", figure(float64(busiest)/agents), "")
		t.print()
		fmt.Printf("A change: %s\nThe restart: %s\n", tally(change), tally(back))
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

// openWatches is the API server's own count of the watches on NodeConfigs.
func (r *rig) openWatches() (watches float64) {
	metrics, err := r.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(r.Context())
	r.must(err)
	for _, match := range regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*resource="nodeconfigs".*verb="WATCH".*\} (\d+)$`).FindAllSubmatch(metrics, -1) {
		count, err := strconv.ParseFloat(string(match[1]), 64)
		r.must(err)
		watches += count
	}
	return watches
}

// measureRestart returns the agents' requests until all watch again, and the most that came in one second.
func (r *rig) measureRestart() (requests []sandbox.Request, busiest int) {
	mark := r.mark()
	restarted := make(chan error, 1)
	go func() { restarted <- r.cluster.RestartAPIServer(r.Context()) }()
	for still := 0; still < 5 || len(restarted) == 0 || r.openWatches() < agents; still++ {
		time.Sleep(time.Second)
		all := r.requestsSince(mark)
		if len(all) > len(requests) {
			still = 0
		} else if still > 300 {
			r.Fatalf("the agents did not come back; their requests: %s", tally(all))
		}
		requests, busiest = all, max(busiest, len(all)-len(requests))
	}
	r.must(<-restarted)
	return requests, busiest
}
