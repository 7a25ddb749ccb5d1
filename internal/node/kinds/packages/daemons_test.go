package packages_test

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// A service runs from a file, which its package replaces under it.
type service struct {
	*hosttest.Unit
	h *dnfHost
	// file is the program that the unit starts, and runs what that held at the last start.
	file, runs string
	// stuck survives a restart.
	stuck bool
}

func (s *service) point(suffix string) {
	_ = os.Remove(s.h.At("/proc/7/exe")) // there is none at first
	s.h.Write("/proc/7/exe", "-> "+s.file+suffix)
}

func (s *service) start() {
	s.runs = s.h.Read(s.file)
	s.h.Write("/proc/7/cmdline", s.file+"\x00")
	s.point("")
}

// serve gives the host a running program, in /usr/bin, from a package in the first of its versions.
func (h *dnfHost) serve(program, packageName string, versions ...string) *service {
	s := &service{Unit: &hosttest.Unit{Active: true, Shows: "MainPID=7\n"}, h: h, file: "/usr/bin/" + program}
	h.Units[program+".service"], h.have[packageName], h.offered[packageName] = s.Unit, versions[0], versions
	h.Write("/etc/systemd/system/"+program+".service", "[Service]\nExecStart="+s.file+" --kubeconfig=/etc/kubeconfig\n")
	h.Write(s.file, versions[0])
	s.start()
	h.scriptlets = func() {
		if file := "/usr/bin/" + program; h.Read(file) != h.have[packageName] {
			h.Write(file+".new", h.have[packageName])
			h.Must(os.Rename(h.At(file+".new"), h.At(file)))
			if s.file == file {
				s.point(" (deleted)")
			}
		}
	}
	systemctl := h.Program("systemctl")
	h.Install("systemctl", func(args ...string) (string, error) {
		if args[0] == "restart" && slices.Contains(args, program+".service") && !s.stuck {
			s.start()
		}
		return systemctl(args...)
	})
	return s
}

// join gives the kubelet an API server, which tells its version to the token of a credential plugin.
func (h *dnfHost) join(version string) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/version" || r.Header.Get("Authorization") != "Bearer from-plugin" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"gitVersion": "`+version+`"}`)
	}))
	h.Cleanup(server.Close)
	h.Expose(server.Listener.Addr().String())
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	h.Write("/etc/kubeconfig", fmt.Sprintf(`{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}],
  users: [{name: a, user: {exec: {command: plugin}}}]}`,
		server.URL, base64.StdEncoding.EncodeToString(ca)))
	h.Install("plugin", func(...string) (string, error) { return `{"status": {"token": "from-plugin"}}`, nil })
	return server
}

func (s *service) is(runs string, starts int) {
	s.h.Helper()
	if s.runs != runs || s.Starts != starts {
		s.h.Errorf("%s runs after %d starts, want %s after %d", s.runs, s.Starts, runs, starts)
	}
}

// inFakeTime spares a test the seconds for which a restarted kubelet is watched.
func inFakeTime(t *testing.T, test func(h *dnfHost)) {
	synctest.Test(t, func(t *testing.T) { test(newDNF(t, "5")) })
}

func TestTheProgramOfANewPackageRunsAndThePlanSaysSo(t *testing.T) {
	for _, c := range []struct {
		program, name, to string
		needs             v1alpha1.Disruption
	}{
		{"kubelet", "kubelet", "1.34.2", v1alpha1.Restart},
		{"kubelet", "kubelet", "1.35.0", v1alpha1.Drain},
		{"containerd", "containerd.io", "1.34.2", v1alpha1.Drain},
	} {
		inFakeTime(t, func(h *dnfHost) {
			s := h.serve(c.program, c.name, "1.34.1", c.to)
			from, to := state(pkg{Name: c.name, Version: "1.34.1"}), state(pkg{Name: c.name, Version: c.to})
			plan, err := h.Plan(to)
			h.Must(err)
			forecast, unit := desired.Forecast(from, to)[0], c.program+".service"
			if plan.Needs != c.needs || forecast.Needs != c.needs || !plan.Restarted(unit) || !slices.Contains(forecast.Restarts, unit) {
				h.Errorf("%+v needs %s and restarts %v, and is forecast as %+v", c, plan.Needs, plan.Restarts, forecast.Effect)
			}
			h.Apply(to)
			s.is(c.to, 1)
			h.Apply(state())
			s.is("1.34.1", 2)
		})
	}
}

func TestAKubeletIsRestartedWhateverItsPackageIsCalled(t *testing.T) {
	inFakeTime(t, func(h *dnfHost) {
		s := h.serve("kubelet", "node", "1", "2")
		h.Apply(state(pkg{Name: "tool"}))
		s.is("1", 0)
		h.Apply(state(pkg{Name: "node", Version: "2"}))
		s.is("2", 1)
	})
}

func TestAKubeletThatIsNotThePackagesFailsTheChange(t *testing.T) {
	inFakeTime(t, func(h *dnfHost) {
		s, next := h.serve("kubelet", "kubelet", "1.34.1", "1.34.2"), state(pkg{Name: "kubelet", Version: "1.34.2"})
		s.stuck = true
		h.fails(next, transaction.RolledBack, "kubelet.service still runs the old /usr/bin/kubelet")

		s.stuck, s.file = false, "/usr/local/bin/kubelet"
		h.Write(s.file, "by hand")
		h.strays = []string{s.file}
		s.start()
		h.fails(next, transaction.RolledBack, "kubelet.service runs /usr/local/bin/kubelet, and not the program of package kubelet")
	})
}

