package source

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// go-git's own ResolveRevision will not do: it peels tags, takes a branch named like a hash for
// that hash's start, and passes over syntax that it does not implement.
var (
	revisionForm = regexp.MustCompile(`^([^~^]+)((?:[~^]\d{0,9})*)$`)
	revisionMove = regexp.MustCompile(`([~^])(\d*)`)
)

// revision returns the object that rev names and, if rev is just a ref, that ref's full name.
func (l *Local) revision(rev string) (plumbing.ReferenceName, objects.ID, error) {
	parts := revisionForm.FindStringSubmatch(rev)
	if parts == nil {
		return "", objects.ID{}, errorf(ReasonRefNotFound, "%q is not a revision: give a ref or a hash, followed by any of ~N and ^N", rev)
	}
	ref, id, err := l.lookUp(parts[1])
	if err != nil || parts[2] == "" {
		return ref, id, err
	}
	commit, _, err := l.graph.Peel(id)
	if err != nil {
		return "", id, err
	}
	for _, move := range revisionMove.FindAllStringSubmatch(parts[2], -1) {
		n, _ := strconv.Atoi(cmp.Or(move[2], "1"))
		times, parent := n, 1
		if move[1] == "^" {
			times, parent = min(n, 1), n
		}
		for range times {
			if err := l.graph.Link(commit); err != nil {
				return "", id, err
			}
			if parent > len(commit.Parents) {
				return "", id, errorf(ReasonRefNotFound, "there is no commit %s", rev)
			}
			commit = commit.Parents[parent-1]
		}
	}
	return "", commit.ID, nil
}

// lookUp follows git's order: a full hash, a ref, an abbreviated hash.
func (l *Local) lookUp(name string) (plumbing.ReferenceName, objects.ID, error) {
	if name == "@" {
		name = "HEAD"
	}
	for _, rule := range plumbing.RefRevParseRules {
		if ref, err := storer.ResolveReference(l.storage, plumbing.ReferenceName(fmt.Sprintf(rule, name))); err == nil && !plumbing.IsHash(name) && !ref.Hash().IsZero() {
			return ref.Name(), ref.Hash(), nil
		}
	}
	if objects.IsPrefix(name) {
		switch found, err := l.graph.DB.Commits(name); {
		case err != nil:
			return "", objects.ID{}, err
		case len(found) == 1:
			return "", found[0], nil
		case len(found) > 1:
			return "", objects.ID{}, errorf(ReasonRefNotFound, "%d commits start with %s; give the full hash", len(found), name)
		}
	}
	return "", objects.ID{}, errorf(ReasonRefNotFound, "the repository has no commit, branch or tag %q", name)
}

// onlyTag returns the one tag of a commit, as after git clone --branch TAG.
func (l *Local) onlyTag(rev string, commit objects.ID) (plumbing.ReferenceName, objects.ID, error) {
	all, err := l.storage.IterReferences()
	if err != nil {
		return "", commit, err
	}
	var tags []*plumbing.Reference
	var names []string
	err = all.ForEach(func(ref *plumbing.Reference) error {
		if ref.Name().IsTag() {
			if target, _, err := l.graph.Peel(ref.Hash()); err == nil && target.ID == commit {
				tags, names = append(tags, ref), append(names, ref.Name().Short())
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return "", commit, err
	case len(tags) == 0:
		return "", commit, errorf(ReasonUntagged, "commit %s has no tag, and mode Tag deploys only signed tags. To go on: git tag --sign NAME %s", commit, rev)
	case len(tags) > 1:
		return "", commit, errorf(ReasonRefNotFound, "%s has the tags %s; name one", rev, strings.Join(names, ", "))
	}
	return tags[0].Name(), tags[0].Hash(), nil
}
