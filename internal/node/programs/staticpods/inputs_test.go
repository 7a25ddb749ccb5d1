package staticpods_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	api       = "kube-apiserver"
	scheduler = "kube-scheduler"
	etcd      = "etcd"
)

// controlPlane returns a host whose components all mount /etc/kubernetes, and have some flags of their own.
func controlPlane(t *testing.T) *hosttest.Host {
	h := hosttest.New(t)
	for name, flags := range map[string]string{
		api:       "--tracing-config-file, /etc/kubernetes/tracing.yaml, --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt",
		scheduler: "--kubeconfig=/etc/kubernetes/scheduler.conf",
		etcd:      "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt, --peer-trusted-ca-file=/etc/kubernetes/peers.crt",
	} {
		h.Write("/etc/kubernetes/manifests/"+name+".yaml", fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
spec:
  containers:
  - name: %[1]s
    command: [%[1]s, %[2]s]
    volumeMounts:
    - {name: own, mountPath: /etc/kubernetes}
  volumes:
  - {name: own, hostPath: {path: /etc/kubernetes}}
`, name, flags))
	}
	return h
}

// restartsFor applies a state to a folder, and returns the components that a live host would restart.
func restartsFor(h *hosttest.Host, state v1alpha1.NodeState) (components string) {
	h.Helper()
	folder, err := transaction.OpenFolder(h.Root)
	h.Must(err)
	defer folder.Close()
	r, err := folder.Apply(h.Context(), transaction.Request{ID: rand.Text(), State: state})
	if h.Must(err); r.Outcome != transaction.Committed {
		h.Fatalf("%s: %s", r.Outcome, r.Message)
	}
	return strings.Join(slices.DeleteFunc(slices.Clone(desired.Components), func(name string) bool {
		return !slices.Contains(r.LeftOut, "restart "+name)
	}), " ")
}

func TestAComponentRestartsForAFileThatItReadsOnlyAtItsStartAndThePlanSaysSo(t *testing.T) {
	const file = "/srv/config/a.yaml"
	for name, c := range map[string]struct {
		component, flag, mount string
		file, content          string
		want                   string
	}{
		"an audit policy":         {api, "audit-policy-file=/config/a.yaml", "/srv/config:/config", file, "", api},
		"the scheduler's config":  {scheduler, "config=/config/a.yaml", "/srv/config:/config", file, "", scheduler},
		"etcd's config":           {etcd, "config-file=/config/a.yaml", "/srv/config:/config", file, "", etcd},
		"a link":                  {api, "token-auth-file=/srv/config/link", "/srv/config:/srv/config", file, "", api},
		"the host's volume":       {api, "admission-control-config-file=/etc/kubernetes/a.yaml", "", "/etc/kubernetes/a.yaml", "", api},
		"the host's flag":         {api, "", "", "/etc/kubernetes/tracing.yaml", "kind: TracingConfiguration\n", api},
		"kubeadm's kubeconfig":    {scheduler, "", "", "/etc/kubernetes/scheduler.conf", "", scheduler},
		"etcd's CA":               {etcd, "", "", "/etc/kubernetes/pki/etcd/ca.crt", "", etcd + " " + api},
		"mounted alone":           {api, "", file + ":/a.yaml", file, "", api},
		"reread, but alone":       {api, "authorization-config=/a.yaml", file + ":/a.yaml", file, "", api},
		"reread":                  {api, "authorization-config=/config/a.yaml", "/srv/config:/config", file, "", ""},
		"a list of revocations":   {scheduler, "client-crl-file=/config/a.yaml", "/srv/config:/config", file, "", ""},
		"a serving certificate":   {scheduler, "tls-cert-file=/config/a.yaml", "/srv/config:/config", file, "", ""},
		"a log":                   {api, "audit-log-path=/config/a.yaml", "/srv/config:/config", file, "", ""},
		"beside the named file":   {api, "audit-policy-file=/config/b.yaml", "/srv/config:/config", file, "", ""},
		"hidden by a volume":      {api, "audit-policy-file=" + file, "/opt:/srv", file, "", ""},
		"unknown to the schedule": {etcd, "", "", "/etc/kubernetes/peers.crt", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			with := func(line, mode string) v1alpha1.NodeState {
				s := desired.Empty()
				s.Files = []v1alpha1.FileState{
					{Path: c.file, Kind: v1alpha1.FileContent, Content: []byte(c.content + line), Mode: mode},
					{Path: "/srv/config/link", Kind: v1alpha1.FileSymlink, Target: "a.yaml"},
				}
				if flag, value, given := strings.Cut(c.flag, "="); given {
					s.ComponentArgs = []v1alpha1.ComponentArgState{{Component: c.component, Name: flag, Values: []string{value}}}
				}
				if host, at, given := strings.Cut(c.mount, ":"); given {
					s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: c.component, Name: "ours", HostPath: host, MountPath: at}}
				}
				return s
			}
			h, before, after := controlPlane(t), with("# one", "0644"), with("# two", "0644")
			restartsFor(h, before)
			if got := restartsFor(h, after); got != c.want {
				t.Errorf("an edit restarts %q, want %q", got, c.want)
			}
			if got := restartsFor(h, with("# two", "0600")); got != "" {
				t.Errorf("a new mode restarts %q", got)
			}
			if got := strings.Join(desired.Forecast(before, after)[0].Restarts, " "); got != c.want {
				t.Errorf("the plan restarts %q, want %q", got, c.want)
			}
			mayStopEtcd := false
			for _, e := range desired.Outline(after).Entries {
				mayStopEtcd = mayStopEtcd || e.Etcd && e.Value != desired.Outline(before).Value(e.Setting)
			}
			if mayStopEtcd != strings.Contains(c.want, etcd) {
				t.Errorf("the schedule expects a restart of etcd: %t", mayStopEtcd)
			}
		})
	}
}

func TestAComponentIsNotRestartedWithoutItsFile(t *testing.T) {
	h, state := controlPlane(t), desired.Empty()
	state.Files = []v1alpha1.FileState{{Path: "/etc/kubernetes/tracing.yaml", Kind: v1alpha1.FileContent}}
	restartsFor(h, state)
	if got := restartsFor(h, desired.Empty()); got != "" {
		t.Errorf("it restarts %q, which could not start", got)
	}
}
