package plan

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
	// ourGroup and ourKind tell a manifest for nodes from the others that a repository may hold.
	ourGroup = regexp.MustCompile(`(nodeseal\.io|node\.shturval\.tech|bke\.bocloud\.com)/v1`)
	ourKind  = regexp.MustCompile(`kind"?\s*:\s*["']?(NodeConfigItem|KubeletConfig|ContainerdConfig|ApplyGroup)\b`)
	// A folder in a clusterHome is a cluster's even if another builds on it, unless it has a sharedName.
	clusterHome = regexp.MustCompile(`^(clusters|overlays)$`)
	sharedName  = regexp.MustCompile(`^(_.*|bases?|common|shared|components)$`)
)

// layout is how the folders of a repository build on each other.
type layout struct {
	repo fs.FS
	// kustomizations and manifests are by folder.
	kustomizations map[string]kustomization
	manifests      map[string][]string
	// used holds the paths that a kustomization names, and the folders of the files among them.
	used map[string]bool
	ours map[string]bool
}

type kustomization struct {
	Kind                         string
	Resources, Bases, Components []string
	unreadable                   bool
}

// findOverlays returns the folders that a cluster's GitSource may name, sorted: those that
// configure nodes and that nothing else builds on.
func findOverlays(repo fs.FS) ([]string, error) {
	l := &layout{repo, map[string]kustomization{}, map[string][]string{}, map[string]bool{}, map[string]bool{}}
	if err := fs.WalkDir(repo, ".", l.visit); err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for dir, k := range l.kustomizations {
		if k.Kind != "Component" && (!l.used[dir] || namedAsCluster(dir)) && l.configuresNodes(dir) {
			found[dir] = true
		}
	}
	plain := map[string]bool{}
	for dir, files := range l.manifests {
		if !l.used[dir] && !l.kustomized(dir) && slices.ContainsFunc(files, l.configuresNodes) {
			plain[dir] = true
		}
	}
	for dir := range plain {
		// A plain folder renders all that lies below it.
		top := dir
		for at := dir; at != "."; at = path.Dir(at) {
			if namedAsCluster(at) {
				top = at
				break
			} else if plain[path.Dir(at)] {
				top = path.Dir(at)
			}
		}
		found[top] = true
	}
	return slices.Sorted(maps.Keys(found)), nil
}

func namedAsCluster(dir string) bool {
	return clusterHome.MatchString(path.Base(path.Dir(dir))) && !sharedName.MatchString(path.Base(dir))
}

func (l *layout) visit(name string, entry fs.DirEntry, err error) error {
	dir, ext := path.Dir(name), strings.ToLower(path.Ext(name))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fs.SkipDir
	case err != nil || name == ".":
		return err
	case entry.IsDir():
		if _, err := fs.Lstat(l.repo, path.Join(name, ".git")); err == nil || strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
	case slices.Contains(kustomizationNames, entry.Name()):
		l.readKustomization(name)
	case (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(entry.Name(), "."):
		l.manifests[dir] = append(l.manifests[dir], name)
	}
	return nil
}

// readKustomization leaves it to the render to say what is wrong with one.
func (l *layout) readKustomization(name string) {
	var k struct {
		kustomization `yaml:",inline"`
		Patches       []struct{ Path string }
	}
	k.unreadable = yaml.Unmarshal(startOf(l.repo, name), &k) != nil
	dir := path.Dir(name)
	k.Resources = slices.Concat(k.Resources, k.Bases, k.Components)
	for i, ref := range k.Resources {
		k.Resources[i] = path.Join(dir, ref)
		l.use(k.Resources[i])
	}
	for _, patch := range k.Patches {
		if patch.Path != "" { // an inline patch has none
			l.use(path.Join(dir, patch.Path))
		}
	}
	l.kustomizations[dir] = k.kustomization
}

func (l *layout) use(name string) {
	if info, err := fs.Lstat(l.repo, name); err == nil && info.Mode().IsRegular() {
		name = path.Dir(name) + "/"
	}
	l.used[name] = true
}

// kustomized reports whether the files of a folder are a kustomization's to name.
func (l *layout) kustomized(dir string) bool {
	if l.used[dir+"/"] {
		return true
	}
	for ; ; dir = path.Dir(dir) {
		if _, ok := l.kustomizations[dir]; ok || dir == "." || namedAsCluster(dir) {
			return ok
		}
	}
}

// configuresNodes reports whether a file holds one of our kinds, or a kustomization leads to one.
// What cannot be read is taken to, so that a slip hides no cluster.
func (l *layout) configuresNodes(name string) bool {
	ours, known := l.ours[name]
	if known || !fs.ValidPath(name) {
		return ours
	}
	l.ours[name] = false // ends a loop
	if k, ok := l.kustomizations[name]; ok {
		ours = k.unreadable || slices.ContainsFunc(k.Resources, l.configuresNodes)
	} else if text := startOf(l.repo, name); text == nil {
		ours = !strings.Contains(name, ":") && !strings.Contains(name, "github.com/") // not a remote base
	} else {
		ours = ourGroup.Match(text) && ourKind.Match(text) && !bytes.Contains(text, []byte("kind: CustomResourceDefinition"))
	}
	l.ours[name] = ours
	return ours
}

// startOf returns the first mebibyte of a plain file, or nil.
func startOf(repo fs.FS, name string) []byte {
	if info, err := fs.Lstat(repo, name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := repo.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 1<<20))
	if err != nil {
		return nil
	}
	return text
}
