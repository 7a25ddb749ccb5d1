package desired

import "testing"

func TestOnlyAFileThatSystemdReadsBelongsToAUnit(t *testing.T) {
	for file, want := range map[string]string{
		"a.service":                "a.service",
		"a.service.d/10.conf":      "a.service",
		"a.slice.d/10.conf":        "a.slice",
		"a@one.service":            "a@one.service",
		"a@.service":               "",
		"user-.slice.d/10.conf":    "",
		"service.d/10.conf":        "",
		"a.service.d/README":       "",
		"a.service.d/.10.conf":     "",
		"a.service.d/env/app.conf": "",
		"a.service/script.sh":      "",
	} {
		if got := LoadedUnit(UnitDir + "/" + file); got != want {
			t.Errorf("LoadedUnit(%s) = %q, want %q", file, got, want)
		}
	}
}
