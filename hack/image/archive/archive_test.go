package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// program builds an empty program for Linux on arm64.
func program(t *testing.T, flags ...string) string {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o644))
	build := exec.Command("go", append(append([]string{"build", "-o", "program"}, flags...), "main.go")...)
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=arm64")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(dir, "program")
}

func TestProductIsWhatTheDockerfileDescribes(t *testing.T) {
	binary, dir := program(t), t.TempDir()
	bundle, file := filepath.Join(dir, "bundle"), filepath.Join(dir, "dist", "image.tar")
	check(t, os.WriteFile(bundle, []byte("certificates"), 0o600))
	var saved [2][]byte
	for i := range saved {
		image, err := Product(binary, bundle)
		check(t, err)
		check(t, Write(file, "nodeseal:dev", image))
		saved[i], err = os.ReadFile(file)
		check(t, err)
	}
	if !bytes.Equal(saved[0], saved[1]) {
		t.Error("two builds of one binary differ")
	}

	image, err := tarball.ImageFromPath(file, nil)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	if config.Architecture != "arm64" {
		t.Errorf("architecture = %s, want the binary's", config.Architecture)
	}
	dockerfile, err := os.ReadFile("../../../Dockerfile")
	check(t, err)
	if want := fmt.Sprintf("USER %s\nENTRYPOINT %q\n", config.Config.User, config.Config.Entrypoint); !strings.HasSuffix(string(dockerfile), want) {
		t.Errorf("the Dockerfile does not end with:\n%s", want)
	}

	modes := map[string]int64{}
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		modes[filepath.Clean(header.Name)] = header.Mode
	}
	want := map[string]int64{"nodeseal": 0o755, "tmp": 0o1777, "etc": 0o755, "etc/ssl": 0o755, "etc/ssl/certs": 0o755, CABundle[1:]: 0o644}
	if diff := cmp.Diff(want, modes); diff != "" {
		t.Errorf("files and modes (-want +got):\n%s", diff)
	}
}

func TestProductRefusesABinaryThatCannotRunInIt(t *testing.T) {
	for binary, want := range map[string]string{
		program(t, "-ldflags=-I /lib/ld.so -linkmode=internal", "-buildmode=pie"): "CGO_ENABLED=0",
		"archive.go": "as a Linux program",
	} {
		if _, err := Product(binary, os.DevNull); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Product(%s): error = %v, want one with %q", binary, err, want)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
