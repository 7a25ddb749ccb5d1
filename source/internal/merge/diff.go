package merge

import (
	"github.com/aymanbagabas/go-udiff/lcs"
)

// Where lines repeat, as they do in YAML lists, one edit can be told as several diffs, and the
// choice decides whether a merge conflicts and even what it gives. Forges merge with git, so this
// file makes git's choices: a histogram diff, then each run of changes slid as git slides it.

// maxRepeats is how often a line may occur in a region and still align it.
const maxRepeats = 64

// version is a text, with a mark on each line that the other text lacks.
type version struct {
	lines   []string
	changed []bool
}

// region is the lines [a, aEnd) of the old text and [b, bEnd) of the new.
type region struct{ a, aEnd, b, bEnd int }

func diff(before, after []string) []hunk {
	a, b := &version{before, make([]bool, len(before))}, &version{after, make([]bool, len(after))}
	// The histogram can take quadratic time. What is left when the budget ends gets the plain diff.
	budget := 1<<21 + 2*(len(before)+len(after))
	for todo := []region{{0, len(before), 0, len(after)}}; len(todo) > 0; {
		r := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if budget -= r.aEnd - r.a + r.bEnd - r.b; budget > 0 {
			if same, ok := rarestMatch(before, after, r); ok {
				todo = append(todo, region{r.a, same.a, r.b, same.b}, region{same.aEnd, r.aEnd, same.bEnd, r.bEnd})
				continue
			}
		}
		for _, d := range lcs.DiffLines(before[r.a:r.aEnd], after[r.b:r.bEnd]) {
			a.mark(r.a+d.Start, r.a+d.End)
			b.mark(r.b+d.ReplStart, r.b+d.ReplEnd)
		}
	}
	a.slide(b)
	b.slide(a)

	var hunks []hunk
	for inA, inB := a.firstRun(), b.firstRun(); ; {
		if !inA.empty() || !inB.empty() {
			hunks = append(hunks, hunk{inA.start, inA.end, inB.start, inB.end})
		}
		if !inA.next() || !inB.next() {
			return hunks
		}
	}
}

func (v *version) mark(from, to int) {
	for i := from; i < to; i++ {
		v.changed[i] = true
	}
}

// rarestMatch finds a stretch that both sides of r share, preferring long ones and rare lines.
func rarestMatch(a, b []string, r region) (best region, ok bool) {
	places := map[string][]int{}
	for i := r.a; i < r.aEnd; i++ {
		places[a[i]] = append(places[a[i]], i)
	}
	rarest, longest := maxRepeats+1, 1
	for j := r.b; j < r.bEnd; {
		next, covered := j+1, 0
		candidates := places[b[j]]
		if len(candidates) > rarest {
			candidates = nil
		}
		for _, i := range candidates {
			if i < covered {
				continue
			}
			m := r.extend(a, b, i, j)
			repeats := len(candidates)
			for _, line := range a[m.a:m.aEnd] {
				repeats = min(repeats, len(places[line]))
			}
			if m.aEnd-m.a > longest || repeats < rarest {
				best, rarest, longest = m, repeats, m.aEnd-m.a
			}
			next, covered = max(next, m.bEnd), m.aEnd
		}
		j = next
	}
	return best, rarest <= maxRepeats
}

// extend grows the match of a[i] and b[j] both ways, within r.
func (r region) extend(a, b []string, i, j int) region {
	m := region{i, i + 1, j, j + 1}
	for m.a > r.a && m.b > r.b && a[m.a-1] == b[m.b-1] {
		m.a, m.b = m.a-1, m.b-1
	}
	for m.aEnd < r.aEnd && m.bEnd < r.bEnd && a[m.aEnd] == b[m.bEnd] {
		m.aEnd, m.bEnd = m.aEnd+1, m.bEnd+1
	}
	return m
}

// run is the changed lines [start, end) between two unchanged ones. It may be empty, so that
// both versions have the same number of runs.
type run struct {
	*version
	start, end int
}

func (v *version) firstRun() *run {
	r := &run{version: v}
	r.grow()
	return r
}

func (r *run) empty() bool { return r.start == r.end }

func (r *run) grow() {
	for r.start > 0 && r.changed[r.start-1] {
		r.start--
	}
	for r.end < len(r.lines) && r.changed[r.end] {
		r.end++
	}
}

func (r *run) next() bool {
	if r.end == len(r.lines) {
		return false
	}
	r.start, r.end = r.end+1, r.end+1
	r.grow()
	return true
}

func (r *run) previous() {
	r.start, r.end = r.start-1, r.start-1
	r.grow()
}

// up and down move the run by a line if that tells the same edit. It swallows a run that it meets.
func (r *run) up() bool {
	if r.start == 0 || r.lines[r.start-1] != r.lines[r.end-1] {
		return false
	}
	r.start, r.end = r.start-1, r.end-1
	r.changed[r.start], r.changed[r.end] = true, false
	r.grow()
	return true
}

func (r *run) down() bool {
	if r.end == len(r.lines) || r.lines[r.start] != r.lines[r.end] {
		return false
	}
	r.changed[r.start], r.changed[r.end] = false, true
	r.start, r.end = r.start+1, r.end+1
	r.grow()
	return true
}

// slide moves each run to the lowest place where it faces a change in other, or else as far down as it goes.
func (v *version) slide(other *version) {
	for r, facing := v.firstRun(), other.firstRun(); ; {
		faced := false
		for size := 0; size != r.end-r.start; {
			size = r.end - r.start
			for r.up() {
				facing.previous()
			}
			faced = !facing.empty()
			for r.down() {
				facing.next()
				faced = faced || !facing.empty()
			}
		}
		for faced && facing.empty() && r.up() {
			facing.previous()
		}
		if !r.next() || !facing.next() {
			return
		}
	}
}
