package desired

import (
	"slices"
	"strings"
	"testing"
)

func TestHoldsCredential(t *testing.T) {
	for content, want := range map[string]bool{
		"-----BEGIN PRIVATE KEY-----\nMIIE\n":                                                     true,
		"\ufeff-----BEGIN RSA PRIVATE KEY-----\r\nProc-Type: 4,ENCRYPTED\r\n":                     true,
		"-----BEGIN CERTIFICATE-----\nMIIB\n-----BEGIN EC PRIVATE KEY-----\nMHcC\n":               true,
		"-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl\n":                                             true,
		"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nlFgE\n":                                         true,
		`{"private_key": "-----BEGIN PRIVATE KEY-----\nMIIE"}`:                                    true,
		"user:\n  client-key-data: LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVk=\n":                        true,
		"[plugins.cri.registry.configs.\"r.example\".auth]\n  username = 'u'\n  password = 'p'\n": true,
		`plugins.cri.registry.configs.r.auth = {password = "p"}`:                                  true,
		"[host.\"https://r.example\".header]\n  Authorization = [\"Basic dTpw\"]\n":               true,
		"kind: EncryptionConfiguration\nkeys: [{name: k, secret: c2VjcmV0}]\n":                    true,
		`{"auths": {"r.example": {"auth": "dTpw"}}}`:                                              true,
		`{"r.example": {"email": "a@b", "auth": "cHVsbGVyOnA="}}`:                                 true,
		"configs:\r\n  r.example:\r\n    auth:\r\n      username: u\r\n      password: p\r\n":     true,
		"configs: {r.example: {auth: {token: t}}}":                                                true,

		"configs:\n  r.example:\n    auth:\n      # password: p\n      token: ''\n": false,
		`{"app.example": {"auth": "none"}}`:                                         false,
		"-----BEGIN CERTIFICATE-----\nMIIB\n":                                       false,
		"-----BEGIN PUBLIC KEY-----\nMIIB\n":                                        false,
		"grep -l -- '-----BEGIN PRIVATE KEY-----' /etc/ssl/*\n":                     false,
		"[plugins.cri.registry]\n  # password = \"p\"\n  password = \"\"\n":         false,
		`{"auths": {"r.example": {}}, "credsStore": "pass"}`:                        false,
		"PasswordAuthentication no\npassword requisite pam_pwquality.so\n\n":        false,
	} {
		if got := HoldsCredential([]byte(content)); got != want {
			t.Errorf("HoldsCredential(%q) = %v, want %v", content, got, want)
		}
	}
}

// withCredentials are objects whose every credential starts with "Hush".
var withCredentials = []string{
	`nci key {files: [{path: /etc/tls.key, mode: "0644", content: "-----BEGIN PRIVATE KEY-----\nHushKeyHushKeyHushKey\n-----END PRIVATE KEY-----\n"}]}`,
	`nci docker {files: [{path: /var/lib/kubelet/config.json, content: '{"auths": {"r": {"auth": "HushDocker"}}}'}]}`,
	`nci proxy {systemdunits: [{name: a, dropins: [{name: proxy, content: "Environment=HTTP_PROXY=http://u:HushProxy@proxy\n"}]}]}`,
	`cct inline {registry: {configs: {r.example: {auth: {username: puller, password: HushInline}}}}}`,
	`cct raw {main: {rawTOML: "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"q.example\".auth]\nusername = 'puller'\npassword = 'HushRaw'\n"}}`,
	`cct lazy {main: {rawTOML: "[plugins.\"io.containerd.snapshotter.v1.stargz\".resolver.host.r]\nmirrors = [{host = 'm', header = {Authorization = 'Basic HushLazy'}}]\n"}}`,
	`nci k3s {files: [{path: /etc/rancher/k3s/registries.yaml, content: "configs:\n  r:\n    auth:\n      username: u\n      password: HushK3s\n"}]}`,
}

func TestNoCredentialIsShown(t *testing.T) {
	state := desired(t, withCredentials...).State
	for setting, value := range Values(state) {
		if strings.Contains(value, "Hush") || strings.Contains(value, "Basic") {
			t.Errorf("%s is shown as %q", setting, value)
		}
	}
	// The text that takes a key's place may be a part of it.
	next := desired(t, `nci key {files: [{path: /etc/tls.key, content: "HushKeyHushKeyHushKey\n"}]}`).State
	for _, c := range Forecast(desired(t, withCredentials[0]).State, next) {
		if shown := *c.Before + *c.After; strings.Contains(shown, "Hush") {
			t.Errorf("the change of %s is shown as %q", c.Setting, shown)
		}
	}
}

func TestCredentialsFindsEachThatAStateHolds(t *testing.T) {
	got := Credentials(desired(t, withCredentials...).State)
	for _, want := range []string{"HushKeyHushKeyHushKey", "HushDocker", "HushProxy", "HushInline", "cHVsbGVyOkh1c2hJbmxpbmU=", "HushRaw", "HushLazy", "HushK3s"} {
		if !slices.Contains(got, want) {
			t.Errorf("%q is not among %q", want, got)
		}
	}
	if slices.Contains(got, "puller") {
		t.Errorf("a user's name is among %q", got)
	}
}

func TestAScriptThatOnlyFetchesAPasswordHoldsNoCredential(t *testing.T) {
	for content, want := range map[string]bool{
		"#!/bin/sh\nregistry=r.example\npassword=\"$(cat /etc/password)\"\n": false,
		"#!/bin/sh\nlogin --registry r.example --password=\"$PASSWORD\"\n":   false,
		"#!/bin/sh\nregistry=r.example\npassword=\"hunter22\"\n":             true,
		"[registry.configs.r.auth]\npassword=\"$ecret\"\n":                   true,
	} {
		if got := HoldsCredential([]byte(content)); got != want {
			t.Errorf("%q: got %t, want %t", content, got, want)
		}
	}
}
