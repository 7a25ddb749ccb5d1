// Package scaffold writes a new fleet repository.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"text/template"

	"github.com/nodeseal/nodeseal/render"
)

// Where a fleet repository keeps things. install looks there.
const (
	KeysDir     = ".nodeseal/keys"
	ClustersDir = "clusters"
	baseDir     = "base"
)

// CIFiles holds the file of each kind of CI job.
var CIFiles = map[string]string{"github": ".github/workflows/nodeseal.yml", "gitlab": ".gitlab-ci.yml"}

//go:embed files
var files embed.FS

// Fleet says what a new repository holds.
type Fleet struct {
	// Clusters each get an overlay.
	Clusters []string
	// CI is a key of CIFiles, or "none".
	CI string
	// Version is the module version of Nodeseal that the CI job installs.
	Version string
	Key     Key
}

var clusterName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// Validate checks what a user may have mistyped.
func (f Fleet) Validate() error {
	if len(f.Clusters) == 0 {
		return errors.New("name at least one cluster")
	}
	for _, name := range f.Clusters {
		if !clusterName.MatchString(name) {
			return fmt.Errorf("the cluster name %q must be up to 63 letters, digits, dots, dashes and underscores", name)
		}
	}
	if CIFiles[f.CI] == "" && f.CI != "none" {
		return fmt.Errorf("there is no CI job for %q; use github, gitlab or none", f.CI)
	}
	return nil
}

// Files returns the repository's files by path.
func (f Fleet) Files() (map[string][]byte, error) {
	// Both CI systems have uses of their own for braces.
	templates, err := template.New("").Delims("<%", "%>").ParseFS(files, "files/*")
	if err != nil {
		return nil, err
	}
	out := map[string][]byte{path.Join(KeysDir, f.Key.Name): f.Key.Public}
	var errs []error
	add := func(name, from string) {
		var text bytes.Buffer
		errs = append(errs, templates.ExecuteTemplate(&text, from, f))
		out[name] = text.Bytes()
	}
	add("README.md", "README.md")
	add(".vscode/settings.json", "settings.json")
	add(baseDir+"/kustomization.yaml", "base.yaml")
	add(baseDir+"/node.yaml", "node.yaml")
	for _, cluster := range f.Clusters {
		pace := "careful.yaml"
		if slices.Contains([]string{"dev", "test", "staging"}, cluster) {
			pace = "quick.yaml"
		}
		add(path.Join(ClustersDir, cluster, "kustomization.yaml"), "cluster.yaml")
		add(path.Join(ClustersDir, cluster, "rollout.yaml"), pace)
	}
	if name := CIFiles[f.CI]; name != "" {
		add(name, f.CI+".yml")
	}
	schemas, err := render.SchemaFiles()
	for name, data := range schemas {
		out[path.Join(render.SchemaDir, name)] = data
	}
	return out, errors.Join(append(errs, err)...)
}

// SpareOverlays takes out of files those for a base or an overlay that dir has already, and the base
// if no overlay is left. A kustomization added to a folder of manifests would take them all off the nodes.
func SpareOverlays(dir string, files map[string][]byte) {
	anyNew := false
	for name := range files {
		if folder := path.Dir(name); folder == baseDir || path.Dir(folder) == ClustersDir {
			if entries, _ := os.ReadDir(path.Join(dir, folder)); len(entries) > 0 {
				delete(files, name)
			} else if folder != baseDir {
				anyNew = true
			}
		}
	}
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !anyNew && path.Dir(name) == baseDir })
}

// Outcome lists paths by what became of them.
type Outcome struct {
	Created []string `json:"created"`
	// Kept were there already, with other content, and were left alone.
	Kept []string `json:"kept"`
}

// Write adds the files that dir lacks. It replaces none, and follows no link out of dir.
func Write(dir string, files map[string][]byte) (Outcome, error) {
	out := Outcome{Created: []string{}, Kept: []string{}}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return out, err
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return out, fmt.Errorf("make the folder of %s: %w", name, err)
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			if have, _ := root.ReadFile(name); !bytes.Equal(have, files[name]) {
				out.Kept = append(out.Kept, name)
			}
			continue
		} else if err != nil {
			return out, err
		}
		_, err = file.Write(files[name])
		if err := errors.Join(err, file.Close()); err != nil {
			return out, errors.Join(err, root.Remove(name)) // else the next run would keep half a file
		}
		out.Created = append(out.Created, name)
	}
	return out, nil
}

// Clusters returns the names of the overlays that a repository on disk has in the usual place.
func Clusters(root string) (names []string) {
	entries, _ := os.ReadDir(path.Join(root, ClustersDir)) // there may be no such folder
	for _, entry := range entries {
		if entry.IsDir() && clusterName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
