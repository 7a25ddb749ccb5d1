package services_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/services"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func differences(h *hosttest.Host, state v1alpha1.NodeState) (all []string) {
	h.Helper()
	readings, err := services.ReadBack(h.Context(), h.Open().Machine, state, draft.Owned{})
	if h.Must(err); len(readings) != len(state.Directives)+len(state.KubeletArgs) {
		h.Errorf("only %v are told of", readings)
	}
	for _, r := range readings {
		if !r.InForce {
			all = append(all, r.Difference())
		}
	}
	slices.Sort(all)
	return all
}

func TestDirectivesAreReadFromWhatSystemdHasLoaded(t *testing.T) {
	t.Parallel()
	const unseen = "/run/systemd/generator/kubelet.service.d/zz.conf"
	h := newNode(t, unseen, "[Service]\nRestart=no\nMemoryMax=1G\n", "/etc/proxy", "HTTPS_PROXY=http://me:secret@other\n")
	state := kubelet(t, `kubeletService:
  unit: {after: [c]}
  service:
    restart: always
    restartSec: 90
    environment: ["HTTPS_PROXY=http://proxy", "SHARE=10%"]
    customExtra: {MemoryMax: 2G, LimitNOFILE: "4096", CPUQuota: 50%, TimeoutStartSec: "0"}`)
	h.Apply(state)

	process := h.Runs(systemd.Kubelet, hostFlags...)
	h.Write(process+"/environ", "HTTPS_PROXY=http://proxy\x00SHARE=10%\x00")
	h.Units[systemd.Kubelet].Shows += "Restart=always\nRestartUSec=1min 30s\nTimeoutStartUSec=infinity\nLimitNOFILE=4096\n" +
		"MemoryMax=2147483648\nDropInPaths=" + kubeletDropIn + "\nFragmentPath=/usr/lib/systemd/system/kubelet.service\n"
	if got := differences(h, state); len(got) > 0 {
		t.Errorf("with no override: %q", got)
	}

	h.Write(process+"/environ", "HTTPS_PROXY=http://me:secret@other\x00SHARE=10%\x00")
	h.Units[systemd.Kubelet].Shows += "Restart=no\nMemoryMax=1073741824\nLimitNOFILE=1024\n" +
		"EnvironmentFiles=/etc/proxy (ignore_errors=yes)\nDropInPaths=" + kubeletDropIn + " " + unseen + "\n"
	want := []string{
		"service kubelet.service Environment is not in force: found another value of HTTPS_PROXY, from /etc/proxy",
		"service kubelet.service LimitNOFILE is not in force: found 1024",
		"service kubelet.service MemoryMax is not in force: found 1073741824, from " + unseen,
		"service kubelet.service Restart is not in force: found no, from " + unseen,
	}
	if diff := cmp.Diff(want, differences(h, state)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFlagsAreReadFromTheKubeletBelowAWrapper(t *testing.T) {
	t.Parallel()
	h := newNode(t, "/proc/1/cmdline", strings.Join([]string{
		"/opt/kubelet", "--v=2", "--node-labels=a=b", "--kube-reserved=cpu=1", "--cluster-dns=10.0.0.1",
		"-v", "4", "--node-labels=c=d", "--kube-reserved=cpu=2", "--cluster-dns=10.0.0.2",
	}, "\x00"))
	wrapper := h.Runs(systemd.Kubelet, "/bin/sh", "/usr/bin/kubelet")
	h.Write(path.Join(wrapper, "task", path.Base(wrapper), "children"), "1 ")
	want := []string{
		"kubelet flag --kube-reserved is not in force: found cpu=1,cpu=2, from /usr/bin/kubelet",
		"kubelet flag --v is not in force: found 4, from /usr/bin/kubelet",
	}
	got := differences(h, kubelet(t, "extraArgs: {v: '2', node-labels: a=b, kube-reserved: cpu=1, cluster-dns: 10.0.0.1}"))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALineThatSystemdWouldSkipIsRefused(t *testing.T) {
	t.Parallel()
	h := newNode(t, "/usr/bin/systemd-analyze", "")
	h.Install("sh", func(args ...string) (string, error) {
		unit := args[len(args)-1]
		said := unit + ":2: Unit uses KillMode=none. This is unsafe.\n"
		if strings.Split(h.Read(unit), "\n")[3] == "LimitNOFIL=1" {
			said += unit + ":4: Unknown key 'LimitNOFIL' in section [Service], ignoring.\n"
		}
		return said, nil
	})
	result := h.Try(kubelet(t, "kubeletService: {service: {killMode: none, customExtra: {LimitNOFIL: '1'}}}"), v1alpha1.Restart)
	fails(t, result, transaction.Refused, "would ignore kubelet.service LimitNOFIL: Unknown key")
	h.Apply(kubelet(t, "kubeletService: {service: {killMode: none, customExtra: {LimitNOFILE: '1'}}}"))
}
