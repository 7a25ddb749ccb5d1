package services_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// startedBy returns a node whose kubelet has these lines in its unit.
func startedBy(t *testing.T, lines string, pairs ...string) *hosttest.Host {
	return newNode(t, append(pairs, kubeadmDropIn, "[Service]\nExecStart=\n"+lines+"\n", "/k.yaml", kubeletText)...)
}

func TestTheKubeletsFileAndFlagsAreFoundHoweverItsUnitSpellsThem(t *testing.T) {
	t.Parallel()
	for name, lines := range map[string]string{
		"a comment":     "ExecStart=/bin/kubelet \\\n# a comment\n --config=/k.yaml \\\n ; another\n --max-pods=60",
		"a long line":   "ExecStart=/bin/kubelet --node-labels=" + strings.Repeat("a=b,", 2000) + " --config=/k.yaml --max-pods=60",
		"an underscore": "ExecStart=/bin/kubelet --config /k.yaml --max_pods 60",
		"a pattern":     "EnvironmentFile=-/etc/k*/*.env\nExecStart=/bin/kubelet $A",
		"all services":  "ExecStart=/bin/kubelet --config=/k.yaml $ALL",
		"a shell":       `ExecStart=/bin/sh -ec 'exec /bin/kubelet --config="/k.yaml" $ALL'`,
	} {
		h := startedBy(t, lines, "/etc/k.d/1.env", "A=--v=1", "/etc/k.d/2.env", "A=--config=/k.yaml --max-pods=60",
			"/etc/systemd/system/service.d/all.conf", "[Service]\nEnvironment='ALL=--v=1 --max-pods=60'")
		fails(t, h.Try(kubelet(t, "kubeletConfig: {maxPods: 200}"), v1alpha1.Restart), transaction.Refused, "--max-pods=60 overrides maxPods")
		if h.Apply(kubelet(t, "kubeletConfig: {podPidsLimit: 9}")); h.Read("/k.yaml") != kubeletText+"podPidsLimit: 9\n" {
			t.Errorf("with %s the file has:\n%s", name, h.Read("/k.yaml"))
		}
		if name == "a shell" {
			fails(t, h.Try(kubelet(t, "extraArgs: {v: '3'}"), v1alpha1.Restart), transaction.Refused, "would not pass added flags on")
			continue
		}
		want := append(commandLine(h), "--v=3")
		if h.Apply(kubelet(t, "extraArgs: {v: '3'}")); !slices.Equal(commandLine(h), want) {
			t.Errorf("with %s the kubelet runs as %.60q", name, commandLine(h))
		}
	}
}

func TestAScriptThatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	for _, script := range []string{". /etc/k.env; /bin/kubelet $A", "/bin/kubelet $(cat /etc/flags)"} {
		h := startedBy(t, "ExecStart=/bin/bash -c '"+script+"'")
		fails(t, h.Try(kubelet(t, "kubeletConfig: {maxPods: 200}"), v1alpha1.Restart), transaction.Refused, "is a shell's script")
		back := transaction.Request{ID: "back", State: kubelet(t, "kubeletConfig: {maxPods: 200}"), Allow: v1alpha1.Restart, GoesBack: true}
		result, err := h.Open().Apply(h.Context(), back)
		h.Must(err)
		fails(t, result, transaction.Committed, "")
	}
}

func TestAFlagForAMapKeepsItsOtherEntries(t *testing.T) {
	t.Parallel()
	const thresholds = "evictionHard: {memory.available: 1Mi, nodefs.available: 0%}"
	for _, c := range []struct{ file, hostFlag, arg, want string }{
		{thresholds, "", "eviction-hard: memory.available<2Mi", "--eviction-hard=nodefs.available<0%,memory.available<2Mi"},
		{thresholds, "", "eviction-hard: ''", "--eviction-hard="},
		{thresholds, "--eviction-hard=pid.available<1", "eviction-hard: memory.available<2Mi", "--eviction-hard=memory.available<2Mi"},
		{"kubeReserved: {cpu: 1, memory: 1Gi}", "", "kube-reserved: pid=9", "--kube-reserved=cpu=1,memory=1Gi,pid=9"},
		{"featureGates: {A: true}", "", "feature-gates: B=true", "--feature-gates=B=true"},
		{
			kubeletText, "", "eviction-hard: memory.available<2Mi",
			"--eviction-hard=imagefs.available<15%,imagefs.inodesFree<5%,nodefs.available<10%,nodefs.inodesFree<5%,memory.available<2Mi",
		},
	} {
		h := newNode(t, kubeletFile, c.file, "/etc/default/kubelet", "EXTRA="+c.hostFlag)
		folder, err := transaction.OpenFolder(h.Root)
		h.Must(err)
		defer folder.Close()
		state := kubelet(t, "extraArgs:\n  "+c.arg)
		fails(t, applyAs(h, folder, state), transaction.Committed, "")
		if line := commandLine(h); line[len(line)-1] != c.want {
			t.Errorf("%s over %s gives %q", c.arg, c.file, line)
		}
		if again := applyAs(h, folder, state); len(again.Changes) > 0 {
			t.Errorf("%s changes %v again", c.arg, again.Changes)
		}
	}
}

