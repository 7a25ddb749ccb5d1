package services_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestTheRebootOfARollbackTakesTheManagersStateFilesToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cpu, memory = "/var/lib/kubelet/cpu_manager_state", "/var/lib/kubelet/memory_manager_state"
		h, boots := newNode(t, kubeletFile, "memoryManagerPolicy: Static\n", cpu, "cpu", memory, "memory"), 0
		h.OnBoot = func() { boots++ }
		h.Install("sh", func(...string) (string, error) { // the kubelet of the failing boot has written its own by then
			if boots == 1 {
				h.Write(cpu, "cpu")
				h.Write(memory, "memory")
			}
			return "", errors.New("exit status 1")
		})
		const spec = "files: [{path: /a, content: a, onchange: {reboot: true}}]\nchecks: [{name: never, command: 'false'}]"
		fails(t, h.Try(stateOf(t, new(v1alpha1.NodeConfigItem), spec), v1alpha1.Reboot), transaction.RolledBack, "check never")
		if left := h.Read(cpu) + h.Read(memory); left != "" || boots != 2 {
			t.Errorf("%d boots leave %q", boots, left)
		}
	})
}
