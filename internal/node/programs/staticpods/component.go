package staticpods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// KubernetesDir is where kubeadm keeps a node's files.
const KubernetesDir = "/etc/kubernetes"

// Components that others depend on.
const (
	APIServer = "kube-apiserver"
	Etcd      = "etcd"
)

// A Component is the static pod of a part of the control plane.
type Component struct {
	Name, Manifest string
	// Pod is nil if the host has no such manifest.
	Pod keyfile.Doc
}

// Find returns a component as the draft has it so far.
func Find(ctx context.Context, d *draft.Draft, name string) (Component, error) {
	return findIn(d, manifestDir(ctx, d.Machine, d.View), name)
}

func findIn(d *draft.Draft, dir, name string) (Component, error) {
	c := Component{Name: name, Manifest: manifestOf(d.View, dir, name)}
	var err error
	if c.Pod, err = d.Parse(keyfile.YAML, c.Manifest); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err == nil && (c.Pod.Text("metadata", "name") != name || commandLine(c.Pod) == nil) {
		err = fmt.Errorf("%s is not as kubeadm writes it: the pod, its container and its program must be named %s", c.Manifest, name)
	}
	return c, err
}

// Manifest returns the file that has a component's pod, or else where kubeadm would put it.
func Manifest(ctx context.Context, m *draft.Machine, v draft.View, component string) string {
	return manifestOf(v, manifestDir(ctx, m, v), component)
}

func manifestDir(ctx context.Context, m *draft.Machine, v draft.View) string {
	config, _ := kubelet.Read(ctx, m, v) // the kubelet's own kind judges that
	return cmp.Or(config.Setting("staticPodPath"), path.Join(KubernetesDir, "manifests"))
}

// manifestOf returns the file in dir that has a component's pod, or else where kubeadm would put it.
// The kubelet reads every file there whose name does not start with a dot.
func manifestOf(v draft.View, dir, component string) string {
	usual := path.Join(dir, component+".yaml")
	if v.Exists(usual) {
		return usual
	}
	names, _ := v.List(dir) // the kubelet finds no pod there either
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		pod, _ := v.Parse(keyfile.YAML, path.Join(dir, name))
		if pod.Text("metadata", "name") == component || pod.Text("metadata", "labels", "component") == component {
			return path.Join(dir, name)
		}
	}
	return usual
}

// commandLine returns that of a pod that is a component, and nil for any other.
func commandLine(pod keyfile.Doc) []string {
	container, _, _ := keyfile.MainContainer(pod)
	command, name := keyfile.Words(container["command"]), pod.Text("metadata", "name")
	if len(command) == 0 || path.Base(command[0]) != name || !slices.Contains(desired.Components, name) {
		return nil
	}
	return append(command, keyfile.Words(container["args"])...)
}

// Flag returns a flag's last value, or "".
func (c Component) Flag(name string) (value string) {
	for _, word := range keyfile.Flags(commandLine(c.Pod))[name] {
		_, value, _ = strings.Cut(word, "=")
	}
	return value
}

// Address returns where the API server or etcd serves its clients with TLS, or "".
func (c Component) Address() string {
	host, port := c.Flag("bind-address"), cmp.Or(c.Flag("secure-port"), "6443")
	if c.Name == Etcd {
		first, _, _ := strings.Cut(c.Flag("listen-client-urls"), ",")
		u, err := url.Parse(first)
		if err != nil || u.Scheme != "https" {
			return ""
		}
		host, port = u.Hostname(), u.Port()
	} else if c.Name != APIServer {
		return ""
	}
	if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// Escape returns the word of a manifest's command that the kubelet passes on as the given text.
func Escape(text string) string {
	if strings.Contains(text, "$(") || strings.Contains(text, "$$") {
		return strings.ReplaceAll(text, "$", "$$")
	}
	return text
}

// PassedOn reports whether the kubelet could have made arg of a word in a manifest's command.
func PassedOn(word, arg string) bool {
	hasVariable := strings.Contains(strings.ReplaceAll(word, "$$", ""), "$(")
	return hasVariable || strings.ReplaceAll(word, "$$", "$") == arg
}
