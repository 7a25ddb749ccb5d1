package containerd_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// dumps gives a host a containerd that prints a file as it is, or in its place the file that its folder's conf.d has.
func dumps(h *hosttest.Host, release string, importWins bool) {
	h.Install("containerd", func(args ...string) (string, error) {
		if args[0] == "--version" {
			return "containerd github.com/containerd/containerd/v2 " + release + " 0a1b2c\n", nil
		}
		if args[0] != "--config" {
			return "", nil
		}
		if imported := h.Read(strings.Replace(args[1], configFile, dropIn, 1)); importWins && imported != "" {
			return imported, nil
		}
		return h.Read(args[1]), nil
	})
}

func TestTheHostsContainerdJudgesImports(t *testing.T) {
	const absolute = "imports = ['/etc/containerd/conf.d/*.toml']\n"
	h := newHost(t, "", v2+absolute+runcLike(cri, "runc", true), dropIn, v2+cri+"enable_cdi = true")
	state := stateOf(t, raw(cri+"enable_selinux = true"))
	dumps(h, "v1.7.24", true)
	refused(t, h.Try(state, v1alpha1.Reboot), dropIn+", which containerd imports, cancels enable_selinux")

	dumps(h, "v2.1.9", false)
	h.Write(kubeletFile, "cgroupDriver: systemd") // with which the main file's runtime still agrees
	h.Apply(state)
	if _, err := os.Stat(h.At(draft.ScratchDir)); err == nil {
		t.Error("the copies are left")
	}
}

func TestReadBack(t *testing.T) {
	const keys = "root = '/data'\n" + runtime + "cni.bin_dir = '/cni'\n" + runtime + "enable_cdi = false\n" +
		runtime + "containerd.runtimes.gpu.runtime_type = 'io.containerd.runc.v2'\n" +
		images + "max_concurrent_downloads = 5\n" + images + "registry.configs.a.auth.password = 'wanted-secret'\n"
	const (
		status2 = `{"cni": {"binDir": "", "binDirs": ["/cni"]}, "enableCDI": false,
			"containerd": {"runtimes": {"gpu": {"runtimeType": "io.containerd.runc.v2"}}}}`
		status1 = `{"cni": {"binDir": "/cni"}, "enableCDI": true, "containerd": {"runtimes": {}}, "maxConcurrentDownloads": 5,
			"registry": {"configs": {"a": {"auth": {"password": "other-secret"}}}}}`
	)
	for name, c := range map[string]struct {
		line, status string
		want         []string
	}{
		"same": {"containerd", status2, nil},
		"flag": {"containerd --root /var/other", status2, []string{`root: "/var/other" from the flag --root`}},
		"file": {"containerd -c /other.toml", status2, []string{
			"max_concurrent_downloads: 3 from /other.toml", "password:  from /other.toml", "root:  from /other.toml",
		}},
		"older": {"containerd", status1, []string{
			"enable_cdi: true until containerd.service", "password: (private content) until containerd.service",
			"runtime_type:  until containerd.service",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "", v3+keys, "/other.toml", v3+images+"max_concurrent_downloads = 3")
			dumps(h, "v2.1.9", false)
			h.Runs(systemd.Containerd, strings.Fields(c.line)...)
			h.ServeCRI().Info = func() map[string]string { return map[string]string{"config": c.status} }

			state := stateOf(t, raw(keys))
			readings, err := containerd.ReadBack(h.Context(), h.Open().Machine, state, draft.Owned{})
			if h.Must(err); len(readings) != len(state.Containerd) {
				t.Errorf("%d of %d keys are told of", len(readings), len(state.Containerd))
			}
			if diff := cmp.Diff(c.want, differences(readings)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func differences(readings []draft.Reading) (all []string) {
	for _, r := range readings {
		text := r.Setting.Name[strings.LastIndexByte(r.Setting.Name, '.')+1:] + ": " + r.Found
		switch {
		case r.InForce:
		case r.Stale != "":
			all = append(all, text+" until "+r.Stale)
		default:
			all = append(all, text+" from "+r.Winner)
		}
	}
	slices.Sort(all)
	return all
}
