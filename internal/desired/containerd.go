package desired

import (
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Paths of keys in a config.toml of version 3. They must not be changed.
var (
	SandboxImageKey   = []string{"plugins", imagesPlugin, "pinned_images", "sandbox"}
	RegistryKey       = []string{"plugins", imagesPlugin, "registry"}
	ConfigPathKey     = []string{"plugins", imagesPlugin, "registry", "config_path"}
	CRIImagesKey      = []string{"plugins", imagesPlugin}
	CRIRuntimeKey     = []string{"plugins", runtimePlugin}
	BinDirKey         = []string{"plugins", runtimePlugin, "cni", "bin_dir"}
	BinDirsKey        = []string{"plugins", runtimePlugin, "cni", "bin_dirs"}
	DefaultRuntimeKey = []string{"plugins", runtimePlugin, "containerd", "default_runtime_name"}
	RuntimesKey       = []string{"plugins", runtimePlugin, "containerd", "runtimes"}

	snapshotterKey = []string{"plugins", imagesPlugin, "snapshotter"}
)

// runtimeKey returns the path of a key in the table of one runtime.
func runtimeKey(names ...string) []string { return slices.Concat(RuntimesKey, names) }

// choosesCgroupDriver reports whether a key may give the default runtime another cgroup driver, which the kubelet must follow.
func choosesCgroupDriver(key []string) bool {
	name := key[len(key)-1]
	return name == "SystemdCgroup" || name == "default_runtime_name"
}

// IsContainerdPackage reports whether a package holds containerd, under the name that Debian and Red
// Hat, Docker or Microsoft give it. Pods may not outlast its change, since their shims are from the old version.
func IsContainerdPackage(name string) bool {
	name, _, _ = strings.Cut(name, ":") // apt's architecture
	return slices.Contains([]string{"containerd", "containerd2", "containerd.io", "moby-containerd"}, name)
}

func (o *object) setContainerd(at *field.Path, key []string, value any) {
	if value != "" {
		o.set(at, v1alpha1.NodeState{Containerd: []v1alpha1.KeyState{{Path: key, Value: string(encode(value))}}})
	}
}

func cleanPath(p v1alpha1.HostPath) string {
	if p == "" {
		return ""
	}
	return path.Clean(string(p))
}

func (o *object) readContainerd(spec v1alpha1.ContainerdConfigSpec) {
	if spec.Script != nil {
		o.readScript(*spec.Script)
	}
	if spec.Service != nil {
		o.readContainerdService(*spec.Service)
	}
	if spec.Main != nil {
		o.readContainerdMain(*spec.Main)
	}
	if spec.Registry == nil {
		return
	}
	at := specPath.Child("registry")
	o.setContainerd(at.Child("configPath"), ConfigPathKey, cleanPath(spec.Registry.ConfigPath))
	for _, name := range slices.Sorted(maps.Keys(spec.Registry.Configs)) {
		config, at := spec.Registry.Configs[name], at.Child("configs").Key(name)
		var endpoints []endpoint
		for i, mirror := range config.Mirrors {
			if mirror.Host == "" {
				o.errs = append(o.errs, field.Required(at.Child("mirrors").Index(i).Child("host"), "a mirror needs a host"))
			}
			endpoints = append(endpoints, o.readEndpoint(at.Child("mirrors").Index(i), name, mirror))
		}
		if config.Host == "" && name == anyRegistry {
			o.errs = append(o.errs, field.Required(at.Child("host"), anyRegistry+" has no host of its own"))
		}
		o.setRegistry(at, name, append(endpoints, o.readEndpoint(at, name, config.RegistryEndpoint)))
	}
}

func (o *object) readContainerdMain(main v1alpha1.ContainerdMain) {
	at := specPath.Child("main")
	o.setContainerd(at.Child("root"), []string{"root"}, cleanPath(main.Root))
	o.setContainerd(at.Child("state"), []string{"state"}, cleanPath(main.State))
	o.setContainerd(at.Child("metricsAddress"), []string{"metrics", "address"}, main.MetricsAddress)
	o.setContainerd(at.Child("sandboxImage"), SandboxImageKey, string(main.SandboxImage))
	o.setContainerd(at.Child("configPath"), ConfigPathKey, cleanPath(main.ConfigPath))
	o.setContainerd(at.Child("snapshotter"), snapshotterKey, string(main.Snapshotter))
	o.setContainerd(at.Child("defaultRuntime"), DefaultRuntimeKey, string(main.DefaultRuntime))
	for _, name := range slices.Sorted(maps.Keys(main.Runtimes)) {
		runtime, at := main.Runtimes[name], at.Child("runtimes").Key(name)
		o.setContainerd(at.Child("type"), runtimeKey(name, "runtime_type"), string(runtime.Type))
		options := o.readKeys(at.Child("options"), runtime.Options, runtimeKey(name, "options")...)
		o.set(at.Child("options"), v1alpha1.NodeState{Containerd: options})
	}
	o.readRawTOML(at.Child("rawTOML"), main.RawTOML)
}

func (o *object) readRuntime(cfg v1alpha1.RuntimeCfg) {
	at := specPath.Child("runtimecfg")
	o.setContainerd(at.Child("pauseimage"), SandboxImageKey, string(cfg.PauseImage))
	if cfg.CgroupDriver != "" {
		o.setContainerd(at.Child("cgroupdriver"), runtimeKey("runc", "options", "SystemdCgroup"), cfg.CgroupDriver == "systemd")
	}
	endpoints := map[string][]endpoint{}
	for _, r := range cfg.Registries {
		e := endpoint{url: r.Host, Capabilities: r.Capabilities}
		if r.License != "" {
			e.Header = map[string][]v1alpha1.HeaderValue{authorization: {r.License}}
		}
		endpoints[r.Name] = append(endpoints[r.Name], e)
	}
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		o.setRegistry(at.Child("registries"), name, endpoints[name])
	}
}
