package transaction_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

const (
	kubeletFile    = "/var/lib/kubelet/config.yaml"
	kubeletUnit    = "/usr/lib/systemd/system/kubelet.service"
	containerdFile = "/etc/containerd/config.toml"
	criV2          = "io.containerd.grpc.v1.cri"
	images         = "io.containerd.cri.v1.images"
	systemdRunc    = "version = 2\nimports = ['*.toml']\n[plugins.'" + criV2 + "'.containerd.runtimes.runc]\n" +
		"runtime_type = 'io.containerd.runc.v2'\noptions = {SystemdCgroup = true}\n"
)

var mirror = []v1alpha1.RegistryState{{Name: "10.10.8.7:80", HostsTOML: "[host.\"http://10.10.8.7:80\"]\n"}}

func pause(image string) v1alpha1.KeyState {
	return key(`"`+image+`"`, "plugins", images, "pinned_images", "sandbox")
}

func runtimeKey(value string, path ...string) v1alpha1.KeyState {
	return key(value, append([]string{"plugins", "io.containerd.cri.v1.runtime", "containerd"}, path...)...)
}

func (f folder) doc(format keyfile.Format, path string) keyfile.Doc {
	f.Helper()
	doc, err := format.Parse([]byte(f.read(path)))
	f.must(err)
	return doc
}

// eachSample runs a test on each real file that matches. They are not part of the repository.
func eachSample(t *testing.T, patterns []string, test func(t *testing.T, text string)) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob("../../../../shared/samples/" + pattern)
		if len(paths) == 0 {
			t.Skip("no samples beside the checkout")
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Run(strings.TrimPrefix(path, "../../../../shared/samples/"), func(t *testing.T) { test(t, string(text)) })
		}
	}
}

// changedLines counts the lines that a diff adds or removes.
func changedLines(before, after string) (n int) {
	for line := range strings.Lines(udiff.Unified("a", "b", before, after)) {
		if line[0] == '+' || line[0] == '-' {
			n++
		}
	}
	return n - 2
}

func TestAPauseImageChangesOneLineOfEachRealFile(t *testing.T) {
	eachSample(t, []string{"*/*-v?.toml"}, func(t *testing.T, text string) {
		f := newFolder(t, containerdFile, text)
		want := f.doc(keyfile.TOML, containerdFile)
		if want.Get("version") == int64(2) {
			want.Table("plugins", criV2)["sandbox_image"] = "new"
		} else {
			want.Table("plugins", images, "pinned_images")["sandbox"] = "new"
		}
		f.apply(state{Containerd: keys{pause("new")}})
		if diff := cmp.Diff(want, f.doc(keyfile.TOML, containerdFile)); diff != "" || changedLines(text, f.read(containerdFile)) != 2 {
			t.Errorf("keys (-want +got):\n%s\ntext:\n%s", diff, f.read(containerdFile))
		}

		// New keys and tables only add lines, and come out again after another writer has been there.
		f.apply(state{Registries: mirror, Containerd: keys{
			key(`"127.0.0.1:1338"`, "metrics", "address"),
			runtimeKey(`"io.containerd.runsc.v1"`, "runtimes", "gvisor", "runtime_type"),
			runtimeKey(`["a","b"]`, "runtimes", "gvisor", "options", "List"),
		}})
		if n := changedLines(text, f.read(containerdFile)); n > 13 {
			t.Errorf("%d lines changed:\n%s", n, f.read(containerdFile))
		}
		f.write(containerdFile, "# theirs\n"+f.read(containerdFile))
		f.apply(state{})
		if original := newFolder(t, containerdFile, text); !f.doc(keyfile.TOML, containerdFile).Equal(original.doc(keyfile.TOML, containerdFile)) ||
			!strings.HasPrefix(f.read(containerdFile), "# theirs\n") {
			t.Errorf("after removal:\n%s", udiff.Unified("a", "b", text, f.read(containerdFile)))
		}
	})
}

