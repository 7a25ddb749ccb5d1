package transaction_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

type (
	state = v1alpha1.NodeState
	files = []v1alpha1.FileState
	keys  = []v1alpha1.KeyState
)

// TestMain keeps the roots in memory where it can, since a transaction syncs each write.
func TestMain(m *testing.M) {
	if dir, err := os.MkdirTemp("/dev/shm", "nodeseal-host-"); err == nil {
		defer os.RemoveAll(dir)
		os.Setenv("TMPDIR", dir)
	}
	m.Run()
}

// A folder is a host's root in a test.
type folder struct {
	*testing.T
	root string
}

// newFolder makes a root from pairs of path and content.
func newFolder(t *testing.T, pairs ...string) folder {
	f := folder{t, t.TempDir()}
	f.must(os.MkdirAll(f.at("/var/lib/nodeseal"), 0o755))
	for i := 0; i < len(pairs); i += 2 {
		f.write(pairs[i], pairs[i+1])
	}
	return f
}

func (f folder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f folder) at(path string) string { return filepath.Join(f.root, path) }

// write makes a file, or a link if content starts with "-> ".
func (f folder) write(path, content string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.at(path)), 0o755))
	if target, ok := strings.CutPrefix(content, "-> "); ok {
		f.must(os.Symlink(target, f.at(path)))
	} else {
		f.must(os.WriteFile(f.at(path), []byte(content), 0o644))
	}
}

func (f folder) read(path string) string {
	f.Helper()
	content, err := os.ReadFile(f.at(path))
	f.must(err)
	return string(content)
}

func (f folder) open() *transaction.Host {
	f.Helper()
	h, err := transaction.OpenFolder(f.root)
	f.must(err)
	f.Cleanup(func() { h.Close() })
	return h
}

func (f folder) try(s state) transaction.Result {
	f.Helper()
	s.Format = 1
	h := f.open()
	defer h.Close()
	result, err := h.Apply(f.Context(), transaction.Request{ID: rand.Text(), State: s})
	f.must(err)
	return result
}

// apply also checks that the host then shows no drift.
func (f folder) apply(s state) transaction.Result {
	f.Helper()
	result := f.try(s)
	if result.Outcome != transaction.Committed {
		f.Fatalf("%s: %s", result.Outcome, result.Message)
	}
	if again := f.try(s); len(again.Changes) > 0 || again.Outcome != transaction.Committed {
		f.Fatalf("a second apply gives %+v", again)
	}
	return result
}

// refuses checks that a state is refused with the given words and changes nothing.
func (f folder) refuses(s state, words string) {
	f.Helper()
	before := f.tree()
	if result := f.try(s); result.Outcome != transaction.Refused || !strings.Contains(result.Message, words) {
		f.Errorf("got %s: %s; want a refusal with %q", result.Outcome, result.Message, words)
	}
	f.is(before)
}

// tree returns every path outside the journal's folder with its mode, owner and content.
func (f folder) tree() map[string]string {
	f.Helper()
	tree := map[string]string{}
	f.must(filepath.Walk(f.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		} else if path == f.at("/var/lib/nodeseal") {
			return filepath.SkipDir
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = f.read(path[len(f.root):])
		}
		tree[path[len(f.root):]] = fmt.Sprintf("%v %d %s", info.Mode(), info.Sys().(*syscall.Stat_t).Uid, content)
		return nil
	}))
	delete(tree, "")
	return tree
}

func (f folder) is(want map[string]string) {
	f.Helper()
	if diff := cmp.Diff(want, f.tree()); diff != "" {
		f.Fatalf("the host differs (-want +got):\n%s", diff)
	}
}

func (f folder) has(path, want string) {
	f.Helper()
	if diff := cmp.Diff(want, f.read(path)); diff != "" {
		f.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

func file(path, content string) v1alpha1.FileState {
	return v1alpha1.FileState{Path: path, Kind: v1alpha1.FileContent, Content: []byte(content)}
}

func key(value string, path ...string) v1alpha1.KeyState {
	return v1alpha1.KeyState{Path: path, Value: value}
}
