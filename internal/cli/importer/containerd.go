package importer

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

var configKeys = []string{
	"version", "root", "state", "plugins", "imports", "grpc", "ttrpc", "debug", "metrics", "oom_score", "disabled_plugins",
	"required_plugins", "proxy_plugins", "stream_processors", "timeouts", "cgroup",
}

func (c *converter) toml(data []byte) error {
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	tree, err := desired.ParseTOML(data)
	has := func(key string) bool { return tree[key] != nil }
	switch {
	case err != nil:
		return err
	case len(tree) == 0:
		c.leaveOut("the whole file: it is empty")
	case slices.ContainsFunc(configKeys, has):
		return c.configFile(string(data), tree)
	case has("host") || has("server") || strings.HasSuffix(c.from, "hosts.toml"):
		return c.hostsFile(data, tree)
	default:
		c.leaveOut("the whole file: it is neither a config.toml nor a hosts.toml")
	}
	return nil
}

// configFile keeps the text, with its comments. The node gets each key in its own version's table.
func (c *converter) configFile(text string, tree map[string]any) error {
	if imports, _ := tree["imports"].([]any); len(imports) > 0 {
		c.leaveOut("the files that it imports, %q: name them too, if the nodes do not have them", imports)
	}
	if strings.Contains(text, "/var/lib/rancher/") {
		c.warn("k3s and RKE2 write this file afresh at each start, so their nodes refuse containerd settings; and its paths suit no other node")
	}
	c.warnOfWholeFile()
	return c.addSpec(v1alpha1.ContainerdConfigKind, "containerd", v1alpha1.ContainerdConfigSpec{Main: &v1alpha1.ContainerdMain{RawTOML: strings.TrimSpace(text) + "\n"}})
}

// registryDirs returns the folders of config_path in any of the inputs, in the tables of any version.
func registryDirs(inputs []Input) (dirs []string) {
	for _, in := range inputs {
		tree, _ := desired.ParseTOML(in.Data) // most inputs are no TOML
		for version := range int64(3) {
			key, _ := desired.ContainerdKeyIn(version+1, desired.ConfigPathKey)
			var value any = tree
			for _, name := range key {
				table, _ := value.(map[string]any)
				value = table[name]
			}
			list, _ := value.(string)
			for dir := range strings.SplitSeq(list, ":") {
				if path.IsAbs(dir) {
					dirs = append(dirs, path.Clean(dir))
				}
			}
		}
	}
	return dirs
}
