package importer_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/importer"
)

func TestARelativeCAStaysBesideItsHostsFile(t *testing.T) {
	config := importer.Input{Name: "config.toml", Data: []byte("version = 2\nplugins.'io.containerd.grpc.v1.cri'.registry.config_path = '/a:/srv/hosts'")}
	for file, want := range map[string]string{
		"/copy/etc/containerd/hosts.d/r.io/hosts.toml": "/etc/containerd/hosts.d/r.io/ca.crt",
		"/etc/docker/certs.d/r.io_5000_/hosts.toml":    "/etc/docker/certs.d/r.io_5000_/ca.crt",
		"/etc/copy/srv/hosts/r.io/hosts.toml":          "/srv/hosts/r.io/ca.crt",
		"/copy/hosts/r.io/hosts.toml":                  "/srv/hosts/r.io/ca.crt",
		"/copy/r.io/hosts.toml":                        "/etc/containerd/certs.d/r.io/ca.crt",
	} {
		hosts := importer.Input{Name: file, Data: []byte("[host.'https://a.io']\nca = 'ca.crt'")}
		overlay, err := importer.Convert(t.Context(), []importer.Input{hosts, config}, importer.Options{})
		must(t, err)
		if text := overlay.Files[0].Text; !strings.Contains(text, "caFile: "+want+"\n") {
			t.Errorf("%s should name %s:\n%s", file, want, text)
		}
	}
}
