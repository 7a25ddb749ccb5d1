//go:build lab

package lab

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// idleTime outlasts the five minutes for which a kubelet remembers that a caller is authorized.
const idleTime = 6 * time.Minute

// idleScenario has settings for each program that the lab can ask.
func idleScenario() Files {
	var units, files strings.Builder
	for i := range 5 {
		fmt.Fprintf(&units, "- {name: idle%d, active: true, enabled: true, content: %q}\n", i,
			"[Service]\nExecStart=sleep infinity\nTasksMax=9\n[Install]\nWantedBy=multi-user.target\n")
	}
	for i := range 20 {
		fmt.Fprintf(&files, "- {path: /etc/idle/%d, content: text}\n", i)
	}
	return nodeScenario(
		nodeObject("KubeletConfig", "kubeletConfig: {maxPods: 120, serializeImagePulls: false}\nextraArgs: {v: '1'}\nkubeletService: {service: {customExtra: {TasksMax: '9000'}}}"),
		nodeObject("ContainerdConfig", "main: {metricsAddress: '127.0.0.1:1338'}"),
		nodeItem(`sysctl: {param: {net.ipv4.tcp_keepalive_time: "600", net.core.somaxconn: "8192", kernel.msgmax: "16384"}}
controlplane: {scheduler: {args: [{name: v, value: "1"}]}}
systemdunits:
`+units.String()+"files:\n"+files.String()))
}

// agentCPU returns the time that the node's agent has used, with that of the programs which it ran.
func (n *Node) agentCPU() time.Duration {
	const tick = 10 * time.Millisecond
	ticks, err := strconv.Atoi(n.Run(`awk '{print $14+$15+$16+$17}' /proc/$(pgrep -f '^[^ ]*nodeseal agent')/stat`))
	n.lab.check(err)
	return time.Duration(ticks) * tick
}

// agentRequests is the API server's count of what an agent could ask of it, itself or through a kubelet.
func (l *Lab) agentRequests() (count float64) {
	metric := regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:nodeconfigs|nodeconfigrevisions|subjectaccessreviews|tokenreviews)".*verb="(?:GET|LIST|POST|PUT|PATCH)".*\} (\d+)$`)
	for _, match := range metric.FindAllStringSubmatch(l.Kubectl("get", "--raw=/metrics"), -1) {
		n, err := strconv.ParseFloat(match[1], 64)
		l.check(err)
		count += n
	}
	return count
}

// BenchmarkNodeIdle measures what agents cost that watch and read back real programs while nothing changes.
func BenchmarkNodeIdle(b *testing.B) {
	l := Use(b)
	l.RollOut("Give every program settings", idleScenario())
	for _, n := range l.Nodes {
		n.awaitStatus("Applied: ")
		b.Logf("%s reads back %+v", n.Name, n.NodeConfig().Status.ReadBack)
	}
	var busiest, requests float64
	for b.Loop() {
		requests = -l.agentRequests()
		var before []time.Duration
		for _, n := range l.Nodes {
			before = append(before, n.agentCPU())
		}
		time.Sleep(idleTime)
		for i, n := range l.Nodes {
			busiest = max(busiest, 100*float64(n.agentCPU()-before[i])/float64(idleTime))
		}
		requests += l.agentRequests()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(busiest, "%core")
	b.ReportMetric(requests, "requests")
}
