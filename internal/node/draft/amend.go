package draft

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Header opens a file that is owned whole, where "#" starts a comment.
const Header = "# Written by Nodeseal, which undoes changes made here.\n"

// A file of lines that others edit too, such as fstab, is amended and not owned: these marks say
// how to take our part out again, so the others' later edits are never undone.
const (
	offMark    = "#nodeseal-off# "
	blockBegin = "# Nodeseal's lines begin. It undoes changes made to them."
	blockEnd   = "# Nodeseal's lines end."
)

// An amendment is our part of a file of lines.
type amendment struct {
	off, added []string
}

// separate returns a file's own lines, and our part. It is not ok if our lines have lost their end.
func separate(have []string) (lines []string, ours amendment, ok bool) {
	if begin := slices.Index(have, blockBegin); begin >= 0 {
		length := slices.Index(have[begin:], blockEnd)
		if length < 0 {
			return nil, ours, false
		}
		ours.added = have[begin+1 : begin+length]
		have = slices.Concat(have[:begin], have[begin+length+1:])
	}
	for _, line := range have {
		line, off := strings.CutPrefix(line, offMark)
		if lines = append(lines, line); off {
			ours.off = append(ours.off, line)
		}
	}
	return lines, ours, true
}

func amended(own []string, off func(line string) bool, add []string) []string {
	lines := slices.Clone(own)
	for i, line := range lines {
		if off(line) {
			lines[i] = offMark + line
		}
	}
	if len(add) == 0 {
		return lines
	}
	end := len(lines)
	if end > 0 && lines[end-1] == "" { // what follows the last line break
		end--
	}
	return slices.Insert(lines, end, slices.Concat([]string{blockBegin}, add, []string{blockEnd})...)
}

func splitLines(e hostfs.Entry) []string { return strings.Split(string(e.Content), "\n") }

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n")) }

// Unamend takes back what Amend did to a file, and returns its lines. A missing file has none.
func (d *Draft) Unamend(name string) (lines []string, err error) {
	err = d.editLines(name, func(have []string) ([]string, error) {
		var ok bool
		if lines, _, ok = separate(have); !ok {
			return nil, fmt.Errorf("%s has lost the line %q; put it back", name, blockEnd)
		}
		return lines, nil
	})
	return lines, err
}

// Amend follows Unamend. It comments out the lines that off picks, and adds others at the end.
func (d *Draft) Amend(name string, off func(line string) bool, add []string) error {
	return d.editLines(name, func(lines []string) ([]string, error) { return amended(lines, off, add), nil })
}

// TurnedOff returns the lines of a file that Amend has commented out.
func (v View) TurnedOff(name string) (lines []string) {
	text, _ := v.ReadFile(name) // what cannot be read was not amended
	for line := range strings.SplitSeq(string(text), "\n") {
		if original, off := strings.CutPrefix(line, offMark); off {
			lines = append(lines, original)
		}
	}
	return lines
}

func (d *Draft) editLines(name string, edit func([]string) ([]string, error)) error {
	resolved, err := d.claimable(name, true)
	if err != nil {
		return err
	}
	e, err := d.read(resolved)
	if err != nil || e.Type != hostfs.File {
		return err
	}
	if _, err := e.Text(name); err != nil {
		return err
	}
	lines, err := edit(splitLines(e))
	if err != nil {
		return err
	}
	e.Content = joinLines(lines)
	d.over[resolved] = e
	return nil
}
