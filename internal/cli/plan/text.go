package plan

import (
	"fmt"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

// ANSI styles.
const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	alarm  = "1;31"
)

var (
	lineStyles  = map[byte]string{'+': green, '-': red, '@': dim}
	levelStyles = map[Level]string{Level(v1alpha1.Restart): yellow, Level(v1alpha1.Drain): alarm, Level(v1alpha1.Reboot): alarm}
)

type screen struct {
	strings.Builder
	color bool
	shown shown
}

// line writes pairs of style and text. All of a plan's text passes through here.
func (s *screen) line(indent int, pairs ...string) {
	s.WriteString(strings.Repeat("  ", indent))
	for i := 0; i < len(pairs); i += 2 {
		style, text := pairs[i], printable.Line(pairs[i+1], '\t')
		if s.color && style != plain {
			text = "\x1b[" + style + "m" + text + "\x1b[0m"
		}
		s.WriteString(text)
	}
	s.WriteByte('\n')
}

// Text returns the plan for a terminal or a log.
func (p *Plan) Text(color bool) string {
	s := &screen{color: color, shown: newShown()}
	s.line(0, bold, "Plan: "+p.Summary)
	if len(p.Warnings) > 0 {
		s.line(0)
	}
	for _, w := range p.Warnings {
		if where := w.where(); where != "" {
			w.Text = where + ": " + w.Text
		}
		s.line(0, yellow, "warning: ", plain, w.Text)
	}
	for _, c := range p.Clusters {
		s.line(0)
		s.cluster(c)
	}
	return s.String()
}

func (s *screen) cluster(c Cluster) {
	s.line(0, bold, c.Overlay, plain, ": "+c.headline())
	for line := range strings.Lines(c.Error) {
		s.line(1, red, strings.TrimSuffix(line, "\n"))
	}
	width := 0
	for _, step := range c.Rollout {
		width = max(width, len(step.Group))
	}
	for i, stage := range stages(c.Rollout) {
		s.line(1, plain, fmt.Sprintf("%d. %-*s  %s", stage, width, c.Rollout[i].Group, c.Rollout[i]))
	}
	for _, change := range c.Groups {
		s.change(1, change)
	}
	for _, move := range c.Moves {
		s.line(1, plain, move.String())
	}
	for _, class := range c.Classes {
		s.line(0)
		style := levelStyles[class.Needs]
		if class.Observed {
			style = plain
		}
		s.line(1, bold, class.who(), plain, ": ", style, class.does())
		if where, ok := s.shown.class(class, c.Overlay); ok {
			s.line(2, dim, "the same changes as for "+where)
			continue
		}
		for _, change := range class.Changes {
			s.change(2, s.shown.once(change))
		}
	}
}

func (s *screen) change(indent int, c Change) {
	heading := []string{plain, fmt.Sprintf("%s %s %s", signs[c.Action], c.Area, c.Name)}
	if notes := c.notes(); len(notes) > 0 {
		heading = append(heading, plain, ": ", levelStyles[c.Needs], strings.Join(notes, "; "))
	}
	s.line(indent, heading...)
	for _, text := range c.Lasting {
		s.line(indent+1, alarm, "cannot be undone: ", plain, text)
	}
	for _, line := range c.lines() {
		s.line(indent+2, lineStyles[line[0]], line)
	}
}
