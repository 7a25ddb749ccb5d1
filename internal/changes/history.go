package changes

import (
	"cmp"
	"slices"
	"time"
)

// The history forgets its oldest edits to stay within these.
const (
	mostEdits      = 2000
	mostEndedSpans = 10_000
)

// An Assignment is an object giving a setting a value on the nodes that it selects.
type Assignment struct {
	Change
	Selector string `json:"selector,omitempty"`
	Priority int32  `json:"priority,omitempty"`
	// Layer is set if the value lies on the one below it and does not replace it, as a file's mode may.
	Layer bool `json:"layer,omitempty"`
	// OnRemove is empty if a layer leaves that to the value below it, or if there is nothing to keep.
	OnRemove OnRemove `json:"onremove,omitempty"`
}

// OnRemove is what becomes of a value on a node when its line is deleted.
type OnRemove string

// The values of OnRemove.
const (
	Restore OnRemove = "restore"
	Keep    OnRemove = "keep"
)

// An Edit is one change to the assignments of a source: a commit, or a Secret's new value.
type Edit struct {
	// At is in Unix milliseconds, as all times here are. It names the edit, so no two have the same.
	At     int64  `json:"at"`
	Source string `json:"source"`
	// ProvenAt is when the source first finished rolling out afterwards, or 0.
	ProvenAt int64 `json:"provenAt,omitempty"`
}

// A Span is an assignment, from the edit that made it until the one that ended it, if any has.
type Span struct {
	Assignment
	Source string `json:"source"`
	Since  int64  `json:"since"`
	Until  int64  `json:"until,omitempty"`
	// SoakedIn names the groups in which the value has soaked on some node.
	SoakedIn []string `json:"soakedIn,omitempty"`
}

// History is what the objects have said over time. It goes by selectors and not by nodes, so it
// tells the past of a node that joined a minute ago as well as any other's.
//
// A History never changes: each method that adds to it returns another, or the same if there is
// nothing to add. The zero value is empty. It is not safe for concurrent use.
type History struct {
	// Horizon is the time before which nothing is known. With 0, the nodes began with no settings.
	Horizon int64 `json:"horizon,omitempty"`
	// Edits are the oldest first.
	Edits []Edit `json:"edits,omitempty"`
	Spans []Span `json:"spans,omitempty"`

	memo *index
}

// undated bounds the times that only put edits in order, since nobody knows when they were made.
const undated = 1_000_000

// Inherited returns the history of a cluster that kept none. Each source has sets that have
// finished rolling out, the oldest first.
func Inherited(sources map[string][][]Assignment) *History {
	h := new(History)
	for round, added := 0, true; added; round++ {
		added = false
		for source, sets := range sources {
			if round < len(sets) {
				h, added = h.Record(source, sets[round], time.UnixMilli(1)).Prove(source, time.UnixMilli(1)), true
			}
		}
		if round == 0 {
			h = h.clone()
			h.Horizon = h.last()
		}
	}
	return h
}

func (h *History) clone() *History {
	return &History{Horizon: h.Horizon, Edits: slices.Clone(h.Edits), Spans: slices.Clone(h.Spans)}
}

// last is the latest time in the history.
func (h *History) last() int64 {
	last := h.Horizon
	for _, e := range h.Edits {
		last = max(last, e.At, e.ProvenAt)
	}
	return last
}

// Record notes that a source's objects now make these assignments.
func (h *History) Record(source string, assignments []Assignment, now time.Time) *History {
	// lasting tells of each assignment whether it has a span already.
	lasting := make(map[Assignment]bool, len(assignments))
	for _, a := range assignments {
		lasting[a] = false
	}
	next, at, edited := h.clone(), max(now.UnixMilli(), h.last()+1), false
	for i := range next.Spans {
		s := &next.Spans[i]
		if s.Source != source || s.Until != 0 {
			continue
		}
		if _, stays := lasting[s.Assignment]; stays {
			lasting[s.Assignment] = true
		} else {
			s.Until, edited = at, true
		}
	}
	for _, a := range assignments {
		if !lasting[a] {
			next.Spans = append(next.Spans, Span{Assignment: a, Source: source, Since: at})
			lasting[a], edited = true, true
		}
	}
	if !edited {
		return h
	}
	next.Edits = append(next.Edits, Edit{At: at, Source: source})
	next.forgetOldest()
	return next
}

