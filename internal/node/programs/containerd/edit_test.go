package containerd_test

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestKeysLandWhereContainerdReadsThem(t *testing.T) {
	const (
		ratio      = "plugins.'io.containerd.internal.v1.tracing'.sampling_ratio = "
		gvisorType = "containerd.runtimes.gvisor.runtime_type = 'io.containerd.runsc.v1'\n"
		gpuType    = "containerd.runtimes.gpu.runtime_type = 'io.containerd.runc.v2'\n"
		gpu        = "runtimes: {gpu: {type: io.containerd.runc.v2}}"
		fullNames  = "disabled_plugins = ['io.containerd.snapshotter.v1.zfs', 'io.containerd.service.v1.diff-service']\n"
		shortNames = "disabled_plugins = ['zfs', 'diff-service']\n"
	)
	oldRunc, newRunc := runcLike(cri, "runc", true), runcLike(runtime, "runc", true)
	crun := runtime + "containerd.default_runtime_name = 'crun'\n" + runcLike(runtime, "crun", true)
	for name, c := range map[string]struct{ host, spec, want string }{
		"a whole float":               {v2, raw(ratio + "1.0"), v2 + ratio + "1.0"},
		"a float over a whole number": {v2 + ratio + "1", raw(ratio + "1.0"), v2 + ratio + "1.0"},
		"a whole number over a float": {v2 + ratio + "0.5", raw(ratio + "1"), v2 + ratio + "1.0"},
		"a whole number for a float":  {v2, raw(ratio + "1"), v2 + ratio + "1.0"},
		"floats in a list":            {v2, raw("a = [1.0, {b = 2.0, c = 3}]"), v2 + "a = [1.0, {b = 2.0, c = 3}]"},

		"a table of version 1": {v2, raw("plugins.opt.path = '/a'"), v2 + "plugins.'io.containerd.internal.v1.opt'.path = '/a'"},
		"a plugin that version 3 renames": {
			v3, raw("plugins.cgroups.no_prometheus = true"), v3 + "plugins.'io.containerd.monitor.task.v1.cgroups'.no_prometheus = true",
		},
		"any plugin for version 1": {"oom_score = 1", raw("plugins.'io.containerd.transfer.v1.local'.a = 1"), "oom_score = 1\nplugins.local.a = 1"},
		"short names in a list":    {v2, raw(shortNames), v2 + fullNames},
		"full names for version 1": {"oom_score = 1", raw(fullNames), "oom_score = 1\n" + shortNames},
		"CRI switched on beside it": {
			"disabled_plugins = ['cri']", "main: {sandboxImage: pause, rawTOML: 'disabled_plugins = []'}", "disabled_plugins = []\nplugins.cri.sandbox_image = 'pause'",
		},

		"bin_dirs over bin_dir":     {v3 + runtime + "cni.bin_dir = '/a'", raw(runtime + "cni.bin_dirs = ['/b']"), v3 + runtime + "cni.bin_dirs = ['/b']"},
		"bin_dir over bin_dirs":     {v3 + runtime + "cni.bin_dirs = ['/a']", raw(cri + "cni.bin_dir = '/b'"), v3 + runtime + "cni.bin_dir = '/b'"},
		"mirrors for a config_path": {v2 + cri + "registry.config_path = '/a'", raw(cri + "registry = {config_path = '', mirrors.a.endpoint = ['b']}"), v2 + cri + "registry = {config_path = '', mirrors.a.endpoint = ['b']}"},

		"a second runtime like runc":   {v2 + oldRunc, "main: {" + gpu + "}", v2 + oldRunc + runcLike(cri, "gpu", true)},
		"one beside another default":   {v3 + crun, "main: {" + gpu + "}", v3 + crun + runcLike(runtime, "gpu", true)},
		"one that becomes the default": {v2 + oldRunc, "main: {defaultRuntime: gpu, " + gpu + "}", v2 + oldRunc + runcLike(cri, "gpu", true) + cri + "containerd.default_runtime_name = 'gpu'"},
		"one under cgroupfs":           {v2 + runcLike(cri, "runc", false), "main: {" + gpu + "}", v2 + runcLike(cri, "runc", false) + cri + gpuType},

		"new runtimes in version 2":   {v2 + newRunc, gvisor, v2 + newRunc + runtime + gvisorType},
		"runtimes in both tables":     {v2 + oldRunc + newRunc, gvisor, v2 + oldRunc + newRunc + cri + gvisorType + runtime + gvisorType},
		"a new registry in version 2": {v2 + images + "registry.headers.a = ['b']", mirror, v2 + images + "registry = {headers.a = ['b'], config_path = '/etc/containerd/certs.d'}"},
		"a snapshotter beside those":  {v2 + newRunc, "main: {snapshotter: zfs}", v2 + newRunc + images + "snapshotter = 'zfs'"},
		"a key of version 3 there":    {v2 + newRunc, raw(images + "use_local_image_pull = true"), v2 + newRunc + images + "use_local_image_pull = true"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, c.host)
			f.apply(c.spec)
			says(f.Host, configFile, c.want)

			f.Write(configFile, "# another writer\n"+f.Read(configFile))
			f.apply("")
			if name != "a float over a whole number" { // the number is the same, and stays
				says(f.Host, configFile, c.host)
			}
		})
	}
}

