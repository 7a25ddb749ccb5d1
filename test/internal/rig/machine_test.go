package rig

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestLabsThatStartTogetherInstallWhatIsMissingOnce(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", dir) // so that the machine's own apt-get is out of reach
	// Like the real one, it fails if another has the lists.
	programs := map[string]string{"apt-get": `cd "${0%/*}" && /bin/mkdir lists || exit 100
echo "$3" >>calls
[ "$3" = update ] || /bin/cp git debootstrap
/bin/rmdir lists`}
	programs["git"] = ""
	needs := map[string]string{"git": "git", "debootstrap": "debootstrap"}
	for name, script := range programs {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	var labs errgroup.Group
	for range 4 {
		labs.Go(func() error { return Install(t.Context(), needs) })
	}
	if err := labs.Wait(); err != nil {
		t.Error(err)
	}
	if calls, err := os.ReadFile(filepath.Join(dir, "calls")); string(calls) != "update\ninstall\n" {
		t.Errorf("apt-get was asked for %q, %v; want one update and one install", calls, err)
	}
}
