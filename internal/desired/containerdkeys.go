package desired

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// NewestContainerdVersion is the last version of config.toml whose tables are known.
const NewestContainerdVersion = 4

// A move says that the keys below one path of version 3 lie below another in some other version.
// Paths have / between their names. The first move that fits a key counts.
type move struct{ v3, other string }

const (
	criTable     = "plugins/" + criPlugin
	imagesTable  = "plugins/" + imagesPlugin
	runtimeTable = "plugins/" + runtimePlugin
	serverTables = "plugins/io.containerd.server.v1."
)

func moves(v3, other string, names ...string) (all []move) {
	for _, name := range names {
		all = append(all, move{v3 + "/" + name, other + "/" + name})
	}
	return all
}

// These follow containerd's own migrations.
var (
	version2 = slices.Concat(
		[]move{{imagesTable + "/pinned_images/sandbox", criTable + "/sandbox_image"}},
		moves(imagesTable, criTable+"/containerd", "snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"),
		moves(imagesTable, criTable, "registry", "image_decryption", "max_concurrent_downloads", "image_pull_progress_timeout",
			"image_pull_with_sync_fs", "stats_collect_period"),
		moves(criTable, criTable, "disable_tcp_service", "stream_server_address", "stream_server_port", "stream_idle_timeout",
			"enable_tls_streaming", "x509_key_pair_streaming"),
		[]move{{runtimeTable, criTable}},
	)
	// renamedPlugins are moved only on the node. A revision names them as Git does, which keeps its digest.
	renamedPlugins = []move{
		{"plugins/io.containerd.monitor.task.v1.cgroups", "plugins/io.containerd.monitor.v1.cgroups"},
		{"plugins/io.containerd.monitor.container.v1.restart", "plugins/io.containerd.internal.v1.restart"},
	}
	version4 = slices.Concat(
		[]move{
			{"grpc/tcp_address", serverTables + "grpc-tcp/address"},
			{"grpc/tcp_tls_ca", serverTables + "grpc-tcp/tls_ca"},
			{"grpc/tcp_tls_cert", serverTables + "grpc-tcp/tls_cert"},
			{"grpc/tcp_tls_key", serverTables + "grpc-tcp/tls_key"},
			{"grpc/tcp_tls_common_name", serverTables + "grpc-tcp/tls_common_name"},
			{"grpc", serverTables + "grpc"},
			{"ttrpc", serverTables + "ttrpc"},
			{"metrics/address", serverTables + "metrics/address"},
			{"metrics/grpc_histogram", "plugins/io.containerd.metrics.v1.grpc-prometheus/grpc_histogram"},
		},
		moves("debug", serverTables+"debug", "address", "uid", "gid"),
	)
)

func relocate(key []string, all []move, toV3 bool) []string {
	for _, m := range all {
		from, to := strings.Split(m.v3, "/"), strings.Split(m.other, "/")
		if toV3 {
			from, to = to, from
		}
		if len(key) >= len(from) && slices.Equal(key[:len(from)], from) {
			return append(to, key[len(from):]...)
		}
	}
	return slices.Clone(key)
}

// renameInRuntime renames a key in the table of a runtime.
func renameInRuntime(key []string, from, to string) []string {
	if len(key) == 6 && key[3] == "runtimes" && key[5] == from {
		key[5] = to
	}
	return key
}

// inVersion3 returns the path in version 3 of a key of any version. The names of the tables tell which.
func inVersion3(key []string) []string {
	if len(key) > 1 && key[0] == "plugins" {
		key = slices.Concat([]string{"plugins", FullPluginName(key[1])}, key[2:])
	}
	return renameInRuntime(relocate(relocate(key, version2, true), version4, true), "sandbox_mode", "sandboxer")
}

// ContainerdKeyIn returns the path that a key of any version has in one version, and whether that has such a key.
func ContainerdKeyIn(version int64, key []string) (_ []string, ok bool) {
	key = relocate(inVersion3(key), renamedPlugins, true)
	switch {
	case version > 3:
		return relocate(key, version4, false), true
	case version == 3:
		return key, true
	}
	old := renameInRuntime(relocate(key, version2, false), "sandboxer", "sandbox_mode")
	ok = slices.Equal(inVersion3(old), key) && !strings.HasPrefix(strings.Join(old, "/"), imagesTable)
	old = relocate(old, renamedPlugins, false)
	if version < 2 && len(old) > 1 && old[0] == "plugins" {
		old[1] = shortPluginName(old[1])
	}
	return old, ok
}

// ShortContainerdKey drops the plugin's long name from a key.
func ShortContainerdKey(key string) string {
	for _, plugin := range []string{imagesPlugin, runtimePlugin, criPlugin, "cri"} {
		if rest, ok := strings.CutPrefix(key, "plugins."+plugin+"."); ok {
			return strings.TrimPrefix(rest, "containerd.")
		}
	}
	return key
}

func (o *object) readRawTOML(at *field.Path, text string) {
	tree, err := ParseTOML([]byte(text))
	if err != nil {
		o.refuse(at, "%v", err)
		return
	}
	if _, err := json.Marshal(tree); err != nil {
		o.refuse(at, "nan and inf are not supported")
		return
	}
	if version, given := tree["version"]; given {
		if number, _ := version.(int64); number < 1 || number > NewestContainerdVersion {
			o.refuse(at, "version must be a number from 1 to %d", NewestContainerdVersion)
		}
		delete(tree, "version") // the node's file keeps its own
	}
	for _, key := range leaves(tableWithFloats(tree), nil) {
		key.Path = inVersion3(key.Path)
		if isFloatKey(key.Path) {
			key.Value = strings.TrimSuffix(key.Value, ".0") // 1 and 1.0 are one revision, and the node writes a float
		}
		if key.Path[0] == "plugins" && (len(key.Path) < 3 || strings.Count(key.Path[1], ".") < 3) {
			o.refuse(at, `%s is in no plugin's table; write the plugin's full name in quotes, as in [plugins."io.containerd.grpc.v1.cri"]`, keyName(key.Path))
			continue
		}
		o.set(at, v1alpha1.NodeState{Containerd: []v1alpha1.KeyState{key}})
	}
}

// ContainerdSetting names a key of containerd's.
func ContainerdSetting(key v1alpha1.KeyState) Setting {
	return Setting{containerdArea, keyName(key.Path)}
}

// ShowContainerdKey hides the credentials that config.toml can hold.
func ShowContainerdKey(k v1alpha1.KeyState) string {
	if PrivateContainerdKey(k) {
		return hidden
	}
	return k.Value
}
