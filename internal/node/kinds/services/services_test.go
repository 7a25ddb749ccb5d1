package services_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	kubeletFile      = "/var/lib/kubelet/config.yaml"
	kubeadmDropIn    = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
	kubeletDropIn    = "/etc/systemd/system/kubelet.service.d/99-zz-nodeseal.conf"
	containerdFile   = "/etc/containerd/config.toml"
	containerdDropIn = "/etc/systemd/system/containerd.service.d/10-override.conf"
	kubeletText      = "maxPods: 110\n"
)

var hostFlags = []string{"/usr/bin/kubelet", "--config=" + kubeletFile, "--hostname-override=n1", "--v=2"}

// newNode returns a host as kubeadm leaves it. Its sh is the real one.
func newNode(t *testing.T, pairs ...string) *hosttest.Host {
	h := hosttest.New(t, append([]string{
		kubeletFile, kubeletText, containerdFile, "version = 2\n",
		"/usr/lib/systemd/system/kubelet.service", "[Unit]\nAfter=a.service b.service\n[Service]\nExecStart=/usr/bin/kubelet\nRestart=always\n",
		kubeadmDropIn, "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=\nExecStart=/usr/bin/kubelet --config=" + kubeletFile + " $EXTRA\n",
		"/etc/default/kubelet", "EXTRA=--hostname-override=n1 --v=2\n",
		"/usr/lib/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\nKillMode=process\n",
	}, pairs...)...)
	h.Units[systemd.Kubelet], h.Units[systemd.Containerd] = &hosttest.Unit{Active: true}, &hosttest.Unit{Active: true}
	h.Install("containerd", func(...string) (string, error) { return "", nil })
	h.Install("sh", func(args ...string) (string, error) {
		cmd := exec.Command("sh", args...)
		cmd.Dir = h.Root
		out, err := cmd.Output()
		return string(out), err
	})
	return h
}

func stateOf(t *testing.T, object v1alpha1.Object, spec string) v1alpha1.NodeState {
	t.Helper()
	return hosttest.StateOf(t, object, "spec:\n  "+strings.ReplaceAll(spec, "\n", "\n  "))
}

func kubelet(t *testing.T, spec string) v1alpha1.NodeState {
	t.Helper()
	return stateOf(t, new(v1alpha1.KubeletConfig), spec)
}

func containerd(t *testing.T, spec string) v1alpha1.NodeState {
	t.Helper()
	return stateOf(t, new(v1alpha1.ContainerdConfig), spec)
}

// applyAs runs a transaction on the node n1.
func applyAs(h *hosttest.Host, live *transaction.Host, state v1alpha1.NodeState) transaction.Result {
	live.Node = draft.Node{Name: "n1", IP: "10.0.0.1"}
	result, err := live.Apply(h.Context(), transaction.Request{ID: rand.Text(), State: state, Allow: v1alpha1.Reboot})
	h.Must(err)
	return result
}

func commandLine(h *hosttest.Host) []string {
	return systemd.ExecStart(h.Open().Disk(), systemd.Kubelet)
}

func shellCalls(h *hosttest.Host) int {
	return len(slices.DeleteFunc(h.Calls(), func(call string) bool { return !strings.HasPrefix(call, "sh ") }))
}

func fails(t *testing.T, r transaction.Result, outcome transaction.Outcome, words string) {
	t.Helper()
	if r.Outcome != outcome || !strings.Contains(r.Message, words) {
		t.Errorf("got %s: %s\nwant %s with %q", r.Outcome, r.Message, outcome, words)
	}
}

