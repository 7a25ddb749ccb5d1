package changes

// RevaluedAt is AmendedAt, less the edits that only gave values other selectors. The rename of a group
// is one, where objects select by the group's name.
func (h *History) RevaluedAt(edit int64) (latest int64) {
	touched := map[uint64]bool{}
	for _, s := range h.Spans {
		if s.Since == edit || s.Until == edit {
			touched[s.Setting] = true
		}
	}
	type event struct {
		Change
		at int64
	}
	begun, ended := map[event]bool{}, map[event]bool{}
	for _, s := range h.Spans {
		if touched[s.Setting] {
			begun[event{s.Change, s.Since}], ended[event{s.Change, s.Until}] = true, true
		}
	}
	for _, events := range []map[event]bool{begun, ended} {
		for e := range events {
			if moved := begun[e] && ended[e]; !moved && e.at > edit {
				latest = max(latest, e.at)
			}
		}
	}
	return latest
}
