package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeseal/nodeseal/internal/host/checks"
	"github.com/nodeseal/nodeseal/internal/host/setting"
	"github.com/nodeseal/nodeseal/internal/host/systemd"
)

// Topics of expectations: a running kubelet that has managersSocket, a key that can bring pressure,
// and a hard threshold with its new value.
const (
	managersTopic  = "kubelet managers"
	pressureTopic  = "pressure"
	thresholdTopic = "eviction threshold"
)

// pressureDelay is how long pressure can take to show on the Node: the kubelet looks for it every
// ten seconds, and reports every ten.
const pressureDelay = 22 * time.Second

// managersSocket is opened once the kubelet's cgroup, CPU and memory managers have started. That
// is later than its health endpoint, and is the last place where a bad setting ends it.
const managersSocket = "/var/lib/kubelet/device-plugins/kubelet.sock"

var bringsPressure = regexp.MustCompile(`^(eviction(Hard|Soft)\.|(kube|system)Reserved\.(memory|pid)$)`)

func expectThresholds(d *setting.Draft, changed []string, c Config) {
	for _, key := range changed {
		if bringsPressure.MatchString(key) {
			d.Expect(pressureTopic, key, "")
		}
		if signal, ok := strings.CutPrefix(key, "evictionHard."); ok {
			d.Expect(thresholdTopic, signal, c.Doc.Text("evictionHard", signal))
		}
	}
}

// checkThresholds refuses a hard threshold that is crossed already. A rollback would come too
// late for the pods that the kubelet evicts at once.
func checkThresholds(ctx context.Context, m *setting.Machine, p *setting.Plan) error {
	for _, e := range p.Expected(thresholdTopic) {
		c, _ := Read(ctx, m, m.Disk())
		free, total, known := available(m, e.Name, c.rootDir())
		// A lower threshold can only help, also on a node that is short already.
		if wanted := threshold(e.Value, total); known && wanted > free && wanted > threshold(c.Doc.Text("evictionHard", e.Name), total) {
			return fmt.Errorf("kubelet evictionHard.%s: %s would evict pods at once, since only %d MiB are free", e.Name, e.Value, free>>20)
		}
	}
	return nil
}

func available(m *setting.Machine, signal, rootDir string) (free, total int64, known bool) {
	switch signal {
	case "memory.available":
		info, _ := m.FS.ReadFile("/proc/meminfo")
		for line := range strings.Lines(string(info)) {
			_, _ = fmt.Sscanf(line, "MemTotal: %d", &total)
			_, _ = fmt.Sscanf(line, "MemAvailable: %d", &free)
		}
		return free << 10, total << 10, total > 0
	case "nodefs.available":
		var stat syscall.Statfs_t
		dir, err := m.FS.Real(rootDir)
		known = err == nil && syscall.Statfs(dir, &stat) == nil
		block := uint64(stat.Bsize)
		return int64(stat.Bavail * block), int64(stat.Blocks * block), known
	}
	return 0, 0, false
}

// threshold returns bytes, and 0 for what the kubelet takes as off or will refuse by itself.
func threshold(value string, total int64) int64 {
	if percent, ok := strings.CutSuffix(value, "%"); ok && percent != "100" {
		share, _ := strconv.ParseFloat(percent, 64)
		return int64(share / 100 * float64(total))
	}
	quantity, _ := resource.ParseQuantity(value)
	return quantity.Value()
}

func probes(m *setting.Machine, t setting.Trial) []setting.Probe {
	health := setting.Probe{Name: "kubelet health", Check: func(ctx context.Context) error {
		c, _ := Read(ctx, m, m.Disk())
		address, port := cmp.Or(c.Setting("healthzBindAddress"), "127.0.0.1"), cmp.Or(c.Setting("healthzPort"), "10248")
		if port == "0" {
			return nil
		}
		if err := checks.Get(ctx, "http://"+net.JoinHostPort(address, port)+"/healthz"); err != nil {
			return fmt.Errorf("the kubelet is not healthy: %w", err)
		}
		return nil
	}}
	if t.Plan.Restarted(systemd.Kubelet) && len(t.Plan.Expected(managersTopic)) == 0 {
		health.Steady = 5 * time.Second // with no socket to go by, only time tells
	}
	if t.Changed && len(t.Plan.Expected(pressureTopic)) > 0 {
		health.Steady = pressureDelay
	}
	return []setting.Probe{health, {Name: managersTopic, Check: func(ctx context.Context) error {
		if !managersRun(ctx, m) {
			return systemd.Trouble(m, systemd.Kubelet, t.Since, "has not finished starting")
		}
		return nil
	}}}
}

func managersRun(ctx context.Context, m *setting.Machine) bool {
	socket, err := m.FS.Real(managersSocket)
	if err != nil {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	return err == nil && conn.Close() == nil
}