func TestAFlagKeepsTheHostsOwnAndStaysOneArgument(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	const odd = `a b" --config=/x 'c' \ 10% %H $HOME ; #`
	state := kubelet(t, fmt.Sprintf("extraArgs: {manifest-url-header: %q, node_ip: 10.0.0.1, v: '2'}", odd))
	h.Apply(state)
	want := append(slices.Clone(hostFlags), "--manifest-url-header="+odd, "--node-ip=10.0.0.1")
	if got := commandLine(h); !slices.Equal(got, want) || h.Units[systemd.Kubelet].Starts != 1 {
		t.Errorf("after %d restarts the kubelet runs as %q\n%s", h.Units[systemd.Kubelet].Starts, got, h.Read(kubeletDropIn))
	}

	h.Write(kubeadmDropIn, "[Service]\nExecStart=\nExecStart=/bin/kubelet --new --config="+kubeletFile+"\n")
	if h.Apply(state); !slices.Equal(commandLine(h)[:2], []string{"/bin/kubelet", "--new"}) || !slices.Contains(commandLine(h), "--v=2") {
		t.Errorf("after the package changed its unit, the kubelet runs as %q", commandLine(h))
	}
	if h.Apply(desired.Empty()); h.Read(kubeletDropIn) != "" {
		t.Error("the drop-in outlasts its flags")
	}
}

func TestAFlagThatTheProcessLacksIsRolledBack(t *testing.T) {
	t.Parallel()
	for flag, outcome := range map[string]transaction.Outcome{"--node-ip=10.0.0.1": transaction.Committed, "--node-ip=10.0.0.2": transaction.RolledBack} {
		h := newNode(t)
		h.Runs(systemd.Kubelet, "/usr/bin/kubelet", flag)
		h.Units[systemd.Kubelet].Shows += "SubState=running\n"
		fails(t, h.Try(kubelet(t, "extraArgs: {node-ip: 10.0.0.1}"), v1alpha1.Restart), outcome, "kubelet")
		fails(t, applyAs(h, h.Open(), kubelet(t, "extraArgs: {hostname-override: other}")), transaction.Refused, "would rename the node n1")
	}
}

func TestAHostThatHasItAllIsAdopted(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	state := kubelet(t, "extraArgs: {v: '2'}\nkubeletService: {unit: {after: [b]}, service: {restart: always}}")
	if plan, err := h.Plan(state); err != nil || !plan.Empty() {
		t.Errorf("the plan is %q, %v", plan.Summary(), err)
	}
}

func TestTheKubeletsUnit(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	h.Apply(kubelet(t, `kubeletService:
  enabled: true
  variables: {dir: /my dir, fifty: 50%}
  unit: {description: 100% of %H, after: [a, containerd]}
  install: {wantedBy: [multi-user.target]}
  service:
    execStart: |
      /usr/bin/kubelet --config=/var/lib/kubelet/config.yaml \
        --cert-dir=${dir} --eviction-hard=nodefs.available<10%%,imagefs.available<5%
    environment: ['A=say "hi" \ $HOME', '"B=${dir}"']
    restartSec: 0
    startLimitInterval: 0
    customExtra: {CPUQuota: "${fifty}", ExecStopPost: ""}`))
	const want = `# Managed by Nodeseal. Change it in Git.
[Unit]
After=containerd.service
Description=100%% of %%H
StartLimitIntervalSec=0
[Service]
CPUQuota=50%
Environment="A=say \"hi\" \\ $HOME"
Environment="B=/my\x20dir"
ExecStopPost=
RestartSec=0
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --cert-dir=/my\x20dir --eviction-hard=nodefs.available<10%%,imagefs.available<5%% \
  --hostname-override=n1
`
	link, _ := os.Readlink(h.At("/etc/systemd/system/multi-user.target.wants/kubelet.service"))
	if got := h.Read(kubeletDropIn); got != want || link != "/usr/lib/systemd/system/kubelet.service" || !h.Units[systemd.Kubelet].Enabled {
		t.Errorf("the link leads to %q, and the drop-in is:\n%s", link, got)
	}
}

