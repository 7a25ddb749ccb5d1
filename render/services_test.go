package render_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodeseal/nodeseal/render"
)

func TestWhatAKubeletOrContainerdWouldRefuseFailsTheRender(t *testing.T) {
	raw := func(text string) string { return "kubeletConfig: {kubelet.conf: {raw: " + text + "}}" }
	for kind, cases := range map[string]map[string]string{
		"KubeletConfig": {
			"kubeletConfig: {cgroupDriver: sytemd}":                          `spec.kubeletConfig.cgroupDriver: supported values: "systemd", "cgroupfs"`,
			"kubeletConfig: {enforceNodeAllocatable: [pods, kube]}":          "enforceNodeAllocatable[1]: supported values",
			"kubeletConfig: {maxPods: '${pods}'}":                            "maxPods: must be a whole number",
			"kubeletConfig: {clusterDNS: '${EXPR|echo a|END}'}":              "clusterDNS: must be a list",
			"kubeletConfig: {address: '${EXPR|hostname}'}":                   "address: ${EXPR| has no |END}",
			"kubeletConfig: {address: '${EXPR| |END}'}":                      "has no command",
			"kubeletConfig: {other.conf: {raw: ''}}":                         "other.conf: unknown field",
			"kubeletConfig: {maxPods: 1, kubelet.conf: {raw: 'maxPods: 2'}}": "kubelet maxPods is also set, differently",
			raw("'maxPod: 1'"):                                                     "a.yaml:5: KubeletConfig/a: spec.kubeletConfig[kubelet.conf].raw.maxPod: unknown field",
			raw("'maxPods: 010'"):                                                  "raw.maxPods: must be a whole number",
			raw(`"maxPods: 1\nmaxPods: 2"`):                                        "already defined",
			raw(`"maxPods: 1\n---\nmaxPods: 2"`):                                   "must be one YAML document",
			raw("'kind: Config'"):                                                  "must be KubeletConfiguration",
			raw("'a: &a {b: *a}'"):                                                 "contains itself",
			"extraArgs: {--v: 2}":                                                  "with no dashes in front",
			`extraArgs: {v: "2\nExecStop=/bin/x"}`:                                 "extraArgs[v]: must be one line",
			`kubeletService: {unit: {description: "a\n[Service]"}}`:                "description: must be one line",
			`kubeletService: {service: {syslogIdentifier: 'a\'}}`:                  `does not end in \`,
			`kubeletService: {variables: {a: "\n"}, unit: {description: "b${a}"}}`: "description: must be one line",
			"kubeletService: {service: {environment: [A]}}":                        "must be NAME=value",
			"kubeletService: {variables: {hostIP: a}}":                             "choose another name",
			"kubeletService: {serviceName: k3s}":                                   "serviceName: supported values",
		},
		"ContainerdConfig": {
			"script: {args: [a]}":                                       "give content or path",
			`service: {execStart: "a\nExecStop=b"}`:                     "execStart: must be one line",
			"service: {restart: always, customExtra: {Restart: 'no'}}":  "Restart is also set",
			"service: {restartSec: soon}":                               "restartSec: must be a time",
			"main: {rawTOML: 'password = secret'}":                      "rawTOML: line 1 is not valid TOML",
			"main: {rawTOML: 'version = 5'}":                            "version must be a number from 1 to 4",
			`main: {rawTOML: "[plugins.io.containerd.grpc.v1]\na = 1"}`: "write the plugin's full name in quotes",
			`main: {root: /a, rawTOML: "root = '/b'"}`:                  "containerd root is also set, differently",
		},
	} {
		for spec, want := range cases {
			t.Run(want, func(t *testing.T) {
				t.Parallel()
				refused(t, only(object(kind, "a", spec)).fs(), ".", render.Options{}, want)
			})
		}
	}
}

func TestReferencesRenderUnrunAndUnknownNamesAreWarnedOf(t *testing.T) {
	result := build(t, only(object("KubeletConfig", "a", "kubeletConfig:", "  maxPods: ${EXPR|exit 1|END}", "  clusterDomain: ${domain}")).fs(), ".")
	if got := strings.Join(result.Warnings, "\n"); got != "a.yaml:7: KubeletConfig/a: spec.kubeletConfig.clusterDomain: ${domain} is no variable, and stays as written" {
		t.Errorf("the warnings are %q", got)
	}
}

const (
	shturvalItem = `apiVersion: node.shturval.tech/v1beta2
kind: NodeConfigItem
metadata:
  name: a
  finalizers: [node.shturval.tech/finalizer]
  ownerReferences: [{kind: Node, name: n1}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"license": "old"}'}
  uid: "1"
spec:
  nodeconfigselector: null
  files: [{path: /a, content: a}]
status: {ready: true}
`
	bkeKubelet = "apiVersion: bke.bocloud.com/v1beta1\nkind: KubeletConfig\nmetadata: {name: a, namespace: bke}\nspec: {files: [{path: /a, content: a}]}\n"
)

func TestShturvalAndBKEObjectsRenderAndPatchAsOurOwn(t *testing.T) {
	const b, both = "files: [{path: /b, content: b}]", "files: [{path: /b, content: b}, {path: /a, content: a}]"
	theirs := func(manifest string) string {
		return strings.ReplaceAll(manifest, "path: /a, content: a", "path: /b, content: b")
	}
	targeted := func(target string) files {
		return kustomized(bkeKubelet, "patches: [{path: p.yaml, target: {"+target+"}}]").with("p.yaml", "- {op: add, path: /spec/files/0, value: {path: /b, content: b}}")
	}
	for name, c := range map[string]struct {
		repo files
		want string
	}{
		"an export":                 {only(shturvalItem), item("files: [{path: /a, content: a}]")},
		"their patch":               {merged(shturvalItem, theirs(shturvalItem)), item(both)},
		"our patch":                 {merged(shturvalItem, item(b)), item(both)},
		"their patch of ours":       {merged(object("KubeletConfig", "a", "files: [{path: /a, content: a}]"), theirs(bkeKubelet)), object("KubeletConfig", "a", both)},
		"their group and namespace": {targeted("group: bke.bocloud.com, namespace: bke"), object("KubeletConfig", "a", both)},
		"our group":                 {targeted("group: nodeseal.io, version: v1alpha1"), object("KubeletConfig", "a", both)},
		"another namespace":         {targeted("namespace: other"), object("KubeletConfig", "a", "files: [{path: /a, content: a}]")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if diff := cmp.Diff(build(t, only(c.want).fs(), ".").Objects, build(t, c.repo.fs(), ".").Objects, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("objects (-want +got):\n%s", diff)
			}
		})
	}
}

func TestOtherSystemsRefusalsGiveTheReason(t *testing.T) {
	for want, manifest := range map[string]string{
		"a.yaml:10: NodeConfigItem/a: spec.selinux: unknown field": strings.Replace(shturvalItem, "nodeconfigselector: null", "selinux: {}", 1),
		"NodeConfigItem/a is also defined":                         shturvalItem + "---\n" + item("priority: 1"),
		"one node's state, which the controller writes":            strings.Replace(shturvalItem, "NodeConfigItem", "NodeConfig", 1),
		`"nodeseal import" converts`:                               strings.Replace(bkeKubelet, "bke.bocloud.com/v1beta1", "machineconfiguration.openshift.io/v1", 1),
	} {
		refused(t, only(manifest).fs(), ".", render.Options{}, want)
	}
}
