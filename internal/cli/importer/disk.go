package importer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/render"
)

// Read returns the named files, and those in and below the named folders but for hidden ones. "-" is stdin.
func Read(names []string, stdin io.Reader) (inputs []Input, _ error) {
	limits := render.Options{}.WithDefaults()
	add := func(name string, r io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(r, limits.MaxFileSize+1))
		switch inputs = append(inputs, Input{name, data}); {
		case int64(len(data)) > limits.MaxFileSize:
			return fmt.Errorf("%s is over the limit of %d MiB", name, limits.MaxFileSize>>20)
		case len(inputs) > limits.MaxObjects:
			return fmt.Errorf("there are more than %d files", limits.MaxObjects)
		}
		return err
	}
	addFile := func(name string) error {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return add(name, file)
	}
	for _, name := range names {
		var err error
		if name == "-" {
			err = add("stdin", stdin)
		} else if info, statErr := os.Stat(name); statErr == nil && info.IsDir() {
			err = walk(name, addFile)
		} else {
			err = addFile(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func walk(dir string, add func(name string) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch name = filepath.Join(dir, name); {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		}
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file; name the files to import", name)
		}
		return add(name)
	})
}

// Write puts the overlay in a folder that is new or empty. A kustomization would hide the files of any other.
func (o *Overlay) Write(dir string) error {
	if entries, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(entries) > 0 {
		return fmt.Errorf("%s is not empty; name a new folder", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range o.Contents() {
		mode := fs.FileMode(0o644)
		if slices.ContainsFunc(o.Files, func(f File) bool { return f.Name == name && f.private }) {
			mode = 0o600
		}
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
