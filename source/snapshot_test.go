package source_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/nodeseal/nodeseal/source"
)

func TestSnapshotIsAFileSystem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	long := noise(4 << 10)
	files := map[string]string{"a/b/c.yaml": "c", "a.yaml": "", "units/foo@.service": "[Unit]", "long": long, "longer": long + "stored as a delta"}
	for name, content := range files {
		s.Write(name, content)
	}
	s.publish("one")
	snapshot := s.resolve().Snapshot
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			if err := fstest.TestFS(snapshot, "conf", "a/b/c.yaml", "units/foo@.service"); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	for name, content := range files {
		if info, err := snapshot.Lstat(name); err != nil || info.Size() != int64(len(content)) {
			t.Errorf("Lstat(%s) = %v, %v; want the size %d", name, info, err, len(content))
		}
	}
	for _, name := range []string{"a", "a.yaml"} {
		if id, err := snapshot.ContentID(name); id != s.Git("rev-parse", "HEAD:"+name) {
			t.Errorf("ContentID(%s) = %s, %v", name, id, err)
		}
	}
	for _, name := range []string{"b", "a/c", "conf/below"} {
		if _, err := snapshot.Open(name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open(%s): %v, want fs.ErrNotExist", name, err)
		}
	}
}

func TestSnapshotShowsLinksAndSubmodulesAndEntersNeither(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Write("dir/file", "x")
	if err := os.Symlink("dir", filepath.Join(s.Dir, "link")); err != nil {
		t.Fatal(err)
	}
	s.Git("add", "-A")
	s.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",module")
	s.As(s.ana).Git("commit", "-qm", "Add a link and a submodule")
	s.Push(s.remote)
	snapshot := s.resolve().Snapshot
	for name, want := range map[string]fs.FileMode{"link": fs.ModeSymlink, "module": fs.ModeIrregular} {
		if info, err := snapshot.Lstat(name); err != nil || info.Mode().Type() != want {
			t.Errorf("Lstat(%s) = %v, %v; want %v", name, info, err, want)
		}
		for _, path := range []string{name, name + "/file"} {
			if _, err := fs.ReadFile(snapshot, path); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("ReadFile(%s): %v, want an error other than fs.ErrNotExist", path, err)
			}
		}
	}
	if target, err := snapshot.ReadLink("link"); target != "dir" {
		t.Errorf("ReadLink = %q, %v", target, err)
	}
	if _, err := snapshot.ReadLink("module"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("ReadLink(module): %v", err)
	}
	s.resolve()
	if got := s.remote.Requests(); got != 3 {
		t.Errorf("%d requests, want 3: a submodule's commit is no missing object", got)
	}
}

func TestAMissingTreeIsNeverReadAsFewerFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Write("dir/file", "x")
	s.Commit(s.ana, "Add a folder")
	id := s.Git("rev-parse", "HEAD:dir")
	s.Remove(filepath.Join(".git/objects", id[:2], id[2:]))
	repo, err := source.OpenLocal(s.Dir)
	if err != nil {
		t.Fatal(err)
	}
	result, err := repo.Resolve(t.Context(), source.LocalRequest{Rev: "main", Policy: s.req.Policy})
	if err != nil {
		t.Fatal(err)
	}
	_, read := fs.ReadFile(result.Snapshot, "dir/file")
	walk := fs.WalkDir(result.Snapshot, ".", func(_ string, _ fs.DirEntry, err error) error { return err })
	for _, err := range []error{read, walk} {
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), id) {
			t.Errorf("error = %v, want one that names the missing tree", err)
		}
	}
}

func TestATreeWithOneNameTwiceIsAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	entry := func(content string) string {
		return "100644 blob " + s.Pipe(content, "hash-object", "-w", "--stdin") + "\tconf\n"
	}
	commit := s.As(s.ana).Git("commit-tree", "-S", "-m", "Two readings", s.Pipe(entry("one")+entry("two"), "mktree"))
	s.Push(s.remote, commit+":refs/heads/main")
	if _, err := fs.ReadFile(s.resolve().Snapshot, "conf"); err == nil || !strings.Contains(err.Error(), `"conf" twice`) {
		t.Errorf("ReadFile: %v", err)
	}
}
