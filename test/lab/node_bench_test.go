//go:build lab

package lab

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// BenchmarkNodePush compares a commit's way to three nodes with a script that makes the same edit
// and restarts one kubelet after another, going on as each answers its health endpoint.
func BenchmarkNodePush(b *testing.B) {
	l := Use(b)
	var script, nodeseal time.Duration
	pods := 120 + int(time.Now().Unix()%10000) // a value that an earlier run in the same lab had would count as the way back
	for b.Loop() {
		pods++
		round := nodeItem("files: [{path: /etc/round, content: '" + strconv.Itoa(pods) + "'}]")
		l.RollOut("Leave the file to the script", Files{"round.yaml": round, "scenario.yaml": ""})
		began := time.Now()
		for _, n := range l.Nodes {
			n.Run(fmt.Sprintf(`echo 'maxPods: %d' >>%s; systemctl restart kubelet
until curl -sf http://127.0.0.1:10248/healthz; do sleep 0.1; done`, pods, kubeletYAML))
		}
		script += time.Since(began)
		for _, n := range l.Nodes {
			n.Run("sed -i '$d' " + kubeletYAML)
		}
		time.Sleep(5 * time.Second) // lets the kubelets finish starting, which the script did not wait for

		maxPods := nodeObject("KubeletConfig", fmt.Sprintf("kubeletConfig: {maxPods: %d}", pods))
		l.Repo.Write("scenario.yaml", nodeScenario(maxPods)["scenario.yaml"])
		l.Repo.Commit(l.Signer, "Change maxPods")
		began = time.Now()
		l.WaitRolledOut(l.Push())
		nodeseal += time.Since(began)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(script.Seconds()/float64(b.N), "script-s")
	b.ReportMetric(nodeseal.Seconds()/float64(b.N), "nodeseal-s")
	b.ReportMetric(float64(nodeseal)/float64(script), "ratio")
}

// BenchmarkNodeRecovery compares how long a crash-looping kubelet is down before its node has
// rolled back, with how long Kubernetes takes to notice a dead one.
func BenchmarkNodeRecovery(b *testing.B) {
	l := Use(b)
	node := l.Workers[0]
	var recovery, noticed time.Duration
	for b.Loop() {
		since := time.Now()
		commit := l.Commit("Break the kubelet", nodeScenario(nodeObject("KubeletConfig", onN2+crashLoop)))
		l.WaitReason(v1alpha1.RolledBackReason)
		// The transaction's log starts just before the first write, and ends once the kubelet is proven healthy.
		stamps := strings.Fields(node.Run(fmt.Sprintf(
			"journalctl -q -o short-unix --since=@%d -u nodeseal-transaction | grep 'msg=applying\\|outcome=RolledBack' | cut -d' ' -f1", since.Unix())))
		first, err := time.ParseDuration(stamps[0] + "s")
		l.check(err)
		last, err := time.ParseDuration(stamps[len(stamps)-1] + "s")
		l.check(err)
		recovery += last - first
		l.WaitRolledOut(l.Revert(commit))

		since = time.Now()
		node.Run("systemctl stop kubelet")
		l.Kubectl("wait", "node/"+node.Name, "--for=condition=Ready=Unknown", "--timeout=5m")
		noticed += time.Since(since)
		node.Run("systemctl start kubelet")
		node.WaitReady()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(recovery.Seconds()/float64(b.N), "recovery-s")
	b.ReportMetric(noticed.Seconds()/float64(b.N), "notready-s")
	b.ReportMetric(float64(recovery)/float64(noticed), "ratio")
}
