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

// Unamend takes back what Amend did to a file, and returns its lines. A missing file has none.
func (d *Draft) Unamend(name string) (lines []string, err error) {
	err = d.editLines(name, func(have []string) ([]string, error) {
		if begin := slices.Index(have, blockBegin); begin >= 0 {
			length := slices.Index(have[begin:], blockEnd)
			if length < 0 {
				return nil, fmt.Errorf("%s has lost the line %q; put it back", name, blockEnd)
			}
			have = slices.Delete(have, begin, begin+length+1)
		}
		for _, line := range have {
			lines = append(lines, strings.TrimPrefix(line, offMark))
		}
		return lines, nil
	})
	return lines, err
}

// Amend follows Unamend. It comments out the lines that off picks, and adds others at the end.
func (d *Draft) Amend(name string, off func(line string) bool, add []string) error {
	return d.editLines(name, func(lines []string) ([]string, error) {
		for i, line := range lines {
			if off(line) {
				lines[i] = offMark + line
			}
		}
		if len(add) == 0 {
			return lines, nil
		}
		end := len(lines)
		if lines[end-1] == "" { // what follows the last line break
			end--
		}
		return slices.Insert(lines, end, slices.Concat([]string{blockBegin}, add, []string{blockEnd})...), nil
	})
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
	lines, err := edit(strings.Split(string(e.Content), "\n"))
	if err != nil {
		return err
	}
	e.Content = []byte(strings.Join(lines, "\n"))
	d.over[resolved] = e
	return nil
}
