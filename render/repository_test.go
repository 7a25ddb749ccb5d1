package render_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/nodeseal/nodeseal/render"
)

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
}

// onDisk writes repo to a folder, beside a valid manifest that is no part of it. A submodule is
// written as git checks one out.
func onDisk(t *testing.T, repo fstest.MapFS) fs.FS {
	root := filepath.Join(t.TempDir(), "repo")
	write := func(name string, data []byte) error {
		return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644))
	}
	err := write(filepath.Join(root, "../outside.yaml"), []byte(item()))
	for name, file := range repo {
		switch name = filepath.Join(root, name); file.Mode {
		case fs.ModeSymlink:
			err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.Symlink(string(file.Data), name))
		case fs.ModeIrregular:
			err = errors.Join(err, write(name+"/.git", nil), write(name+"/a.yaml", []byte(item())))
		default:
			err = errors.Join(err, write(name, file.Data))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return os.DirFS(root)
}

func TestLinksInsideTheRepositoryAreFollowed(t *testing.T) {
	repo := files{
		"v2/prod/kustomization.yaml": "resources: [base, b.yaml]",
		"v2/base/kustomization.yaml": "resources: [../a.yaml]",
		"v2/a.yaml":                  item("files: [{path: /a, from: {file: current/motd}}]"),
		"shared/b.yaml":              object("NodeConfigItem", "b"),
		"shared/motd":                "hello",
		"v2/prod/foo@.service":       "[Unit]",
	}.fs()
	repo["current"] = link("v2")
	repo["v2/motd"] = link("../shared/motd")
	repo["v2/prod/base"] = link("../../current/base/")
	repo["v2/prod/b.yaml"] = link("./../../shared/b.yaml")
	repo["v2/prod/unused"] = link("../../../outside.yaml")
	repo["vendor"] = &fstest.MapFile{Mode: fs.ModeIrregular}
	for _, repo := range []fs.FS{repo, onDisk(t, repo)} {
		if got := names(build(t, repo, "current/prod")); got != "NodeConfigItem/a NodeConfigItem/b" {
			t.Errorf("%T renders %s", repo, got)
		}
	}
}

func TestBadLinksAndSubmodulesAreNamed(t *testing.T) {
	submodule := &fstest.MapFile{Mode: fs.ModeIrregular}
	for _, c := range []struct {
		name  string
		files files
		path  string
		file  *fstest.MapFile
		want  string
	}{
		{"a link that leaves", kustomized(""), "a.yaml", link("../outside.yaml"), "kustomization.yaml:1: the symbolic link a.yaml leaves the repository"},
		{"a link that leaves and comes back", kustomized("").with("b.yaml", item()), "a.yaml", link("../repo/b.yaml"), "a.yaml leaves the repository"},
		{"an absolute link", kustomized("").with("b.yaml", item()), "a.yaml", link("/b.yaml"), "a.yaml leaves the repository"},
		{"a link to itself", kustomized(""), "a.yaml", link("a.yaml"), "the symbolic link a.yaml loops"},
		{"a link to nothing", files{"b.yaml": item()}, "a.yaml", link("gone"), "a.yaml: does not exist"},
		{"a link to its own folder", only(item()), "self", link("."), "self: folders include each other in a loop"},
		{"a kustomization that leaves", only(item()), "kustomization.yaml", link("../outside.yaml"), "kustomization.yaml leaves the repository"},
		{"a from.file that leaves", only(item("files: [{path: /a, from: {file: up/outside.yaml}}]")).with("kustomization.yaml", "resources: [a.yaml]"), "up", link(".."), "from.file: the symbolic link up leaves"},
		{"a submodule as a base", files{"kustomization.yaml": "resources: [sub]"}, "sub", submodule, "kustomization.yaml:1: sub is a Git submodule"},
		{"a file in a submodule", files{"kustomization.yaml": "resources: [sub/a.yaml]"}, "sub", submodule, "sub is a Git submodule"},
		{"a submodule in a plain folder", files{"b.yaml": object("ApplyGroup", "b")}, "sub", submodule, "sub is a Git submodule"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			repo := c.files.fs()
			repo[c.path] = c.file
			refused(t, repo, ".", render.Options{}, c.want)
			refused(t, onDisk(t, repo), ".", render.Options{}, c.want)
		})
	}
}

func TestAMistypedOverlayIsNotEmpty(t *testing.T) {
	repo := files{"prod/a.yaml": item()}.fs()
	refused(t, repo, "prdo", render.Options{}, "prdo: does not exist")
	refused(t, repo, "prod/a.yaml", render.Options{}, "prod/a.yaml: is a file")
	refused(t, repo, "prod/../..", render.Options{}, "leaves the repository")
}

