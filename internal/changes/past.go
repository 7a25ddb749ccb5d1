package changes

import (
	"cmp"
	"slices"
)

// Past is what the objects have asked over time of the nodes that have some labels.
type Past struct {
	history *History
	scopes  []*scope
	steps   map[[3]*Outline]*Step
	sequels map[int64]Sequel
}

// A tenure is the time in which a setting had one value. It lasts until the next begins.
type tenure struct {
	value uint64
	// edit began it. It is 0 for a setting that was absent as far back as is known.
	edit int64
	// layered is set if the value is made of several, so that no Outline has it as it stands here.
	layered  bool
	onRemove OnRemove
}

func (p *Past) spans(setting uint64) []*Span {
	var spans []*Span
	for _, s := range p.scopes {
		spans = append(spans, s.spans[setting]...)
	}
	slices.SortFunc(spans, func(a, b *Span) int { return cmp.Compare(b.Priority, a.Priority) })
	return spans
}

// valueAt takes spans with the highest priority first.
func valueAt(spans []*Span, at int64) tenure {
	var t tenure
	for _, s := range spans {
		if at < s.Since || s.Until != 0 && s.Until <= at {
			continue
		}
		t = tenure{
			value: t.value*31 + s.Value, edit: max(t.edit, s.Since),
			layered: t.value != Absent, onRemove: cmp.Or(t.onRemove, s.OnRemove),
		}
		if !s.Layer {
			break
		}
	}
	return t
}

// tenures returns the values that a setting has had, the oldest first. There is at least one.
func (p *Past) tenures(setting uint64) []tenure {
	spans := p.spans(setting)
	var edits []int64
	for _, s := range spans {
		edits = append(edits, s.Since, s.Until)
	}
	slices.Sort(edits)

	all := []tenure{valueAt(spans, p.history.Horizon)}
	for _, edit := range slices.Compact(edits) {
		if edit <= p.history.Horizon {
			continue
		}
		if t := valueAt(spans, edit); t.value != all[len(all)-1].value {
			t.edit = edit
			all = append(all, t)
		}
	}
	return all
}

// wasGood reports whether the tenure at i, which has ended, had finished rolling out by then.
func (p *Past) wasGood(tenures []tenure, i int) bool {
	if i == 0 {
		return true
	}
	provenAt := p.history.Edit(tenures[i].edit).ProvenAt
	return provenAt != 0 && provenAt < tenures[i+1].edit
}

// A Sequel is what became of an edit on some nodes.
type Sequel struct {
	// Changed is set if the edit changed any of their settings.
	Changed bool
	// AmendedAt is the latest edit to one of those settings, and UndoneAt the latest that took one back. Each may be 0.
	AmendedAt, UndoneAt int64
}

// Sequel says what became of an edit on these nodes.
func (p *Past) Sequel(edit int64) Sequel {
	s, known := p.sequels[edit]
	if known {
		return s
	}
	for _, scope := range p.scopes {
		for setting, spans := range scope.spans {
			if edit != 0 && slices.ContainsFunc(spans, func(s *Span) bool { return s.Since == edit || s.Until == edit }) {
				s.add(p.tenures(setting), edit)
			}
		}
	}
	if p.sequels == nil {
		p.sequels = map[int64]Sequel{}
	}
	p.sequels[edit] = s
	return s
}

func (s *Sequel) add(tenures []tenure, edit int64) {
	i, now := slices.IndexFunc(tenures, func(t tenure) bool { return t.edit == edit }), tenures[len(tenures)-1]
	if i < 0 {
		return
	}
	s.Changed = true
	if now.edit != edit {
		s.AmendedAt = max(s.AmendedAt, now.edit)
	}
	if i > 0 && now.value == tenures[i-1].value {
		s.UndoneAt = max(s.UndoneAt, now.edit)
	}
}

// ChangedSinceProof reports whether these nodes' settings differ from those that they had when a
// source last finished rolling out.
func (p *Past) ChangedSinceProof(source string) bool {
	first := p.history.firstUnproven(source)
	if first == 0 {
		return false
	}
	before, after := first-1, p.history.last()
	edited := func(s *Span) bool { return max(s.Since, s.Until) > before }
	for _, scope := range p.scopes {
		for setting, own := range scope.spans {
			if !slices.ContainsFunc(own, edited) {
				continue
			}
			if spans := p.spans(setting); valueAt(spans, before).value != valueAt(spans, after).value {
				return true
			}
		}
	}
	return false
}
