//go:build linux

package lab

import (
	"fmt"
	"sync"
	"time"
)

func (l *Lab) explainFailure() {
	if l.t.Failed() {
		l.explain()
	}
}

// explainer returns a function that logs, once, the cluster's state and what has been logged from now on.
func (l *Lab) explainer() func() {
	since := time.Now()
	return sync.OnceFunc(func() {
		for _, args := range [][]string{
			{"get", "nodes,pods", "--all-namespaces", "--output=wide"},
			{"get", "gits,ag,nc,nci,kct,cct", "--output=wide"},
		} {
			out, err := l.TryKubectl(append(args, "--request-timeout=10s")...)
			if err != nil {
				out = err.Error()
			}
			l.t.Logf("kubectl get %s\n%s", args[1], out)
		}
		for _, node := range l.cluster.RunningNodes(l.ctx) {
			// From the disk, since the API server or the kubelet may be what broke.
			logs, _ := l.Node(node).Try("tail --verbose --lines=60 /var/log/pods/" + Namespace + "_*/*/*.log") // there may be none
			l.t.Logf("Nodeseal's pods on %s\n%s", node, logs)
			// Kubelet says so much that it would push the rest out.
			journal, _ := l.Node(node).Try(fmt.Sprintf("journalctl --output=short-precise --since=@%d | grep -v ' kubelet\\[' | tail --lines=80", since.Unix()))
			l.t.Logf("journal of %s\n%s", node, journal)
			l.t.Logf("kubelet of %s\n%s", node, l.cluster.Journal(l.ctx, node, "--unit=kubelet", "--lines=20", fmt.Sprint("--since=@", since.Unix())))
		}
	})
}
