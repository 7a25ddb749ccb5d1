package draft

import (
	"path"
	"strings"
)

// Glob returns the sorted paths that an absolute pattern of the shell's kind matches. As in a shell,
// a wildcard matches no leading dot, and a folder that cannot be read has no names.
func (v View) Glob(pattern string) (matches []string) {
	pattern = path.Clean(pattern)
	if !path.IsAbs(pattern) {
		return nil
	}
	if !strings.ContainsAny(pattern, "*?[") {
		if v.Exists(pattern) {
			return []string{pattern}
		}
		return nil
	}
	last := path.Base(pattern)
	for _, dir := range v.Glob(path.Dir(pattern)) {
		names, _ := v.List(dir)
		for _, name := range names {
			if matched, _ := path.Match(last, name); matched && (name[0] != '.' || last[0] == '.') {
				matches = append(matches, path.Join(dir, name))
			}
		}
	}
	return matches
}
