package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

func TestDownloadTakesTheSeriesNewestArchiveAndChecksIt(t *testing.T) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	check(t, files.AddFS(fstest.MapFS{"controller-tools/envtest/etcd": {Data: []byte("#!/bin/sh\necho etcd")}}))
	check(t, files.Close())
	check(t, zipped.Close())

	site := fstest.MapFS{envtestSeries + ".10.tar.gz": {Data: archive.Bytes()}}
	server := httptest.NewServer(http.FileServerFS(site))
	defer server.Close()
	index := "releases:\n"
	for _, version := range []string{"v1.99.0", envtestSeries + ".9", envtestSeries + ".10", envtestSeries + ".10-rc.1"} {
		index += fmt.Sprintf("  %s:\n    envtest-%[1]s-%s-%s.tar.gz:\n      hash: %x\n      selfLink: %s/%[1]s.tar.gz\n",
			version, runtime.GOOS, runtime.GOARCH, sha512.Sum512(archive.Bytes()), server.URL)
	}
	site["releases.yaml"] = &fstest.MapFile{Data: []byte(index)}

	dir := t.TempDir()
	check(t, downloadEnvtest(t.Context(), server.URL+"/releases.yaml", dir))
	if out, err := exec.Command(filepath.Join(dir, "etcd")).Output(); string(out) != "etcd\n" {
		t.Errorf("the unpacked program printed %q, %v", out, err)
	}

	archive.Bytes()[20]++
	if err := downloadEnvtest(t.Context(), server.URL+"/releases.yaml", t.TempDir()); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a damaged archive: error = %v", err)
	}
}
