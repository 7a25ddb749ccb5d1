package agent

import (
	"fmt"
	"os"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// openHost reaches a live host through the root of its first process. That shows the host's own
// mounts as they come and go, and holds none of them busy as a volume would.
func openHost(root string, run draft.Runner) (*transaction.Host, error) {
	if root != "" {
		return transaction.OpenFolder(root)
	}
	// What /proc/sys shows depends on the namespaces of whoever reads it.
	for namespace, field := range map[string]string{"net": "hostNetwork", "ipc": "hostIPC"} {
		ours, _ := os.Readlink("/proc/self/ns/" + namespace)
		if hosts, err := os.Readlink("/proc/1/ns/" + namespace); err == nil && ours != hosts {
			return nil, fmt.Errorf("the agent's pod needs %s to see the host's kernel parameters", field)
		}
	}
	return transaction.OpenAsRoot("/proc/1/root", run)
}
