package merge

import (
	"slices"
	"strings"
)

// hunk replaces the base's lines [from, to) with a side's lines [sideFrom, sideTo).
type hunk struct{ from, to, sideFrom, sideTo int }

// side is one of the two edited versions, with the hunks that are not merged yet.
type side struct {
	lines []string
	hunks []hunk
	shift int // how far the hunks merged so far have moved the base's lines
}

// absorb takes the side's hunks that start at or before the base's line end, and returns where they end.
func (s *side) absorb(end int) int {
	for len(s.hunks) > 0 && s.hunks[0].from <= end {
		h := s.hunks[0]
		end, s.shift, s.hunks = max(end, h.to), h.sideTo-h.to, s.hunks[1:]
	}
	return end
}

// mergeLines merges two edits of one text. As in git, edits that overlap or touch conflict
// unless they are the same.
func mergeLines(baseText, ourText, theirText string) ([]byte, bool) {
	base := slices.Collect(strings.Lines(baseText))
	ours, theirs := &side{lines: slices.Collect(strings.Lines(ourText))}, &side{lines: slices.Collect(strings.Lines(theirText))}
	ours.hunks, theirs.hunks = diff(base, ours.lines), diff(base, theirs.lines)

	var merged []string
	done := 0
	for len(ours.hunks)+len(theirs.hunks) > 0 {
		start := len(base)
		for _, s := range []*side{ours, theirs} {
			if len(s.hunks) > 0 {
				start = min(start, s.hunks[0].from)
			}
		}
		ourBefore, theirBefore := *ours, *theirs
		end := start
		for previous := -1; previous != end; {
			previous, end = end, theirs.absorb(ours.absorb(end))
		}
		ourPart := ours.lines[start+ourBefore.shift : end+ours.shift]
		theirPart := theirs.lines[start+theirBefore.shift : end+theirs.shift]
		switch {
		case len(ours.hunks) == len(ourBefore.hunks):
			ourPart = theirPart
		case len(theirs.hunks) != len(theirBefore.hunks) && !slices.Equal(ourPart, theirPart):
			return nil, false
		}
		merged = append(append(merged, base[done:start]...), ourPart...)
		done = end
	}
	return []byte(strings.Join(append(merged, base[done:]...), "")), true
}