var errDamaged = errors.New("damaged object")

// damaged fails its nth call.
type damaged struct {
	repo fstest.MapFS
	n    int
}

func call[T any](d *damaged, name string, f func(string) (T, error)) (none T, err error) {
	if d.n--; d.n == 0 {
		return none, errDamaged
	}
	return f(name)
}

func (d *damaged) Open(name string) (fs.File, error)      { return call(d, name, d.repo.Open) }
func (d *damaged) Lstat(name string) (fs.FileInfo, error) { return call(d, name, d.repo.Lstat) }
func (d *damaged) ReadLink(name string) (string, error)   { return call(d, name, d.repo.ReadLink) }

func TestAFailedReadIsNeverFewerFiles(t *testing.T) {
	repo := files{"k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": item("files: [{path: /a, from: {file: l}}]"), "f": ""}.fs()
	repo["l"] = link("f")
	inputs := build(t, repo, ".").Inputs
	for n := 1; ; n++ {
		faulty := &damaged{repo, n}
		_, err := render.Build(t.Context(), faulty, ".", render.Options{})
		if faulty.n > 0 && err == nil && n > 10 {
			break
		}
		if !errors.Is(err, errDamaged) || errors.Is(err, render.ErrInvalid) {
			t.Fatalf("with call %d failing, got %v", n, err)
		}
		if faulty = (&damaged{repo, n}); inputs.Unchanged(faulty) && faulty.n <= 0 {
			t.Errorf("with call %d failing, the inputs count as unchanged", n)
		}
	}
}

// snapshot names contents, and counts the files that are opened.
type snapshot struct {
	fstest.MapFS
	opened int
}

func (s *snapshot) Open(name string) (fs.File, error) {
	s.opened++
	return s.MapFS.Open(name)
}

func (s *snapshot) ContentID(name string) (string, error) {
	return fmt.Sprintf("%x", sha256.Sum256(s.MapFS[name].Data)), nil
}

func TestUnchanged(t *testing.T) {
	fresh := func() fstest.MapFS {
		repo := files{
			"prod/a.yaml":                 item("files: [{path: /a, from: {file: motd}}]"),
			"prod/k/kustomization.yaml":   "resources: [../../base]",
			"base/kustomization.yaml":     "resources: [b.yaml]",
			"base/b.yaml":                 object("ApplyGroup", "b"),
			"one":                         "1",
			"two":                         "2",
			"other/kustomization.yaml":    "resources: [../base]",
			"base/unlisted/ignored.yaml":  "",
			"prod/.hidden/ignored-2.yaml": "",
		}.fs()
		repo["motd"] = link("one")
		return repo
	}
	text := &fstest.MapFile{Data: []byte("new")}
	byContent, byID := build(t, fresh(), "prod").Inputs, build(t, &snapshot{MapFS: fresh()}, "prod").Inputs
	for _, c := range []struct {
		path string
		file *fstest.MapFile
		same bool
	}{
		{"prod/README.md", text, true},
		{"prod/foo@.service", text, true},
		{"base/unlisted.yaml", text, true},
		{"other/kustomization.yaml", nil, true},
		{"two", text, true},
		{"one", text, false},
		{"motd", link("two"), false},
		{"base/b.yaml", text, false},
		{"base/b.yaml", nil, false},
		{"base/b.yaml", &fstest.MapFile{Mode: fs.ModeIrregular}, false},
		{"base/Kustomization", text, false},
		{"prod/kustomization.yaml", text, false},
		{"prod/new.yaml", text, false},
		{"prod/new/new.yaml", text, false},
	} {
		repo := fresh()
		if repo[c.path] = c.file; c.file == nil {
			delete(repo, c.path)
		}
		named := &snapshot{MapFS: repo}
		if a, b, mixed := byContent.Unchanged(repo), byID.Unchanged(named), byID.Unchanged(repo); a != c.same || b != c.same || mixed != c.same {
			t.Errorf("after a change to %s, Unchanged = %t by content, %t by ID and %t mixed; want %t", c.path, a, b, mixed, c.same)
		}
		if c.same && named.opened > 0 {
			t.Errorf("with content IDs, Unchanged opened %d files", named.opened)
		}
	}
	if (render.Inputs{}).Unchanged(fresh()) {
		t.Error("the zero Inputs count as unchanged")
	}
}