func TestAFlagDoesNotClashWithAValueThatMeansUnset(t *testing.T) {
	t.Parallel()
	const zeros = "{containerRuntimeEndpoint: '', syncFrequency: 0s, logging: {flushFrequency: 0, verbosity: 0}}"
	h := newNode(t, kubeletFile, zeros, "/etc/default/kubelet",
		"EXTRA=--container-runtime-endpoint=unix:///a --sync-frequency=5s --log-flush-frequency=1s --v=2 --read-only-port=10255")
	if plan, err := h.Plan(kubelet(t, "kubeletConfig: "+zeros)); err != nil || !plan.Empty() {
		t.Errorf("the node's own keys give %q, %v", plan.Summary(), err)
	}
	fails(t, h.Try(kubelet(t, "kubeletConfig: {readOnlyPort: 0}"), v1alpha1.Restart), transaction.Refused, "overrides readOnlyPort")
}

func TestAJSONFileWithEscapesStaysJSON(t *testing.T) {
	t.Parallel()
	h := newNode(t, kubeletFile, "{\n\t"+`"staticPodPath": "\/etc\/pods", "clusterDomain": "\ud83d\ude00\\/"}`)
	h.Apply(kubelet(t, "kubeletConfig: {maxPods: 9}"))
	want := `{"staticPodPath":"/etc/pods","clusterDomain":"😀\\/","maxPods":9}`
	if got := strings.Join(strings.Fields(h.Read(kubeletFile)), ""); got != want {
		t.Errorf("the file has %s", got)
	}
}

func TestARebootTakesTheManagersStateFilesAndARestartDoesNot(t *testing.T) {
	t.Parallel()
	for onchange, want := range map[string]string{"restart: [kubelet]": "cpumemory", "reboot: true": ""} {
		h := newNode(t, "/etc/default/kubelet", "EXTRA=--root-dir=/data", "/data/cpu_manager_state", "cpu", "/data/memory_manager_state", "memory")
		h.Apply(stateOf(t, new(v1alpha1.NodeConfigItem), "files: [{path: /a, content: a, onchange: {"+onchange+"}}]"))
		if got := h.Read("/data/cpu_manager_state") + h.Read("/data/memory_manager_state"); got != want {
			t.Errorf("%s leaves %q", onchange, got)
		}
	}
}

// An earlier program may have written the flag as it is given, and a restart with more reserved could cost pods.
func TestAFlagForAMapThatIsInForceAsGivenStaysSo(t *testing.T) {
	t.Parallel()
	h, state := newNode(t), kubelet(t, "extraArgs: {kube-reserved: pid=9}")
	folder, err := transaction.OpenFolder(h.Root)
	h.Must(err)
	defer folder.Close()
	fails(t, applyAs(h, folder, state), transaction.Committed, "")
	h.Write(kubeletFile, "kubeReserved: {cpu: 1}")
	if plan, err := h.Plan(state); err != nil || !plan.Empty() {
		t.Errorf("the same state changes %q, %v", plan.Summary(), err)
	}
	applyAs(h, folder, kubelet(t, "extraArgs: {kube-reserved: pid=8}"))
	if line := commandLine(h); line[len(line)-1] != "--kube-reserved=cpu=1,pid=8" {
		t.Errorf("a new value gives %q", line)
	}
}

func TestKubeadmsPatchComesWithAChangeAndIsThenRepaired(t *testing.T) {
	t.Parallel()
	const patch = "/etc/kubernetes/patches/kubeletconfiguration_nodeseal+merge.yaml"
	state := kubelet(t, "kubeletConfig: {maxPods: 200}")
	for name, next := range map[string]func(*hosttest.Host){
		"another state":        func(*hosttest.Host) { state.Files = []v1alpha1.FileState{{Path: "/a", Kind: v1alpha1.FileContent}} },
		"a file without a key": func(h *hosttest.Host) { h.Write(kubeletFile, kubeletText) },
	} {
		state.Files = nil
		h := newNode(t)
		h.Apply(state)
		h.Write("/var/lib/kubelet/kubeadm-flags.env", "")
		if plan, err := h.Plan(state); err != nil || !plan.Empty() {
			t.Errorf("a node that has its keys has drifted: %q, %v", plan.Summary(), err)
		}
		next(h)
		h.Apply(state)
		h.Must(os.Remove(h.At(patch)))
		if h.Apply(state); !strings.Contains(h.Read(patch), "maxPods: 200") {
			t.Errorf("after %s the patch has %q", name, h.Read(patch))
		}
	}
}

func TestADropInForAllServicesRestartsNoneAndSoDrainsNothing(t *testing.T) {
	t.Parallel()
	h := newNode(t, "/usr/lib/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\nKillMode=mixed\n")
	state := stateOf(t, new(v1alpha1.NodeConfigItem), `files: [{path: /etc/systemd/system/service.d/a.conf, content: "[Service]\nNice=1\n"}]`)
	fails(t, h.Try(state, v1alpha1.NoDisruption), transaction.Committed, "")
}
