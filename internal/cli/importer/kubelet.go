package importer

import (
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func (c *converter) kubeletFile(config *yaml.Node) error {
	spec := newMap()
	if put(spec, "kubeletConfig", c.kubeletKeys("", config)); isEmpty(get(spec, "kubeletConfig")) {
		c.leaveOut("the KubeletConfiguration: it has no key to carry over")
		return nil
	}
	c.warnOfWholeFile()
	return c.addNew(v1alpha1.KubeletConfigKind, "kubelet", spec)
}

func (c *converter) warnOfWholeFile() {
	if c.Selector == "" {
		c.warn("every key will be set on every node; delete those that should stay each node's own, or give --selector")
	}
}

// kubeletKeys returns a KubeletConfiguration less what the kubelet would refuse, and what is one node's alone.
func (c *converter) kubeletKeys(prefix string, config *yaml.Node) *yaml.Node {
	if config == nil || config.Kind != yaml.MappingNode {
		if !isEmpty(config) {
			c.leaveOut("%sthe kubelet's configuration: it is not a map", prefix)
		}
		return newMap()
	}
	take(config, "apiVersion")
	take(config, "kind")
	for _, key := range []string{"providerID", "podCIDR", "address", "healthzBindAddress"} {
		value := text(config, key)
		if ip, err := netip.ParseAddr(value); value != "" && (err != nil || !ip.IsUnspecified() && !ip.IsLoopback()) {
			take(config, key)
			c.leaveOut("%s%s: its value is one node's own; ${hostIP}, ${providerID} or ${EXPR|command|END} would give each its own", prefix, key)
		}
	}
	if n := get(config, "evictionHard"); n != nil && n.Kind == yaml.MappingNode && isEmpty(n) {
		take(config, "evictionHard")
		c.leaveOut(`%sevictionHard: {}, which turns eviction off: an empty map sets nothing here, so give each threshold as "0%%"`, prefix)
	}
	c.dropRefused(prefix, nil, config)
	visit(config, func(n *yaml.Node) { n.Value = strings.ReplaceAll(n.Value, "${", `\$\{`) })
	return config
}

func (c *converter) dropRefused(prefix string, parents []string, table *yaml.Node) {
	for key, n := range fields(table) {
		path := append(slices.Clone(parents), key)
		var value any
		_ = n.Decode(&value) // parseYAML has decoded it before
		for _, name := range slices.Backward(path[1:]) {
			value = map[string]any{name: value}
		}
		switch errs := desired.CheckKubeletField(path[0], value); {
		case n.ShortTag() == "!!null":
			take(table, key)
			c.leaveOut("%s%s: it has no value", prefix, strings.Join(path, "."))
		case len(errs) == 0 && n.Kind != yaml.MappingNode:
		case len(errs) == 0 || n.Kind == yaml.MappingNode && len(errs[0].Field) > len(strings.Join(path, "."))+1:
			c.dropRefused(prefix, path, n)
		default:
			take(table, key)
			c.leaveOut("%s%s: %s", prefix, errs[0].Field, errs[0].Detail)
		}
	}
}

const poolLabel = "pools.operator.machineconfiguration.openshift.io/"

var minTLSVersions = map[string]string{"Old": "VersionTLS10", "Intermediate": "VersionTLS12", "Modern": "VersionTLS13"}

func (c *converter) openShiftKubelet(name string, from *yaml.Node) error {
	prefix := "KubeletConfig/" + name + ": "
	selector, err := c.poolSelector(prefix, get(from, "machineConfigPoolSelector"))
	if err != nil {
		return err
	} else if selector == "" {
		c.leaveOut("%sit selects no pool, and so configures no node", prefix)
		return nil
	}
	config := c.kubeletKeys(prefix, get(from, "kubeletConfig"))
	if level := get(from, "logLevel"); !isEmpty(level) {
		put(child(config, "logging"), "verbosity", level)
	}
	if profile := get(from, "tlsSecurityProfile"); !isEmpty(profile) {
		version := minTLSVersions[text(profile, "type")]
		if version == "" {
			version = text(profile, "custom", "minTLSVersion")
		}
		if version != "" {
			put(config, "tlsMinVersion", scalar(version))
		}
		c.leaveOut("%sthe ciphers of tlsSecurityProfile: list them in tlsCipherSuites, by their IANA names", prefix)
	}
	if text(from, "autoSizingReserved") == "true" {
		c.leaveOut("%sautoSizingReserved: set systemReserved, with ${EXPR|command|END} if it depends on the node", prefix)
	}
	c.leaveOutRest(prefix, from, "it has no counterpart here", "machineConfigPoolSelector", "kubeletConfig", "logLevel", "tlsSecurityProfile", "autoSizingReserved")
	if isEmpty(config) {
		c.leaveOut("%sit has no key to carry over", prefix)
		return nil
	}
	spec := newMap()
	put(spec, "selector", scalar(selector))
	put(spec, "kubeletConfig", config)
	return c.addNew(v1alpha1.KubeletConfigKind, name, spec)
}

// poolSelector turns a selector of pools into one of nodes. It is empty if no pool is selected.
func (c *converter) poolSelector(prefix string, n *yaml.Node) (string, error) {
	if isEmpty(n) {
		return "", nil
	}
	var pools metav1.LabelSelector
	data, err := yaml.Marshal(n)
	if err == nil {
		err = kubeyaml.UnmarshalStrict(data, &pools)
	}
	if err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(&pools)
	if err != nil {
		return "", err
	}
	requirements, _ := selector.Requirements()
	var terms []string
	for _, r := range requirements {
		term := r.String()
		switch pool, named := strings.CutPrefix(strings.TrimSuffix(term, "="), poolLabel); {
		case pool == "master" && named:
			term = controlPlaneNodes
		case pool == "worker" && named:
			term = otherNodes
		case named && r.Key() == poolLabel+pool:
			term = "node-role.kubernetes.io/" + pool
		default:
			c.warn("%sit selected pools by %s, and now selects nodes by that; label the nodes, or change the selector", prefix, term)
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, ","), nil
}
