package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// WorkingFiles are the files that the next commit of a folder would hold.
type WorkingFiles struct {
	// FS is safe for concurrent use.
	FS     fs.FS
	staged *staged
}

// OpenWorkingFiles returns what "git add -A" would stage in the work tree whose top is root: without
// ignored files, and after clean filters and line-ending rules. The clone is not written to.
// If git is missing or does not accept root, they are the files as they are.
func OpenWorkingFiles(ctx context.Context, root string) (*WorkingFiles, error) {
	if !accepted(ctx, root) {
		return &WorkingFiles{FS: os.DirFS(root)}, ctx.Err()
	}
	scratch, err := newScratch(ctx, root)
	if err != nil {
		return nil, fmt.Errorf("copy the index of %s: %w", root, err)
	}
	s := &staged{ctx: ctx, scratch: scratch, sizes: map[string]int64{}, contents: map[string][]byte{}, missed: map[string]bool{}}
	files := &WorkingFiles{FS: s, staged: s}
	if err := s.start(); err != nil {
		files.Close()
		return nil, fmt.Errorf("find what a commit of %s would hold: %w", root, err)
	}
	return files, nil
}

// Close ends git, and deletes what it wrote.
func (w *WorkingFiles) Close() {
	if s := w.staged; s != nil {
		s.sizer.stop()
		s.reader.stop()
		_ = os.RemoveAll(s.scratch.dir) // it is a temporary folder
	}
}

// Explain adds to the text of a failure why git leaves out the paths which that names, and which
// the user can see on disk. It must not be called while FS is in use.
func (w *WorkingFiles) Explain(failure string) string {
	s := w.staged
	if s == nil {
		return failure
	}
	var causes []string
	for _, name := range slices.Sorted(maps.Keys(s.missed)) {
		if !strings.Contains(failure, path.Base(name)) {
			continue
		}
		if cause := s.whyLeftOut(name, failure); cause != "" {
			causes = append(causes, cause)
		}
	}
	return strings.Join(append([]string{failure}, causes...), "\n")
}

// staged is the scratch index as a file system.
type staged struct {
	// ctx is kept since the methods of a file system take none.
	ctx     context.Context
	scratch *scratch
	// folders holds the sorted names in each folder.
	folders map[string][]string

	mu            sync.Mutex
	entries       map[string]indexEntry
	sizes         map[string]int64  // by id
	contents      map[string][]byte // by id
	missed        map[string]bool   // paths that were looked for in vain
	sizer, reader *catFile
}

func (s *staged) start() error {
	changed, err := s.scratch.list(s.ctx, "--modified", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	postponed := postpone(s.scratch.root, changed)
	pathspecs := []string{"."}
	for name := range postponed {
		pathspecs = append(pathspecs, ":(exclude,literal)"+name)
	}
	if err := s.scratch.add(s.ctx, pathspecs...); err != nil {
		return err
	}
	if s.entries, err = s.scratch.entries(s.ctx, "."); err != nil {
		return err
	}
	maps.Copy(s.entries, postponed)
	s.folders = foldersOf(s.entries)
	if s.sizer, err = startCatFile(s.scratch.command(s.ctx, "cat-file", "--batch-check")); err != nil {
		return err
	}
	s.reader, err = startCatFile(s.scratch.command(s.ctx, "cat-file", "--batch"))
	return err
}

// postpone picks the changed paths that would make git slow or make it fail, such as a disk image
// or a file of root's. Such a file is staged only if it is asked for.
func postpone(root string, changed []string) map[string]indexEntry {
	postponed := map[string]indexEntry{}
	for _, name := range changed {
		if repository, nested := strings.CutSuffix(name, "/"); nested {
			postponed[repository] = indexEntry{mode: fs.ModeIrregular}
		} else if largeOrUnreadable(filepath.Join(root, name)) {
			postponed[name] = indexEntry{mode: 0o644}
		}
	}
	return postponed
}

func largeOrUnreadable(name string) bool {
	const large = 1 << 20
	info, err := os.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return true
	}
	defer file.Close()
	return info.Size() > large
}

func foldersOf(entries map[string]indexEntry) map[string][]string {
	folders := map[string][]string{".": nil}
	for name := range entries {
		for known := false; !known; name = path.Dir(name) {
			parent := path.Dir(name)
			_, known = folders[parent]
			folders[parent] = append(folders[parent], path.Base(name))
		}
	}
	for _, names := range folders {
		slices.Sort(names)
	}
	return folders
}

// find returns what is at a path, and stages it if that was postponed.
func (s *staged) find(name string) (indexEntry, error) {
	if !fs.ValidPath(name) {
		return indexEntry{}, fs.ErrInvalid
	}
	if _, ok := s.folders[name]; ok {
		return indexEntry{mode: fs.ModeDir | 0o755}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, ok := s.entries[name]
	if !ok {
		s.missed[name] = true
		return entry, fs.ErrNotExist
	}
	if entry.id != "" || !entry.mode.IsRegular() {
		return entry, nil
	}
	return s.stageNow(name)
}

func (s *staged) stageNow(name string) (indexEntry, error) {
	pathspec := ":(literal)" + name
	if err := s.scratch.add(s.ctx, pathspec); err != nil {
		return indexEntry{}, err
	}
	added, err := s.scratch.entries(s.ctx, pathspec)
	if err != nil {
		return indexEntry{}, err
	}
	entry, ok := added[name]
	if !ok {
		return entry, fs.ErrNotExist
	}
	s.entries[name] = entry
	return entry, nil
}

func (s *staged) size(entry indexEntry) (int64, error) {
	if !entry.isBlob() {
		return 0, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if size, ok := s.sizes[entry.id]; ok {
		return size, nil
	}
	size, err := s.sizer.size(entry.id)
	if err == nil {
		s.sizes[entry.id] = size
	}
	return size, err
}

// maxRemembered is the size of the largest blob that is read only once. Every overlay reads the base's manifests.
const maxRemembered = 64 << 10

// content returns bytes that must not be changed.
func (s *staged) content(entry indexEntry) ([]byte, error) {
	if !entry.isBlob() {
		return nil, errors.New("it is not a file")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if data, ok := s.contents[entry.id]; ok {
		return data, nil
	}
	data, err := s.reader.content(entry.id)
	if err == nil && len(data) <= maxRemembered {
		s.contents[entry.id] = data
	}
	return data, err
}

func (e indexEntry) isBlob() bool { return e.mode&(fs.ModeDir|fs.ModeIrregular) == 0 }

// whyLeftOut returns "" for a path that is not on disk either.
func (s *staged) whyLeftOut(name, failure string) string {
	if _, err := os.Lstat(filepath.Join(s.scratch.root, name)); err != nil {
		return ""
	}
	rule := s.scratch.ignoredBy(s.ctx, name)
	if rule == "" {
		// Git has no folder whose files are all ignored. Of those, the one that was wanted tells the most.
		hidden, _ := s.scratch.list(s.ctx, "--others", "--ignored", "--exclude-standard", "--", ":(literal)"+name)
		if len(hidden) == 0 {
			return name + " is on disk, but git add would stage nothing of it"
		}
		wanted := slices.IndexFunc(hidden, func(file string) bool { return strings.Contains(failure, file) })
		name = hidden[max(wanted, 0)]
		rule = cmp.Or(s.scratch.ignoredBy(s.ctx, name), "a rule")
	}
	return fmt.Sprintf("%s is on disk, but %s keeps it out of the commit; change that rule, or stage it with git add --force", name, rule)
}
