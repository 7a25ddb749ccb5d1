package transaction

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// The bounds of one text in the log. They keep a transaction below the rate at which journald drops lines.
const (
	firstLines, lastLines = 500, 1500
	longestLine           = 4096
	longestName           = 120
	// mostRepeats is for a probe, which fails again and again.
	mostRepeats = 3
)

// transcribe has the log get in full what the open transaction's messages only sum up, until stop is called.
func (h *Host) transcribe(j *journal) (stop func()) {
	var mu sync.Mutex // probes run side by side
	told := map[string][]string{}
	// A commit replaces the base and closes the transaction, and the secrets of both still count.
	before := journal{Base: j.Base, Open: j.Open}
	h.Record = func(of, text string) {
		mu.Lock()
		defer mu.Unlock()
		if len(told[of]) == mostRepeats {
			return
		}
		text = before.redact(abridge(desired.Mask(text))) // a key is known by its first line, which may be left out
		if slices.Contains(told[of], text) {
			return
		}
		told[of] = append(told[of], text)
		name := fmt.Sprintf("%.*s", longestName, before.redact(desired.Mask(of)))
		for line := range strings.SplitSeq(text, "\n") {
			h.Log.Info("in full", "of", name, "line", fmt.Sprintf("%.*s", longestLine, line))
		}
	}
	return func() { h.Record = nil }
}

// abridge leaves out the middle of a long text. It cuts no line, which could leave half a secret.
func abridge(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if excess := len(lines) - firstLines - lastLines; excess > 0 {
		lines = slices.Replace(lines, firstLines, firstLines+excess, fmt.Sprintf("(%d lines are left out)", excess))
	}
	return strings.Join(lines, "\n")
}

// tellChanges records all the changes of a plan whose summary names only some.
func (h *Host) tellChanges(p *draft.Plan) {
	var changes []string
	for _, k := range p.Keys {
		changes = append(changes, "change "+k.Name)
	}
	for _, c := range Describe(p, false).Changes {
		changes = append(changes, c.Action+" "+c.Name)
	}
	h.Few("the changes", changes)
}
