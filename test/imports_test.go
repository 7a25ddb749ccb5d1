// Package test holds the tests that concern the whole program.
package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/nodeseal/nodeseal/"

// mayImport says which of this module's folders each folder may import, besides its own.
var mayImport = map[string][]string{
	"api":               nil,
	"config":            nil,
	"source/trust":      {"source/internal"},
	"source":            nil,
	"render":            {"api", "config", "internal/desired"},
	"controllers":       {"api", "source", "render", "internal/desired", "internal/changes", "internal/schedule", "internal/rollback", "internal/turn", "internal/redial", "internal/sealed"},
	"internal/calendar": nil,
	"internal/changes":  nil,
	"internal/turn":     {"api"},
	"internal/desired":  {"api", "internal/calendar", "internal/changes"},
	"internal/schedule": {"api", "internal/calendar", "internal/changes", "internal/turn"},
	"internal/rollback": {"api", "internal/changes", "internal/desired"},
	"internal/redial":   nil,
	"internal/sealed":   nil,
	"internal/text":     nil,
	"internal/node":     {"api", "internal/desired", "internal/changes", "internal/turn", "internal/redial", "internal/sealed"},
}

// mayNotReach says what a folder may not depend on, however indirectly.
var mayNotReach = map[string][]string{
	"api":                        clients,
	"internal/desired":           clients,
	"internal/schedule":          clients,
	"internal/rollback":          clients,
	"source/trust":               clients,
	"internal/node":              {"github.com/go-git", "sigs.k8s.io/kustomize"},
	"internal/node/transaction":  clients,
	"controllers/internal/drain": clients,
}

var clients = []string{"k8s.io/client-go/rest", "k8s.io/client-go/kubernetes", "sigs.k8s.io/controller-runtime"}

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

func TestImportBoundaries(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(line, ";")
		pkg := strings.TrimPrefix(fields[0], module)
		for folder, allowed := range mayImport {
			if !within(pkg, folder) {
				continue
			}
			checked[folder] = true
			for _, imported := range strings.Fields(fields[1]) {
				if own, ours := strings.CutPrefix(imported, module); ours && !within(own, folder) && !within(own, allowed...) {
					t.Errorf("%s imports %s", pkg, own)
				}
			}
		}
		for folder, barred := range mayNotReach {
			for _, dep := range strings.Fields(fields[2]) {
				if within(pkg, folder) && within(dep, barred...) {
					t.Errorf("%s depends on %s", pkg, dep)
				}
			}
		}
	}
	if len(checked) != len(mayImport) {
		t.Errorf("only %v of the folders exist", checked)
	}
}
