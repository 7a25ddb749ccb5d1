package sysfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

func TestADeviceThatGoesOnceItIsListedIsNoError(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "eth0"), []byte("9000\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	disk, err := hostfs.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	pattern := v1alpha1.SysfsState{Path: "/*", Value: "9000"}
	r, told, err := read(t.Context(), &draft.Machine{FS: disk}, pattern, []string{"/eth0", "/veth1"}, draft.Owned{})
	if err != nil || !told || !r.InForce {
		t.Errorf("%+v, told: %t, %v", r, told, err)
	}
}