func TestALongCommandLineIsFolded(t *testing.T) {
	t.Parallel()
	h, flags := newNode(t), strings.Repeat(" --node-labels=example.com/some-label=value", 80)
	h.Apply(kubelet(t, "kubeletService: {service: {execStart: /usr/bin/kubelet --config="+kubeletFile+flags+"}}"))
	if got := commandLine(h); len(got) != 83 {
		t.Errorf("the command line has %d words", len(got))
	}
}

func TestAnExpressionRunsOnlyWhenItsObjectChanges(t *testing.T) {
	t.Parallel()
	h := newNode(t, "/pods", "150\n")
	const spec = "kubeletConfig: {maxPods: '${EXPR|cat pods|END}', podPidsLimit: %d}\nfiles: [{path: /f, content: 'pods: ${expr|cat pods|END}'}]"
	state := kubelet(t, fmt.Sprintf(spec, 1))
	if plan, err := h.Plan(state); err != nil || len(plan.Steps) != 1 || shellCalls(h) != 0 {
		t.Fatalf("a plan has the steps %v, or ran one; %v", plan.Steps, err)
	}
	expect := func(when string, pods, calls int) {
		t.Helper()
		if got := shellCalls(h); got != calls || !strings.Contains(h.Read(kubeletFile), fmt.Sprintf("maxPods: %d\n", pods)) || h.Read("/f") != fmt.Sprint("pods: ", pods) {
			t.Errorf("%s: %d commands ran, /f has %q, and the kubelet:\n%s", when, got, h.Read("/f"), h.Read(kubeletFile))
		}
	}
	h.Apply(state)
	expect("at first", 150, 1)

	h.Write("/pods", "160")
	h.Write(kubeletFile, kubeletText)
	state.Files = append(state.Files, v1alpha1.FileState{Path: "/other", Kind: v1alpha1.FileContent})
	h.Apply(state)
	expect("after drift and another object's change", 150, 0)

	h.Apply(kubelet(t, fmt.Sprintf(spec, 2)))
	expect("after its own change", 160, 1)
	if h.Apply(desired.Empty()); h.Read(kubeletFile) != kubeletText {
		t.Errorf("after removal:\n%s", h.Read(kubeletFile))
	}
}

func TestAnOverriddenExpressionDoesNotRun(t *testing.T) {
	t.Parallel()
	h, state := newNode(t), kubelet(t, "kubeletConfig: {maxPods: '${EXPR|exit 1|END}'}")
	state.Kubelet[0].Value = "7" // as from a higher priority
	if h.Apply(state); shellCalls(h) != 0 {
		t.Error("it has run")
	}
}

