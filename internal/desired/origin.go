package nodestate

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
// It is empty for none. A new selector or priority makes every value new, as it is to some nodes.
func OlderValues(have, want v1alpha1.Object) string {
	if have == nil {
		return ""
	}
	before, after := read(have), read(want)
	if before.priority != after.priority || before.selector.String() != after.selector.String() {
		return ""
	}
	values := make(map[Setting][sha256.Size]byte, len(before.settings))
	for _, a := range before.settings {
		values[a.Setting] = a.value
	}
	older, commitOf := map[string][]string{}, Commits(have)
	for _, a := range after.settings {
		if commit := commitOf(a.Setting); values[a.Setting] == a.value && commit != "" {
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
