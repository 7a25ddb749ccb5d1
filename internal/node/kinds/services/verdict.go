package services

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// lineTopic has a unit and a directive as its name, and a section's header with one new line as its value.
const lineTopic = "service directive"

// expectVerdict has systemd asked about each of a unit's directives that the host was not given before.
func expectVerdict(d *draft.Draft, unit string) {
	lines, _ := wanted(d, unit) // claim has reported its faults
	for _, l := range lines {
		if l.Section == "Install" || l.Name == "ExecStart" || isOld(d, l) {
			continue
		}
		for _, value := range l.Values {
			d.Expect(lineTopic, l.Unit+" "+l.Name, "["+l.Section+"]\n"+l.Name+"="+value+"\n")
		}
	}
}

func isOld(d *draft.Draft, l v1alpha1.DirectiveState) bool {
	values := func(state v1alpha1.NodeState) []string {
		for _, other := range state.Directives {
			if other.Unit == l.Unit && other.Name == l.Name {
				return other.Values
			}
		}
		return nil
	}
	return slices.Equal(values(d.Base.State), values(d.Want))
}

const trialUnit = "/nodeseal-trial.service"

// ignoredLine matches the complaint about a line that systemd skips, with the line's number.
var ignoredLine = regexp.MustCompile(`(?m)^\S*` + regexp.QuoteMeta(trialUnit) + `:(\d+): (.*(?i:ignor).*)`)

// check refuses a line that the host's systemd would skip: a misspelt or newer directive, or a value that it cannot read.
// The lines are judged in a unit of their own, so that the host's other lines block nothing.
func check(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	expected := p.Expected(lineTopic)
	if len(expected) == 0 || !m.Has("systemd-analyze") {
		return nil
	}
	var text strings.Builder
	for _, e := range expected {
		text.WriteString(e.Value)
	}
	text.WriteString("[Service]\nExecStart=/bin/true\n")
	return m.WithCopies(map[string][]byte{trialUnit: []byte(text.String())}, func() error {
		said := m.Said(ctx, "systemd-analyze", "verify", "--man=no", path.Join(draft.ScratchDir, trialUnit))
		match := ignoredLine.FindStringSubmatch(said)
		if match == nil {
			return nil
		}
		line, _ := strconv.Atoi(match[1])
		name := expected[min((line-1)/2, len(expected)-1)].Name // each takes two lines
		if strings.HasSuffix(name, " Environment") {
			return fmt.Errorf("the host's systemd would ignore a line of %s", name) // its complaint quotes the value
		}
		return fmt.Errorf("the host's systemd would ignore %s: %s", name, match[2])
	})
}
