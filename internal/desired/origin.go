package desired

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// OlderValuesAnnotation lists, by commit, the settings of an object that are older than its
// CommitAnnotation. It holds short hashes of their names, since a name may be a long path.
const OlderValuesAnnotation = "nodeseal.io/older-values"

// maxOlderValues keeps the annotation well below the API server's bound of 256 KiB.
const maxOlderValues = 64 << 10

func shortName(s Setting) string {
	sum := sha256.Sum256([]byte(s.String()))
	return hex.EncodeToString(sum[:5])
}

// Commits returns a function that tells at which commit an object in the cluster gave a setting its value.
func Commits(obj v1alpha1.Object) func(Setting) string {
	var older map[string][]string
	_ = json.Unmarshal([]byte(obj.GetAnnotations()[OlderValuesAnnotation]), &older) // with none, all are as old as the object
	byName := map[string]string{}
	for commit, names := range older {
		for _, name := range names {
			byName[name] = commit
		}
	}
	return func(s Setting) string {
		if commit, ok := byName[shortName(s)]; ok {
			return commit
		}
		return obj.GetAnnotations()[v1alpha1.CommitAnnotation]
	}
}

// OlderValues returns the OlderValuesAnnotation for an object that replaces have, which may be nil.
// It is empty for none. A value is new only if some node gets it that did not have it before.
func (l *Lineage) OlderValues(have, want v1alpha1.Object) string {
	after := read(want)
	inPlace := commitsInPlace(have, after)
	older := map[string][]string{}
	for _, a := range after.settings {
		commit, stayed := inPlace[a.Setting]
		if !stayed {
			commit = l.inherited(after, a)
		}
		if commit != "" {
			older[commit] = append(older[commit], shortName(a.Setting))
		}
	}
	for _, names := range older {
		slices.Sort(names)
	}
	if text := encode(older); len(older) > 0 && len(text) <= maxOlderValues {
		return string(text)
	}
	return ""
}

// commitsInPlace answers for the settings that an object had already, under the same selector and
// priority: with their commit, or with "" for a new value.
func commitsInPlace(have v1alpha1.Object, after *object) map[Setting]string {
	if have == nil {
		return nil
	}
	before := read(have)
	if before.priority != after.priority || before.selector.String() != after.selector.String() {
		return nil
	}
	values := make(map[Setting][sha256.Size]byte, len(after.settings))
	for _, a := range after.settings {
		values[a.Setting] = a.value
	}
	commits, commitOf := map[Setting]string{}, Commits(have)
	for _, a := range before.settings {
		commits[a.Setting] = ""
		if values[a.Setting] == a.value {
			commits[a.Setting] = commitOf(a.Setting)
		}
	}
	return commits
}
