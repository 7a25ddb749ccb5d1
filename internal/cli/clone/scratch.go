package clone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// scratch runs git on a clone's working files with a copy of its index and an empty object folder,
// so that nothing which git writes reaches the clone.
type scratch struct {
	root string
	dir  string
}

// repositoryVariables are set by git for a hook, whose repository need not be the one that is read.
var repositoryVariables = []string{"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}

// commandAt returns a git command for the repository that holds root, whichever the environment names.
func commandAt(ctx context.Context, root string, args ...string) *exec.Cmd {
	git := Clone{root}.command(ctx, args...)
	git.Env = slices.DeleteFunc(git.Env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name) || strings.HasSuffix(name, "_PATHSPECS")
	})
	return git
}

// locate asks git rev-parse for a path, and makes it absolute.
func locate(ctx context.Context, root string, question ...string) (string, error) {
	out, err := output(commandAt(ctx, root, append([]string{"rev-parse"}, question...)...), "rev-parse")
	name := strings.TrimSuffix(out, "\n")
	if err != nil || filepath.IsAbs(name) {
		return name, err
	}
	return filepath.Join(root, name), nil
}

// accepted reports whether git is installed, and takes root for the top of a work tree.
func accepted(ctx context.Context, root string) bool {
	top, err := locate(ctx, root, "--show-toplevel")
	if err != nil {
		return false
	}
	found, foundErr := os.Stat(top)
	given, givenErr := os.Stat(root)
	return foundErr == nil && givenErr == nil && os.SameFile(found, given)
}

func newScratch(ctx context.Context, root string) (*scratch, error) {
	dir, err := os.MkdirTemp("", "nodeseal-index-")
	if err != nil {
		return nil, err
	}
	s := &scratch{root: root}
	if s.dir, err = filepath.Abs(dir); err == nil {
		err = s.fill(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

func (s *scratch) fill(ctx context.Context) error {
	index, indexErr := locate(ctx, s.root, "--git-path", "index")
	objects, objectsErr := locate(ctx, s.root, "--git-path", "objects")
	if err := errors.Join(indexErr, objectsErr); err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(s.path("objects/info"), 0o700),
		os.WriteFile(s.path("objects/info/alternates"), []byte(objects+"\n"), 0o600),
		os.WriteFile(s.path(".gitignore"), []byte("*\n"), 0o600), // TMPDIR may lie in the work tree
		copyIndex(index, s.path("index")),
	)
}

func (s *scratch) path(name string) string { return filepath.Join(s.dir, name) }

// copyIndex keeps the index's time, by which git knows that a file may have changed in the very
// instant in which it was staged.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // nothing was ever staged
	} else if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o600), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func (s *scratch) command(ctx context.Context, args ...string) *exec.Cmd {
	// With other values, each of these but the last has git run a program or write beside the clone's index.
	settings := []string{
		"-c", "core.hooksPath=" + s.path("hooks"),
		"-c", "core.fsmonitor=",
		"-c", "core.splitIndex=false",
		"-c", "lfs.storage=" + s.path("lfs"),
		"-c", "core.looseCompression=0",
	}
	git := commandAt(ctx, s.root, append(settings, args...)...)
	git.Env = append(git.Env, "GIT_INDEX_FILE="+s.path("index"), "GIT_OBJECT_DIRECTORY="+s.path("objects"), "GIT_OPTIONAL_LOCKS=0")
	return git
}

// list returns the records that git ls-files prints.
func (s *scratch) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := output(s.command(ctx, append([]string{"ls-files", "-z"}, args...)...), "ls-files")
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// add stages what the pathspecs match.
func (s *scratch) add(ctx context.Context, pathspecs ...string) error {
	git := s.command(ctx, "add", "--all", "--no-ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul")
	git.Stdin = strings.NewReader(strings.Join(pathspecs, "\x00"))
	_, err := output(git, "add")
	// With 1, git has staged all but what it leaves out by rule, such as new files outside a sparse checkout.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil
	}
	return err
}

// entries returns what the index holds under the pathspec, by path.
func (s *scratch) entries(ctx context.Context, pathspec string) (map[string]indexEntry, error) {
	records, err := s.list(ctx, "--stage", "--", pathspec)
	if err != nil {
		return nil, err
	}
	entries := make(map[string]indexEntry, len(records))
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(head) // mode, id, stage
		if len(fields) != 3 {
			return nil, fmt.Errorf("git ls-files printed %q", record)
		}
		entries[name] = indexEntry{mode: indexModes[fields[0]], id: fields[1]}
	}
	return entries, nil
}

// indexEntry is a file, a link or a submodule.
type indexEntry struct {
	mode fs.FileMode
	// id is empty while a file is not staged yet.
	id string
}

var indexModes = map[string]fs.FileMode{
	"100644": 0o644,
	"100755": 0o755,
	"120000": fs.ModeSymlink | 0o777,
	"160000": fs.ModeIrregular,
}

// ignoredBy returns the file and line of the rule that hides a path, or "".
func (s *scratch) ignoredBy(ctx context.Context, name string) string {
	git := s.command(ctx, "check-ignore", "--verbose", "-z", "--stdin")
	git.Stdin = strings.NewReader("./" + name)
	out, _ := output(git, "check-ignore") // it fails if there is no rule
	fields := strings.Split(out, "\x00")  // source, line, pattern, path
	if len(fields) < 4 || strings.HasPrefix(fields[2], "!") {
		return ""
	}
	return fields[0] + ":" + fields[1]
}
