package plan

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/nodeseal/nodeseal/internal/text/printable"
)

const (
	// maxComment is what GitHub takes in one comment. It counts characters, so bytes are on the safe side.
	maxComment = 65536
	// marker ends the Markdown, for a CI job that updates its comment.
	marker = "<!-- nodeseal-plan -->"
	// maxLine bounds one line of a diff, a name or a warning.
	maxLine = 500
)

// room is how much of each list a comment shows.
type room struct{ diffLines, changes, classes, clusters, warnings int }

// Markdown returns the plan as a pull-request comment. What does not fit is cut, from the least
// telling up: diffs, then changes, classes and clusters, and warnings last.
func (p *Plan) Markdown() string {
	const all = 1 << 14 // more than fits of anything
	r := room{all, all, all, all, all}
	fits := func() bool { return p.markdown(r).Len() <= maxComment }
	// The first pass leaves a little of each, so that one long list does not push out all the rest.
	for _, floor := range []room{{0, 10, 3, 20, 100}, {}} {
		for i, limit := range []*int{&r.diffLines, &r.changes, &r.classes, &r.clusters, &r.warnings} {
			if fits() {
				return p.markdown(r).String()
			}
			least, most := []int{floor.diffLines, floor.changes, floor.classes, floor.clusters, floor.warnings}[i], *limit
			tooMany := sort.Search(max(0, most-least), func(n int) bool { *limit = least + n + 1; return !fits() })
			*limit = least + tooMany
		}
	}
	return p.markdown(r).String()
}

type comment struct {
	strings.Builder
	room
	shown shown
	cut   bool
}

// add writes Markdown of our own. Each argument must have come from code or prose, or be a number.
func (m *comment) add(format string, args ...any) {
	fmt.Fprintf(m, format+"\n", args...)
}

// each calls show for as many of n things as there is room for, and counts the rest.
func (m *comment) each(n, limit int, what string, show func(i int)) {
	for i := 0; i < min(n, limit) && m.Len() <= maxComment; i++ {
		show(i)
	}
	if n > limit {
		m.cut = true
		m.add("\n_%s not shown._", count(n-limit, what))
	}
}

func (p *Plan) markdown(r room) *comment {
	m := &comment{room: r, shown: newShown()}
	m.add("**Plan: %s**", prose(p.Summary))
	if len(p.Warnings) > 0 {
		m.add("\n### Warnings\n")
	}
	m.each(len(p.Warnings), m.warnings, "warning", func(i int) {
		if w := p.Warnings[i]; len(w.Overlays) > 0 {
			m.add("- %s: %s", code(w.where()), prose(w.Text))
		} else {
			m.add("- %s", prose(w.Text))
		}
	})
	clusters := slices.Clone(p.Clusters)
	slices.SortStableFunc(clusters, func(a, b Cluster) int { return b.gravity() - a.gravity() })
	m.each(len(clusters), m.clusters, "cluster", func(i int) { m.cluster(clusters[i]) })
	if m.cut {
		m.add("\nThis is cut to fit a comment. `nodeseal plan` prints all of it.")
	}
	m.add("\nCompared with %s.\n\n%s", code(p.Base), marker)
	return m
}

// gravity puts first what must not be cut.
func (c Cluster) gravity() (most int) {
	if c.Status == Invalid {
		return 100
	}
	for _, class := range c.Classes {
		most = max(most, class.gravity())
	}
	return most
}

func (e Effect) gravity() int {
	return 2*slices.Index([]Level{"", "Restart", "Drain", "Reboot"}, e.Needs) + min(len(e.Lasting), 1)
}

