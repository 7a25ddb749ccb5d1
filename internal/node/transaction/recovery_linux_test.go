package transaction_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const parameter = "/proc/sys/vm/max_map_count"

// sweptHost has an old state, and a boot that sets its one parameter from the files.
func sweptHost(t *testing.T) (h *hosttest.Host, original map[string]string) {
	h = hosttest.New(t, "/etc/a", "a", "/etc/b", "b", parameter, "1\n")
	h.Install("sh", func(...string) (string, error) { return "", nil })
	h.OnBoot = func() {
		h.Write(parameter, "1\n")
		if strings.Contains(h.Read("/etc/sysctl.d/99-zz-nodeseal.conf"), "= 2") {
			h.Write(parameter, "2\n")
		}
	}
	h.Apply(state{Files: files{file("/etc/a", "old")}})
	h.Apply(state{})
	original = settings(h)
	h.Apply(state{Files: files{file("/etc/a", "old")}})
	return h, original
}

// settings returns the host's tree, less what a boot makes anew.
func settings(h *hosttest.Host) map[string]string {
	tree := folder{h.TB.(*testing.T), h.Root}.tree()
	for name := range tree {
		if strings.HasPrefix(name, "/run") || strings.HasSuffix(name, "/boot_id") {
			delete(tree, name)
		}
	}
	return tree
}

func TestKillsOfALiveTransactionAndOfItsRecoveriesEndWhollyOldOrWhollyNew(t *testing.T) {
	for name, onChange := range map[string]v1alpha1.OnChange{"live": {Command: "load"}, "with a reboot": {Reboot: true}} {
		t.Run(name, func(t *testing.T) {
			h, original := sweptHost(t)
			old, next := settings(h), state{Files: files{file("/etc/b", "new")}, Sysctl: map[string]string{"vm.max_map_count": "2"}}
			next.Files[0].OnChange = &onChange
			var changed map[string]string
			ends := map[bool]int{}
			work := func() {
				h.Try(next, v1alpha1.Reboot)
				changed = settings(h)
			}
			h.SweepKills(work, []func(){h.Resume, h.Reboot}, func() {
				status, err := h.Open().Status()
				if h.Must(err); status.Unsettled || status.Unhealthy != "" {
					t.Fatalf("the recovery ends with %+v, %+v", status, status.Last)
				}
				isNew := len(status.State.Sysctl) > 0
				ends[isNew]++
				same(t, map[bool]map[string]string{false: old, true: changed}[isNew], settings(h), status.Last)
				if p, err := h.Plan(status.State); err != nil || len(p.Warnings) > 0 {
					t.Fatalf("a kill is taken for damage: %v, %v", p.Warnings, err)
				}
				h.Apply(state{})
				same(t, original, settings(h), status.Last)
				if left, _ := os.ReadDir(h.At("/var/lib/nodeseal/store")); len(left) > 0 {
					t.Errorf("the store keeps %v", left)
				}
			})
			if ends[false] == 0 || ends[true] == 0 {
				t.Errorf("the kills missed the transaction: %v", ends)
			}
		})
	}
}

func same(t *testing.T, want, got map[string]string, last *transaction.Result) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("after %s (%s), the host differs (-want +got):\n%s", last.Outcome, last.Message, diff)
	}
}
