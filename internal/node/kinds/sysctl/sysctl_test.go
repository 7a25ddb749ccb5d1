package sysctl

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Plain files stand for the kernel's, since these parameters belong to the whole machine.
func TestAZeroIsPutBackThroughItsTwin(t *testing.T) {
	root := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kernel := func(bytes, ratio string) {
		must(os.MkdirAll(filepath.Join(root, "proc/sys/vm"), 0o755))
		must(os.WriteFile(filepath.Join(root, "proc/sys/vm/dirty_bytes"), []byte(bytes+"\n"), 0o644))
		must(os.WriteFile(filepath.Join(root, "proc/sys/vm/dirty_ratio"), []byte(ratio+"\n"), 0o644))
	}
	kernel("0", "20")
	fs, err := hostfs.Open(root)
	must(err)
	defer fs.Close()
	m := &draft.Machine{FS: fs}
	original, err := get(t.Context(), m, "vm.dirty_bytes")
	must(err)

	kernel("1000000", "0")
	must(set(t.Context(), m, "vm.dirty_bytes", original))
	if ratio, err := read(m, "vm.dirty_ratio"); ratio != "20" {
		t.Errorf("vm.dirty_ratio = %q, %v; want 20 again", ratio, err)
	}
}
