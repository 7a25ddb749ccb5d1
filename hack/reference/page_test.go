package main

import (
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/config"
)

func TestARowHasTypeBoundsDefaultAndLiteralText(t *testing.T) {
	var object schema
	if err := yaml.UnmarshalStrict([]byte(`
required: [names]
properties:
  names: {type: array, maxItems: 3, description: Names., items: {type: string, minLength: 1, maxLength: 9, pattern: a|b}}
  mode: {type: string, enum: [a, b], description: "Runs ${EXPR|<x>|END}\nfor _all of *_id. The default is 0.5s. More."}
  env: {type: object, additionalProperties: {type: object, properties: {a: {type: boolean}}}}
`), &object); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"names": "| `names` | list of string | up to 3 entries; each: 1 to 9 long; pattern | required | Names. |\n",
		"mode":  "| `mode` | string | `a`, `b` | 0.5s | Runs \\${EXPR\\|\\<x>\\|END} for \\_all of \\*\\_id. More. |\n",
		"env":   "| [`env`](#specenv) | map of object |  |  |  |\n",
	} {
		if got := row("spec", name, object); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}

func TestEveryFieldHasARowAndEveryLinkAHeading(t *testing.T) {
	crds, err := config.CRDs()
	if err != nil {
		t.Fatal(err)
	}
	var count func(s schema) int
	count = func(s schema) (n int) {
		s, _ = innermost(s)
		for _, field := range s.Properties {
			n += 1 + count(field)
		}
		return n
	}
	for _, crd := range crds {
		text := page(crd)
		rows := regexp.MustCompile("(?m)^\\| \\[?`.*").FindAllString(text, -1)
		if want := count(root(crd).Properties["spec"]) + count(root(crd).Properties["status"]); len(rows) != want {
			t.Errorf("%s has %d rows for %d fields", crd.Name, len(rows), want)
		}
		for _, row := range rows {
			if strings.Count(row, "|")-strings.Count(row, `\|`) != 6 {
				t.Errorf("%s has a broken row: %s", crd.Name, row)
			}
		}
		headings := map[string]int{}
		for _, match := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			headings[anchor(match[1])]++
		}
		for _, match := range regexp.MustCompile(`\]\(#(.*?)\)`).FindAllStringSubmatch(text, -1) {
			if headings[match[1]] != 1 {
				t.Errorf("%s: the link #%s leads to %d headings", crd.Name, match[1], headings[match[1]])
			}
		}
	}
}
