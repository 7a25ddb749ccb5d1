package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Promtool returns the path of promtool: the one on PATH, else Debian's, unpacked into the cache,
// since installing its package would start a server. Without apt-get the error is exec.ErrNotFound.
func Promtool(ctx context.Context) (string, error) {
	if program, err := exec.LookPath("promtool"); err == nil {
		return program, nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", fmt.Errorf("there is no promtool on the PATH: %w", err)
	}
	dir, err := Cached(ctx, "promtool", func(dir string) error {
		// It has a package of its own since Debian 13.
		unpack := exec.CommandContext(ctx, "sh", "-ec", `apt-get download promtool || apt-get download prometheus
			dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
			rm ./*.deb`)
		unpack.Dir = dir
		if out, err := unpack.CombinedOutput(); err != nil {
			return fmt.Errorf("unpack Debian's promtool (run apt-get update, or put one on the PATH): %w\n%s", err, out)
		}
		return nil
	})
	return filepath.Join(dir, "usr/bin/promtool"), err
}
