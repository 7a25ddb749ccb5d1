package containerd_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	configFile  = "/etc/containerd/config.toml"
	dropIn      = "/etc/containerd/conf.d/gpu.toml"
	kubeletFile = "/var/lib/kubelet/config.yaml"

	v2      = "version = 2\n"
	v3      = "version = 3\n"
	imports = "imports = ['conf.d/*.toml']\n"
	// These begin a dotted key in the table of a plugin.
	cri     = "plugins.'io.containerd.grpc.v1.cri'."
	images  = "plugins.'io.containerd.cri.v1.images'."
	runtime = "plugins.'io.containerd.cri.v1.runtime'."

	pause  = "main: {sandboxImage: pause}"
	gvisor = "main: {runtimes: {gvisor: {type: io.containerd.runsc.v1}}}"
	mirror = "registry: {configs: {r.example: {mirrors: [{host: near.example}]}}}"
)

func stateOf(t *testing.T, spec string) v1alpha1.NodeState {
	t.Helper()
	return hosttest.StateOf(t, new(v1alpha1.ContainerdConfig), "spec: {"+spec+"}")
}

func raw(text string) string { return fmt.Sprintf("main: {rawTOML: %q}", text) }

// runcLike returns the lines of a runtime of runc's type, below one of the plugins.
func runcLike(plugin, name string, systemdCgroup bool) string {
	table := plugin + "containerd.runtimes." + name
	return fmt.Sprintf("%s.runtime_type = 'io.containerd.runc.v2'\n%[1]s.options.SystemdCgroup = %t\n", table, systemdCgroup)
}

// A folder is a host in which no program runs, as with --root.
type folder struct {
	*hosttest.Host
	t *testing.T
}

func newFolder(t *testing.T, config string, pairs ...string) folder {
	return folder{hosttest.New(t, append(pairs, configFile, config)...), t}
}

func (f folder) try(state v1alpha1.NodeState) transaction.Result {
	f.Helper()
	host, err := transaction.OpenFolder(f.Root)
	f.Must(err)
	defer host.Close()
	state.Format = desired.Format
	result, err := host.Apply(f.Context(), transaction.Request{ID: rand.Text(), State: state})
	f.Must(err)
	return result
}

// apply also checks that a second time changes nothing.
func (f folder) apply(spec string) transaction.Result {
	f.Helper()
	result := f.try(stateOf(f.t, spec))
	if result.Outcome != transaction.Committed {
		f.Fatalf("%s: %s", result.Outcome, result.Message)
	}
	if again := f.try(stateOf(f.t, spec)); again.Outcome != transaction.Committed || len(again.Changes) > 0 {
		f.Fatalf("a second apply gives %+v", again)
	}
	return result
}

func refused(t *testing.T, result transaction.Result, words string) {
	t.Helper()
	if result.Outcome != transaction.Refused || !strings.Contains(result.Message, words) {
		t.Errorf("got %s: %s; want a refusal with %q", result.Outcome, result.Message, words)
	}
}

// says checks that a file has the keys of a text and no others, in any layout.
func says(h *hosttest.Host, file, text string) {
	h.Helper()
	got, err := keyfile.TOML.Parse([]byte(h.Read(file)))
	h.Must(err)
	want, err := keyfile.TOML.Parse([]byte(text))
	h.Must(err)
	if diff := cmp.Diff(want.Keys(), got.Keys()); diff != "" {
		h.Errorf("%s (-want +got):\n%s\n%s", file, diff, h.Read(file))
	}
}
