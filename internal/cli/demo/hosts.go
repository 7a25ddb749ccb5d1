package demo

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// A pool is a row of nodes that belong in one ApplyGroup.
type pool struct {
	group  string
	labels map[string]string
	nodes  []string
}

var pools = []pool{
	{v1alpha1.ControlPlaneGroup, map[string]string{"node-role.kubernetes.io/control-plane": ""}, []string{"cp-1", "cp-2", "cp-3"}},
	{v1alpha1.WorkersGroup, nil, []string{"worker-1", "worker-2", "worker-3", "worker-4"}},
	{"gpu", map[string]string{"pool": "gpu"}, []string{"gpu-1", "gpu-2"}},
}

func allNodes() []string {
	var nodes []string
	for _, p := range pools {
		nodes = append(nodes, p.nodes...)
	}
	return nodes
}

// plainFile is on every host, and nothing in Git says so. The bad commit takes it for a folder.
const plainFile = "/etc/issue"

// freshHost is what a node has after "kubeadm join", as far as the demo goes.
var freshHost = map[string]string{
	plainFile: "Debian GNU/Linux 12 \\n \\l\n",
	desired.KubeletConfigPath: `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous:
    enabled: false
  webhook:
    enabled: true
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
authorization:
  mode: Webhook
cgroupDriver: systemd
clusterDNS:
- 10.96.0.10
clusterDomain: cluster.local
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
`,
	desired.ContainerdConfigPath: `version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.example.com/pause:3.10"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
`,
}

// A disk is the files of one node, by their paths on it, less the agent's own journal.
type disk map[string]file

type file struct {
	content  string
	mode     fs.FileMode
	modified time.Time
}

func readDisk(root string) (disk, error) {
	d := disk{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if "/"+name == desired.StateDir {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		d["/"+name] = file{string(content), info.Mode(), info.ModTime()}
		return err
	})
	return d, err
}

// changedSince lists the paths whose content, mode or presence differs from before.
func (d disk) changedSince(before disk) []string {
	return differing(before, d, func(a, b file) bool { return a.content == b.content && a.mode == b.mode })
}

// touchedSince also lists files that were written again with the same content.
func (d disk) touchedSince(before disk) []string {
	return differing(before, d, func(a, b file) bool {
		return a.content == b.content && a.mode == b.mode && a.modified.Equal(b.modified)
	})
}

func differing(a, b disk, same func(a, b file) bool) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(path string) bool { return same(a[path], b[path]) })
}

// checkMaxPods checks that kubelet's configuration has the value, and still has what kubeadm wrote.
func (d disk) checkMaxPods(want int) error {
	var config struct {
		MaxPods       int    `json:"maxPods"`
		ClusterDomain string `json:"clusterDomain"`
	}
	if err := yaml.Unmarshal([]byte(d[desired.KubeletConfigPath].content), &config); err != nil {
		return err
	}
	if config.MaxPods != want || config.ClusterDomain != "cluster.local" {
		return fmt.Errorf("%s has maxPods %d and clusterDomain %q, want %d and kubeadm's", desired.KubeletConfigPath, config.MaxPods, config.ClusterDomain, want)
	}
	return nil
}
