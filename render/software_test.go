package render_test

import (
	"crypto/x509"
	"fmt"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func someCertificate() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return desired.EncodeCertificates([]*x509.Certificate{server.Certificate()})
}

func TestSoftwareThatCannotWorkOrWouldAddAnArgumentIsRefused(t *testing.T) {
	pem := func(text string) string { return fmt.Sprintf("certificates: [{name: a, pem: %q}]", text) }
	ca := someCertificate()
	for spec, want := range map[string]string{
		`packages: [{name: "--purge"}]`:                        "packages[0].name",
		`packages: [{name: "a b"}]`:                            "packages[0].name",
		`packages: [{name: "kubelet-"}]`:                       "packages[0].name",
		`packages: [{name: a, version: "1\n"}]`:                "packages[0].version",
		`packages: [{name: a, state: absent, setlock: true}]`:  "cannot be locked",
		`packages: [{name: a, onchange: {restart: [etcd]}}]`:   "no component",
		`repositories: [{name: a, url: "http://a/\nTrusted"}]`: "repositories[0].url",
		`repositories: [{name: a, url: "https://me:pw@a/"}]`:   "repositories[0].url",

		`repositories: [{name: a, url: "http://a", suites: [stable]}]`:      "needs components",
		`repositories: [{name: a, url: "http://a", components: [main]}]`:    "has no components",
		`repositories: [{name: a, url: "http://a", key: "http://a/k.asc"}]`: "must be the key itself",

		`users: [{username: "-o"}]`:                                              "users[0].username",
		`users: [{username: a, shell: "/bin/sh:0"}]`:                             "users[0].shell",
		`users: [{username: root, exist: false}]`:                                "root cannot be deleted",
		`users: [{username: a, sshkeys: ["ssh-rsa AAAA"]}]`:                      "is no public key",
		`users: [{username: a, sshkeys: ["` + sshKey + `\n` + sshKey + `"]}]`:    "must be one line",
		`certificates: [{name: a}]`:                                              "give pem or url",
		`certificates: [{name: a, url: repo.example.com}]`:                       "certificates[0].url",
		pem(ca + "-----BEGIN EC PRIVATE KEY-----\n-----END EC PRIVATE KEY-----"): "holds a private key",
		pem(strings.ReplaceAll(ca, "\n", " ")):                                   "damaged PEM block",
	} {
		refused(t, only(item(spec)).fs(), ".", render.Options{}, want)
	}
}

func TestACertificateReadsTheSameHoweverItWasSaved(t *testing.T) {
	ca := someCertificate()
	clean, _ := desired.ParseCertificates([]byte(ca))
	for _, text := range []string{"\ufeff" + strings.ReplaceAll(ca, "\n", "\r\n"), "subject=CN = ca\n" + strings.TrimSpace(ca)} {
		if got, err := desired.ParseCertificates([]byte(text)); err != nil || len(got) != 1 || !reflect.DeepEqual(got, clean) {
			t.Errorf("%q: %v", text, err)
		}
	}
	build(t, only(item(fmt.Sprintf("certificates: [{name: a, pem: %q}]", ca), `users: [{username: a, sshkeys: ["`+sshKey+` a\n"]}]`)).fs(), ".")
}

func TestARepositoryMayUseThePackageManagersVariables(t *testing.T) {
	for _, repository := range []string{
		`{name: a, url: "https://a/deb/$(ARCH)"}`, `{name: a, url: "https://a/deb", suites: ["$(ARCH)/"]}`,
		`{name: a, url: "https://a/el$releasever/$basearch"}`, `{name: a, url: "https://a/${basearch}_debug"}`,
	} {
		build(t, only(item("repositories: ["+repository+"]")).fs(), ".")
	}
	refused(t, only(item(`repositories: [{name: a, url: "https://a/$(id)"}]`)).fs(), ".", render.Options{}, "must be an http, https or file URL")
}
