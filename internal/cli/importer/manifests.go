package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

const unknown = "it is no format that import knows"

func (c *converter) yaml(data []byte) error {
	docs, err := parseYAML(data)
	if err == nil && len(docs) == 0 {
		c.leaveOut("the whole file: it is empty")
	}
	return cmp.Or(err, c.documents(docs))
}

func (c *converter) documents(docs []*yaml.Node) error {
	for _, doc := range docs {
		if err := c.document(doc); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) document(doc *yaml.Node) error {
	kind, name := text(doc, "kind"), text(doc, "metadata", "name")
	group, _, _ := strings.Cut(text(doc, "apiVersion"), "/")
	switch id := group + "/" + kind; {
	case strings.HasSuffix(kind, "List") && get(doc, "items") != nil:
		return c.documents(items(get(doc, "items")))
	case id == "node.shturval.tech/NodeConfigItem", id == "bke.bocloud.com/KubeletConfig", id == "bke.bocloud.com/ContainerdConfig":
		return c.adopt(doc)
	case id == "node.shturval.tech/NodeConfig":
		c.leaveOut("NodeConfig/%s: it is one node's state, which the controller writes", name)
	case id == "machineconfiguration.openshift.io/KubeletConfig":
		return c.openShiftKubelet(name, get(doc, "spec"))
	case id == "machineconfiguration.openshift.io/ContainerRuntimeConfig":
		c.leaveOut("ContainerRuntimeConfig/%s: it configures CRI-O, and Nodeseal configures containerd", name)
	case strings.HasSuffix(group, "cluster.x-k8s.io"):
		return c.clusterAPI(kind, name, get(doc, "spec"))
	case kind == "KubeletConfiguration":
		return c.kubeletFile(doc)
	case kind == "ConfigMap" && text(doc, "data", "kubelet") != "": // kubeadm's
		c.leaveOutRest("ConfigMap/"+name+": ", get(doc, "data"), "only the key kubelet is imported", "kubelet")
		return c.yaml([]byte(text(doc, "data", "kubelet")))
	case group == v1alpha1.GroupVersion.Group:
		c.leaveOut("%s/%s: it is Nodeseal's own, and needs no import", kind, name)
	case kind != "":
		c.leaveOut("%s/%s: %s", kind, name, unknown)
	default:
		return c.bare(doc)
	}
	return nil
}

// bare takes a document that has no kind.
func (c *converter) bare(doc *yaml.Node) error {
	isEntry := func(n *yaml.Node) bool { return get(n, "path") != nil }
	switch {
	case text(doc, "metadata", "name") == "ShturvalInit": // the item that a node is bootstrapped with
		doc.Content = append([]*yaml.Node{scalar("apiVersion"), scalar(""), scalar("kind"), scalar(v1alpha1.NodeConfigItemKind)}, doc.Content...)
		put(get(doc, "metadata"), "name", scalar("shturval-init"))
		return c.adopt(doc)
	case get(doc, "kubeletconfig") != nil: // the kubelet's /configz
		return c.kubeletFile(get(doc, "kubeletconfig"))
	case get(doc, "files") != nil:
		return c.kubeadmConfig("", "", doc)
	case text(doc, "name") == filesVariable:
		return c.files("", "", get(doc, "value"))
	case isEntry(doc):
		return c.files("", "", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{doc}})
	case slices.ContainsFunc(items(doc), isEntry):
		return c.files("", "", doc)
	}
	c.leaveOut("the document on line %d: %s", doc.Line, unknown)
	return nil
}

// adopt takes an object whose spec is one of ours already, less what a cluster added to it.
func (c *converter) adopt(doc *yaml.Node) error {
	metadata := get(doc, "metadata")
	take(doc, "status")
	for _, key := range []string{
		"namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "finalizers", "ownerReferences",
	} {
		take(metadata, key)
	}
	if take(get(metadata, "annotations"), "kubectl.kubernetes.io/last-applied-configuration"); isEmpty(get(metadata, "annotations")) {
		take(metadata, "annotations")
	}
	if text(doc, "kind") != v1alpha1.NodeConfigItemKind && c.Selector == "" {
		c.warn("%s/%s selects every node, and a change to it now reaches nodes that are running", text(doc, "kind"), text(metadata, "name"))
	}
	c.leaveOutUnpinned(text(doc, "kind")+"/"+text(metadata, "name"), get(doc, "spec"))
	return c.add(doc)
}

// leaveOutUnpinned takes out the certificates that a node would accept from whoever answers.
func (c *converter) leaveOutUnpinned(object string, spec *yaml.Node) {
	list := get(spec, "certificates")
	if len(items(list)) == 0 {
		return
	}
	list.Content = slices.DeleteFunc(list.Content, func(entry *yaml.Node) bool {
		command := desired.FingerprintCommand(text(entry, "url"))
		if command == "" || text(entry, "sha256") != "" || strings.EqualFold(text(entry, "exist"), "false") {
			return false
		}
		c.leaveOut("%s: the certificate %s from %s, since the nodes would trust whoever answers; add it with the sha256 that this prints: %s",
			object, text(entry, "name"), text(entry, "url"), command)
		return true
	})
	if len(list.Content) == 0 {
		take(spec, "certificates")
	}
}

// leaveOutRest lists the keys of a map that are not among those taken, and that have a value.
func (c *converter) leaveOutRest(prefix string, n *yaml.Node, why string, taken ...string) {
	for key, value := range fields(n) {
		if !slices.Contains(taken, key) && !isEmpty(value) {
			c.leaveOut("%s%s: %s", prefix, key, why)
		}
	}
}
