package changes

import (
	"slices"
	"strconv"
)

// SettingID names a setting in a stored object.
func SettingID(setting uint64) string { return strconv.FormatUint(setting, 36) }

// MissedKeeps returns the IDs of the settings that a node must keep on its way between two revisions,
// although the one that it has may not say so. A node that was held, down or slow skips the commit that
// added "onremove: keep", and must end like those that had it.
func (p *Past) MissedKeeps(from, to *Outline) (ids []string) {
	for _, wanted := range Diff(from, to) {
		had := Change{wanted.Setting, from.Value(wanted.Setting)}
		if had.Value != Absent && p.gainedKeep(had, wanted.Value) {
			ids = append(ids, SettingID(had.Setting))
		}
	}
	return ids
}

// gainedKeep reports whether the value that Git removed is to be kept, and is a later one than the node's.
// That is the one before the setting was next absent, or else before the wanted value.
func (p *Past) gainedKeep(had Change, wanted uint64) bool {
	tenures := p.tenures(had.Setting)
	own := lastWith(tenures, had.Value)
	givenToOthers := own < 0 && len(p.history.index().byChange[had]) > 0
	if givenToOthers {
		return false // the node has it from labels that it has lost
	}
	last := len(tenures) - 1
	if tenures[last].value == wanted { // in a rollback, Git still gives the value that the node leaves
		last--
	}
	if own >= 0 {
		if until := slices.IndexFunc(tenures[own:], isAbsent); until > 0 {
			last = own + until - 1
		}
	}
	return last >= 0 && tenures[last].onRemove == Keep && tenures[last].value != had.Value
}

func isAbsent(t tenure) bool { return t.value == Absent }
