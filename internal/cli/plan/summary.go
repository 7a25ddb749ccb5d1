package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A tally counts nodes, and apart from them the classes whose nodes are not known.
type tally struct {
	nodes, classes int
	// doubt is set if the count depends on the hosts.
	doubt bool
}

func (t *tally) add(class Class) {
	if n := countNodes(class.Members); n > 0 {
		t.nodes += n
	} else {
		t.classes++
	}
	t.doubt = t.doubt || class.If != ""
}

// that says that the counted nodes do something, which is given in the plural.
func (t tally) that(verb string) string {
	var who []string
	if t.nodes > 0 {
		who = append(who, count(t.nodes, "node"))
	}
	if t.classes > 0 {
		who = append(who, count(t.classes, "class")+" of nodes")
	}
	if t.nodes+t.classes == 1 {
		word, rest, _ := strings.Cut(verb, " ")
		verb = strings.TrimSpace(word + "s " + rest)
	}
	text := strings.Join(who, " and ") + " " + verb
	if t.doubt {
		return "at most " + text
	}
	return text
}

// totals are what a plan adds up to.
type totals struct {
	changing, observed tally
	byLevel            map[Level]*tally
	all                Effect
	clusters, least    int
	groups             int
	byStatus           map[Status]int
}

func (p *Plan) totals() totals {
	t := totals{byStatus: map[Status]int{}, byLevel: map[Level]*tally{}}
	var restarts []string
	for _, c := range p.Clusters {
		t.byStatus[c.Status]++
		t.least, t.groups = max(t.least, c.LeastSeconds), t.groups+len(c.Groups)
		if slices.ContainsFunc(c.Classes, func(class Class) bool { return !class.Observed }) {
			t.clusters++
		}
		for _, class := range c.Classes {
			if class.Observed {
				t.observed.add(class)
				continue
			}
			if t.byLevel[class.Needs] == nil {
				t.byLevel[class.Needs] = new(tally)
			}
			t.changing.add(class)
			t.byLevel[class.Needs].add(class)
			t.all.add(class.Effect)
			if class.Needs == Level(v1alpha1.Restart) {
				restarts = append(restarts, class.Restarts...)
			}
		}
	}
	t.changing.doubt, t.observed.doubt, t.all.Restarts = false, false, restarts
	t.all.tidy()
	return t
}

// summarize writes the one line. It names no drain or reboot unless there may be one.
func (p *Plan) summarize(keyFiles int) {
	t := p.totals()
	var parts []string
	add := func(when bool, text string) {
		if when {
			parts = append(parts, text)
		}
	}
	add(t.byStatus[Invalid] > 0, count(t.byStatus[Invalid], "invalid overlay"))
	add(t.clusters == 0, "no node changes")
	add(t.clusters > 0, t.changing.that("change")+" in "+count(t.clusters, "cluster"))
	restart := "restart " + few(unitNames(t.all.Restarts), 3)
	if len(t.all.Restarts) == 0 {
		restart = "reload or run something"
	}
	for _, level := range [][2]string{{string(v1alpha1.Reboot), "reboot"}, {string(v1alpha1.Drain), "drain"}, {string(v1alpha1.Restart), restart}} {
		if n := t.byLevel[Level(level[0])]; n != nil {
			parts = append(parts, n.that(level[1]))
		}
	}
	add(t.clusters > 0 && t.all.Needs == "", "nothing restarts")
	add(len(t.all.Lasting) > 0, "some of it cannot be undone")
	add(t.least > 0, "it takes at least "+duration(t.least))
	add(t.observed != tally{}, t.observed.that("report")+" a difference")
	add(t.groups > 0, count(t.groups, "changed ApplyGroup"))
	add(t.byStatus[Added] > 0, count(t.byStatus[Added], "new overlay"))
	add(t.byStatus[Deleted] > 0, count(t.byStatus[Deleted], "deleted overlay"))
	add(keyFiles > 0, count(keyFiles, "changed signing key"))
	p.Needs, p.Summary = t.all.Needs, strings.Join(parts, "; ")+"."
}

func count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	case strings.HasSuffix(noun, "ary"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// few joins the first names and counts the rest.
func few(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

func unitNames(units []string) (names []string) {
	for _, unit := range units {
		names = append(names, strings.TrimSuffix(unit, ".service"))
	}
	return names
}

func duration(seconds int) string {
	text := (time.Duration(seconds) * time.Second).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}