func TestABadResultChangesNothing(t *testing.T) {
	t.Parallel()
	for spec, words := range map[string]string{
		`kubeletConfig: {maxPods: '${EXPR|exit 3|END}'}`:                       "run ${EXPR|exit 3|END}: exit status 3",
		`kubeletConfig: {maxPods: '${EXPR|false | cat|END}'}`:                  "it printed nothing",
		`kubeletConfig: {maxPods: '${EXPR|echo many|END}'}`:                    "kubelet maxPods: must be a whole number",
		`kubeletConfig: {cgroupDriver: '${EXPR|echo sytemd|END}'}`:             "kubelet cgroupDriver: supported values",
		`kubeletConfig: {kubeReserved: {cpu: '${EXPR|echo 1GB|END}'}}`:         "must be a quantity",
		`kubeletConfig: {clusterDomain: '${EXPR|printf "a\nmaxPods: 1"|END}'}`: "must be one line",
		`extraArgs: {node-ip: '${EXPR|printf "a\nExecStop=/bin/x"|END}'}`:      "--node-ip: the substituted value must be one line",
		`kubeletService: {unit: {description: '${EXPR|echo a\\\\ b\\|END}'}}`:  `Description may not end in \`,
		`{files: [{path: /f, content: a}], commands: [{command: absent}]}`:     "the kubelet's command 1 (absent)",
	} {
		h := newNode(t)
		fails(t, h.Try(kubelet(t, spec), v1alpha1.Reboot), transaction.RolledBack, words)
		if h.Read(kubeletFile) != kubeletText || h.Read(kubeletDropIn)+h.Read("/f") != "" || h.Units[systemd.Kubelet].Starts > 0 {
			t.Errorf("%s has changed the host", spec)
		}
	}
}

func TestTheRawFormTakesNamesAndExpressionsAsValues(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	fails(t, applyAs(h, h.Open(), kubelet(t, "kubeletConfig: {providerID: '${providerID}'}")), transaction.Refused, "${providerID} has no value on this node")
	fails(t, applyAs(h, h.Open(), kubelet(t, `kubeletService: {variables: {pods: '7', odd: "it's |END} $(id)", ip: '${hostIP}'}}
kubeletConfig:
  kubelet.conf:
    raw: |
      kind: KubeletConfiguration
      maxPods: ${pods}
      address: ${ip}
      failSwapOn: ${EXPR|echo false # a: b
        |END}
      clusterDNS: [${EXPR|echo "${hostName}: ${odd}, ${hostIP}" '$''{hostIP\}'|END}, '${other}', "\$\{hostIP\}"]
      kubeReserved: {cpu: 0.10}
      logging: {flushFrequency: 5000000000}`)), transaction.Committed, "")
	got, err := keyfile.YAML.Parse([]byte(h.Read(kubeletFile)))
	want, _ := keyfile.YAML.Parse([]byte(`{maxPods: 7, address: 10.0.0.1, failSwapOn: false, kubeReserved: {cpu: "0.10"},
clusterDNS: ["n1: it's |END} $(id), 10.0.0.1 ${hostIP}", "${other}", "${hostIP}"], logging: {flushFrequency: 5000000000}}`))
	if err != nil || !got.Equal(want) {
		t.Errorf("the kubelet has:\n%s", h.Read(kubeletFile))
	}
}

func TestAFolderRunsNothingAndTheFirstLiveRunCatchesUp(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	state := kubelet(t, `kubeletConfig: {maxPods: '${EXPR|echo 5|END}', podPidsLimit: 9}
commands: [{command: touch, args: ['a ${hostName}'], workingDir: `+h.Root+`}]`)
	folder, err := transaction.OpenFolder(h.Root)
	h.Must(err)
	defer folder.Close()
	result := applyAs(h, folder, state)
	if left := strings.Join(result.LeftOut, "\n"); result.Outcome != transaction.Committed || h.Read(kubeletFile) != kubeletText+"podPidsLimit: 9\n" ||
		!strings.Contains(left, "run ${EXPR|echo 5|END}") || !strings.Contains(left, "kubelet maxPods") || !strings.Contains(left, "(touch)") {
		t.Errorf("%+v, with:\n%s", result, h.Read(kubeletFile))
	}
	h.Apply(state)
	if _, err := os.Stat(h.At("/a n1")); err != nil || shellCalls(h) != 2 || !strings.Contains(h.Read(kubeletFile), "maxPods: 5\n") {
		t.Errorf("%v, with:\n%s", err, h.Read(kubeletFile))
	}
}

func TestWhatWouldDisturbPodsAsksForADrain(t *testing.T) {
	t.Parallel()
	for _, state := range []v1alpha1.NodeState{
		kubelet(t, "extraArgs: {cpu-manager-policy: static}"),
		kubelet(t, "kubeletConfig: {cpuManagerPolicy: '${EXPR|echo static|END}'}"),
		kubelet(t, "kubeletConfig: {userNamespaces: {idsPerPod: 131072}}"),
		containerd(t, "service: {killMode: control-group}"),
	} {
		h := newNode(t)
		if result := h.Try(state, v1alpha1.Restart); result.Needs != v1alpha1.Drain || h.Read(kubeletFile) != kubeletText {
			t.Errorf("got %s, needs %q: %s", result.Outcome, result.Needs, result.Message)
		}
	}
}

func TestEveryRestartOfContainerdThatEndsItsContainersAsksForADrain(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"process", "mixed"} {
		for spec, restarts := range map[string]bool{
			"files: [{path: /a, content: a, onchange: {restart: [containerd]}}]":                  true,
			`systemdunits: [{name: containerd, dropins: [{name: a, content: "[Service]\nA=1"}]}]`: true,
			"runtimecfg: {pauseimage: pause}":                                                     true,
			"files: [{path: /a, content: a, onchange: {restart: [kubelet]}}]":                     false,
		} {
			want := v1alpha1.Restart
			if restarts && mode == "mixed" {
				want = v1alpha1.Drain
			}
			h := newNode(t, containerdDropIn, "[Service]\nKillMode="+mode+"\n")
			if plan, err := h.Plan(stateOf(t, new(v1alpha1.NodeConfigItem), spec)); err != nil || plan.Needs != want {
				t.Errorf("with %s, %s needs %q, %v", mode, spec, plan.Needs, err)
			}
		}
	}
}

func TestAUnitForContainerdThatLeavesKillModeToSystemdAsksForADrain(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string]v1alpha1.Disruption{
		`content: "[Service]\nExecStart=/usr/bin/containerd"`:                   v1alpha1.Drain,
		`content: "[Service]\nExecStart=/usr/bin/containerd\nKillMode=process"`: v1alpha1.Restart,
		`dropins: [{name: a, content: "[Service]\nKillMode="}]`:                 v1alpha1.Drain,
	} {
		plan, err := newNode(t).Plan(stateOf(t, new(v1alpha1.NodeConfigItem), "systemdunits: [{name: containerd, "+spec+"}]"))
		if err != nil || plan.Needs != want {
			t.Errorf("%s needs %q, %v", spec, plan.Needs, err)
		}
	}
}

func TestAuthGetsASchemeOnlyIfItHasNone(t *testing.T) {
	t.Parallel()
	for auth, want := range map[string]string{"dTpw": "Basic dTpw", "Basic dTpw": "Basic dTpw", "Bearer a": "Bearer a"} {
		got := containerd(t, "registry: {configs: {a.io: {auth: {auth: "+auth+"}}}}").Registries[0].HostsTOML
		if !strings.Contains(got, `Authorization = ["`+want+`"]`) {
			t.Errorf("%s gives:\n%s", auth, got)
		}
	}
}

func TestACommitThatEndedACgroupMismatchCanBeReverted(t *testing.T) {
	t.Parallel()
	h := newNode(t, kubeletFile, "cgroupDriver: systemd\n")
	state := stateOf(t, new(v1alpha1.NodeConfigItem), "runtimecfg: {cgroupdriver: systemd}")
	h.Apply(state)
	state.Files = []v1alpha1.FileState{{Path: "/other", Kind: v1alpha1.FileContent}}
	h.Apply(state)
	state.Kubelet = kubelet(t, "kubeletConfig: {cgroupDriver: cgroupfs}").Kubelet
	fails(t, h.Try(state, v1alpha1.Reboot), transaction.Refused, "set both in one commit")
	if h.Apply(desired.Empty()); h.Read(containerdFile) != "version = 2\n" {
		t.Errorf("after the revert:\n%s", h.Read(containerdFile))
	}
}

func TestWhatWouldNotTakeEffectIsRefused(t *testing.T) {
	t.Parallel()
	h := newNode(t, "/etc/systemd/system/containerd.service.d/override.conf", "[Service]\nRestart=no\n")
	fails(t, h.Try(containerd(t, "service: {restart: always}"), v1alpha1.Reboot), transaction.Refused, "10-override.conf overrides Restart")
	fails(t, h.Try(kubelet(t, "{extraArgs: {max-pods: '1'}, kubeletConfig: {maxPods: 2}}"), v1alpha1.Reboot), transaction.Refused, "--max-pods=1 overrides maxPods")
	fails(t, h.Try(containerd(t, `main: {rawTOML: "plugins.'io.containerd.cri.v1.images'.use_local_image_pull = true"}`), v1alpha1.Reboot),
		transaction.Refused, "has version 2, which has no key for use_local_image_pull")
}

func TestContainerdsScriptGoesFirstAndRunsOnce(t *testing.T) {
	t.Parallel()
	const theirs = "[Service]\nLimitNOFILE=9"
	h := newNode(t, containerdDropIn, theirs)
	var ran []string
	h.Install("bash", func(args ...string) (string, error) {
		if ran = append(ran, h.Read(args[0])+" "+args[1]+" "+h.Read(containerdDropIn)); args[1] == "fail" {
			return "", errors.New("exit status 1")
		}
		return "", nil
	})
	const spec = "script: {content: 'echo ${hostIP}', args: [%s]}\nservice: {restartSec: %s, logging: {syslogIdentifier: '${hostName}%%'}}"
	fails(t, h.Try(containerd(t, fmt.Sprintf(spec, "fail", "5s")), v1alpha1.Restart), transaction.RolledBack, "containerd's script")
	h.Apply(containerd(t, fmt.Sprintf(spec, "ok", "5s")))
	if want := theirs + "\n\n# Managed by Nodeseal. Change it in Git.\n[Service]\nRestartSec=5s\nSyslogIdentifier=${hostName}%%\n"; h.Read(containerdDropIn) != want {
		t.Errorf("the drop-in is:\n%s", h.Read(containerdDropIn))
	}
	h.Apply(containerd(t, fmt.Sprintf(spec, "ok", "6s")))
	h.Apply(desired.Empty())
	if want := []string{"echo ${hostIP} fail " + theirs, "echo ${hostIP} ok " + theirs}; !slices.Equal(ran, want) ||
		h.Read(containerdDropIn) != theirs || h.Units[systemd.Containerd].Starts != 3 {
		t.Errorf("with %d restarts, the script ran as %q", h.Units[systemd.Containerd].Starts, ran)
	}
}

func TestRawTOMLOfAnyVersionLandsInTheNodesOwn(t *testing.T) {
	t.Parallel()
	const old = `[debug]
level = "info"
[grpc]
tcp_address = ":1"
[plugins."io.containerd.grpc.v1.cri"]
max_concurrent_downloads = 5
stream_server_port = "0"
enable_cdi = true
containerd.discard_unpacked_layers = true
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", sandbox_mode = "shim"}
`
	const cri = `[plugins]
"io.containerd.grpc.v1.cri".stream_server_port = "0"
"io.containerd.cri.v1.images" = {max_concurrent_downloads = 5, discard_unpacked_layers = true}
"io.containerd.cri.v1.runtime".enable_cdi = true
"io.containerd.cri.v1.runtime".containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", sandboxer = "shim"}
`
	texts := []string{
		"version = 1\n" + strings.Replace(old, `"io.containerd.grpc.v1.cri"`, "cri", 1), "version = 2\n" + old,
		"version = 3\ndebug.level = 'info'\ngrpc.tcp_address = ':1'\n" + cri,
		"version = 4\ndebug.level = 'info'\n" + cri + `"io.containerd.server.v1.grpc-tcp".address = ":1"`,
	}
	for _, want := range texts {
		h := newNode(t, containerdFile, want[:len("version = 1\n")])
		h.Apply(containerd(t, fmt.Sprintf("main: {rawTOML: %q}", texts[1])))
		got, err := keyfile.TOML.Parse([]byte(h.Read(containerdFile)))
		if doc, _ := keyfile.TOML.Parse([]byte(want)); err != nil || !got.Equal(doc) {
			t.Errorf("got:\n%s\nwant:\n%s", h.Read(containerdFile), want)
		}
		if plan, err := h.Plan(containerd(t, fmt.Sprintf("main: {rawTOML: %q}", want))); err != nil || !plan.Empty() {
			t.Errorf("the same keys as %s change %s, %v", want[:11], plan.Summary(), err)
		}
	}
}
