package containerd_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	criapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// withPods returns a host whose runtimes start no sandbox while their type is runc's first.
func withPods(t *testing.T, config string, pairs ...string) (*hosttest.Host, *hosttest.CRI) {
	h := newHost(t, "v2.1.9", config, append(pairs, kubeletFile, "cgroupDriver: systemd")...)
	runtimes := h.ServeCRI()
	runtimes.Refuse = func(r *criapi.RunPodSandboxRequest) error {
		name := r.GetRuntimeHandler()
		if name == "" {
			name = "runc"
		}
		if strings.HasSuffix(inFile(h, "containerd", "runtimes", name, "runtime_type"), "runc.v1") {
			return errors.New("no such shim")
		}
		return nil
	}
	return h, runtimes
}

func inFile(h *hosttest.Host, key ...string) string {
	doc, _ := keyfile.TOML.Parse([]byte(h.Read(configFile)))
	return doc.Table("plugins", "io.containerd.cri.v1.runtime").Text(key...)
}

func rolledBack(t *testing.T, result transaction.Result, words string) {
	t.Helper()
	if result.Outcome != transaction.RolledBack || !strings.Contains(result.Message, words) {
		t.Errorf("got %s: %s; want a rollback with %q", result.Outcome, result.Message, words)
	}
}

func oldShim(name string) string {
	return "main: {runtimes: {" + name + ": {type: io.containerd.runc.v1}}}"
}

func TestNoPodNoChange(t *testing.T) {
	t.Parallel()
	for name, words := range map[string]string{
		"runc": "no new pod starts: no such shim", "gpu": "no new pod of the runtime gpu starts",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := v3 + runcLike(runtime, "runc", true) + runcLike(runtime, "gpu", true)
			h, runtimes := withPods(t, config)
			rolledBack(t, h.Try(stateOf(t, oldShim(name)), v1alpha1.Reboot), words)
			says(h, configFile, config)
			if left := runtimes.Sandboxes(); len(left) > 0 {
				t.Errorf("the sandboxes %q are left", left)
			}
		})
	}
}

func TestOnlyAPodThatStartedCounts(t *testing.T) {
	h, _ := withPods(t, v3+runcLike(runtime, "runc", true))
	h.Apply(stateOf(t, oldShim("later"))) // a new runtime may get its program later

	h, _ = withPods(t, v3+strings.Replace(runcLike(runtime, "runc", true), "runc.v2", "runc.v1", 1))
	h.Apply(stateOf(t, raw("oom_score = 1")))
}

func TestKataGetsNoSandbox(t *testing.T) {
	t.Parallel()
	kata := runtime + "containerd.runtimes.vm.runtime_type = 'io.containerd.kata.v2'\n"
	h, runtimes := withPods(t, v3+runcLike(runtime, "runc", true)+kata)
	h.Apply(stateOf(t, "main: {runtimes: {vm: {type: io.containerd.kata-qemu.v2}}}"))
	var handlers []string
	for _, r := range runtimes.Tried() {
		handlers = append(handlers, r.GetRuntimeHandler())
	}
	if !slices.Equal(handlers, []string{"", ""}) {
		t.Errorf("the runtimes %q are tried, want the default one before and after", handlers)
	}
}

func TestALeftSandboxGoes(t *testing.T) {
	h, runtimes := withPods(t, v3+runcLike(runtime, "runc", true))
	h.Apply(stateOf(t, raw("oom_score = 1")))
	ours := runtimes.Tried()[0]
	linux := ours.GetConfig().GetLinux()
	if linux.GetSecurityContext().GetNamespaceOptions().GetNetwork() != criapi.NamespaceMode_NODE {
		t.Error("the sandbox asks for a pod network")
	}
	if linux.GetSecurityContext().GetSeccomp().GetProfileType() != criapi.SecurityProfile_RuntimeDefault {
		t.Error("the sandbox does not try the runtime's seccomp filter")
	}
	if got := linux.GetCgroupParent(); got != "/kubepods.slice/kubepods-besteffort.slice" {
		t.Errorf("the sandbox is in %s", got)
	}

	theirs := &criapi.RunPodSandboxRequest{Config: &criapi.PodSandboxConfig{Metadata: &criapi.PodSandboxMetadata{Name: "web"}}}
	for _, request := range []*criapi.RunPodSandboxRequest{ours, theirs} {
		_, err := runtimes.RunPodSandbox(t.Context(), request)
		h.Must(err)
	}
	h.Apply(stateOf(t, raw("oom_score = 2")))
	if left := runtimes.Sandboxes(); !slices.Equal(left, []string{"web"}) {
		t.Errorf("the sandboxes %q are left, want only web", left)
	}
}

func TestCNIPluginsMustBeFound(t *testing.T) {
	binDir := func(dir string) v1alpha1.NodeState { return stateOf(t, raw(runtime+"cni.bin_dir = '"+dir+"'")) }
	for ipam, words := range map[string]string{"host-local": "no CNI plugin host-local in /half", "built-in": ""} {
		h, runtimes := withPods(t, v3+runcLike(runtime, "runc", true)+runtime+"cni.bin_dir = '/all'\n",
			"/all/calico", "", "/all/host-local", "", "/half/calico", "")
		runtimes.Info = func() map[string]string {
			const config = `{"PluginDirs": [%q],
				"Networks": [{"Config": {"Plugins": [{"Network": {"type": "calico", "ipam": {"type": %q}}}]}}]}`
			return map[string]string{"cniconfig": fmt.Sprintf(config, inFile(h, "cni", "bin_dir"), ipam)}
		}
		rolledBack(t, h.Try(binDir("/none"), v1alpha1.Reboot), "no CNI plugin calico in /none")
		if words == "" {
			h.Apply(binDir("/half"))
		} else {
			rolledBack(t, h.Try(binDir("/half"), v1alpha1.Reboot), words)
		}
	}
}
