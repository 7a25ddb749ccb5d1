package kubelet_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	configFile = "/var/lib/kubelet/config.yaml"
	start      = "/usr/bin/kubelet --config=" + configFile
)

func newHost(t *testing.T, config string, pairs ...string) *hosttest.Host {
	h := hosttest.New(t, append(pairs, configFile, config,
		"/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart="+start)...)
	h.Units[systemd.Kubelet] = &hosttest.Unit{Active: true}
	return h
}

func stateOf(t *testing.T, keys string) v1alpha1.NodeState {
	t.Helper()
	return hosttest.StateOf(t, new(v1alpha1.KubeletConfig), "spec: {kubeletConfig: "+keys+"}")
}

func ends(t *testing.T, result transaction.Result, outcome transaction.Outcome, words string) {
	t.Helper()
	if result.Outcome != outcome || !strings.Contains(result.Message, words) {
		t.Errorf("got %s: %s; want %s with %q", result.Outcome, result.Message, outcome, words)
	}
}

// serving returns a context in which the host's kubelet serves a configuration, or with none refuses to.
func serving(t *testing.T, config string) context.Context {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if config == "" {
			http.Error(w, "Authorization error", http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `{"kubeletconfig": `+config+`}`)
	}))
	t.Cleanup(server.Close)
	return reach.Through(t.Context(), func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "127.0.0.1:10250" {
			return nil, errors.New("nothing listens at " + address)
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	})
}

