package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
)

var bringsPressure = regexp.MustCompile(`^(eviction(Hard|Soft)\.|(kube|system)Reserved\.(memory|pid)$)`)

// table returns a field that is a map, from its flag if there is one, which replaces all of it.
func (c Config) table(field string) map[string]string {
	if values := c.Flags.Values(flagFor([]string{field})); len(values) > 0 {
		return pairs(values)
	}
	all := map[string]string{}
	for name, value := range c.Doc.Table(field) {
		all[name] = fmt.Sprint(value)
	}
	return all
}

// hardThresholds returns those in force, which may be the kubelet's defaults.
func (c Config) hardThresholds() map[string]string {
	all := c.table("evictionHard")
	_, byFlag := c.Flags.Flag("--eviction-hard")
	byFile := c.Doc.Get("evictionHard") != nil && c.Doc.Get("mergeDefaultEvictionSettings") != true
	if byFlag || byFile {
		return all
	}
	for _, pair := range defaultThresholds {
		all[pair[0]] = cmp.Or(all[pair[0]], pair[1])
	}
	return all
}

// expectations returns what to look out for when thresholds or reserves change, in files or flags.
func expectations(before, after Config) (all []draft.Expectation) {
	for _, field := range []string{"evictionHard", "evictionSoft", "kubeReserved", "systemReserved"} {
		was, is, either := before.table(field), after.table(field), before.table(field)
		maps.Copy(either, is)
		for _, name := range slices.Sorted(maps.Keys(either)) {
			if was[name] == is[name] || !bringsPressure.MatchString(field+"."+name) {
				continue
			}
			all = append(all, draft.Expectation{Topic: pressureTopic, Name: field + "." + name})
			if field == "evictionHard" {
				all = append(all, draft.Expectation{Topic: thresholdTopic, Name: name, Value: is[name]})
			}
		}
	}
	return all
}

// checkThresholds refuses a hard threshold that is crossed already. A rollback would come too
// late for the pods that the kubelet evicts at once.
func checkThresholds(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	for _, e := range p.Expected(thresholdTopic) {
		c, _ := Read(ctx, m, m.Disk())
		now := c.hardThresholds()
		free, total := available(ctx, m, e.Name, c.rootDir())
		// A lower threshold can only help, also on a node that is short already.
		if wanted := threshold(e.Value, total); total > 0 && wanted > free && wanted > threshold(now[e.Name], total) {
			amount := fmt.Sprintf("%d MiB", free>>20)
			if e.Name == "pid.available" || strings.HasSuffix(e.Name, ".inodesFree") {
				amount = fmt.Sprint(free)
			}
			return fmt.Errorf("kubelet evictionHard.%s: %s would evict pods at once, since only %s are free", e.Name, e.Value, amount)
		}
	}
	return nil
}

// available measures a signal. The total is 0 if it cannot be told.
func available(ctx context.Context, m *draft.Machine, signal, rootDir string) (free, total int64) {
	switch what, measure, _ := strings.Cut(signal, "."); what {
	case "memory":
		return memory(m)
	case "pid":
		return processIDs(m)
	case "nodefs":
		return space(m, rootDir, measure)
	case "imagefs":
		return space(m, containerd.ImageDir(ctx, m), measure)
	}
	return 0, 0
}

func space(m *draft.Machine, dir, measure string) (free, total int64) {
	var stat syscall.Statfs_t
	if name, err := m.FS.Real(dir); dir == "" || err != nil || syscall.Statfs(name, &stat) != nil {
		return 0, 0
	}
	if measure == "inodesFree" {
		return int64(stat.Ffree), int64(stat.Files)
	}
	block := uint64(stat.Bsize)
	return int64(stat.Bavail * block), int64(stat.Blocks * block)
}

// processIDs counts as the kubelet does: all threads, against the lower of the kernel's two limits.
func processIDs(m *draft.Machine) (free, total int64) {
	var pids, threads, used int64
	scan := func(file, format string, into ...any) {
		text, _ := m.FS.ReadFile(file)
		_, _ = fmt.Sscanf(string(text), format, into...)
	}
	scan("/proc/sys/kernel/pid_max", "%d", &pids)
	scan("/proc/sys/kernel/threads-max", "%d", &threads)
	scan("/proc/loadavg", "%f %f %f %d/%d", new(float64), new(float64), new(float64), new(int), &used)
	total = min(pids, threads)
	return total - used, total
}

// threshold returns an amount, and 0 for what the kubelet takes as off or will refuse by itself.
func threshold(value string, total int64) int64 {
	if percent, ok := strings.CutSuffix(value, "%"); ok && percent != "100" {
		share, _ := strconv.ParseFloat(percent, 64)
		return int64(share / 100 * float64(total))
	}
	quantity, _ := resource.ParseQuantity(value)
	return quantity.Value()
}