func TestAKubeletKeyChangesOnlyItsLinesOfEachRealFile(t *testing.T) {
	eachSample(t, []string{"kubeadm/*.yaml", "eks/*.json"}, func(t *testing.T, text string) {
		f := newFolder(t, kubeletFile, text)
		f.apply(state{Kubelet: keys{key("200", "maxPods")}})
		if got := f.read(kubeletFile); f.doc(keyfile.YAML, kubeletFile).Get("maxPods") != int64(200) || changedLines(text, got) > 3 {
			t.Errorf("the file is now:\n%s", got)
		}
		f.apply(state{})
		f.has(kubeletFile, text)
	})
}

func TestRealHostsFilesAreAcceptedAndRestored(t *testing.T) {
	eachSample(t, []string{"hosts/*.toml"}, func(t *testing.T, text string) {
		const path = "/etc/containerd/certs.d/10.10.8.7:80/hosts.toml"
		newFolder(t).apply(state{Files: files{file(path, text)}})
		f := newFolder(t, path, text)
		f.apply(state{Registries: mirror})
		f.has(path, mirror[0].HostsTOML)
		f.apply(state{})
		f.has(path, text)
	})
}

func TestContainerdKeysLandInTheFilesOwnVersion(t *testing.T) {
	snapshotter, metrics := key(`"zfs"`, "plugins", images, "snapshotter"), key(`":1"`, "metrics", "address")
	inTable := func(plugin string) string {
		return "plugins." + plugin + ".containerd.runtimes.runc.runtime_type plugins." + plugin + ".containerd.snapshotter"
	}
	for text, want := range map[string]string{
		"":                "metrics.address " + inTable(criV2) + " version",
		"oom_score = 1":   "metrics.address oom_score " + inTable("cri"),
		"version = 3\r\n": "metrics.address plugins." + images + ".snapshotter version",
		"version = 4":     "plugins." + images + ".snapshotter plugins.io.containerd.server.v1.metrics.address version",

		"\ufeffversion = 2\nmetrics = {address = 'x'}": "metrics.address " + inTable(criV2) + " version",
	} {
		f := newFolder(t, containerdFile, text)
		f.apply(state{Containerd: keys{metrics, snapshotter}})
		var got []string
		for _, k := range f.doc(keyfile.TOML, containerdFile).Keys() {
			got = append(got, keyfile.Name(k.Path))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gets the keys %s, want %s", text, got, want)
		}
		f.apply(state{})
		f.has(containerdFile, text)
	}
}

