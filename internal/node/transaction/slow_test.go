package transaction_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestNoSlowWorkBeginsLateInATransaction(t *testing.T) {
	var commands, scripts state
	for i := range 8 {
		text := fmt.Sprint("slow ", i)
		commands.Files = append(commands.Files, v1alpha1.FileState{Path: fmt.Sprint("/", i), Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Command: text}})
		scripts.ContainerdScripts = append(scripts.ContainerdScripts, v1alpha1.ContainerdScript{Content: text})
	}
	for name, wanted := range map[string]state{"commands": commands, "steps": scripts} {
		synctest.Test(t, func(t *testing.T) {
			h, ran := hosttest.New(t), 0
			h.Units["containerd.service"] = &hosttest.Unit{Active: true}
			slow := func(...string) (string, error) {
				if name == "steps" || h.Open().FS.Exists("/0") { // on the way back, commands are quick
					ran++
					time.Sleep(9 * time.Minute)
				}
				return "", nil
			}
			h.Install("sh", slow)
			h.Install("bash", slow)
			r := h.Try(wanted, v1alpha1.Restart)
			if r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, "30 minutes") || ran != 4 {
				t.Errorf("%s: %s after %d of them: %s", name, r.Outcome, ran, r.Message)
			}
		})
	}
}