func TestReadBack(t *testing.T) {
	for name, c := range map[string]struct {
		keys, flags, served string
		told                int
		want                []string
	}{
		"the kubelet's own spelling": {
			keys: `{"syncFrequency": "90s", "fileCheckFrequency": "0s", "maxPods": 0, "readOnlyPort": 0, "staticPodPath": "pods",
				"reservedMemory": [{"numaNode": 0, "limits": {"memory": "1024Mi"}}],
				"reservedSystemCPUs": "0", "kubeReserved": {"cpu": "1"}}`,
			served: `{"syncFrequency": "1m30s", "fileCheckFrequency": "20s", "maxPods": 110, "staticPodPath": "/var/lib/kubelet/pods",
				"reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}], "reservedSystemCPUs": "0"}`,
			told: 7,
		},
		"a flag": {
			keys: `{"readOnlyPort": 0, "maxPods": 50}`, flags: " --read-only-port=10255",
			served: `{"readOnlyPort": 10255, "maxPods": 50}`, told: 2,
			want: []string{"kubelet readOnlyPort is not in force: found 10255, from the flag --read-only-port"},
		},
		"another file": {
			keys: `{"maxPods": 50}`, flags: " --config=/other.yaml", served: `{"maxPods": 20}`, told: 1,
			want: []string{"kubelet maxPods is not in force: found 20, from /other.yaml"},
		},
		"a process that is older than its file": {
			keys: `{"featureGates": {"NodeSwap": false}}`, served: `{"maxPods": 110}`, told: 1,
			want: []string{"kubelet featureGates.NodeSwap is not in force: found nothing, until kubelet.service restarts"},
		},
		"a restart that would need state files cleared": {
			keys: `{"cpuManagerPolicy": "static"}`, served: `{"cpuManagerPolicy": "none"}`, told: 1,
			want: []string{`kubelet cpuManagerPolicy is not in force: found "none"`},
		},
		"a 0 that is a CPU, and one that is a time": {
			keys: `{"reservedSystemCPUs": "0", "syncFrequency": "0"}`, served: `{"syncFrequency": "1m0s"}`, told: 2,
			want: []string{"kubelet reservedSystemCPUs is not in force: found nothing, until kubelet.service restarts"},
		},
		"no API server": {keys: `{"maxPods": 50}`},
		"no API server, and a flag": {
			keys: `{"maxPods": 50, "podsPerCore": 5}`, flags: " --max-pods 20", told: 1,
			want: []string{"kubelet maxPods is not in force: found 20, from the flag --max-pods"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, c.keys, "/other.yaml", "maxPods: 20")
			line := strings.Fields(start + c.flags)
			if c.flags != "" {
				line[0] = "/opt/wrapped/kubelet"
			}
			h.Runs(systemd.Kubelet, line...)
			readings, err := kubelet.ReadBack(serving(t, c.served), h.Open().Machine, stateOf(t, c.keys), draft.Owned{})
			if h.Must(err); len(readings) != c.told {
				t.Errorf("got %v, want %d readings", readings, c.told)
			}
			var got []string
			for _, r := range slices.DeleteFunc(readings, func(r draft.Reading) bool { return r.InForce }) {
				got = append(got, r.Difference())
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// judging gives a host a kubelet that does not know podLogsDir, and takes no lease of -1 seconds.
func judging(h *hosttest.Host) {
	h.Write("/usr/bin/kubelet", "")
	h.Install("sh", func(args ...string) (string, error) {
		line := systemd.CommandLine(args)
		if limit, _ := line.Flag("--max-open-files"); limit != "-1" {
			h.Errorf("the kubelet would really start: %q", args)
		}
		if dir, _ := line.Flag("--config-dir"); dir != "" {
			h.Errorf("the kubelet would read the drop-ins that are on disk: %q", args)
		}
		file, _ := line.Flag("--config")
		said, faults := "", "invalid configuration: maxOpenFiles (--max-open-files) -1 must not be a negative number"
		if strings.Contains(h.Read(file), "podLogsDir") {
			said = `I1231 codec.go:102] "Using lenient decoding" err="strict decoding error: unknown field \"podLogsDir\""` + "\n"
		}
		if strings.Contains(h.Read(file), "Seconds: -1") {
			faults = "[invalid configuration: nodeLeaseDurationSeconds must be greater than 0, " + faults + "]"
		}
		return said + `E1231 run.go:72] "command failed" err="failed to validate kubelet configuration, error: ` +
			faults + `, path: &All{}"`, nil
	})
}

func TestTheKubeletJudgesANewState(t *testing.T) {
	for keys, words := range map[string]string{
		"{podLogsDir: /logs}":            "does not know podLogsDir",
		"{nodeLeaseDurationSeconds: -1}": "would not start: nodeLeaseDurationSeconds must be greater than 0",
	} {
		h := newHost(t, "maxPods: 110\n")
		judging(h)
		state := stateOf(t, keys)
		ends(t, h.Try(state, v1alpha1.Reboot), transaction.Refused, words)

		state.Format = desired.Format
		back := transaction.Request{ID: rand.Text(), State: state, Allow: v1alpha1.Reboot, GoesBack: true}
		result, err := h.Open().Apply(h.Context(), back)
		h.Must(err)
		ends(t, result, transaction.Committed, "")
	}

	h := newHost(t, "nodeLeaseDurationSeconds: -1\npodLogsDir: /logs\n")
	judging(h)
	h.Apply(stateOf(t, "{maxPods: 50}")) // the host's own faults block nothing
}

func TestTheJudgeGetsOnlyTheNewFiles(t *testing.T) {
	h := newHost(t, "maxPods: 110\n", "/etc/kubelet.d/README", "",
		"/etc/systemd/system/kubelet.service.d/own.conf",
		"[Service]\nExecStart=\nExecStart="+start+" --config-dir=/etc/kubelet.d --node-ip $UNSET")
	judging(h)
	h.Apply(stateOf(t, "{maxPods: 50}"))
	h.Apply(v1alpha1.NodeState{}) // the last drop-in goes
}

func TestAPodStartsAfterAChange(t *testing.T) {
	t.Parallel()
	h := newHost(t, "cgroupDriver: systemd\ncgroupRoot: /my-root\n")
	runtime := h.ServeCRI()
	parents := func() (all []string) {
		for _, r := range runtime.Tried() {
			all = append(all, r.GetConfig().GetLinux().GetCgroupParent())
		}
		return all
	}
	const amongPods = "/my_root.slice/my_root-kubepods.slice/my_root-kubepods-besteffort.slice"
	h.Apply(stateOf(t, "{maxPods: 50}"))
	if got := parents(); !slices.Equal(got, []string{amongPods}) {
		t.Errorf("a plain key starts sandboxes in %q", got)
	}
	h.Apply(stateOf(t, "{kubeReserved: {cpu: 1}}"))
	if got := parents(); !slices.Equal(got, []string{amongPods, amongPods}) {
		t.Errorf("a key for the pods' cgroups starts sandboxes in %q", got)
	}
}

func TestOnlyTheKubeletsFaultCounts(t *testing.T) {
	t.Parallel()
	for broken, outcome := range map[string]transaction.Outcome{"/": transaction.Committed, "/kubepods": transaction.RolledBack} {
		h := newHost(t, "maxPods: 110\n")
		h.ServeCRI().Refuse = func(r *cri.RunPodSandboxRequest) error {
			if strings.HasPrefix(r.GetConfig().GetLinux().GetCgroupParent(), broken) {
				return errors.New("no room")
			}
			return nil
		}
		ends(t, h.Try(stateOf(t, "{maxPods: 50}"), v1alpha1.Restart), outcome, "")
	}
}
