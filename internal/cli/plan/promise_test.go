package plan_test

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

var walks = flag.Int("walks", 6, "how many hosts TestApplyNeverExceedsThePlan takes through random changes")

// A slot is one setting with the values that it may take, each as the spec of an object.
type slot []string

func vary(format string, values ...string) (s slot) {
	for _, value := range values {
		s = append(s, strings.ReplaceAll(format, "?", value))
	}
	return s
}

func quoted(texts ...string) (all []string) {
	for _, text := range texts {
		data, _ := json.Marshal(text)
		all = append(all, string(data))
	}
	return all
}

func file(name string, contents ...string) slot {
	return vary("files: [{path: "+name+", content: ?}]", quoted(contents...)...)
}

func kubeletKey(key string, values ...string) slot {
	return vary("kubeletConfig: {"+key+"}", values...)
}

func certificate(seed byte, until time.Time) string {
	key := ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
	template := &x509.Certificate{NotAfter: until, IsCA: true, BasicConstraintsValid: true}
	der, _ := x509.CreateCertificate(rand.NewChaCha8([32]byte{}), template, template, key.Public(), key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

var farOff = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

var onChanges = []string{"{}", "{restart: [app]}", "{reload: [other], command: one}", "{command: two}", "{drain: true}", "{reboot: true}"}

var workerSlots = []slot{
	slices.Concat(
		vary("files: [{path: /etc/app.conf, content: one, onchange: ?}]", onChanges...),
		vary("files: [{path: /etc/app.conf, content: two, onchange: ?}]", onChanges...),
		vary("files: [{path: /etc/app.conf, ?, onchange: {restart: [other]}}]", `mode: "0600"`, "exist: false", "content: one, onremove: keep")),
	vary("files: [{path: /etc/app.link, type: symlink, target: app.conf, onchange: ?}]", "{restart: [chrony]}", "{command: three}"),
	vary("sysctl: {param: {vm.swappiness: ?}}", `"10"`, `"60"`),
	vary("checks: [{name: c, command: ?}]", "check-one", "check-two"),
	vary("systemdunits: [{name: app, ?}]", "active: true", "active: false", "enabled: true", "masked: true", "content: one", "content: two"),
	vary("systemdunits: [{name: ?, dropins: [{name: limits, content: \"[Service]\\nLimitNOFILE=9\"}]}]", "kubelet", "containerd", "job@", "other"),
	file("/etc/systemd/system/kubelet.service.d/20-start.conf", "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --healthz-port=0\n"),
	file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--v=2\n", "KUBELET_EXTRA_ARGS=--v=3\n", "KUBELET_EXTRA_ARGS=--config=/etc/kubelet-other.yaml\n",
		"KUBELET_EXTRA_ARGS=--cpu-manager-policy=static\n"),

	kubeletKey("maxPods: ?", "110", "200"),
	kubeletKey("systemReserved: {?}", "cpu: 500m", "cpu: '1'", "memory: 1Gi"),
	kubeletKey("cpuManagerPolicy: ?", "none", "static"),
	kubeletKey("?", "memoryManagerPolicy: None", "reservedMemory: [{numaNode: 0}]", "topologyManagerPolicy: none", "systemCgroups: /a", `systemCgroups: ""`),
	slices.Concat(
		file(desired.KubeletConfigPath, kubeletHeader, "# the same\n"+kubeletHeader, kubeletHeader+"systemReserved: {cpu: '2'}\n", kubeletHeader+"systemCgroups: /b\n"),
		vary("files: [{path: ?, mode: \"0640\", onchange: {restart: [other]}}]", desired.KubeletConfigPath)),
	file("/etc/kubernetes/kubelet.conf.d/50-fleet.conf", kubeletHeader+"maxPods: 50\n", kubeletHeader+"kubeReserved: {cpu: '1'}\n"),

	vary("main: {?}", "root: /var/lib/containerd", "root: /other", "snapshotter: overlayfs", "snapshotter: btrfs", "metricsAddress: '127.0.0.1:1338'"),
	vary("main: {runtimes: {gpu: {type: io.containerd.runc.v2, options: {SystemdCgroup: ?}}}}", "true", "false"),
	vary("registry: {configs: {docker.io: {mirrors: [{host: ?}]}}}", "one.example", "two.example"),
	vary("registry: {?}", "configs: {quay.io: {host: one.example}}", "configPath: /etc/containerd/certs.d"),
	file(desired.ContainerdConfigPath, "version = 2\n", "# the same\nversion = 2\n", "version = 3\n", "version = 3\nroot = '/third'\n"),
	file("/etc/containerd/conf.d/fleet.toml", "oom_score = 1\n", "state = '/run/other'\n"),
	vary("main: {rawTOML: ?}", `"oom_score = 2"`, `"state = '/run/raw'"`),
	vary("service: {?}", "killMode: mixed", "killMode: process", "restart: always"),
	vary("script: {content: ?}", "five", "six"),
	vary("extraArgs: {?}", "node-labels: a=b", "system-reserved: cpu=2", "cpu-manager-policy: none", "system-cgroups: /c", "root-dir: /var/lib/kubelet"),
	vary("kubeletService: {service: {?}}", "restart: always", "environment: [A=b]", "environment: [KUBELET_EXTRA_ARGS=]"),
	vary("commands: [{command: ?}]", "sh", "/usr/bin/sh"),

	vary("kernelmodules: [{name: kvm, ?}]", "autoload: true", "blacklist: true", "options: nested=1", "autoload: true, options: nested=1"),
	vary("kernelargs: [?]", "iommu=pt", "iommu=pt, hugepages=4", "hugepages=4, iommu=pt"),
	vary("sysfs: {param: {kernel/mm/ksm/run: ?}}", `"0"`, `"1"`),
	vary("ntp: {?}", "servers: [one.example]", "servers: [two.example]", "timezone: Europe/Berlin"),
	vary("swap: {enabled: ?}", "true", "false"),
	vary("repositories: [{name: r, url: 'https://?', suites: [stable], components: [main]}]", "one.example", "two.example"),
	slices.Concat(
		vary("packages: [{name: old, ?}]", "state: absent", "state: present", `version: "2"`, "setlock: true", "adhoccmd: {postinstall: four}", "onremove: keep"),
		vary("packages: [{name: new, onchange: ?}]", onChanges...)),
	vary("certificates: [{name: ca, pem: ?}]", quoted(certificate(1, farOff), certificate(2, farOff))...),
	vary("users: [{username: alice, ?}]", "shell: /bin/sh", "shell: /bin/bash", "exist: false"),
}

// No static pod runs in a folder, so these are applied to its files, and only planned live.
var controlPlaneSlots = []slot{
	vary("controlplane: {apiserver: {args: [{name: v, ?}]}}", `value: "2"`, `value: "3"`, "exist: false"),
	vary("controlplane: {etcd: {?}}", "volumes: [{name: v, hostpath: /etc}]", "args: [{name: a, value: b}], onremove: keep"),
	vary("files: [{path: /etc/audit.yaml, content: ?, onchange: {restart: [kube-apiserver]}}]", "one", "two"),
	file("/etc/kubernetes/manifests/proxy.yaml", staticPod("proxy", "--a"), staticPod("proxy", "--b")),
	vary("files: [{path: /etc/kubernetes/manifests/etcd.yaml, mode: ?, onchange: {restart: [other]}}]", `"0600"`, `"0640"`),
	kubeletKey("maxPods: ?", "110", "200"),
}

var parsed = map[string]v1alpha1.Object{}

// objectOf gives a spec an object of its kind, with a priority of its own.
func objectOf(t *testing.T, i int, spec string) (object v1alpha1.Object) {
	text := fmt.Sprintf("{metadata: {name: o%d}, spec: {priority: %d, %s}}", i, -i, spec)
	if parsed[text] != nil {
		return parsed[text]
	}
	switch block, _, _ := strings.Cut(spec, ":"); block {
	case "kubeletConfig", "extraArgs", "kubeletService", "commands":
		object = new(v1alpha1.KubeletConfig)
	case "main", "registry", "service", "script":
		object = new(v1alpha1.ContainerdConfig)
	default:
		object = new(v1alpha1.NodeConfigItem)
	}
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	parsed[text] = object
	return object
}

func stateOf(t *testing.T, specs []string) (v1alpha1.NodeState, bool) {
	var objects []v1alpha1.Object
	for i, spec := range specs {
		if spec != "" {
			objects = append(objects, objectOf(t, i, spec))
		}
	}
	fleet, err := desired.Compile(objects)
	if err != nil {
		t.Fatal(err)
	}
	desired := fleet.For(desired.Node{})
	return desired.State, desired.Err == nil
}

// A promise is all that a forecast allows.
type promise struct {
	changes []desired.Change
	needs   v1alpha1.Disruption
	units   []string
	lasting []string
}

func promised(from, to v1alpha1.NodeState) promise {
	p := promise{changes: desired.Forecast(from, to)}
	for _, c := range p.changes {
		if c.Needs.Exceeds(p.needs) {
			p.needs = c.Needs
		}
		p.units, p.lasting = slices.Concat(p.units, c.Restarts, c.Reloads), append(p.lasting, c.Lasting...)
		if c.TrialBoot { // none of these hosts has a boot loader that can
			p.lasting = append(p.lasting, "a boot")
		}
	}
	return p
}

var instance = regexp.MustCompile(`@.*\.`)

func (p promise) disturbs(unit string) bool {
	return p.needs == v1alpha1.Reboot || slices.Contains(p.units, unit) || slices.Contains(p.units, instance.ReplaceAllString(unit, "@."))
}

// landsIn says where the settings of each area are written.
var landsIn = map[string]string{
	"sysctl": "/sysctl.d/", "kubelet": "/kubelet", "containerd": "/containerd/", "registry": "/containerd/", "unit": "/systemd/system/",
	"module": "/modprobe.d/|/modules-load.d/", "kernelarg": "/grub", "kernelargs": "/grub", "sysfs": "/tmpfiles.d/", "ntp": "/chrony|/localtime|/timezone",
	"swap": "/fstab|swap", "repository": "/apt/", "certificate": "/ca-certificates/", "controlplane": "/kubernetes/",
	"kubecerts": "/kubernetes/", "kubelet flag": "/kubelet", "service": "/systemd/system/",
}

func (p promise) writes(name string) bool {
	return slices.ContainsFunc(p.changes, func(c desired.Change) bool {
		if c.Area != "file" {
			return landsIn[c.Area] != "" && regexp.MustCompile(landsIn[c.Area]).MatchString(name)
		}
		// A service's own file says where its keys and registries go, and a manifest is also a patch for kubeadm.
		return c.Name == name || slices.ContainsFunc(c.Restarts, func(unit string) bool {
			return (unit == "kubelet.service" || unit == "containerd.service") && strings.Contains(name, "/"+strings.TrimSuffix(unit, ".service"))
		})
	})
}

// beyond lists what a host's plan does that the promise does not allow.
func (p promise) beyond(real *draft.Plan) (excess []string) {
	note := func(allowed bool, format string, args ...any) {
		if !allowed {
			excess = append(excess, fmt.Sprintf(format, args...))
		}
	}
	note(!real.Needs.Exceeds(p.needs), "needs %s for %s", real.Needs, real.NeededFor)
	for _, r := range real.Restarts {
		note(p.disturbs(r.Unit), "restarts %s", r.Unit)
	}
	for _, unit := range real.Reloads {
		note(p.disturbs(unit), "reloads %s", unit)
	}
	for _, c := range real.Commands {
		note(len(p.lasting) > 0, "runs %s", c.Do)
	}
	for _, s := range real.Steps {
		note(!s.Lasting || len(p.lasting) > 0, "cannot undo: %s", s)
		note(s.Verb != "restart" || p.disturbs(s.Name), "does: %s", s)
	}
	for _, f := range real.Files {
		note(cmp.Or(f.After.Type, f.Before.Type) == hostfs.Directory || p.writes(f.Path), "writes %s", f.Path)
		if path.Dir(f.Path) == "/etc/kubernetes/manifests" && string(f.Before.Content) != string(f.After.Content) {
			note(p.disturbs(strings.TrimSuffix(path.Base(f.Path), ".yaml")), "replaces the pod of %s", f.Path)
		}
	}
	return excess
}

var disturbance = regexp.MustCompile(`^systemctl (?:try-)?(restart|reload|reload-or-restart|start|stop|reboot)\b.*?(\S+\.service)?$`)

// beyondCalls does the same for the programs that a transaction really ran.
func (p promise) beyondCalls(calls []string) (excess []string) {
	for _, call := range calls {
		m := disturbance.FindStringSubmatch(call)
		if m != nil && (m[2] != "" || m[1] == "reboot") && !p.disturbs(m[2]) {
			excess = append(excess, "ran "+call)
		}
	}
	return excess
}

// A walk takes one host through random changes, a few settings at a time, so that one grave change
// seldom hides the rest.
type walk struct {
	*machine
	slots []slot
	specs []string
	state v1alpha1.NodeState
	live  bool
	// reached counts the plans that came up to their promise, and applied the changes made by area.
	reached map[v1alpha1.Disruption]int
	applied map[string]int
}

func (w *walk) step(t *testing.T, random *rand.Rand, apply bool) {
	specs := slices.Clone(w.specs)
	changes := 1 + random.IntN(3)/2
	if apply {
		changes += random.IntN(3) // applying is slow, so it goes further
	}
	for range changes {
		i := random.IntN(len(specs))
		if specs[i] = w.slots[i][random.IntN(len(w.slots[i]))]; w.specs[i] != "" && random.IntN(3) == 0 {
			specs[i] = ""
		}
	}
	state, valid := stateOf(t, specs)
	if !valid {
		return
	}
	real, err := w.Plan(state)
	if err != nil {
		return // the host refuses it, and does nothing
	}
	p := promised(w.state, state)
	excess, result := p.beyond(real), transaction.Result{}
	if real.Needs == p.needs {
		w.reached[p.needs]++
	}
	if w.Calls(); apply && len(excess) == 0 {
		if result = w.apply(state, p.needs); result.Outcome == transaction.NeedsMore {
			excess = append(excess, result.Message)
		} else if result.Outcome == transaction.Committed {
			excess = p.beyondCalls(w.Calls())
		}
	}
	if len(excess) > 0 {
		t.Errorf("the host %s\nbut the plan says %s, %v\n%s", strings.Join(excess, ", "), cmp.Or(p.needs, "nothing"), p.units, difference(w.specs, specs))
	}
	if result.Outcome != transaction.Committed {
		return
	}
	for _, c := range p.changes {
		w.applied[c.Area]++
	}
	w.specs, w.state = specs, state
}

func (w *walk) apply(state v1alpha1.NodeState, allow v1alpha1.Disruption) transaction.Result {
	if w.live {
		return w.Try(state, allow)
	}
	folder, err := transaction.OpenFolder(w.Root)
	w.Must(err)
	defer folder.Close()
	result, err := folder.Apply(w.Context(), transaction.Request{ID: fmt.Sprint(time.Now().UnixNano(), desired.Digest(state)), State: state})
	w.Must(err)
	time.Sleep(time.Second)
	return result
}

func difference(before, after []string) (text string) {
	for i := range before {
		if before[i] != after[i] {
			text += fmt.Sprintf("- %.200s\n+ %.200s\n", before[i], after[i])
		} else if before[i] != "" {
			text += fmt.Sprintf("  %.200s\n", before[i])
		}
	}
	return text
}

func TestApplyNeverExceedsThePlan(t *testing.T) {
	reached, applied := map[v1alpha1.Disruption]int{}, map[string]int{}
	names := slices.Sorted(maps.Keys(originals))
	for seed := range *walks {
		name, controlPlane := names[seed%len(names)], seed%6 == 5
		t.Run(fmt.Sprint(seed, "-", name), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // so that no wait for health takes time
				w := &walk{machine: newMachine(t, originals[name]), slots: workerSlots, live: true, state: desired.Empty(), reached: reached, applied: applied}
				if controlPlane {
					w.slots, w.live = controlPlaneSlots, false
					for _, component := range desired.Components {
						w.Write("/etc/kubernetes/manifests/"+component+".yaml", staticPod(component, "--v=1"))
					}
				}
				w.specs = make([]string, len(w.slots))
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				for i := 0; i < 150 && !t.Failed(); i++ {
					w.step(t, random, i%5 == 0)
				}
			})
		})
	}
	t.Logf("plans that came up to their promise: %v; changes applied: %v", reached, applied)
	for _, level := range []v1alpha1.Disruption{v1alpha1.NoDisruption, v1alpha1.Restart, v1alpha1.Drain, v1alpha1.Reboot} {
		if reached[level] < 20 {
			t.Errorf("only %d plans needed %q and were promised no more", reached[level], level)
		}
	}
	for _, slot := range slices.Concat(workerSlots, controlPlaneSlots) {
		state, _ := stateOf(t, slot[:1])
		for _, c := range desired.Forecast(desired.Empty(), state) {
			if applied[c.Area] == 0 {
				t.Errorf("no change of %s was ever applied, so the test says little of it", c.Area)
			}
		}
	}
}

// The walks leave renewals out: a host whose certificates stay due has drifted.
func TestARenewalIsInThePlan(t *testing.T) {
	due := certificate(1, time.Now().AddDate(0, 0, 45))
	m := newMachine(t, map[string]string{
		"/etc/kubernetes/manifests/kube-apiserver.yaml": staticPod("kube-apiserver", "--v=1"),
		"/etc/kubernetes/pki/apiserver.crt":             due, "/etc/kubernetes/pki/ca.crt": due, "/etc/kubernetes/pki/ca.key": "",
	})
	state, _ := stateOf(t, []string{"kubecerts: {renewbefore: 1440h}"})
	real, err := m.Plan(state)
	m.Must(err)
	if excess := promised(desired.Empty(), state).beyond(real); len(real.Steps) != 1 || len(excess) > 0 {
		t.Errorf("the host does %v, and beyond the plan: %v", real.Steps, excess)
	}
}