// forgetOldest keeps the history within its bounds. The newest edit always stays, for its revert.
func (h *History) forgetOldest() {
	endedBy, ended := map[int64]int{}, 0
	for _, s := range h.Spans {
		if s.Until != 0 {
			endedBy[s.Until]++
			ended++
		}
	}
	for len(h.Edits) > 1 && (len(h.Edits) > mostEdits || ended > mostEndedSpans) {
		h.Horizon = max(h.Horizon, h.Edits[0].At)
		ended -= endedBy[h.Edits[0].At]
		h.Edits = h.Edits[1:]
	}
	h.Spans = slices.DeleteFunc(h.Spans, func(s Span) bool { return s.Until != 0 && s.Until <= h.Horizon })
}

// Sources returns those that have assignments at present, sorted.
func (h *History) Sources() []string {
	var sources []string
	for _, s := range h.Spans {
		if s.Until == 0 && !slices.Contains(sources, s.Source) {
			sources = append(sources, s.Source)
		}
	}
	slices.Sort(sources)
	return sources
}

// firstUnproven returns the oldest edit of a source that has not finished rolling out, or 0.
func (h *History) firstUnproven(source string) int64 {
	for _, e := range h.Edits {
		if e.Source == source && e.ProvenAt == 0 {
			return e.At
		}
	}
	return 0
}

// Proven reports whether a source has finished rolling out since its last edit.
func (h *History) Proven(source string) bool { return h.firstUnproven(source) == 0 }

// Prove notes that a source has finished rolling out, which makes its values good to go back to.
func (h *History) Prove(source string, now time.Time) *History {
	if h.Proven(source) {
		return h
	}
	next, at := h.clone(), max(now.UnixMilli(), h.last()+1)
	for i, e := range next.Edits {
		if e.Source == source && e.ProvenAt == 0 {
			next.Edits[i].ProvenAt = at
		}
	}
	return next
}

// Soaked is a revision that has soaked on a node of a group.
type Soaked struct {
	Group   string
	Outline *Outline
}

// NoteSoaked remembers where values have soaked, which outlasts the nodes that they soaked on.
func (h *History) NoteSoaked(all []Soaked) *History {
	next := h
	for _, soaked := range all {
		for _, e := range soaked.Outline.Entries {
			for _, i := range h.index().byChange[e.Change] {
				if slices.Contains(next.Spans[i].SoakedIn, soaked.Group) {
					continue
				}
				if next == h {
					next = h.clone()
				}
				next.Spans[i].SoakedIn = append(slices.Clone(next.Spans[i].SoakedIn), soaked.Group)
			}
		}
	}
	return next
}

// SoakedIn reports whether NoteSoaked was told of a value in a group.
func (h *History) SoakedIn(group string, c Change) bool {
	return slices.ContainsFunc(h.index().byChange[c], func(i int) bool { return slices.Contains(h.Spans[i].SoakedIn, group) })
}

// Edit returns the edit that was made at a time. It is zero if that is forgotten.
func (h *History) Edit(at int64) Edit {
	if i, found := slices.BinarySearchFunc(h.Edits, at, func(e Edit, at int64) int { return cmp.Compare(e.At, at) }); found {
		return h.Edits[i]
	}
	return Edit{}
}

// AmendedAt returns the latest edit to a setting that an earlier edit touched, for whichever nodes. It is 0 if there is none.
func (h *History) AmendedAt(edit int64) int64 {
	if at := h.index().amendedAt[edit]; at > edit {
		return at
	}
	return 0
}
