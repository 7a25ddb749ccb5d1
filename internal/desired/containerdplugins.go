package desired

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The plugins that make up CRI. Before version 3 of config.toml, the first holds the keys of all three.
const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	imagesPlugin  = "io.containerd.cri.v1.images"
	runtimePlugin = "io.containerd.cri.v1.runtime"
)

// pluginsByType holds the names that plugins have in version 1 of config.toml, by the type that
// later versions put in front.
var pluginsByType = map[string][]string{
	"io.containerd.gc.v1":                {"scheduler"},
	"io.containerd.grpc.v1":              {"cri"},
	"io.containerd.internal.v1":          {"opt", "restart", "tracing"},
	"io.containerd.metadata.v1":          {"bolt"},
	"io.containerd.monitor.v1":           {"cgroups"},
	"io.containerd.nri.v1":               {"nri"},
	"io.containerd.runtime.v1":           {"linux"},
	"io.containerd.runtime.v2":           {"task"},
	"io.containerd.snapshotter.v1":       {"aufs", "blockfile", "btrfs", "devmapper", "native", "overlayfs", "zfs"},
	"io.containerd.tracing.processor.v1": {"otlp"},
}

// FullPluginName returns the name that a plugin has from version 2 on. One that is not known stays as it is.
func FullPluginName(name string) string {
	for kind, names := range pluginsByType {
		if slices.Contains(names, name) {
			return kind + "." + name
		}
	}
	if strings.HasSuffix(name, "-service") && !strings.Contains(name, ".") {
		return "io.containerd.service.v1." + name
	}
	return name
}

func shortPluginName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// IsCRIPlugin reports whether CRI needs the plugin of that name, in any version.
func IsCRIPlugin(name string) bool {
	return slices.Contains([]string{criPlugin, imagesPlugin, runtimePlugin}, FullPluginName(name))
}

// isFloatKey reports whether containerd reads a key as a float, for which 1.x takes no whole number.
func isFloatKey(key []string) bool {
	return slices.Equal(key, []string{"plugins", "io.containerd.internal.v1.tracing", "sampling_ratio"}) ||
		slices.Equal(key, []string{"plugins", "io.containerd.gc.v1.scheduler", "pause_threshold"})
}

// ContainerdValueIn returns a key's value as a file of one version must have it. Only the lists of
// plugins differ: version 1 names a plugin without its type, and later versions refuse that.
func ContainerdValueIn(version int64, key v1alpha1.KeyState) (string, error) {
	if _, err := strconv.Atoi(key.Value); err == nil && isFloatKey(key.Path) {
		return key.Value + ".0", nil
	}
	list := keyName(key.Path)
	var names []string
	if isList := json.Unmarshal([]byte(key.Value), &names) == nil; !isList || list != "disabled_plugins" && list != "required_plugins" {
		return key.Value, nil
	}
	for i, name := range names {
		full, short := FullPluginName(name), shortPluginName(name)
		switch {
		case version > 1 && !strings.Contains(full, "."):
			return "", fmt.Errorf("%s needs the full name of the plugin %s, as in io.containerd.snapshotter.v1.zfs", list, name)
		case version > 1:
			names[i] = full
		case FullPluginName(short) == full:
			names[i] = short
		}
	}
	return string(encode(names)), nil
}
