package importer_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/importer"
)

func TestOnlyItsOwnerCanReadAnImportedCredential(t *testing.T) {
	config := "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"r.example\".auth]\npassword = \"hunter22\"\n"
	overlay, err := importer.Convert(t.Context(), []importer.Input{{Name: "config.toml", Data: []byte(config)}}, importer.Options{})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := overlay.Write(dir); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(filepath.Join(dir, overlay.Files[0].Name))
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
}