func TestARollbackEndsTheKubeletThatAScriptHasStarted(t *testing.T) {
	inFakeTime(t, func(h *dnfHost) {
		s := h.serve("kubelet", "kubelet", "1.34.1", "1.34.2")
		h.Install("sh", func(args ...string) (string, error) {
			if args[1] == "false" {
				s.start()
			}
			return h.sh(args...)
		})
		h.fails(state(failing(pkg{Name: "kubelet", Version: "1.34.2"})), transaction.RolledBack, "postinstall")
		s.is("1.34.1", 1)
	})
}

func TestAKubeletThatOutlivesItsPackageIsDrift(t *testing.T) {
	inFakeTime(t, func(h *dnfHost) {
		s := h.serve("kubelet", "kubelet", "1.34.1", "1.34.2")
		h.have["kubelet"] = "1.34.2"
		h.scriptlets()
		h.Apply(state(pkg{Name: "kubelet", Version: "1.34.2"}))
		s.is("1.34.2", 1)
		h.did()
	})
}

func TestAPodMustStart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"runc", "containerd", "kubelet"} {
		h := newDNF(t, "5")
		h.serve(name, name, "1.1.0", "1.1.1")
		h.Units["containerd.service"] = cmp.Or(h.Units["containerd.service"], &hosttest.Unit{Active: true})
		runtime := h.ServeCRI()
		if h.Apply(state(pkg{Name: name, Version: "1.1.1"})); len(runtime.Tried()) == 0 {
			t.Errorf("no sandbox has proven a new %s", name)
		}
	}
}

func TestAKubeletOutsideTheSkewPolicyIsRefusedBeforeTheDrain(t *testing.T) {
	h := newDNF(t, "5")
	h.serve("kubelet", "kubelet", "1.34.1", "1.30.9", "1.31.0", "1.34.9", "1.35.0", "1.37.0").Active = false
	server, before := h.join("v1.34.3-eks-1"), maps.Clone(h.have)
	to := func(version string) v1alpha1.NodeState {
		return state(pkg{Name: "kubelet", Version: version, OnChange: drains})
	}
	h.fails(to("1.37.0"), transaction.Refused, "it may not be newer than the API server, which is 1.34.3")
	h.fails(to("1.35.0-1"), transaction.Refused, "kubelet 1.35.0 is outside Kubernetes' version skew policy")
	h.fails(to("1.30.9"), transaction.Refused, "at most 3 minor versions older")
	h.fails(to("1.31.0"), transaction.NeedsMore, "needs a drain")
	h.fails(to("1.34.9"), transaction.NeedsMore, "needs a drain")
	delete(h.have, "kubelet")
	h.fails(to(""), transaction.Refused, "kubelet 1.37.0 is outside")
	h.have = before

	back := to("1.30.9")
	back.Format = desired.Format
	r, err := h.Open().Apply(h.Context(), transaction.Request{ID: "back", State: back, Allow: v1alpha1.Drain, GoesBack: true})
	if h.Must(err); r.Outcome != transaction.Committed {
		t.Errorf("going back: %s", r.Message)
	}
	h.Apply(to("1.34.9"))
	h.Apply(to("1.30.9")) // a revert, on a host with no cluster to say so

	server.Close()
	if r := h.Apply(to("1.35.0")); !strings.Contains(r.Message, "was not compared with the API server's") {
		t.Errorf("with no API server: %s", r.Message)
	}
}

func TestAPackageWithNoVersionDrainsForAProgramThatWasCopiedByHand(t *testing.T) {
	for _, name := range []string{"kubelet", "containerd"} {
		h, line := newDNF(t, "5"), state(pkg{Name: name})
		h.serve(name, name, "1.34.1", "1.35.0")
		delete(h.have, name)
		plan, err := h.Plan(line)
		h.Must(err)
		forecast := desired.Forecast(state(), line)[0]
		if plan.Needs != v1alpha1.Drain || forecast.Needs != plan.Needs || !slices.Contains(forecast.Restarts, name+".service") {
			t.Errorf("%s needs %s, and is forecast as %+v", name, plan.Needs, forecast.Effect)
		}
	}
}

func TestADependencyBringsNoOtherMinorVersionOfTheKubelet(t *testing.T) {
	inFakeTime(t, func(h *dnfHost) {
		s := h.serve("kubelet", "kubelet", "1.34.1", "1.35.0")
		delete(h.have, "kubelet")
		h.scriptlets = nil
		h.Install("exe", func(...string) (string, error) { return "Kubernetes v1.34.1\n", nil })
		h.Install("sh", func(args ...string) (string, error) {
			if slices.Contains(args, "install") {
				args = append(args, "kubelet")
			}
			return h.sh(args...)
		})
		h.fails(state(pkg{Name: "tool"}), transaction.RolledBack, "it would also install kubelet 1.35.0-1, another minor version")
		h.did()
		s.is("1.34.1", 0)
		h.offered["kubelet"] = []string{"1.34.2"}
		h.Apply(state(pkg{Name: "tool"}))
	})
}
