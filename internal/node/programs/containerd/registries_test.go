package containerd_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	folderList = "registry.config_path = '/certs:/docker'\n"
	oneFolder  = "registry.config_path = '/certs'\n"
	ownHosts   = "/certs/r.example/hosts.toml"
)

func TestARegistryKeepsTheCertificatesInItsFolder(t *testing.T) {
	// both gives the keys to the server and to the registry's own endpoint, and not to its mirror.
	both := func(keys string) string {
		return keys + "\n[host.'https://near.example']\n[host.'https://r.example']\n" + keys
	}
	for name, c := range map[string]struct {
		files      []string
		spec, want string
	}{
		"authorities": {[]string{"/certs/r.example/a.crt", "/certs/r.example/b.crt"}, mirror, both("ca = ['/certs/r.example/a.crt', '/certs/r.example/b.crt']")},
		"clients": {
			[]string{"/certs/r.example/a.cert", "/certs/r.example/a.key", "/certs/r.example/b.cert"}, mirror,
			both("client = [['/certs/r.example/a.cert', '/certs/r.example/a.key'], ['/certs/r.example/b.cert', '/certs/r.example/b.cert']]"),
		},
		"those for any registry":    {[]string{"/certs/_default/a.crt"}, mirror, both("ca = ['/certs/_default/a.crt']")},
		"those in a later folder":   {[]string{"/docker/r.example/a.crt"}, mirror, both("ca = ['/docker/r.example/a.crt']")},
		"none that were not in use": {[]string{"/certs/r.example/a.crt", ownHosts}, mirror, ""},
		"a CA from Git wins": {
			[]string{"/certs/r.example/a.crt"}, "registry: {configs: {r.example: {tls: {caFile: /b.crt}}}}",
			"host.'https://r.example'.ca = '/b.crt'",
		},
		"none where Git verifies nothing": {
			[]string{"/certs/r.example/a.crt"}, "registry: {configs: {r.example: {tls: {insecureSkipVerify: true}}}}",
			"host.'https://r.example'.skip_verify = true",
		},
		"no client without a key": {[]string{"/certs/r.example/ca.cert"}, mirror, ""},
		"none for plain HTTP":     {[]string{"/certs/r.example/a.crt"}, "registry: {configs: {r.example: {plainHTTP: true}}}", "server = 'http://r.example'"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, v2+cri+folderList)
			for _, file := range c.files {
				f.Write(file, "# the host's own")
				if strings.HasSuffix(file, "/b.cert") {
					f.Write(file, "# a certificate with its PRIVATE KEY")
				}
			}
			f.apply(c.spec)
			says(f.Host, ownHosts, c.want)
			if text := f.Read(ownHosts); !strings.HasPrefix(text, "# Managed by Nodeseal") {
				t.Errorf("the file is:\n%s", text)
			}
		})
	}
}

func TestACAThatGitBringsForAMirrorIsTheMirrorsAlone(t *testing.T) {
	const ca = "/certs/r.example/near.crt"
	f := newFolder(t, v2+cri+oneFolder)
	state := stateOf(t, "registry: {configs: {r.example: {mirrors: [{host: near.example, tls: {caFile: "+ca+"}}]}}}")
	state.Files = []v1alpha1.FileState{{Path: ca, Kind: v1alpha1.FileContent}}
	f.try(state)
	says(f.Host, ownHosts, "host.'https://near.example'.ca = '"+ca+"'")
}

func TestAListOfFoldersIsCutOnlyForTheTransferService(t *testing.T) {
	const localPulls = images + "discard_unpacked_layers = true\n"
	for name, c := range map[string]struct{ release, host, want string }{
		"version 2 on 2.1": {"v2.1.9", v2 + cri + folderList, v2 + cri + oneFolder},
		"version 2 on 1.7": {"1.7.24~ds1", v2 + cri + folderList, v2 + cri + folderList},
		"local pulls":      {"v2.1.9", v3 + localPulls + images + folderList, v3 + localPulls + images + folderList},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, c.release, c.host)
			if result := h.Apply(stateOf(t, mirror)); len(result.Warnings) > 0 {
				t.Errorf("it warns: %q", result.Warnings)
			}
			says(h, configFile, c.want)
		})
	}
}
