package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/mod/semver"
	"sigs.k8s.io/yaml"
)

// envtestSeries is the series of KubernetesVersion; envtest publishes only some patch releases.
const envtestSeries = "v1.34"

// downloadEnvtest unpacks into dir the newest archive of envtestSeries that envtest's index has for this machine.
// Envtest's own code downloads only while it starts a control plane, and cannot be interrupted.
func downloadEnvtest(ctx context.Context, indexURL, dir string) error {
	data, err := get(ctx, indexURL)
	if err != nil {
		return err
	}
	type archive struct{ Hash, SelfLink string }
	var index struct{ Releases map[string]map[string]archive }
	if err := yaml.Unmarshal(data, &index); err != nil {
		return fmt.Errorf("read %s: %w", indexURL, err)
	}
	var newest string
	var chosen archive
	for version, archives := range index.Releases {
		a, ok := archives[fmt.Sprintf("envtest-%s-%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)]
		if ok && semver.MajorMinor(version) == envtestSeries && semver.Compare(version, newest) > 0 {
			newest, chosen = version, a
		}
	}
	if newest == "" {
		return fmt.Errorf("%s has no %s for %s/%s", indexURL, envtestSeries, runtime.GOOS, runtime.GOARCH)
	}
	if data, err = get(ctx, chosen.SelfLink); err != nil {
		return err
	}
	if fmt.Sprintf("%x", sha512.Sum512(data)) != chosen.Hash {
		return fmt.Errorf("%s does not match its checksum", chosen.SelfLink)
	}
	return unpack(data, dir)
}

func unpack(archive []byte, dir string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if name := path.Base(header.Name); slices.Contains(programs, name) {
			data, err := io.ReadAll(files)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o755); err != nil {
				return err
			}
		}
	}
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
