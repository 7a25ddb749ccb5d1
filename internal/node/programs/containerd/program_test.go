package containerd_test

import (
	"net/http"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// newHost returns a live host whose containerd tells its release, and prints no configuration.
func newHost(t *testing.T, release, config string, pairs ...string) *hosttest.Host {
	h := hosttest.New(t, append(pairs,
		configFile, config, "/usr/lib/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\nKillMode=process\n")...)
	h.Units[systemd.Kubelet], h.Units[systemd.Containerd] = &hosttest.Unit{Active: true}, &hosttest.Unit{Active: true}
	h.Install("containerd", func(args ...string) (string, error) {
		if args[0] == "--version" {
			return "containerd github.com/containerd/containerd " + release + " 0a1b2c\n", nil
		}
		return "", nil
	})
	return h
}

func TestAKeyThatContainerdDoesNotPrintIsRefused(t *testing.T) {
	const (
		defaults = v2 + "oom_score = 1\n" + cri + "max_concurrent_downloads = 5\n" + cri + "cni.bin_dir = '/a'\n"
		copied   = "plugins.'io.containerd.grpc.v1.crri'.a = 1\n"
	)
	h := newHost(t, "", v2)
	h.Install("containerd", func(args ...string) (string, error) {
		if args[len(args)-1] == "dump" {
			return defaults + copied, nil
		}
		return defaults, nil
	})
	for text, words := range map[string]string{
		"oom_scor = 1\n" + cri + "sandbox_imag = 'b'": "would ignore oom_scor, sandbox_imag in",
		cri + "cni.bin_dirs = ['/b']":                 "would ignore cni.bin_dirs in",
		copied:                                        "would ignore plugins.io.containerd.grpc.v1.crri.a in",
	} {
		refused(t, h.Try(stateOf(t, raw(text)), v1alpha1.Reboot), words)
	}
	says(h, configFile, v2)
	h.Apply(stateOf(t, raw("oom_score = 1\n"+images+"max_concurrent_downloads = 5\n"+cri+"systemd_cgroup = false")))
}

func TestContainerd1IsNotGivenTheTablesThatItIgnores(t *testing.T) {
	host := v2 + runcLike(cri, "runc", true) + images + oneFolder
	h := newHost(t, "v1.7.24", host)
	h.Apply(stateOf(t, mirror))
	says(h, configFile, host+cri+"registry.config_path = '/etc/containerd/certs.d'")
}

func TestContainerd2GetsARuntimeSoThatItMigratesTheSnapshotter(t *testing.T) {
	const snapshotter = v2 + cri + "containerd.snapshotter = 'zfs'\n"
	for release, want := range map[string]string{
		"v1.7.24": snapshotter, "v2.1.9": snapshotter + cri + "containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v2'",
	} {
		h := newHost(t, release, v2)
		h.Apply(stateOf(t, "main: {snapshotter: zfs}"))
		says(h, configFile, want)
	}
}

func TestANewCgroupDriverRestartsTheKubeletToo(t *testing.T) {
	h := newHost(t, "v2.1.9", v3+runcLike(runtime, "runc", false), kubeletFile, "cgroupDriver: systemd")
	h.Apply(stateOf(t, raw("oom_score = 1")))
	if starts := h.Units[systemd.Kubelet].Starts; starts != 0 {
		t.Errorf("another key restarts the kubelet %d times", starts)
	}
	h.Apply(stateOf(t, raw(runcLike(runtime, "runc", true))))
	if kubelet, containerd := h.Units[systemd.Kubelet].Starts, h.Units[systemd.Containerd].Starts; kubelet != 1 || containerd != 2 {
		t.Errorf("the kubelet has restarted %d times and containerd %d, want 1 and 2", kubelet, containerd)
	}
}

func TestAPasswordForARegistryWithTokensNeedsContainerd21(t *testing.T) {
	const spec = "registry: {configs: {r.example: {host: '127.0.0.1:5000', plainHTTP: true, auth: {username: a, password: secret}}}}"
	asksForToken := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://127.0.0.1:5000/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	takesBoth := func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" || r.URL.Path != "/v2/" {
			asksForToken(w, r)
		}
	}
	for name, c := range map[string]struct {
		release  string
		registry http.HandlerFunc
		refusal  string
	}{
		"tokens on 2.0":    {"v2.0.5", asksForToken, "127.0.0.1:5000 answers the password in " + ownHosts + " by asking for a token"},
		"tokens on 2.1":    {"v2.1.0", asksForToken, ""},
		"passwords on 1.7": {"v1.7.24", takesBoth, ""},
		"no answer":        {"v1.7.24", nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, c.release, v2+cri+oneFolder)
			if c.registry != nil {
				h.Serve("127.0.0.1:5000", c.registry)
			}
			if c.refusal == "" {
				h.Apply(stateOf(t, spec))
			} else {
				refused(t, h.Try(stateOf(t, spec), v1alpha1.Reboot), c.refusal)
			}
		})
	}
}
