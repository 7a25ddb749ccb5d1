package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/importer"
)

const (
	capi      = "apiVersion: cluster.x-k8s.io/v1beta2\nmetadata: {name: prod}\n"
	openShift = "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nmetadata: {name: a}\nspec:\n"
	pools     = "pools.operator.machineconfiguration.openshift.io/"
)

func TestWhatIsCarriedOverAndWhatIsSaid(t *testing.T) {
	for name, c := range map[string]struct {
		text                   string
		has, lacks, notes, err []string
	}{
		"cluster.yaml": {
			text: capi + `kind: Cluster
spec:
  topology:
    workers: {machineDeployments: [{name: gpu, variables: {overrides: [{name: kubeadmConfigFiles, value: []}]}}]}
    variables:
      - {name: region, value: north}
      - name: kubeadmConfigFiles
        value:
          - &first {path: /a, content: old, permissions: 0640, owner: "etcd:adm"}
          - {<<: *first, content: "  \tindented\nline\n"}
          - {path: /empty, mode: "0600"}
          - {path: /appended, content: start}
          - {path: /appended, content: a, append: true}
          - {path: /jinja, content: "{{ ds.meta_data.hostname }}"}
          - {path: /go, content: "{{ .controlPlane.version }}", contentFormat: Template}
          - {path: /secret, contentFrom: {secret: {name: cloud, key: a.json}}}
          - {path: /key, encoding: base64, content: cGFzc3dvcmQ6IGh1bnRlcjIK}`,
			has:   []string{"content: |2\n          \tindented\n        line\n", `mode: "0640"`, "owner: etcd\n      group: adm", "path: /empty\n      content: \"\"", "name: cloud"},
			lacks: []string{"old", "/appended", "/jinja", "/go", "selector"},
			notes: []string{
				"the variable region", "kubeadmConfigFiles of gpu", "/a: an earlier entry", "/empty: mode: unknown field", "/appended: it appends",
				"/jinja: it is a template", "/go: it is a template", "copy the Secret cloud", "files[3].content seems to hold a credential",
			},
		},
		"list.yaml": {
			text: "kind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: p}}\n- " + strings.ReplaceAll(capi, "\n", "\n  ") +
				"kind: KubeadmControlPlane\n  spec: {kubeadmConfigSpec: {files: [{path: /a, content: a}], preKubeadmCommands: [a]}}",
			has:   []string{"selector: nodeseal.io/applygroup=control-plane"},
			notes: []string{"Pod/p: it is no format", "KubeadmControlPlane/prod: preKubeadmCommands"},
		},
		"openshift.yaml": {
			text: openShift + "  machineConfigPoolSelector: {matchExpressions: [{key: " + pools + "infra, operator: Exists}]}\n" +
				"  autoSizingReserved: true\n  tlsSecurityProfile: {type: Modern}\n---\n" +
				openShift + "  machineConfigPoolSelector: {matchLabels: {" + pools + "master: ''}}\n  logLevel: 4\n---\n" + openShift + "  kubeletConfig: {maxPods: 1}",
			has:   []string{"selector: node-role.kubernetes.io/infra", "tlsMinVersion: VersionTLS13", "name: a-2", "applygroup=control-plane", "verbosity: 4"},
			lacks: []string{"maxPods"},
			notes: []string{"autoSizingReserved", "the ciphers", "is named a-2", "selects no pool"},
		},
		"configmap.yaml": {
			text:  "kind: ConfigMap\nmetadata: {name: a}\ndata: {kubelet: '{kind: KubeletConfiguration, maxPods: 5, evictionHard: {}}', other: b}",
			has:   []string{"maxPods: 5"},
			lacks: []string{"evictionHard"},
			notes: []string{"ConfigMap/a: other: only", "turns eviction off"},
		},
		"configz": {
			text: `{"kubeletconfig": {"address": "10.0.0.1", "gone": {"a": 1}, "logging": {"odd": 1, "verbosity": 2}, "memorySwap": {"swapBehavior": null}, "cgroupDriver": "sytemd",
				"clusterDomain": "${EXPR|id|END}", "evictionHard": {"memory.available": "1Gi", "memory.free": "1"}}}`,
			has:   []string{"verbosity: 2", `clusterDomain: \$\{EXPR|id|END}`, "memory.available: 1Gi"},
			lacks: []string{"10.0.0.1", "gone", "odd", "sytemd", "memory.free"},
			notes: []string{"address: its value is one node's own", "gone: unknown field", "swapBehavior: it has no value", "logging.odd: unknown field", "cgroupDriver: supported", "evictionHard[memory.free]"},
		},
		"config.toml": {
			text:  "\ufeff# why\r\nversion = 2\r\nimports = ['a.toml']\r\n[plugins.'io.containerd.grpc.v1.cri'.registry.configs.r.auth]\r\npassword = 'hunter2'\r\n",
			has:   []string{"rawTOML: |\n      # why\n      version = 2\n"},
			notes: []string{"the files that it imports", "rawTOML seems to hold a credential"},
		},
		"certs.d/r.io_5000_/hosts.toml": {
			text:  "[host.'https://z.io']\nclient = [['a.crt', '/a.key']]\n[host.'https://z.io'.header]\nauthorization = 'hunter2'\n[host.'http://a.io/v2/x']\noverride_path = true",
			has:   []string{"r.io:5000:\n        host: a.io/v2/x\n        plainHTTP: true\n        overridePath: true\n        mirrors:\n          - host: z.io", "keyFile: /a.key"},
			notes: []string{"header.authorization seems to hold a credential", "/etc/containerd/certs.d/r.io_5000_/a.crt"},
		},
		"certs.d/docker.io/hosts.toml": {
			text:  "server = 'https://inside.io'\n[host.'https://a.io']\n",
			has:   []string{"path: /etc/containerd/certs.d/docker.io/hosts.toml", "server = 'https://inside.io'"},
			notes: []string{"as the whole file"},
		},
		"trust.yaml": {
			text: `{apiVersion: node.shturval.tech/v1beta2, kind: NodeConfigItem, metadata: {name: a}, spec: {certificates: [
  {name: port, url: "a.example:443"}, {name: plain, url: "http://b.example/ca"}, {name: verified, url: "https://c.example/ca"}]}}`,
			has: []string{"c.example"}, lacks: []string{"a.example", "b.example"},
			notes: []string{"openssl s_client -showcerts -connect 'a.example:443'", "curl -fsSL 'http://b.example/ca'"},
		},
		"ca.crt":     {text: "-----BEGIN CERTIFICATE-----\nAA\n", notes: []string{"no format that import knows"}},
		"Cargo.toml": {text: "[package]\nname = 'a'", notes: []string{"neither a config.toml nor a hosts.toml"}},
		"bad.toml":   {text: "version = 2\npassword = hunter2", err: []string{"bad.toml: line 2 is not valid TOML"}},
		"loop.yaml":  {text: "files: &a [*a]", err: []string{"contains itself"}},
		"typo.yaml": {
			text: "apiVersion: node.shturval.tech/v1beta2\nkind: NodeConfigItem\nmetadata: {name: a}\nspec: {nodeconfigselecter: {a: b}}",
			err:  []string{"would not render: typo.yaml: NodeConfigItem/a: spec.nodeconfigselecter: unknown field"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			overlay, err := importer.Convert(t.Context(), []importer.Input{{Name: name, Data: []byte(c.text)}}, importer.Options{})
			holds := func(what, text string, all []string, want bool) {
				for _, words := range all {
					if strings.Contains(text, words) != want {
						t.Errorf("%s should hold %q: %t\n%s", what, words, want, text)
					}
				}
			}
			holds("the error", fmt.Sprint(err), []string{"hunter2"}, false)
			if holds("the error", fmt.Sprint(err), c.err, true); c.err != nil {
				return
			}
			must(t, err)
			manifests, notes := "", fmt.Sprint(overlay.LeftOut, overlay.Warnings)
			for _, f := range overlay.Files {
				manifests += f.Text
			}
			holds("the overlay", manifests, c.has, true)
			holds("the overlay", manifests, c.lacks, false)
			holds("the notes", notes, c.notes, true)
			holds("the notes", notes, []string{"hunter2"}, false)
		})
	}
}
