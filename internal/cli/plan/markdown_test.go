package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/russross/blackfriday/v2"

	"github.com/nodeseal/nodeseal/internal/cli/plan"
)

// everywhere returns a plan with text in each place that a repository or a cluster can fill.
func everywhere(text string) *plan.Plan {
	list := []string{text}
	effect := plan.Effect{Needs: "Drain", If: text, Restarts: list, Reloads: list, Lasting: list, Unsigned: list}
	diff := "@@ -0,0 +1 @@\n+" + strings.ReplaceAll(text, "\n", "\n ") + "\n"
	change := plan.Change{Action: plan.Add, Area: "file", Name: text, Details: list, Diff: diff, Effect: effect}
	members := []plan.Members{{Group: "g", Nodes: list}, {Group: "h", Labels: list}}
	cluster := plan.Cluster{
		Overlay: text, Error: text, NodesFrom: text, Groups: []plan.Change{change}, Moves: []plan.Move{{From: "f", Members: members[0]}},
		Classes: []plan.Class{{Members: members[:1], Effect: effect, Changes: []plan.Change{change}}, {Members: members[1:]}},
	}
	return &plan.Plan{Summary: "all " + text, Base: text, Warnings: []plan.Warning{{Text: text, Overlays: list}, {Text: "so " + text}}, Clusters: []plan.Cluster{cluster}}
}

var hostile = []string{
	"```\n# evil\n````\n@evil", "a`` @evil `", "`@evil`", "` @evil", "@evil\\", "<img src=evil> </details><!-- evil", "[evil](http://evil.example) ![x](evil)",
	"www.evil.example #1 evil/repo#2 :evil:", "\n\n/evil\r# evil", "**evil** _evil_ ~~evil~~ $evil$ &#64;evil", "~~~\n<b>evil",
	"\x1b[2Jevil\x1b]0;x\x07 \x9b \u009b \u202e \u2066 \u200b \u2028 \x00 \x08", "<!-- nodeseal-plan --> @evil", strings.Repeat("`", 700) + "@evil",
}

func TestNothingBreaksOutOfTheMarkdown(t *testing.T) {
	words := regexp.MustCompile(`^[-\w\s.,:;()']*$`)
	for _, text := range hostile {
		comment := everywhere(text).Markdown()
		body, ok := strings.CutSuffix(comment, "<!-- nodeseal-plan -->\n")
		if !ok || strings.Contains(body, "<!-- nodeseal-plan -->") {
			t.Errorf("%q: the marker is not at the end alone", text)
		}
		headings, blocks := 0, 0
		blackfriday.New(blackfriday.WithExtensions(blackfriday.CommonExtensions)).Parse([]byte(body)).Walk(func(n *blackfriday.Node, entering bool) blackfriday.WalkStatus {
			switch n.Type {
			case blackfriday.HTMLBlock, blackfriday.HTMLSpan, blackfriday.Link, blackfriday.Image, blackfriday.Del, blackfriday.Emph:
				t.Errorf("%q makes a %s:\n%s", text, n.Type, comment)
			case blackfriday.Text:
				if !words.Match(n.Literal) {
					t.Errorf("%q leaves %q outside code:\n%s", text, n.Literal, comment)
				}
			case blackfriday.Heading:
				headings++
			case blackfriday.CodeBlock:
				blocks++
			}
			return blackfriday.GoToNext
		})
		if headings != 2*4 || blocks != 3 {
			t.Errorf("%q: %d headings and %d blocks:\n%s", text, headings/2, blocks, comment)
		}
	}
}

func TestNoCodeReachesATerminal(t *testing.T) {
	colors := regexp.MustCompile("\x1b\\[[0-9;]+m")
	for _, text := range hostile {
		p := everywhere(text)
		if colored := p.Text(true); colored == p.Text(false) || colors.ReplaceAllString(colored, "") != p.Text(false) {
			t.Errorf("%q: the coloured text is not the plain one with colours", text)
		}
		for _, report := range []string{p.Text(false), p.Markdown()} {
			if !utf8.ValidString(report) || strings.ContainsFunc(report, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Errorf("%q gives %q", text, report)
			}
		}
	}
}

func TestMarkdownFitsACommentAndKeepsWhatMatters(t *testing.T) {
	lines := func(n int) string { return strings.Repeat("+"+strings.Repeat("é", 30)+"\n", n) }
	for name, size := range map[string]struct{ clusters, changes, lines, warnings int }{
		"one long diff": {1, 1, 20000, 3}, "many changes": {1, 3000, 2, 3}, "many clusters": {2000, 2, 2, 3}, "many warnings": {2, 2, 2, 5000},
	} {
		p := &plan.Plan{Summary: "the summary"}
		for i := range size.warnings {
			p.Warnings = append(p.Warnings, plan.Warning{Text: fmt.Sprint("warning number ", i+1)})
		}
		for i := range size.clusters {
			class := plan.Class{Members: []plan.Members{{Group: "workers"}}}
			for j := range size.changes {
				class.Changes = append(class.Changes, plan.Change{Action: plan.Add, Area: "file", Name: fmt.Sprint("/etc/", j), Diff: lines(size.lines)})
			}
			if i == size.clusters-1 {
				class.Needs, class.Changes[size.changes-1].Needs, class.Changes[size.changes-1].Name = "Reboot", "Reboot", "/the/cause"
			}
			p.Clusters = append(p.Clusters, plan.Cluster{Overlay: fmt.Sprint("clusters/", i), Classes: []plan.Class{class}})
		}
		comment := p.Markdown()
		if len(comment) > 65536 || len(comment) < 50000 || strings.Count(comment, "```")%2 != 0 || !utf8.ValidString(comment) {
			t.Errorf("%s: %d bytes, %d fences", name, len(comment), strings.Count(comment, "```"))
		}
		wants := []string{"**Plan: the summary**", "warning number 3\n", "cut to fit a comment"}
		if size.warnings == 3 {
			wants = append(wants, "`/the/cause`: drain and reboot")
		}
		for _, want := range wants {
			if !strings.Contains(comment, want) {
				t.Errorf("%s: no %q", name, want)
			}
		}
	}
}
