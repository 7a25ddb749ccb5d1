package desired

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// needsNoRestart holds the flags whose files a component reads again by itself, or only writes.
// The components share the names that they have in common.
var needsNoRestart = []string{
	"tls-cert-file", "tls-private-key-file", "tls-sni-cert-key", "client-ca-file", "requestheader-client-ca-file",
	"proxy-client-cert-file", "proxy-client-key-file", "kubelet-client-certificate", "kubelet-client-key", "etcd-certfile", "etcd-keyfile",
	"authentication-config", "authorization-config",
	"cert-file", "key-file", "client-cert-file", "client-key-file", "peer-cert-file", "peer-key-file", "peer-client-cert-file", "peer-client-key-file",
	"client-crl-file", "peer-crl-file",
	"audit-log-path", "log-file", "log-outputs", "write-config-to",
	EncryptionFlag, // it has rules of its own
}

// readOnce returns the paths in its container that a flag has a component read only at its start.
func readOnce(a v1alpha1.ComponentArgState) (names []string) {
	if slices.Contains(needsNoRestart, a.Name) || strings.HasPrefix(a.Name, "cluster-signing-") {
		return nil
	}
	for _, value := range a.Values {
		if path.IsAbs(value) {
			names = append(names, path.Clean(value))
		}
	}
	return names
}

// StartupInputs returns the host's paths at which a component sees a new file only after a restart:
// those that its flags have it read once, and its volumes, since a mount keeps a file that is replaced.
func StartupInputs(args []v1alpha1.ComponentArgState, volumes []v1alpha1.ComponentVolumeState) (names []string) {
	for _, a := range args {
		for _, name := range readOnce(a) {
			if onHost := OnHost(volumes, name); onHost != "" {
				names = append(names, onHost)
			}
		}
	}
	for _, v := range volumes {
		names = append(names, v.HostPath)
	}
	return names
}

// VolumeHolding returns the innermost volume that holds a path of the container.
func VolumeHolding(volumes []v1alpha1.ComponentVolumeState, name string) (inner v1alpha1.ComponentVolumeState, found bool) {
	for _, v := range volumes {
		holds := strings.HasPrefix(path.Clean(name)+"/", v.MountPath+"/")
		if holds && len(v.MountPath) > len(inner.MountPath) {
			inner, found = v, true
		}
	}
	return inner, found
}

// OnHost returns where the host has a path of the container, or "".
func OnHost(volumes []v1alpha1.ComponentVolumeState, name string) string {
	v, found := VolumeHolding(volumes, name)
	if !found {
		return ""
	}
	return path.Join(v.HostPath, strings.TrimPrefix(path.Clean(name), v.MountPath))
}

// givenInputs is StartupInputs as far as a state shows them, with the paths that its links lead to.
// A path in none of its volumes is taken to be in one of kubeadm's, which mount a path at itself.
func givenInputs(state *v1alpha1.NodeState, component string) []string {
	args := slices.DeleteFunc(slices.Clone(state.ComponentArgs), func(a v1alpha1.ComponentArgState) bool { return a.Component != component })
	volumes := slices.DeleteFunc(slices.Clone(state.ComponentVolumes), func(v v1alpha1.ComponentVolumeState) bool { return v.Component != component })
	names := StartupInputs(args, volumes)
	for _, a := range args {
		names = append(names, slices.DeleteFunc(readOnce(a), func(name string) bool { return OnHost(volumes, name) != "" })...)
	}
	for _, f := range state.Files {
		if f.Kind == v1alpha1.FileSymlink && slices.Contains(names, f.Path) {
			names = append(names, forecast{to: state}.target(f))
		}
	}
	return names
}

// MayRestartEtcd reports whether the outline of a state says that a change of its file can restart etcd.
func MayRestartEtcd(state v1alpha1.NodeState, file string) bool {
	return isFileOfEtcd(file) || slices.Contains(givenInputs(&state, etcd), file)
}

const (
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	etcd              = "etcd"
)

// kubeadmInputs are the StartupInputs of kubeadm's own manifests, with the components that have them.
var kubeadmInputs = map[string][]string{
	"/etc/kubernetes/controller-manager.conf": {controllerManager},
	"/etc/kubernetes/scheduler.conf":          {scheduler},
	"/etc/kubernetes/pki/ca.crt":              {controllerManager},
	"/etc/kubernetes/pki/sa.key":              {apiServer, controllerManager},
	"/etc/kubernetes/pki/sa.pub":              {apiServer},
	"/etc/kubernetes/pki/etcd/ca.crt":         {apiServer, etcd},
}

// configOf matches the configuration files that a component reads only at its start.
var configOf = map[string]*regexp.Regexp{
	apiServer: regexp.MustCompile(`(?m)^apiVersion:\W*audit\.k8s\.io/|^kind:\W*(Admission|EgressSelector|Tracing)Configuration|abac\.authorization\.kubernetes\.io/`),
	scheduler: regexp.MustCompile(`(?m)^kind:\W*KubeSchedulerConfiguration`),
}

// judgeInput adds the restart of each component that reads a file with a new body only at its start.
// Only the node knows the flags that Git does not give, so their files are told by path or content.
func (f forecast) judgeInput(c *Change, before, after *v1alpha1.FileState) {
	if after != nil && (after.Kind == v1alpha1.FileDirectory || after.Kind == v1alpha1.FileAbsent) {
		return
	}
	for _, component := range Components {
		switch {
		case slices.Contains(givenInputs(f.to, component), c.Name):
			c.restart(component)
		case slices.Contains(c.Restarts, component):
		case slices.Contains(kubeadmInputs[c.Name], component) || isConfigOf(component, before) || isConfigOf(component, after):
			c.need(v1alpha1.Restart, "the node's own manifest names the file")
			c.Restarts = append(c.Restarts, component)
		}
	}
}

func isConfigOf(component string, f *v1alpha1.FileState) bool {
	return f != nil && configOf[component] != nil && configOf[component].Match(f.Content)
}
