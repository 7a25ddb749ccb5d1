// Package importer turns other systems' node configuration into an overlay. All that it does not
// carry over, it names.
package importer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render"
)

// An Input is one file to import.
type Input struct {
	Name string
	Data []byte
}

// Options say what the inputs do not.
type Options struct {
	// Selector narrows every object to some nodes.
	Selector string
	// Registry is the one that a hosts.toml is for, if its folder does not say.
	Registry string
}

// An Overlay is the result of an import.
type Overlay struct {
	// Files hold an object each.
	Files []File `json:"files"`
	// LeftOut names what was not carried over, and Warnings what was, but needs a look.
	LeftOut  []Note `json:"leftOut"`
	Warnings []Note `json:"warnings"`
}

// A File is one manifest of the overlay.
type File struct {
	Name string `json:"name"`
	// Object is Kind/name.
	Object string `json:"object"`
	From   string `json:"from"`
	Text   string `json:"text"`

	// private is set if it seems to hold a credential.
	private bool
}

// A Note is about one input. It never holds a credential.
type Note struct {
	From string `json:"from"`
	Text string `json:"text"`
}

func (n Note) String() string { return n.From + ": " + n.Text }

type converter struct {
	Options
	Overlay
	// from is the input at hand.
	from string
	// registryDirs are the folders that a config.toml among the inputs has as config_path.
	registryDirs []string
}

func (c *converter) leaveOut(format string, args ...any) {
	c.LeftOut = append(c.LeftOut, Note{c.from, fmt.Sprintf(format, args...)})
}

func (c *converter) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, Note{c.from, fmt.Sprintf(format, args...)})
}

// Convert returns an overlay that renders, or one with no files if nothing could be carried over.
func Convert(ctx context.Context, inputs []Input, o Options) (*Overlay, error) {
	c := &converter{Options: o, Overlay: Overlay{Files: []File{}, LeftOut: []Note{}, Warnings: []Note{}}}
	c.registryDirs = registryDirs(inputs)
	for _, in := range inputs {
		c.from = in.Name
		if err := c.convert(in); err != nil {
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
	}
	if len(c.Files) == 0 {
		return &c.Overlay, nil
	}
	return &c.Overlay, c.check(ctx)
}

func (c *converter) convert(in Input) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), in.Data)
	if err != nil {
		return err
	}
	switch strings.ToLower(filepath.Ext(in.Name)) {
	case ".toml":
		return c.toml(data)
	case ".yaml", ".yml", ".json":
		return c.yaml(data)
	}
	if tree, err := desired.ParseTOML(data); err == nil && len(tree) > 0 {
		return c.toml(data)
	}
	if _, err := parseYAML(data); err != nil {
		c.leaveOut("the whole file: it is neither YAML, JSON nor TOML")
		return nil //nolint:nilerr // a folder may hold anything
	}
	return c.yaml(data)
}

// Contents returns the overlay's files by name, with its kustomization.
func (o *Overlay) Contents() map[string]string {
	contents := map[string]string{}
	kustomization := "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n"
	for _, f := range o.Files {
		contents[f.Name] = f.Text
		kustomization += "  - " + f.Name + "\n"
	}
	contents["kustomization.yaml"] = kustomization
	return contents
}

var position = regexp.MustCompile(`[-a-z0-9.]+\.yaml(:[0-9]+)?`)

// check renders the overlay. Its messages name the inputs, since the overlay's own files do not exist yet.
func (c *converter) check(ctx context.Context) error {
	repo, sources := fstest.MapFS{}, map[string]string{}
	for name, text := range c.Contents() {
		repo[name] = &fstest.MapFile{Data: []byte(text)}
	}
	for _, f := range c.Files {
		sources[f.Name] = f.From
	}
	traced := func(message string) string {
		return position.ReplaceAllStringFunc(message, func(at string) string {
			name, _, _ := strings.Cut(at, ":")
			if from, ok := sources[name]; ok {
				return from
			}
			return at
		})
	}
	result, err := render.Build(ctx, repo, ".", render.Options{})
	if err == nil {
		err = result.Refused()
	}
	if errors.Is(err, render.ErrInvalid) {
		return errors.New("the result would not render: " + traced(err.Error()))
	} else if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		from, text, _ := strings.Cut(warning, ": ")
		c.Warnings = append(c.Warnings, Note{traced(from), text})
	}
	return nil
}
