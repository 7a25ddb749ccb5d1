package kubelet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

func TestFlagsBringPressureAsKeysDo(t *testing.T) {
	before := Config{Doc: keyfile.Doc{"evictionHard": map[string]any{"memory.available": "1Gi"}}}
	for flag, want := range map[string]string{
		"--v=2":                                "[]",
		"--eviction-hard=memory.available<1Gi": "[]",
		"--eviction-hard=memory.available<2Gi": "[{pressure evictionHard.memory.available } {eviction threshold memory.available 2Gi}]",
		"--eviction-soft=pid.available<5%":     "[{pressure evictionSoft.pid.available }]",
		"--kube-reserved=cpu=1,memory=1Gi":     "[{pressure kubeReserved.memory }]",
	} {
		if got := fmt.Sprint(expectations(before, Config{Doc: before.Doc, Flags: []string{"kubelet", flag}})); got != want {
			t.Errorf("%s gives %s, want %s", flag, got, want)
		}
	}
}

func machineWith(t *testing.T, files map[string]string) *draft.Machine {
	root := t.TempDir()
	for name, text := range files {
		name = filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.WriteFile(name, []byte(text), 0o644) != nil {
			t.Fatal("cannot write", name)
		}
	}
	fs, err := hostfs.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { fs.Close() })
	return &draft.Machine{FS: fs}
}

func TestActivePageCacheCountsAsUsedMemory(t *testing.T) {
	for version, files := range map[string]map[string]string{
		"1": {
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "900000\n",
			"sys/fs/cgroup/memory/memory.stat":           "inactive_file 1\ntotal_inactive_file 100000\n",
		},
		"2": {"sys/fs/cgroup/memory.stat": "anon 200000\nfile 700000\nactive_file 600000\ninactive_file 100000\n"},
	} {
		files["proc/meminfo"] = "MemTotal: 1000 kB\nMemAvailable: 800 kB\n"
		if free, total := available(t.Context(), machineWith(t, files), "memory.available", ""); free != 224_000 || total != 1_024_000 {
			t.Errorf("with cgroup v%s, %d of %d bytes are free", version, free, total)
		}
	}
}

func TestACrossedThresholdIsRefused(t *testing.T) {
	m := machineWith(t, map[string]string{
		"proc/sys/kernel/pid_max": "4000\n", "proc/sys/kernel/threads-max": "1000\n", "proc/loadavg": "0.50 1.00 2.00 3/900 77\n",
		"proc/meminfo": "MemTotal: 1000000 kB\nMemAvailable: 51200 kB\n", "var/lib/kubelet/config.yaml": "",
	})
	cases := map[string]string{
		"pid.available<11%": "only 100 are free", "pid.available<9%": "<nil>", "nodefs.inodesFree<1": "<nil>",
		"memory.available<101Mi": "only 50 MiB are free", "memory.available<100Mi": "<nil>", // the default is in force already
		"imagefs.available<1Ei": "<nil>", // no containerd says where that is
	}
	if _, inodes := space(m, "/", "inodesFree"); inodes > 0 {
		cases["nodefs.inodesFree<1E"] = "would evict pods at once"
	}
	for flag, want := range cases {
		plan := &draft.Plan{Expectations: expectations(Config{}, Config{Flags: []string{"kubelet", "--eviction-hard=" + flag}})}
		if got := fmt.Sprint(checkThresholds(t.Context(), m, plan)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", flag, got, want)
		}
	}
}
