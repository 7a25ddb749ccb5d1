package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/tools/txtar"
)

func TestEveryCommandHasAnExampleAScriptTestAndAPlaceInTheManual(t *testing.T) {
	names, err := filepath.Glob("testdata/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var scripts []byte
	for _, name := range names {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		scripts = append(scripts, archive.Comment...)
	}
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, build := range commands {
		cmd := build()
		if cmd.Hidden {
			continue
		}
		if cmd.Short == "" {
			t.Errorf("%s has no summary", cmd.Name())
		}
		checkExamples(t, cmd)
		if !regexp.MustCompile(`(?m)^[^#\n]*\b(exec|exits \d) nodeseal ` + cmd.Name() + `( |$)`).Match(scripts) {
			t.Errorf("no script in testdata runs nodeseal %s", cmd.Name())
		}
		if !regexp.MustCompile("`" + cmd.Name() + "[ `]").Match(manual) {
			t.Errorf("docs/commands.md lacks %s", cmd.Name())
		}
	}
}

// checkExamples wants one example at least, and only flags that exist in each.
func checkExamples(t *testing.T, cmd *cobra.Command) {
	examples := regexp.MustCompile(`\bnodeseal `+cmd.Name()+`\b([^|>&;)#\n]*)`).FindAllStringSubmatch(cmd.Example, -1)
	if len(examples) == 0 {
		t.Errorf("the help of %s has no example of it", cmd.Name())
	}
	for _, example := range examples {
		for word := range strings.FieldsSeq(example[1]) {
			name, _, _ := strings.Cut(word, "=")
			if long, ok := strings.CutPrefix(name, "--"); ok && cmd.Flag(long) == nil && cmd.Commands() == nil {
				t.Errorf("an example of %s has the unknown flag %s", cmd.Name(), name)
			}
		}
	}
}
