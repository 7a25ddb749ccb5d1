// Package archive writes container images in the format of "docker save", with no Docker engine.
package archive

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/renameio/v2"
)

// CABundle is where Debian keeps the trusted certificates, and where the product's image has them.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// A File is an entry of an image, owned by root: a copy of the file From, or a symbolic link to Link.
type File struct {
	Path string // relative to the image's root
	From string
	Mode int64
	Link string
}

// Product returns Nodeseal's image. Keep it the same as the Dockerfile's.
func Product(binary, caBundle string) (v1.Image, error) {
	program, err := elf.Open(binary)
	if err != nil {
		return nil, fmt.Errorf("read %s as a Linux program: %w", binary, err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s needs a C library, and the image has none: build it with CGO_ENABLED=0", binary)
	}
	arch, ok := architectures[program.Machine]
	if !ok {
		return nil, fmt.Errorf("%s is for %s, not amd64 or arm64", binary, program.Machine)
	}
	return Image(arch, v1.Config{Entrypoint: []string{"/nodeseal"}, User: "65532:65532"},
		File{Path: "nodeseal", From: binary, Mode: 0o755},
		File{Path: CABundle[1:], From: caBundle, Mode: 0o644})
}

// Image returns a one-layer Linux image of the files and /tmp. The same input gives the same bytes.
func Image(arch string, config v1.Config, files ...File) (v1.Image, error) {
	layer, err := pack(files)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer, types.DockerUncompressedLayer))
}

func pack(files []File) ([]byte, error) {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	made := map[string]bool{".": true}
	var mkdirAll func(dir string, mode int64) error
	mkdirAll = func(dir string, mode int64) error {
		if made[dir] {
			return nil
		}
		made[dir] = true
		if err := mkdirAll(path.Dir(dir), mode); err != nil {
			return err
		}
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: mode})
	}
	if err := mkdirAll("tmp", 0o1777); err != nil {
		return nil, err
	}
	for _, f := range files {
		if err := mkdirAll(path.Dir(f.Path), 0o755); err != nil {
			return nil, err
		}
		if err := f.writeTo(w); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return layer.Bytes(), err
}

func (f File) writeTo(w *tar.Writer) error {
	if f.Link != "" {
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: f.Path, Linkname: f.Link, Mode: 0o777})
	}
	data, err := os.ReadFile(f.From)
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Name: f.Path, Mode: f.Mode, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// Write saves the image under a tag such as "nodeseal:dev", replacing the file in one step.
func Write(file, tag string, image v1.Image) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("tag %q: %w", tag, err)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	out, err := renameio.NewPendingFile(file, renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer out.Cleanup() //nolint:errcheck // it only removes the temporary file of a failed write
	if err := tarball.Write(ref, image, out); err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	return out.CloseAtomicallyReplace()
}
