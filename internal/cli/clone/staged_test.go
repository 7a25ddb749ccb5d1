package clone

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// folder returns a folder that a shell script has filled. The script has git, with no settings of this machine's.
func folder(t *testing.T, script string) string {
	t.Helper()
	home := t.TempDir()
	config := "[user]\nname = Ana\nemail = ana@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"
	if err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	dir := t.TempDir()
	shell(t, dir, script)
	return dir
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	sh := exec.Command("sh", "-ec", "commit() { git add -A; git commit -qm edit; }\n"+script)
	var stderr strings.Builder
	sh.Dir, sh.Stderr = dir, &stderr
	out, err := sh.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return string(out)
}

func open(t *testing.T, root string) *WorkingFiles {
	t.Helper()
	files, err := OpenWorkingFiles(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(files.Close)
	return files
}

// describe returns the content of each file by path, or what else is there.
func describe(t *testing.T, files fs.FS) map[string]string {
	t.Helper()
	all := map[string]string{}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		switch mode := info.Mode(); {
		case mode&fs.ModeIrregular != 0:
			all[name] = "a submodule"
		case mode&fs.ModeSymlink != 0:
			target, err := fs.ReadLink(files, name)
			all[name] = "a link to " + target
			return err
		default:
			data, err := fs.ReadFile(files, name)
			if all[name] = string(data); mode&0o100 != 0 {
				all[name] = "a program: " + all[name]
			}
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestWorkingFilesAreWhatGitWouldStage(t *testing.T) {
	for _, c := range []struct {
		name, script, root string
		want               map[string]string
	}{
		{name: "no files", script: `git init -q`},
		{
			name:   "an unborn branch, and odd names",
			script: `git init -q; mkdir -p empty 'a b'; echo 1 >'a b/:*é'; echo 2 >"$(printf 'x\n\ty')"`,
			want:   map[string]string{"a b/:*é": "1\n", "x\n\ty": "2\n"},
		},
		{
			name: "edits, staged or not",
			script: `git init -q; for f in edited deleted folder uncached; do echo 1 >$f; done; commit
				echo 2 >edited; git add edited; echo 3 >edited; rm deleted folder; mkdir folder; echo 4 >folder/new; git rm -q --cached uncached`,
			want: map[string]string{"edited": "3\n", "folder/new": "4\n", "uncached": "1\n"},
		},
		{
			name: "each place of ignore rules, and a file that is tracked in spite of them",
			script: `git init -q; printf '.gitignore\n*.conf\n' >.gitignore; echo local >.git/info/exclude; mkdir ~/git; echo global >~/git/ignore
				touch a.conf forced.conf local global; git add -f forced.conf; echo 1 >forced.conf`,
			want: map[string]string{"forced.conf": "1\n"},
		},
		{
			name:   "autocrlf",
			script: `git init -q; git config core.autocrlf true; echo old >old; commit; rm old; git checkout -q old; printf 'new\r\n' >new; printf '\0\r\n' >binary`,
			want:   map[string]string{"old": "old\n", "new": "new\n", "binary": "\x00\r\n"},
		},
		{
			name:   "autocrlf over a file that was committed with CRLF",
			script: `git init -q; printf 'a\r\n' >dos; commit; git config core.autocrlf true; printf 'b\r\n' >>dos`,
			want:   map[string]string{"dos": "a\r\nb\r\n"},
		},
		{
			name: "attributes and a clean filter",
			script: `git init -q; printf 'eol text eol=crlf\nraw -text\nloud filter=loud\n' >.git/info/attributes; git config filter.loud.clean 'tr a-z A-Z'
				printf 'a\r\n' | tee eol >raw; echo quiet >loud`,
			want: map[string]string{"eol": "a\n", "raw": "a\r\n", "loud": "QUIET\n"},
		},
		{
			name:   "a large file passes its filter too",
			script: `git init -q; echo '* filter=count' >.git/info/attributes; git config filter.count.clean 'wc -c | tr -d " "'; head -c 3000000 /dev/zero >'[big]'; echo 1 >b`,
			want:   map[string]string{"[big]": "3000000\n", "b": "2\n"},
		},
		{
			name:   "links and modes",
			script: `git init -q; echo 1 >run; chmod 700 run; ln -s ../nowhere link`,
			want:   map[string]string{"run": "a program: 1\n", "link": "a link to ../nowhere"},
		},
		{
			name:   "a link that is checked out as a file",
			script: `git init -q; ln -s target link; commit; git config core.symlinks false; rm link; git checkout -q link; test ! -L link`,
			want:   map[string]string{"link": "a link to target"},
		},
		{
			name: "submodules: checked out, not checked out, and new ones with and without a commit",
			script: `git init -q; for r in in out new unborn; do git init -q $r; touch $r/file; done; for r in in out new; do (cd $r; commit); done
				git add in out; git commit -qm edit; rm -rf out; mkdir out; touch in/more`,
			want: map[string]string{"in": "a submodule", "out": "a submodule", "new": "a submodule", "unborn": "a submodule"},
		},
		{
			name:   "a sparse checkout, with a new file outside it",
			script: `git init -q; mkdir in out; echo 1 | tee in/a >out/b; commit; git sparse-checkout set --cone --sparse-index in; echo 2 >in/a; mkdir out; touch out/new`,
			want:   map[string]string{"in/a": "2\n", "out/b": "1\n"},
		},
		{
			name:   "a linked work tree",
			script: `git init -q first; cd first; echo 1 >a; commit; git worktree add -q ../second; echo 2 >a; echo 3 >../second/b`,
			root:   "second",
			want:   map[string]string{"a": "1\n", "b": "3\n"},
		},
		{
			name:   "a clone that borrows its objects, with a colon in its path",
			script: `git init -q first; cd first; echo 1 >a; commit; git clone -q --shared . ../se:cond`,
			root:   "se:cond",
			want:   map[string]string{"a": "1\n"},
		},
		{
			name:   "a merge with a conflict",
			script: `git init -q; echo 1 >a; commit; git branch other; echo 2 >a; commit; git checkout -q other; echo 3 >a; commit; git merge -q main || true; echo 4 >a`,
			want:   map[string]string{"a": "4\n"},
		},
		{
			name: "a split index, a hook, and a lock that another git holds",
			script: `git init -q; git config core.splitIndex true; echo 1 >a; commit; echo 2 >b; touch .git/index.lock
				printf '#!/bin/sh\ntouch .git/ran\n' >.git/hooks/post-index-change; chmod +x .git/hooks/post-index-change`,
			want: map[string]string{"a": "1\n", "b": "2\n"},
		},
		{
			name:   "SHA-256",
			script: `git init -q --object-format=sha256; echo 1 >a; commit; echo 2 >b`,
			want:   map[string]string{"a": "1\n", "b": "2\n"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := folder(t, c.script)
			const everything = `find . -type f -exec cksum {} + | sort`
			before := shell(t, dir, everything)
			if got := describe(t, open(t, filepath.Join(dir, c.root)).FS); !maps.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if after := shell(t, dir, everything); after != before {
				t.Errorf("the clone was written to: it had\n%s\nand has\n%s", before, after)
			}
		})
	}
}

func TestWorkingFilesAreAFileSystem(t *testing.T) {
	dir := folder(t, `git init -q; mkdir -p a/b; echo 1 >a/b/c; echo 2 >a.d; commit; echo 3 >a/e`)
	if err := fstest.TestFS(open(t, dir).FS, "a/b/c", "a.d", "a/e"); err != nil {
		t.Error(err)
	}
}

func TestFilesAreReadAsTheyAreWhereGitDoesNotHelp(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T, dir string){
		"no repository":  func(t *testing.T, dir string) { shell(t, dir, "rm -rf .git") },
		"a broken .git":  func(t *testing.T, dir string) { shell(t, dir, "rm .git/HEAD; git init -q ..") },
		"no git program": func(t *testing.T, _ string) { t.Setenv("PATH", t.TempDir()) },
		"another's clone": func(t *testing.T, _ string) {
			t.Setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(folder(t, `git init -q repo; cd repo; echo hidden >.gitignore; echo 1 >hidden`), "repo")
			prepare(t, dir)
			if data, err := fs.ReadFile(open(t, dir).FS, "hidden"); string(data) != "1\n" {
				t.Errorf("got %q, %v", data, err)
			}
		})
	}
}

func TestAHookOfAnotherRepositoryReadsThisOne(t *testing.T) {
	dir := folder(t, `for r in this other; do git init -q $r; (cd $r; echo '*' >.gitignore; touch $r; git add -f $r); done`)
	t.Setenv("GIT_DIR", filepath.Join(dir, "other/.git"))
	t.Setenv("GIT_INDEX_FILE", filepath.Join(dir, "other/.git/index"))
	if got, want := describe(t, open(t, filepath.Join(dir, "this")).FS), map[string]string{"this": ""}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheTemporaryFolderIsNotStagedAndIsDeleted(t *testing.T) {
	dir := folder(t, `git init -q; mkdir tmp; echo 1 >a`)
	t.Setenv("TMPDIR", filepath.Join(dir, "tmp"))
	files := open(t, dir)
	if got, want := describe(t, files.FS), map[string]string{"a": "1\n"}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	files.Close()
	if left := shell(t, dir, "ls -A tmp"); left != "" {
		t.Errorf("%s is left", left)
	}
}

func TestAFailingFilterIsAnErrorButALargeFileCostsNothingUntilItIsRead(t *testing.T) {
	dir := folder(t, `git init -q; echo '*.img filter=broken' >.gitattributes; git config filter.broken.clean 'echo no key >&2; false'
		git config filter.broken.required true; head -c 3000000 /dev/zero >disk.img`)
	_, err := fs.ReadFile(open(t, dir).FS, "disk.img")
	if !strings.Contains(fmt.Sprint(err), "no key") || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading the large file: %v", err)
	}
	shell(t, dir, "echo 1 >small.img")
	if _, err := OpenWorkingFiles(t.Context(), dir); !strings.Contains(fmt.Sprint(err), "no key") {
		t.Errorf("with a small file: %v", err)
	}
}

func TestExplainNamesTheRuleThatHidesAPath(t *testing.T) {
	files := open(t, folder(t, `git init -q; printf '# secrets\n*.key\nout/\n' >.gitignore; mkdir out keys empty; touch a.key out/b keys/c.key`))
	for name, want := range map[string]string{
		"a.key":   "a.key is on disk, but .gitignore:2 keeps it out of the commit",
		"out":     "out is on disk, but .gitignore:3 keeps it out of the commit",
		"keys":    "keys/c.key is on disk, but .gitignore:2 keeps it out of the commit",
		"empty":   "empty is on disk, but git add would stage nothing of it",
		"nowhere": "",
	} {
		if _, err := fs.Stat(files.FS, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
		_, cause, _ := strings.Cut(files.Explain("no "+name), "\n")
		if got, _, _ := strings.Cut(cause, ";"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
