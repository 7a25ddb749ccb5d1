package containerd_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// printsNoKeys gives a host a containerd whose dump has an empty CRI plugin, whatever the file says.
func printsNoKeys(h *hosttest.Host, release string) {
	h.Install("containerd", func(args ...string) (string, error) {
		if args[0] == "--version" {
			return "containerd github.com/containerd/containerd/v2 " + release + " 0a1b2c\n", nil
		}
		return v3 + runtime + "enable_cdi = true\n", nil
	})
}

func TestADumpThatMigratesNothingJudgesNoKey(t *testing.T) {
	h := newHost(t, "", v2+runcLike(cri, "runc", true))
	printsNoKeys(h, "v2.0.6")
	refused(t, h.Try(stateOf(t, gvisor), v1alpha1.Reboot), "would ignore")
	printsNoKeys(h, "v2.0.5")
	h.Apply(stateOf(t, gvisor))
}

func TestAKeyThatDoesNoGoodBlocksOnlyANewState(t *testing.T) {
	for words, c := range map[string]struct {
		host, spec string
		unmet      bool
	}{
		"would ignore oom_scor":        {v3, raw("oom_scor = 1"), false},
		"switches containerd's CRI":    {"disabled_plugins = ['cri']", raw(cri + "enable_cdi = false"), true},
		"runtime gpu would have the c": {v3 + runcLike(runtime, "runc", true), raw(runcLike(runtime, "gpu", false)), false},
	} {
		for _, request := range []transaction.Request{{CatchesUp: true}, {GoesBack: true}} {
			h := newHost(t, "", c.host, kubeletFile, "cgroupDriver: systemd")
			if strings.Contains(words, "ignore") {
				printsNoKeys(h, "v2.1.9")
			}
			state := stateOf(t, c.spec)
			refused(t, h.Try(state, v1alpha1.Reboot), words)

			state.Format = desired.Format
			request.ID, request.State, request.Allow = rand.Text(), state, v1alpha1.Reboot
			result, err := h.Open().Apply(h.Context(), request)
			h.Must(err)
			if result.Outcome != transaction.Committed || c.unmet != (len(result.Unmet) > 0) {
				t.Errorf("%s: got %s: %s, with %q unmet", words, result.Outcome, result.Message, result.Unmet)
			}
			h.Write(configFile, c.host)
			h.Apply(state) // a repair
		}
	}
}

func TestImportsAreReadAsTheHostsReleaseDoes(t *testing.T) {
	h := newHost(t, "", v3+imports, dropIn, v2+cri+"registry.headers.a = ['b']")
	dumps(h, "v2.2.7", true)
	refused(t, h.Try(stateOf(t, mirror), v1alpha1.Reboot), "overrides registry.config_path")
	newHost(t, "v2.3.0", v3+imports, dropIn, v2+cri+"registry.headers.a = ['b']").Apply(stateOf(t, mirror))
}

func TestKeysThatTheHostHasSideBySideBlockNothing(t *testing.T) {
	host := v2 + cri + oneFolder + cri + "registry.configs.a.tls.ca_file = '/b'\n"
	h := newHost(t, "v2.1.9", host)
	h.Apply(stateOf(t, mirror))
	says(h, configFile, host)
	refused(t, h.Try(stateOf(t, raw(cri+"registry.mirrors.a.endpoint = ['b']")), v1alpha1.Reboot), "registry.mirrors beside")
}

func TestVersion2MayNameOneCNIFolderInBothKeys(t *testing.T) {
	const both = cri + "cni = {bin_dir = '/a', bin_dirs = ['/a']}"
	h := newHost(t, "v2.1.9", v2)
	h.Apply(stateOf(t, raw(both)))
	says(h, configFile, v2+both)
}

func TestAWholeNumberForAFloatGivesNoTurn(t *testing.T) {
	const ratio = "plugins.'io.containerd.internal.v1.tracing'.sampling_ratio = "
	state := stateOf(t, raw(ratio+"1.0"))
	if got := state.Containerd[0].Value; got != "1" {
		t.Errorf("the revision has %s, which gives it another digest than with 1", got)
	}
	h := newHost(t, "v2.1.9", v3+ratio+"1")
	h.Apply(state)
	if starts := h.Units["containerd.service"].Starts; starts != 0 {
		t.Errorf("containerd has restarted %d times", starts)
	}
}

func TestFullNamesInVersion1CountOnlyForContainerd2(t *testing.T) {
	const want = cri + oneFolder + "plugins.cri.registry.config_path = '/etc/containerd/certs.d'"
	f := newFolder(t, cri+oneFolder)
	f.apply(mirror)
	says(f.Host, configFile, want)

	h := newHost(t, "v1.7.24", cri+oneFolder)
	h.Apply(stateOf(t, mirror))
	says(h, configFile, want)

	h = newHost(t, "v2.1.9", cri+oneFolder)
	refused(t, h.Try(stateOf(t, raw(cri+"enable_cdi = false")), v1alpha1.Reboot), "give the file version 2")
}

func TestAJoiningNodeLosesNoRuntimeOfAnImport(t *testing.T) {
	h := newHost(t, "v2.1.9", v3+imports, dropIn, v2+runcLike(cri, "gpu", true))
	request := transaction.Request{ID: "join", State: stateOf(t, gvisor), Allow: v1alpha1.Reboot, CatchesUp: true}
	request.State.Format = desired.Format
	result, err := h.Open().Apply(h.Context(), request)
	h.Must(err)
	refused(t, result, "would lose runtimes.gpu")
}
