// Package render turns an overlay of a repository into validated objects.
//
// A render runs in a child process, which is the importing program's own executable: this package
// takes that process over before main starts. The child has a deadline, a memory cap and an empty
// environment, and sees the repository only through its parent.
package render

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// Options are the limits of one render, and what it must know of the cluster. Zero stands for the default.
type Options struct {
	// MaxFileSize bounds each file that is read, in bytes. The default is 4 MiB.
	MaxFileSize int64
	// MaxObjects bounds the objects that are read. The default is 5,000.
	MaxObjects int
	// Timeout bounds the whole render. The default is one minute.
	Timeout time.Duration
	// MaxMemory bounds the child process, in bytes. The default is 1 GiB.
	MaxMemory int64
	// GroupObstacles say why a built-in group cannot lose its prefix or suffix in a cluster, by either of its names.
	// An overlay that meets one is refused, and its groups keep their names.
	GroupObstacles map[string]string
}

// WithDefaults returns o with each zero replaced by its default.
func (o Options) WithDefaults() Options {
	return Options{
		MaxFileSize: cmp.Or(o.MaxFileSize, 4<<20),
		MaxObjects:  cmp.Or(o.MaxObjects, 5000),
		Timeout:     cmp.Or(o.Timeout, time.Minute),
		MaxMemory:   cmp.Or(o.MaxMemory, 1<<30),

		GroupObstacles: o.GroupObstacles,
	}
}

// Result is a rendered overlay.
type Result struct {
	// Objects are sorted by kind and name. They have a TypeMeta, and no namespace, status or from.file.
	Objects []v1alpha1.Object
	// Warnings name what had no effect, such as a patch whose target is a label that no object has.
	Warnings []string
	Inputs   Inputs

	refusals refusals
}

// Inputs is a record of all that a render read: files, listings and failed look-ups.
type Inputs struct{ record tree.Record }

// Unchanged reports whether rendering repo would read exactly the same, and so give the same result.
// It is false for the zero Inputs, and if repo cannot be read.
func (in Inputs) Unchanged(repo fs.FS) bool { return in.record.Matches(repo) }

var (
	// ErrInvalid matches an error that the repository's content causes, so that trying again is
	// useless. A failed read and a missed deadline do not match.
	ErrInvalid = errors.New("invalid content")
	// ErrMemory also matches when the render ran out of memory. A machine that is short of it has the same effect.
	ErrMemory = errors.New("out of memory")
	// ErrOutside also matches when a kustomization names a path above the root of the repository.
	ErrOutside = errors.New("path outside the repository")
	// ErrNoFile also matches when a from.file does not exist.
	ErrNoFile = errors.New("from.file does not exist")
)

// contentError lists what is wrong with a repository, one problem a line.
type contentError struct {
	Text                    string
	Outside, NoFile, Memory bool
}

func (e *contentError) Error() string { return e.Text }

func (e *contentError) Is(target error) bool {
	switch target {
	case ErrOutside:
		return e.Outside
	case ErrNoFile:
		return e.NoFile
	case ErrMemory:
		return e.Memory
	}
	return target == ErrInvalid
}

// Build renders the overlay in dir, a slash-separated path from the root of repo. Before the result
// goes to nodes, ask Result.Refused or Builder.Admit.
//
// Build follows symbolic links itself, through fs.ReadLinkFS, and takes fs.ModeIrregular for a Git
// submodule. If repo has a method ContentID(name string) (string, error), Inputs compares files by
// that instead of reading them. Calls to repo come one at a time, and end before Build returns.
func Build(ctx context.Context, repo fs.FS, dir string, o Options) (*Result, error) {
	b := Builder{Options: o}
	defer b.Close()
	return b.build(ctx, repo, job{Dir: dir})
}

// A Builder renders one overlay after another in the same process, which then starts once, and parses and
// validates once what they share. The limits hold for each render. It is not safe for concurrent use.
type Builder struct {
	// Options must not change after the first Build.
	Options Options
	child   *process
}

// Build is as the function Build.
func (b *Builder) Build(ctx context.Context, repo fs.FS, dir string) (*Result, error) {
	return b.build(ctx, repo, job{Dir: dir, Remember: true})
}

// Close ends the process. A later Build starts another.
func (b *Builder) Close() {
	if b.child != nil {
		_ = b.child.cmd.Process.Kill() // whatever happened, it has no more to say
		_ = b.child.cmd.Wait()
		b.child = nil
	}
}

func (b *Builder) build(ctx context.Context, repo fs.FS, j job) (*Result, error) {
	dir := path.Clean(strings.TrimLeft(j.Dir, "/"))
	if dir == ".." || strings.HasPrefix(dir, "../") {
		return nil, &contentError{Text: dir + " leaves the repository"}
	}
	j.Dir, j.Options = dir, b.Options.WithDefaults()
	files := tree.New(repo, j.Options.MaxFileSize)
	out, err := b.run(ctx, j, files)
	switch {
	case err != nil:
		return nil, err
	case out.Invalid != nil:
		return nil, out.Invalid
	}
	result := &Result{Warnings: out.Warnings, Inputs: Inputs{files.Record()}, refusals: out.Refusals}
	for _, encoded := range out.Objects {
		object := kinds.New(encoded.Kind)
		if err := json.Unmarshal(encoded.JSON, object); err != nil {
			return nil, fmt.Errorf("read the render's result: %w", err)
		}
		result.Objects = append(result.Objects, object)
	}
	return result, nil
}
