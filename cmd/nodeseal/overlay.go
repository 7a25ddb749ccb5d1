package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/render"
)

// addRenderFlags adds the flags that set the limits of a render.
func addRenderFlags(cmd *cobra.Command) *render.Options {
	o := render.Options{}.WithDefaults()
	flags := cmd.Flags()
	flags.Var(limitFlag[int64]{&o.MaxFileSize, "size", parseByteSize, formatByteSize}, "max-file-size", "the largest file that a render reads")
	flags.Var(limitFlag[int]{&o.MaxObjects, "int", strconv.Atoi, strconv.Itoa}, "max-objects", "the most objects in one overlay")
	flags.Var(limitFlag[time.Duration]{&o.Timeout, "duration", time.ParseDuration, time.Duration.String}, "render-timeout", "the longest that a render may take")
	flags.Var(limitFlag[int64]{&o.MaxMemory, "size", parseByteSize, formatByteSize}, "render-memory", "the most memory that a render may use")
	return &o
}

// limitFlag is a flag whose value is above zero.
type limitFlag[T ~int | ~int64] struct {
	value  *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (f limitFlag[T]) String() string { return f.format(*f.value) }
func (f limitFlag[T]) Type() string   { return f.kind }

func (f limitFlag[T]) Set(text string) error {
	value, err := f.parse(text)
	if err != nil || value <= 0 {
		return fmt.Errorf("give a value above zero, such as %s", f)
	}
	*f.value = value
	return nil
}

// parseByteSize reads 8MiB, 8Mi, 8MB or a plain number of bytes.
func parseByteSize(text string) (int64, error) {
	if strings.HasSuffix(text, "m") {
		return 0, errors.New("in a quantity, m is a thousandth")
	}
	size, err := resource.ParseQuantity(strings.TrimSuffix(text, "B"))
	return size.Value(), err
}

func formatByteSize(size int64) string {
	return resource.NewQuantity(size, resource.BinarySI).String() + "B"
}

// overlayDir is a folder on disk, as a place in a repository.
type overlayDir struct {
	// root is the repository, as an absolute path with no symbolic link.
	root string
	// path leads from root to the folder, with slashes.
	path string
	// inGit says that root is the top of a Git work tree. Otherwise it is the folder itself.
	inGit bool
}

// findOverlay finds the repository that holds dir. Its error is one of usage.
func findOverlay(dir string) (overlayDir, error) {
	if info, err := os.Stat(dir); err != nil {
		return overlayDir{}, usagef("%w", err)
	} else if !info.IsDir() {
		return overlayDir{}, usagef("%s is a file; name the overlay's folder", dir)
	}
	resolved, err := realPath(dir)
	if err != nil {
		return overlayDir{}, usagef("%w", err)
	}
	start := overlayDir{root: resolved, path: "."}
	for at := start; ; at = at.widened() {
		if _, err := os.Lstat(filepath.Join(at.root, ".git")); err == nil {
			at.inGit = true
			return at, nil
		}
		if filepath.Dir(at.root) == at.root {
			return start, nil
		}
	}
}

func realPath(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = cwd + string(filepath.Separator) + dir // not Join, which would take ".." before links
	}
	return filepath.EvalSymlinks(dir)
}

// widened returns the same folder, in a repository that starts one level higher.
func (d overlayDir) widened() overlayDir {
	return overlayDir{root: filepath.Dir(d.root), path: filepath.ToSlash(filepath.Join(filepath.Base(d.root), d.path))}
}

// renderDir renders the working files of the overlay in dir, and prints its warnings.
func renderDir(cmd *cobra.Command, dir string, o render.Options) (*render.Result, error) {
	at, err := findOverlay(dir)
	if err != nil {
		return nil, err
	}
	build := renderPlainCopy
	if at.inGit {
		build = renderClone
	}
	result, err := build(cmd.Context(), at, o)
	if err != nil {
		return nil, err
	}
	printWarnings(cmd, result)
	return result, nil
}

// renderClone renders what the next commit would hold.
func renderClone(ctx context.Context, at overlayDir, o render.Options) (*render.Result, error) {
	files, err := clone.OpenWorkingFiles(ctx, at.root)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	result, err := render.Build(ctx, files.FS, at.path, o)
	if errors.Is(err, render.ErrInvalid) {
		return nil, errors.New(files.Explain(err.Error()))
	}
	return result, err
}

// renderPlainCopy renders a folder outside Git, where nothing marks the root. That is then the lowest
// folder that holds all that the kustomizations name, or a higher one, up to the working directory,
// if a from.file needs that.
func renderPlainCopy(ctx context.Context, at overlayDir, o render.Options) (*render.Result, error) {
	cwd, err := realPath(".")
	if err != nil {
		cwd = at.root
	}
	for {
		result, err := render.Build(ctx, os.DirFS(at.root), at.path, o)
		wider := at.widened()
		belowCwd := strings.HasPrefix(at.root, cwd+string(filepath.Separator))
		lacksFile := errors.Is(err, render.ErrNoFile) && belowCwd
		wanted := errors.Is(err, render.ErrOutside) || lacksFile
		if !wanted || filepath.Dir(wider.root) == wider.root {
			return result, err
		}
		at = wider
	}
}

func printWarnings(cmd *cobra.Command, result *render.Result) {
	for _, warning := range result.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable.Line(warning))
	}
}