func TestWhatContainerdWouldNotTakeIsRefused(t *testing.T) {
	const oldMirror = cri + "registry.mirrors.'docker.io'.endpoint = ['https://a.example']"
	for words, c := range map[string]struct{ host, dropIn, spec string }{
		"disabled_plugins in " + configFile:    {"disabled_plugins = ['cri']", "", pause},
		"disabled_plugins in " + dropIn:        {v3 + imports, v3 + "disabled_plugins = ['io.containerd.cri.v1.images']", mirror},
		"needs the full name of the plugin x":  {v2, "", raw("required_plugins = ['x']")},
		"registry.mirrors beside":              {v2 + cri + "registry.config_path = '/a'", "", raw(oldMirror)},
		"registry.configs.*.tls beside":        {v2 + cri + "registry.config_path = '/a'", "", raw(cri + "registry.configs.a.tls.ca_file = '/b'")},
		"cni.bin_dir beside cni.bin_dirs":      {v3, "", raw(runtime + "cni = {bin_dir = '/a', bin_dirs = ['/b']}")},
		"has no key for cni.bin_dirs":          {v2, "", raw(runtime + "cni.bin_dirs = ['/b']")},
		"whole number with no quotes":          {"version = '2'", "", pause},
		"overrides cni.bin_dir:":               {v3 + imports, v2 + cri + "cni.bin_dir = '/a'", raw(runtime + "cni.bin_dirs = ['/b']")},
		"overrides pinned_images.sandbox":      {v3 + imports, v2 + cri + "sandbox_image = 'old'", pause},
		"overrides registry.config_path":       {v3 + imports, v2 + cri + "registry.headers.a = ['b']", mirror},
		"overrides sandbox_image: it has vers": {v2 + imports, v3 + "oom_score = 1", pause},
		"reads all files by its version, 2":    {imports, v2 + "oom_score = 1", pause},
		"would lose runtimes.gpu.options":      {v3 + imports, v2 + runcLike(cri, "gpu", true), gvisor},
		"runtime gpu would have the cgroup driver cgroupfs": {
			v2 + runcLike(cri, "runc", true), "", raw(runcLike(cri, "gpu", false)),
		},
	} {
		f := newFolder(t, c.host, dropIn, c.dropIn, kubeletFile, "cgroupDriver: systemd")
		refused(t, f.try(stateOf(t, c.spec)), words)
		if got := f.Read(configFile); got != c.host {
			t.Errorf("%s: the file is now\n%s", words, got)
		}
	}
}

func TestAWholeFileWithKeysThatExcludeEachOtherIsRefused(t *testing.T) {
	text := v2 + cri + "registry = {config_path = '/a', mirrors.a.endpoint = ['b']}"
	file := v1alpha1.FileState{Path: configFile, Kind: v1alpha1.FileContent, Content: []byte(text)}
	refused(t, newFolder(t, v2).try(v1alpha1.NodeState{Files: []v1alpha1.FileState{file}}), "registry.mirrors beside")
}

func TestAnImportOfAnotherVersionThatIsNotInTheWayIsAccepted(t *testing.T) {
	f := newFolder(t, v3+imports, dropIn, v2+runcLike(cri, "gpu", true))
	f.apply(pause)
	says(f.Host, configFile, v3+imports+images+"pinned_images.sandbox = 'pause'")
}

func TestARuntimeMayGoBackToTheDriverThatItHad(t *testing.T) {
	host := v2 + runcLike(cri, "runc", true) + runcLike(cri, "gpu", false)
	h := newHost(t, "v1.7.24", host, kubeletFile, "cgroupDriver: systemd")
	h.Apply(stateOf(t, raw(runcLike(cri, "gpu", true))))
	h.Apply(stateOf(t, raw("oom_score = 1")))
	says(h, configFile, "oom_score = 1\n"+host)
}

func TestKeysComeOutOfAFileThatHasBeenMigrated(t *testing.T) {
	const gvisorTable = runtime + "containerd.runtimes.gvisor = {runtime_type = 'io.containerd.runsc.v1', sandboxer = 'podsandbox'}\n"
	for name, c := range map[string]struct{ host, spec, migrated, want string }{
		"a value that was there": {
			v2 + cri + "sandbox_image = 'own'", pause, v3 + images + "pinned_images.sandbox = 'pause'", v3 + images + "pinned_images.sandbox = 'own'",
		},
		"from version 1":      {"oom_score = 1", pause, v2 + cri + "sandbox_image = 'pause'", v2},
		"to version 4":        {v3, "main: {metricsAddress: ':1'}", "version = 4\nplugins.'io.containerd.server.v1.metrics'.address = ':1'", "version = 4"},
		"a value changed too": {v2, pause, v3 + images + "pinned_images.sandbox = 'theirs'", v3 + images + "pinned_images.sandbox = 'theirs'"},
		"bin_dir as a list": {
			v2 + cri + "cni.bin_dir = '/own'", raw(cri + "cni.bin_dir = '/a'"), v3 + runtime + "cni.bin_dirs = ['/a']", v3 + runtime + "cni.bin_dirs = ['/own']",
		},
		"a runtime with its defaults": {
			v2 + runcLike(cri, "runc", true), gvisor, v3 + runcLike(runtime, "runc", true) + gvisorTable, v3 + runcLike(runtime, "runc", true),
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, repairFirst := range []bool{false, true} {
				f := newFolder(t, c.host)
				f.apply(c.spec)
				f.Write(configFile, c.migrated)
				if repairFirst {
					f.apply(c.spec)
				}
				if result := f.try(v1alpha1.NodeState{}); result.Outcome != transaction.Committed {
					t.Fatal(result.Message)
				}
				says(f.Host, configFile, c.want)
			}
		})
	}
}
