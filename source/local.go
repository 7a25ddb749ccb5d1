package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/trust"
)

// Local is a repository on disk. It is read without git and without the network, and neither
// its replace refs nor its grafts count. It is not safe for concurrent use; its snapshots are.
type Local struct {
	// Root is the top of the work tree, or empty in a bare repository.
	Root string

	storage *filesystem.Storage
	graph   *history.Graph
}

// LocalRequest asks what a local repository has to deploy.
type LocalRequest struct {
	// Rev is a ref or a hash, followed by any of ~N and ^N. In mode Tag it names a tag, or a commit that has just one.
	Rev string
	// Since is the anchor, given like Rev, or empty.
	Since  string
	Policy trust.Policy
	// Now is the time at which keys must be valid; the clock's if zero.
	Now time.Time
}

// OpenLocal opens the repository that dir is, or is inside of. Any error is an *Error.
func OpenLocal(dir string) (*Local, error) {
	root, gitDir, err := findRepository(dir)
	if err != nil {
		return nil, errorf(ReasonRepositoryNotFound, "%v", err)
	}
	// The work trees of git worktree keep their objects and most refs in a common folder.
	files := dotgit.NewRepositoryFilesystem(osfs.New(gitDir), osfs.New(follow(gitDir, "commondir", "")))
	storage := filesystem.NewStorageWithOptions(files, gitcache.NewObjectLRUDefault(), filesystem.Options{AlternatesFS: osfs.New("/"), LargeObjectThreshold: 1 << 20})
	config, err := storage.Config()
	if err != nil {
		return nil, errorf(ReasonDamaged, "read the configuration of %s: %v", gitDir, err)
	}
	extensions := config.Raw.Section("extensions")
	switch {
	case strings.EqualFold(extensions.Option("objectformat"), "sha256"):
		return nil, errorf(ReasonUnsupported, "SHA-256 repositories are not supported")
	case strings.EqualFold(extensions.Option("refstorage"), "reftable"):
		return nil, errorf(ReasonUnsupported, "refs in a reftable are not supported; clone with --ref-format=files")
	}
	return &Local{Root: root, storage: storage, graph: history.New(objects.New(storage))}, nil
}

func findRepository(start string) (root, gitDir string, err error) {
	dir, err := filepath.Abs(start)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	exists := func(name string) bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil }
	for ; ; dir = filepath.Dir(dir) {
		switch {
		case exists(".git/HEAD"):
			return dir, filepath.Join(dir, ".git"), nil
		case exists(".git"):
			return dir, follow(dir, ".git", "gitdir:"), nil
		case exists("HEAD") && exists("objects") && exists("refs"):
			return "", dir, nil
		case dir == filepath.Dir(dir):
			return "", "", fmt.Errorf("%s is not in a Git repository", start)
		}
	}
}

// follow returns the folder that a file in dir points to, or dir if there is no such file.
func follow(dir, file, prefix string) string {
	data, _ := os.ReadFile(filepath.Join(dir, file))
	target := strings.TrimSpace(strings.TrimPrefix(string(data), prefix))
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(dir, target)
}

// Resolve gives the verdict that Store.Resolve would give on the same history. Any error is an *Error.
func (l *Local) Resolve(ctx context.Context, req LocalRequest) (*Result, error) {
	result, err := l.resolve(ctx, req)
	var known *Error
	switch {
	case err == nil:
		return result, nil
	case errors.As(err, &known):
		return nil, known
	case errors.Is(err, objects.ErrDamaged):
		return nil, errorf(ReasonDamaged, "%v; the whole history is needed, which a shallow or partial clone lacks (git fetch --unshallow)", err)
	case ctx.Err() != nil:
		return nil, errorf(ReasonTimeout, "%v", err)
	}
	return nil, errorf(ReasonDamaged, "%v", err)
}

func (l *Local) resolve(ctx context.Context, req LocalRequest) (*Result, error) {
	if err := req.Policy.Validate(); err != nil {
		return nil, errorf(ReasonInvalidRequest, "%v", err)
	}
	ref, tip, err := l.revision(req.Rev)
	if err == nil && req.Policy.Mode == trust.ModeTag && !ref.IsTag() {
		ref, tip, err = l.onlyTag(req.Rev, tip)
	}
	if err != nil {
		return nil, err
	}
	q := trust.Question{Graph: l.graph, Tip: tip, Anchor: req.Since, Now: req.Now, Pulls: l.pulls}
	if ref.IsTag() {
		q.Tag = strings.TrimPrefix(ref.String(), "refs/tags/")
	}
	// A hash stays as it is: if the repository lacks it, that is a fault of the history.
	if req.Since != "" && !objects.IsPrefix(req.Since) {
		_, id, err := l.revision(req.Since + "^0")
		if err != nil {
			return nil, err
		}
		q.Anchor = id.String()
	}
	result, err := answer(ctx, req.Policy, q, func() func() error { return func() error { return nil } })
	if err != nil {
		return nil, err
	}
	// Only a whole history shows that an absent anchor is no ancestor.
	if r := result.Verdict.Refusal; r != nil && r.Reason == trust.ReasonRewound && result.Snapshot == nil {
		if cut, _ := l.storage.Shallow(); len(cut) > 0 {
			return nil, fmt.Errorf("the anchor %s is %w", result.Verdict.Deploy, objects.ErrDamaged)
		}
	}
	if ref != plumbing.HEAD {
		result.RefName = ref.Short()
	}
	return result, nil
}

// fetchedPull matches a pull request's head where git fetch usually puts it.
var fetchedPull = regexp.MustCompile(`^refs/(?:remotes/(?:[^/]+/)?)?(pull|pr|merge-requests)/(\d+)(?:/head)?$`)

func (l *Local) pulls(_ context.Context, wanted []string) (map[string]objects.ID, error) {
	all, err := l.storage.IterReferences()
	if err != nil {
		return nil, err
	}
	refs := map[string]objects.ID{}
	err = all.ForEach(func(ref *plumbing.Reference) error {
		if m := fetchedPull.FindStringSubmatch(ref.Name().String()); m != nil {
			name := "refs/" + strings.Replace(m[1], "pr", "pull", 1) + "/" + m[2] + "/head"
			if _, taken := refs[name]; !taken || name == ref.Name().String() {
				refs[name] = ref.Hash()
			}
		}
		return nil
	})
	return pullHeads(refs, wanted), err
}
