//go:build lab

package lab

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// machineAtStart holds this machine's kernel settings from before any node booted.
var machineAtStart map[string]string

// machineSysctls reads every setting that can be written, less those that the kernel changes by itself.
func machineSysctls() map[string]string {
	selfChanging := regexp.MustCompile(`/(ns_last_pid|tainted|perf_event_max_sample_rate|stat_refresh)$`)
	values := map[string]string{}
	_ = filepath.WalkDir("/proc/sys", func(path string, entry fs.DirEntry, err error) error {
		if info, _ := os.Lstat(path); err == nil && info != nil && info.Mode().IsRegular() && info.Mode()&0o200 != 0 && !selfChanging.MatchString(path) {
			value, _ := os.ReadFile(path) // some can only be written
			values[path] = string(value)
		}
		return nil
	})
	return values
}

// listWritable prints the kernel's own files that open for writing. It writes
// nothing, so it is harmless even where the shield has a hole.
const listWritable = `
for f in $(find /proc/sys /proc/irq /proc/bus /proc/sysrq-trigger /sys/kernel /sys/module -type f -perm -200 2>/dev/null); do
  if { true >>"$f"; } 2>/dev/null; then
    case $f in /proc/sys/net/*) echo "$f" ;; *) [ "$(stat -f -c %T "$f")" = tmpfs ] || echo "$f" ;; esac
  fi
done`

func TestShieldKeepsNodesAndPrivilegedPodsOffTheMachinesKernel(t *testing.T) {
	l := UseNodes(t)
	node := l.Workers[0]
	l.Apply(`
apiVersion: v1
kind: Pod
metadata: {name: privileged}
spec:
  nodeName: ` + node.Name + `
  hostPID: true
  hostNetwork: true
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "` + BusyboxImage + `", securityContext: {privileged: true}}]`)
	l.Kubectl("wait", "--for=condition=Ready", "--timeout=5m", "pod/privileged")
	inPod := func(script string) string { return l.Kubectl("exec", "privileged", "--", "sh", "-c", script) }

	perNamespace := regexp.MustCompile(`^/proc/sys/(net/|fs/mqueue/|kernel/(shm|msg|sem))`)
	for place, run := range map[string]func(string) string{"the node": node.Run, "a privileged pod": inPod} {
		for _, namespace := range []string{"net", "ipc"} {
			if machines, _ := os.Readlink("/proc/self/ns/" + namespace); machines == run("readlink /proc/self/ns/"+namespace) {
				t.Fatalf("%s is in the machine's %s namespace", place, namespace)
			}
		}
		writable := run(listWritable)
		if !strings.Contains(writable, "/proc/sys/net/core/somaxconn") {
			t.Fatalf("%s cannot write its own network's settings:\n%s", place, writable)
		}
		for path := range strings.FieldsSeq(writable) {
			if !perNamespace.MatchString(path) || strings.HasSuffix(path, "nf_hooks_lwtunnel") {
				t.Fatalf("%s can write the machine's %s", place, path)
			}
		}
		// These writes come only now that they are known to stay in the node.
		for _, key := range []string{"/proc/sys/vm/max_map_count", "/proc/sys/net/ipv4/tcp_keepalive_time"} {
			old := node.Run("cat " + key)
			run("echo 7777 >" + key)
			if got := node.Run("cat " + key); got != "7777" {
				t.Errorf("after a write from %s the node's %s is %s, want 7777", place, key, got)
			}
			if got, _ := os.ReadFile(key); string(got) != machineAtStart[key] {
				t.Errorf("a write from %s set the machine's %s to %s", place, key, got)
			}
			run("echo " + old + " >" + key)
		}
	}
	if got := node.Run("cat /proc/sys/kernel/panic"); got != "10" {
		t.Errorf("the node's kernel.panic is %s, want the 10 that kubelet sets", got)
	}
	if len(machineAtStart) < 100 {
		t.Fatalf("only %d of the machine's settings were read", len(machineAtStart))
	}
	if diff := cmp.Diff(machineAtStart, machineSysctls()); diff != "" {
		t.Errorf("the machine's settings changed (-before +after):\n%s", diff)
	}
}
