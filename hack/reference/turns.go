package main

import (
	"fmt"
	"strings"

	"github.com/nodeseal/nodeseal/internal/turn"
)

// turns is the page that prints the table of package turn.
func turns() string {
	var page strings.Builder
	page.WriteString(`<!-- Written by "make generate" from internal/turn. Edit that. -->

# The states of a turn

` + "`nodeseal status --all`" + ` shows the state of each node's latest turn. [Rollouts](../rollout.md) says who gets one.

| State | The node | Uses budget |
|---|---|---|
`)
	for _, m := range turn.States {
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", m.State, m.Text, map[bool]string{true: "yes", false: "no"}[m.State.InFlight()])
	}
	page.WriteString("\nA joining node's turn uses no budget in any state.\n\n## Transitions\n\n| From | To | By | When |\n|---|---|---|---|\n")
	for _, t := range turn.Table {
		from := make([]string, len(t.From))
		for i, state := range t.From {
			from[i] = string(state)
		}
		fmt.Fprintf(&page, "| `%s` | `%s` | %s | %s |\n", strings.Join(from, "`, `"), t.To, t.By, t.When)
	}
	return page.String()
}