func TestAnEmptyFolderGetsWholeFiles(t *testing.T) {
	f := newFolder(t)
	before := f.tree()
	f.apply(state{Kubelet: keys{key("200", "maxPods")}, Containerd: keys{runtimeKey("true", "runtimes", "runc", "options", "SystemdCgroup")}})
	f.has(kubeletFile, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 200\n")
	if doc := f.doc(keyfile.TOML, containerdFile); doc.Get("version") != int64(2) ||
		doc.Text("plugins", criV2, "containerd", "runtimes", "runc", "runtime_type") != "io.containerd.runc.v2" {
		t.Errorf("config.toml:\n%s", f.read(containerdFile))
	}
	f.apply(state{})
	f.is(before)
}

func TestAFirstRuntimeKeepsRunc(t *testing.T) {
	f := newFolder(t, containerdFile, "version = 2\n")
	f.apply(state{Containerd: keys{runtimeKey(`"io.containerd.runsc.v1"`, "runtimes", "gvisor", "runtime_type")}})
	if runtimes := f.doc(keyfile.TOML, containerdFile).Table("plugins", criV2, "containerd", "runtimes"); runtimes.Get("runc", "runtime_type") == nil {
		t.Errorf("the runtimes are %v", runtimes)
	}
}

func TestARegistryRestartsContainerdOnlyToSetConfigPath(t *testing.T) {
	restart := "restart of containerd.service"
	f := newFolder(t, containerdFile, "version = 2\n")
	if result := f.apply(state{Registries: mirror}); !slices.Equal(result.LeftOut, []string{restart}) {
		t.Errorf("the first registry leaves out %q", result.LeftOut)
	}
	f.has("/etc/containerd/certs.d/10.10.8.7:80/hosts.toml", mirror[0].HostsTOML)
	if result := f.apply(state{Registries: []v1alpha1.RegistryState{{Name: "docker.io", HostsTOML: "# other"}}}); len(result.LeftOut) > 0 {
		t.Errorf("a later one leaves out %q", result.LeftOut)
	}

	f = newFolder(t, containerdFile, "version = 3\n[plugins.'"+images+"'.registry]\nconfig_path = '/hosts.d:/other'", "/hosts.d/10.10.8.7_80_/README", "", "/other/a/ca.crt", "")
	if result := f.apply(state{Registries: mirror}); len(result.Changes) != 1 || len(result.Warnings) != 1 {
		t.Errorf("with a config_path: %+v", result.Report)
	}
	f.has("/hosts.d/10.10.8.7_80_/hosts.toml", mirror[0].HostsTOML)
}

func TestAListOfRegistryFoldersIsCutToTheOneInUse(t *testing.T) {
	const text = "version = 3\n[plugins.'" + images + "'.registry]\nconfig_path = "
	f := newFolder(t, containerdFile, text+"'/hosts.d:/other'\n")
	f.apply(state{Registries: mirror})
	f.has(containerdFile, text+"\"/hosts.d\"\n")
	f.apply(state{})
	f.has(containerdFile, text+"'/hosts.d:/other'\n")
}

func TestAnotherWritersFileBecomesTheOriginal(t *testing.T) {
	f := newFolder(t, kubeletFile, "maxPods: 110\npodPidsLimit: 1\n")
	s := state{Kubelet: keys{key(`"1"`, "kubeReserved", "cpu"), key("200", "maxPods"), key("9", "podPidsLimit")}}
	f.apply(s)
	f.write(kubeletFile, "# upgraded\nkubeReserved:\n  cpu: \"1\"\nmaxPods: 200\npodPidsLimit: 5\nrotateCertificates: true\n")
	f.apply(s)
	if doc := f.doc(keyfile.YAML, kubeletFile); !doc.Has(s.Kubelet[2]) || doc.Get("rotateCertificates") != true {
		t.Errorf("repaired: %v", doc)
	}
	f.apply(state{})
	f.has(kubeletFile, "# upgraded\nmaxPods: 110\npodPidsLimit: 5\nrotateCertificates: true\n")
}

func TestOneEvictionThresholdKeepsTheOthers(t *testing.T) {
	s := state{Kubelet: keys{key(`"1Gi"`, "evictionHard", "memory.available")}}
	for text, nodefs := range map[string]string{"maxPods: 1\n": "10%", "evictionHard: {nodefs.available: 3%}\n": "3%"} {
		f := newFolder(t, kubeletFile, text)
		f.apply(s)
		if doc := f.doc(keyfile.YAML, kubeletFile); !doc.Has(s.Kubelet[0]) || doc.Text("evictionHard", "nodefs.available") != nodefs {
			t.Errorf("%q becomes %v", text, doc)
		}
		f.apply(state{})
		f.has(kubeletFile, text)
	}
}

func TestTheKubeletsOwnFilesAreFoundFromItsUnit(t *testing.T) {
	f := newFolder(t, kubeletUnit, "[Service]\nExecStart=/usr/bin/kubelet\n", "/etc/k.yaml", "maxPods: 1\n",
		kubeletUnit+".d/10-kubeadm.conf", "[Service]\nEnvironment=\"A=--config=/etc/k.yaml --v 2\"\nEnvironmentFile=-/etc/default/kubelet\n"+
			"ExecStart=\nExecStart=/usr/bin/kubelet \\\n  $A $EXTRA\n")
	s := state{Kubelet: keys{key("200", "maxPods")}}
	f.apply(s)
	f.has("/etc/k.yaml", "maxPods: 200\n")

	// The drop-in folder comes in the same revision.
	s.Files = files{file("/etc/default/kubelet", "EXTRA=\"--config-dir /etc/k.d\"\n")}
	f.apply(s)
	f.has("/etc/k.yaml", "maxPods: 1\n")
	f.has("/etc/k.d/99-zz-nodeseal.conf", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 200\n")
	f.write("/etc/k.d/zz.conf", "maxPods: 5")
	f.refuses(s, "/etc/k.d/zz.conf overrides maxPods")
}

func TestAFlagThatOverridesAKeyIsNamed(t *testing.T) {
	f := newFolder(t, kubeletUnit, "[Service]\nExecStart=/bin/kubelet --config="+kubeletFile+" --max-pods 50 --anonymous-auth --kube-api-qps=5 "+
		"--eviction-hard=memory.available<1Gi --feature-gates=A=true --cluster-dns=a,b --sync-frequency=60s --cpu-cfs-quota=false --kube-api-content-type=a\n")
	for flag, k := range map[string]v1alpha1.KeyState{
		"--kube-api-content-type": key(`"b"`, "contentType"),
		"--max-pods=50":           key("200", "maxPods"), "--anonymous-auth": key("false", "authentication", "anonymous", "enabled"),
		"--kube-api-qps": key("6", "kubeAPIQPS"), "--eviction-hard": key(`"5%"`, "evictionHard", "nodefs.available"),
		"--feature-gates": key("false", "featureGates", "A"), "--cluster-dns": key(`["a"]`, "clusterDNS"), "--cpu-cfs-quota": key("true", "cpuCFSQuota"),
	} {
		f.refuses(state{Kubelet: keys{k}}, "flag "+flag)
	}
	f.apply(state{Kubelet: keys{
		key("50", "maxPods"), key(`"1Gi"`, "evictionHard", "memory.available"), key("true", "featureGates", "B"),
		key(`["a","b"]`, "clusterDNS"), key(`"1m"`, "syncFrequency"),
	}})
}

func TestServiceRefusals(t *testing.T) {
	const cri = "version = 2\n[plugins.'" + criV2 + "'"
	agreed := []string{kubeletFile, "cgroupDriver: systemd", containerdFile, systemdRunc}
	cancelling := []string{
		containerdFile, "imports = ['*.toml']\n" + cri + ".registry]\nconfig_path = '/certs'", "/etc/containerd/a.toml", cri + ".cni]\nbin_dir = '/a'",
	}
	systemdCgroup := runtimeKey("true", "runtimes", "runc", "options", "SystemdCgroup")
	for words, c := range map[string]struct {
		host  []string
		state state
	}{
		"has registry.mirrors":        {[]string{containerdFile, cri + ".registry.mirrors.'docker.io']\nendpoint = []"}, state{Registries: mirror}},
		"config.toml: line 2 is not":  {[]string{containerdFile, "version = 2\npassword = secret"}, state{Containerd: keys{pause("a")}}},
		"has version 5":               {[]string{containerdFile, "version = 5"}, state{Containerd: keys{pause("a")}}},
		"runtime kata needs a type":   {nil, state{Containerd: keys{runtimeKey("1", "runtimes", "kata", "options", "A")}}},
		"runtime kata is not defined": {nil, state{Containerd: keys{runtimeKey(`"kata"`, "default_runtime_name")}}},
		"cgroupDriver cgroupfs":       {[]string{kubeletFile, "cgroupDriver: cgroupfs"}, state{Containerd: keys{systemdCgroup}}},
		"default runtime x would": {agreed, state{Containerd: keys{
			runtimeKey(`"x"`, "default_runtime_name"), runtimeKey(`"io.containerd.runc.v2"`, "runtimes", "x", "runtime_type"),
			runtimeKey("false", "runtimes", "x", "options", "SystemdCgroup"),
		}}},
		"runc would have the cgroup driver cgroupfs":                     {agreed, state{Files: files{file(containerdFile, "version = 2\n")}}},
		"SystemdCgroup in /etc/containerd/a.toml":                        {agreed, state{Files: files{file("/etc/containerd/a.toml", cri+".cni]\nbin_dir = '/a'")}}},
		"the kubelet's cgroupDriver cgroupfs":                            {agreed, state{Files: files{file(kubeletFile, "cgroupDriver: cgroupfs")}}},
		"a.toml, which containerd imports, cancels sandbox_image":        {cancelling, state{Containerd: keys{pause("a")}}},
		"a.toml, which containerd imports, cancels registry.config_path": {cancelling, state{Registries: mirror}},
		"not supported on k3s":                                           {[]string{"/var/lib/rancher/k3s/agent/etc/containerd/config.toml", ""}, state{Registries: mirror}},
		"not supported on rke2":                                          {[]string{"/usr/local/bin/rke2", ""}, state{Kubelet: keys{key("1", "maxPods")}}},
		"neither --config":                                               {[]string{kubeletUnit, "[Service]\nExecStart=/bin/kubelet --v=2\n"}, state{Kubelet: keys{key("1", "maxPods")}}},
		"hosts.toml: line 1":                                             {nil, state{Files: files{file("/etc/containerd/certs.d/a/hosts.toml", "[host")}}},
		"containerd could not read":                                      {nil, state{Files: files{file(containerdFile, "[a")}}},
		"kubelet could not read":                                         {nil, state{Files: files{file(kubeletFile, "a: [")}}},
		"conf.d/a.toml, which containerd imports, overrides sandbox_image": {
			[]string{containerdFile, "version = 2\nimports = ['conf.d/*.toml']", "/etc/containerd/conf.d/a.toml", cri + "]\nsandbox_image = 'x'"},
			state{Containerd: keys{pause("a")}},
		},
	} {
		newFolder(t, c.host...).refuses(c.state, words)
	}
}

func TestWholeFilesRestartTheirServiceAndKeysGoOnTop(t *testing.T) {
	f := newFolder(t, kubeletFile, "maxPods: 1\n", containerdFile, "version = 2\n")
	result := f.apply(state{
		Files:   files{file(containerdFile, "version = 3\n"), file(kubeletFile, "podPidsLimit: 5\n")},
		Kubelet: keys{key(`"yes"`, "clusterDomain")},
	})
	f.has(kubeletFile, "podPidsLimit: 5\nclusterDomain: \"yes\"\n")
	if want := []string{"restart of containerd.service", "restart of kubelet.service"}; !slices.Equal(result.LeftOut, want) {
		t.Errorf("left out %q, want %q", result.LeftOut, want)
	}
}

func TestOnlyANewCgroupMismatchIsRefused(t *testing.T) {
	f := newFolder(t, kubeletFile, "cgroupDriver: systemd", containerdFile, systemdRunc)
	byDefault := runtimeKey(`"x"`, "default_runtime_name")
	f.apply(state{Containerd: keys{byDefault, runtimeKey(`"io.containerd.runsc.v1"`, "runtimes", "x", "runtime_type")}})
	f.apply(state{Containerd: keys{
		byDefault, runtimeKey(`"io.containerd.runc.v2"`, "runtimes", "x", "runtime_type"), runtimeKey("true", "runtimes", "x", "options", "SystemdCgroup"),
	}})
	for _, host := range [][]string{
		{kubeletFile, "cgroupDriver: systemd", containerdFile, "version = 2"}, {kubeletFile, "cgroupDriver: systemd"},
		{kubeletFile, "maxPods: 1", containerdFile, systemdRunc}, {containerdFile, systemdRunc},
	} {
		newFolder(t, host...).apply(state{Files: files{file(containerdFile, "version = 2\noom_score = 1\n")}})
	}
}

func TestAnImportThatCancelsNothingIsAccepted(t *testing.T) {
	for version, imported := range map[string]string{
		"2": "[plugins.'io.containerd.gc.v1.scheduler']\npause_threshold = 0.1", "3": "[plugins.'" + images + "']\nsnapshotter = 'zfs'",
	} {
		newFolder(t, containerdFile, "imports = ['a.toml']\nversion = "+version, "/etc/containerd/a.toml", imported).apply(state{Containerd: keys{pause("a")}})
	}
}

func TestTheVersionOutlastsAnotherWriter(t *testing.T) {
	for _, host := range [][]string{nil, {containerdFile, ""}} {
		f, s := newFolder(t, host...), state{Containerd: keys{pause("a")}}
		f.apply(s)
		f.write(containerdFile, f.read(containerdFile)+"[plugins.'"+criV2+"'.cni]\nbin_dir = '/a'\n")
		theirs := f.read(containerdFile)
		f.apply(s)
		f.has(containerdFile, theirs)
		f.apply(state{})
		if doc := f.doc(keyfile.TOML, containerdFile); doc.Get("version") != int64(2) || len(doc.Keys()) != 2 {
			t.Errorf("after removal:\n%s", f.read(containerdFile))
		}
	}
}