func (m *comment) cluster(c Cluster) {
	m.add("\n### %s\n\n%s.", code(c.Overlay), prose(strings.ToUpper(c.headline()[:1])+c.headline()[1:]))
	if c.Error != "" {
		m.fence("text", strings.Split(c.Error, "\n"), max(m.diffLines, min(m.changes, 25)))
	}
	if len(c.Rollout) > 0 {
		m.add("\n| Order | Group | Rollout |\n|---|---|---|")
	}
	numbers := stages(c.Rollout)
	m.each(len(c.Rollout), m.changes, "group", func(i int) {
		m.add("| %d | %s | %s |", numbers[i], code(c.Rollout[i].Group), prose(c.Rollout[i].String()))
	})
	m.changeList(c.Groups)
	m.each(len(c.Moves), m.changes, "move", func(i int) { m.add("\n%s", prose(c.Moves[i].String())) })
	classes := gravestFirst(c.Classes, m.classes)
	m.each(len(classes), m.classes, "class", func(i int) {
		m.add("\n#### %s: %s", prose(classes[i].who()), prose(classes[i].does()))
		if where, ok := m.shown.class(classes[i], c.Overlay); ok {
			m.add("\nThe same changes as for %s.", prose(where))
		} else {
			m.changeList(classes[i].Changes)
		}
	})
}

// gravestFirst reorders a list only if it will be cut.
func gravestFirst[T interface{ gravity() int }](list []T, limit int) []T {
	if len(list) > limit {
		list = slices.Clone(list)
		slices.SortStableFunc(list, func(a, b T) int { return b.gravity() - a.gravity() })
	}
	return list
}

func (m *comment) changeList(changes []Change) {
	changes = gravestFirst(changes, m.changes)
	m.each(len(changes), m.changes, "change", func(i int) {
		c := m.shown.once(changes[i])
		heading := fmt.Sprintf("**%s** %s %s", c.Action, prose(c.Area), code(c.Name))
		if notes := c.notes(); len(notes) > 0 {
			heading += ": " + prose(strings.Join(notes, "; "))
		}
		for _, text := range c.Lasting {
			heading += "; **cannot be undone:** " + code(text)
		}
		m.add("\n%s", heading)
		if c.Diff != "" {
			m.fence("diff", strings.SplitN(strings.TrimSuffix(c.Diff, "\n"), "\n", m.diffLines+2), m.diffLines)
		}
	})
}

// fence writes the first lines in a block that none of them can close.
func (m *comment) fence(language string, lines []string, limit int) {
	shown := make([]string, 0, min(len(lines), limit)+1)
	for _, line := range lines[:min(len(lines), limit)] {
		shown = append(shown, clip(line))
	}
	if len(lines) > limit {
		if m.cut = true; limit == 0 {
			return
		}
		shown = append(shown, "... the rest is not shown")
	}
	text := strings.Join(shown, "\n")
	m.add("\n%[1]s%[2]s\n%[3]s\n%[1]s", ticks(text, 3), language, text)
}

var backticks = regexp.MustCompile("`+")

// ticks returns a run of backticks that is longer than any in text.
func ticks(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

// clip also spells out the marker, which a script may look for anywhere.
func clip(text string) string {
	text = strings.ReplaceAll(printable.Line(text[:min(len(text), maxLine+8)], '\t'), marker, `\x3c`+marker[1:])
	if len(text) > maxLine {
		return strings.ToValidUTF8(text[:maxLine], "") + "... (cut)"
	}
	return text
}

// code returns text as a code span, in which a forge finds no markup, link or mention.
func code(text string) string {
	text = clip(text)
	if strings.Contains(text, "`") || strings.TrimSpace(text) != text {
		text = " " + text + " "
	}
	return ticks(text, 1) + text + ticks(text, 1)
}

// harmless matches a word that means nothing to Markdown or to a forge.
var harmless = regexp.MustCompile(`^\(?[A-Za-z0-9]+(['-][A-Za-z0-9]+)*\)?[.,:;]?$`)

// prose returns a sentence with each run of other words in a code span. Backslashes would not do,
// as a forge finds mentions and links after it has taken them out.
func prose(text string) string {
	var out, run []string
	flush := func() {
		if len(run) == 0 {
			return
		}
		span := strings.Join(run, " ")
		core := strings.TrimRight(span, ".,:;")
		if core == "" {
			core = span
		}
		out, run = append(out, code(core)+span[len(core):]), nil
	}
	for _, word := range strings.Fields(clip(text)) {
		if !harmless.MatchString(word) || strings.Contains(strings.ToUpper(word), "GH-") { // GitHub reads GH-1 as #1
			run = append(run, word)
			continue
		}
		flush()
		out = append(out, word)
	}
	flush()
	return strings.Join(out, " ")
}
