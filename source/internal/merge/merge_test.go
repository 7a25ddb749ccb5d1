package merge

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// files maps a path to its content. A content that starts with "+" is executable, one with "@" a link.
type files map[string]string

// mergeByGit makes the branches ours and theirs on base, and returns git's merged tree and its conflicts.
func mergeByGit(t *testing.T, repo *gittest.Repo, base, ours, theirs files) (tree string, conflicts []string) {
	t.Helper()
	var stream strings.Builder
	for i, side := range []files{base, ours, theirs} {
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter A <a@example.com> %d +0000\ndata 0\n", []string{"base", "ours", "theirs"}[i], i+1)
		if i > 0 {
			stream.WriteString("from refs/heads/base\ndeleteall\n")
		}
		for name, content := range side {
			mode := "100644"
			if rest, ok := strings.CutPrefix(content, "+"); ok {
				mode, content = "100755", rest
			} else if rest, ok := strings.CutPrefix(content, "@"); ok {
				mode, content = "120000", rest
			}
			fmt.Fprintf(&stream, "M %s inline %s\ndata %d\n%s\n", mode, name, len(content), content)
		}
	}
	repo.Pipe(stream.String(), "fast-import", "--quiet", "--force")
	out, err := repo.Command("merge-tree", "--write-tree", "--name-only", "--no-messages", "ours", "theirs").Output()
	words := strings.Fields(string(out))
	if len(words) == 0 || !plumbing.IsHash(words[0]) {
		t.Skipf("git merge-tree --write-tree needs Git 2.38: %v", err)
	}
	return words[0], words[1:]
}

func TestTreesMergeAsInGit(t *testing.T) {
	const text = "1\n2\n3\n4\n5\n"
	first, last := "one"+text[1:], text+"6\n"
	for name, c := range map[string][3]files{
		"apart":                    {{"d/a": "a", "d.b": "b"}, {"d/a": "A", "d.b": "b"}, {"d/a": "a", "d.b": "B", "d/e/f": "f"}},
		"each deletes half":        {{"d/a": "a", "d/b": "b", "c": "c"}, {"d/a": "a", "c": "c"}, {"d/b": "b", "c": "c"}},
		"a folder goes and grows":  {{"d/a": "a", "c": "c"}, {"c": "c"}, {"d/a": "a", "d/b": "b", "c": "c"}},
		"mode and content":         {{"a": text}, {"a": "+" + text}, {"a": last}},
		"mode and lines":           {{"a": text}, {"a": "+" + first}, {"a": last}},
		"the same edit":            {{"a": text}, {"a": first}, {"a": first + "6\n"}},
		"no final newline":         {{"a": text}, {"a": first}, {"a": text + "6"}},
		"a deleted file's name":    {{"a": "a", "c": "c"}, {"c": "c"}, {"a/b": "b", "c": "c"}},
		"edit and delete":          {{"a": text, "c": "c"}, {"a": first, "c": "c"}, {"c": "c"}},
		"mode and delete":          {{"a": text, "c": "c"}, {"a": "+" + text, "c": "c"}, {"c": "c"}},
		"both add":                 {{"c": "c"}, {"a": first}, {"a": last}},
		"both add, with two modes": {{"c": "c"}, {"a": text}, {"a": "+" + text}},
		"file and folder":          {{"c": "c"}, {"a": "a"}, {"a/b": "b"}},
		"neighbouring lines":       {{"a": text}, {"a": first}, {"a": "1\ntwo\n3\n4\n5\n"}},
		"binary":                   {{"a": text + "\x00"}, {"a": first + "\x00"}, {"a": last + "\x00"}},
		"links":                    {{"a": "@" + text}, {"a": "@" + first}, {"a": "@" + last}},
		"link and edit":            {{"a": text}, {"a": "@" + text}, {"a": last}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := gittest.NewRepo(t)
			tree, conflicts := mergeByGit(t, repo, c[0], c[1], c[2])
			graph := history.New(objects.New(filesystem.NewStorage(osfs.New(filepath.Join(repo.Dir, ".git")), cache.NewObjectLRUDefault())))
			var commits []*history.Commit
			for hash := range strings.FieldsSeq(repo.Git("rev-parse", "base", "ours", "theirs")) {
				commit, err := graph.Commit(plumbing.NewHash(hash))
				if err != nil {
					t.Fatal(err)
				}
				commits = append(commits, commit)
			}
			err := Check(t.Context(), graph.DB, plumbing.NewHash(tree), commits[1], commits[2], commits[:1])
			if why := Inexact(""); len(conflicts) == 0 && err != nil || len(conflicts) > 0 && (!errors.As(err, &why) || !strings.Contains(string(why), "conflict")) {
				t.Errorf("Check = %v; git's conflicts are %v", err, conflicts)
			}
		})
	}
}

// The texts repeat a few lines, like YAML lists, so that most edits can be told in several ways.
func TestLinesMergeAsInGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := func(n int) (text []string) {
		for range n {
			text = append(text, []string{"- item:\n", "  mode: 644\n", "\n", "---\n", fmt.Sprintf("  path: /%d\n", random.IntN(12))}[random.IntN(5)])
		}
		return text
	}
	edit := func(text []string) string {
		text = slices.Clone(text)
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text) + 1)
			text = slices.Replace(text, at, min(len(text), at+random.IntN(4)), lines(random.IntN(4))...)
		}
		return strings.Join(text, "")
	}
	base, ours, theirs := files{}, files{}, files{}
	for i := range 3000 {
		name, text := fmt.Sprint("f", i), lines(5+random.IntN(80))
		base[name], ours[name], theirs[name] = strings.Join(text, ""), edit(text), edit(text)
	}
	repo := gittest.NewRepo(t)
	tree, conflicts := mergeByGit(t, repo, base, ours, theirs)
	if len(conflicts) < 300 || len(conflicts) > 2700 {
		t.Fatalf("%d conflicts make a poor test", len(conflicts))
	}
	for line := range strings.Lines(repo.Git("ls-tree", tree)) {
		fields := strings.Fields(line)
		name := fields[3]
		merged, ok := mergeLines(base[name], ours[name], theirs[name])
		if ok == slices.Contains(conflicts, name) || ok && plumbing.ComputeHash(plumbing.BlobObject, merged).String() != fields[2] {
			t.Errorf("git disagrees on %s (clean here: %v)\nbase   %q\nours   %q\ntheirs %q", name, ok, base[name], ours[name], theirs[name])
		}
	}
}

func FuzzMergeLines(f *testing.F) {
	f.Add("a\nb\nc\nd\n", "A\nb\nc\nd\n", "a\nb\nc\nd\ne")
	f.Add("a\na\na\n", "a\na\n", "a\nb\na\na\n")
	f.Fuzz(func(t *testing.T, base, ours, theirs string) {
		for _, other := range []string{base, ours} {
			if merged, ok := mergeLines(base, ours, other); !ok || string(merged) != ours {
				t.Fatalf("one edit merged to %q, %v", merged, ok)
			}
		}
		merged, ok := mergeLines(base, ours, theirs)
		if swapped, also := mergeLines(base, theirs, ours); ok != also || string(merged) != string(swapped) {
			t.Fatalf("the order of the sides matters: %q and %q", merged, swapped)
		}
		known := slices.Concat(slices.Collect(strings.Lines(ours)), slices.Collect(strings.Lines(theirs)))
		for line := range strings.Lines(string(merged)) {
			if !slices.Contains(known, line) {
				t.Fatalf("neither side has the line %q", line)
			}
		}
	})
}
