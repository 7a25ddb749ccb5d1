package packages_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestTheOldKernelBootsOnceAKernelPackageIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		image string
		// stays says that the package's removal leaves its image in /boot.
		stays bool
		want  transaction.Outcome
	}{
		"it boots, and is reverted":      {"kernel", false, transaction.Committed},
		"it does not boot":               {"rubbish", false, transaction.RolledBack},
		"it does not boot, and stays on": {"rubbish", true, transaction.RollbackFailed},
	} {
		t.Run(name, func(t *testing.T) {
			h := newDNF(t, "4")
			g := h.InstallGRUB()
			h.offered["kernel"] = []string{"2.0"}
			h.scriptlets = func() {
				if h.have["kernel"] != "" {
					g.AddKernel("2.0", c.image)
				} else if !c.stays {
					h.Must(os.RemoveAll(h.At("/boot/vmlinuz-2.0")))
					_, err := g.Update()
					h.Must(err)
				}
			}
			if r := h.Try(state(pkg{Name: "kernel"}), v1alpha1.Reboot); r.Outcome != c.want {
				t.Fatalf("%s: %s", r.Outcome, r.Message)
			}
			if c.want == transaction.Committed {
				if !strings.Contains(g.Boots[0], "vmlinuz-2.0") {
					t.Errorf("the trial was of %s", g.Boots[0])
				}
				h.Apply(state())
			}
			if h.Reboot(); h.Read("/proc/sys/kernel/osrelease") != "1.0\n" {
				t.Errorf("the boots were %q", g.Boots)
			}
		})
	}
}
