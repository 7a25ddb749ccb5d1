// Package changes gives each change of a setting an identity, and keeps a bounded history of them.
// It knows settings and values only by their hashes. It is pure.
package changes

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
)

// Absent is the value of a setting that a node does not have.
const Absent uint64 = 0

// A Change is a setting taking a value, whatever it had before and on whichever node.
type Change struct {
	Setting uint64 `json:"setting"`
	Value   uint64 `json:"value"`
}

// ID names the change in a stored object.
func (c Change) ID() string { return strconv.FormatUint(c.Setting*31+c.Value, 36) }

// An Entry is one setting of an Outline.
type Entry struct {
	Change
	// Etcd is set if changing the setting can restart etcd.
	Etcd bool
}

// An Outline is the settings of one revision. Answers about it are remembered by its address, so
// make one for each revision and do not change it.
type Outline struct {
	// Entries are sorted by setting.
	Entries []Entry
}

// NewOutline takes over entries.
func NewOutline(entries []Entry) *Outline {
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Setting, b.Setting) })
	return &Outline{entries}
}

// Value returns what the outline gives a setting.
func (o *Outline) Value(setting uint64) uint64 {
	i, found := slices.BinarySearchFunc(o.Entries, setting, func(e Entry, setting uint64) int { return cmp.Compare(e.Setting, setting) })
	if !found {
		return Absent
	}
	return o.Entries[i].Value
}

// Etcd reports whether changing any of the settings can restart etcd.
func (o *Outline) Etcd() bool {
	return slices.ContainsFunc(o.Entries, func(e Entry) bool { return e.Etcd })
}

// Diff returns the changes that lead from one outline to another.
func Diff(from, to *Outline) []Entry {
	var diff []Entry
	before, after := from.Entries, to.Entries
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].Setting < after[0].Setting:
			diff = append(diff, Entry{Change{before[0].Setting, Absent}, before[0].Etcd})
			before = before[1:]
		case len(before) == 0 || after[0].Setting < before[0].Setting:
			diff = append(diff, after[0])
			after = after[1:]
		default:
			if before[0].Value != after[0].Value {
				diff = append(diff, Entry{after[0].Change, before[0].Etcd || after[0].Etcd})
			}
			before, after = before[1:], after[1:]
		}
	}
	return diff
}

// Encode returns the outline as status.found.outline holds it: 17 bytes a setting.
func (o *Outline) Encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, o.Entries) // an Entry has a fixed size
	return data
}

// DecodeOutline is the reverse of Encode.
func DecodeOutline(data []byte) (*Outline, error) {
	size := binary.Size(Entry{})
	if len(data)%size != 0 {
		return nil, errors.New("the outline is cut short")
	}
	entries := make([]Entry, len(data)/size)
	_, err := binary.Decode(data, binary.BigEndian, entries)
	return NewOutline(entries), err
}
