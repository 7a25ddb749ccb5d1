package packages

import (
	"cmp"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A memory is what is known of one package between transactions.
type memory struct {
	// Version and Locked are what the host had before Nodeseal set them. An empty version is none.
	Version *string `json:"version,omitempty"`
	Locked  *bool   `json:"locked,omitempty"`
	// Found says that it was installed when its line was added.
	Found bool `json:"found,omitempty"`
	// Had lists the last versions that the host has had. It outlasts the package's line, so that a
	// revert can be told from a slip.
	Had []string `json:"had,omitempty"`
	// Missed is set while the host stays on another version than it should go back to.
	Missed *miss `json:"missed,omitempty"`
	// Changed tells the second plan of a transaction what the step did: installs or removes.
	Changed verb `json:"changed,omitempty"`
}

// A miss is a goal that was given up, which is not tried again while all stays as it is.
type miss struct {
	Goal    goal   `json:"goal"`
	Version string `json:"version,omitempty"`
	Warning string `json:"warning"`
}

// listed reports whether the package has a line.
func (m *memory) listed() bool { return m.Version != nil || m.Found }

func (m *memory) remember(version string) {
	const most = 16
	if version != "" && !slices.Contains(m.Had, version) {
		m.Had = append(slices.Clone(m.Had[max(0, len(m.Had)-most+1):]), version)
	}
}

// A goal is to be absent, or installed in a version or with none in any.
type goal struct {
	Absent  bool   `json:"absent,omitempty"`
	Version string `json:"version,omitempty"`
}

func exactly(version string) *goal { return &goal{Absent: version == "", Version: version} }

func (g *goal) metBy(s status) bool {
	return g == nil || g.Absent && s.Version == "" || !g.Absent && s.has(g.Version)
}

// A leeway says when a move may be given up with a warning, so that nothing blocks the way back.
type leeway int

const (
	// never is for a version that is new to the host.
	never leeway = iota
	// ifUnavailable is for a wanted version that the host has had before.
	ifUnavailable
	// ifInTheWay is for what the host had before a line was added, which others may have built on since.
	ifInTheWay
)

// A move is the change of one package.
type move struct {
	Name string `json:"name"`
	From status `json:"from"`
	// Goal is nil if only the lock changes.
	Goal   *goal  `json:"goal,omitempty"`
	Locked bool   `json:"locked,omitempty"`
	Leeway leeway `json:"leeway,omitempty"`
	// OrAny takes any version if that of Goal is gone, sooner than none.
	OrAny bool                    `json:"orAny,omitempty"`
	Pre   v1alpha1.InstallCommand `json:"pre,omitzero"`
	Post  v1alpha1.InstallCommand `json:"post,omitzero"`
}

func moved(moves []move, name string) bool {
	return slices.ContainsFunc(moves, func(m move) bool { return m.Name == name })
}

// anyIsNew reports whether some move is not part of a way back.
func anyIsNew(moves []move) bool {
	return slices.ContainsFunc(moves, func(m move) bool { return m.Leeway == never })
}

func (m move) idle() bool {
	return m.Goal == nil && (m.Locked == m.From.Locked || m.From.Version == "")
}

func (m move) String() string {
	switch {
	case m.Goal == nil:
		return m.Name + map[bool]string{true: " (lock)", false: " (unlock)"}[m.Locked]
	case m.Goal.Absent:
		return m.Name + " (remove)"
	case m.From.Version == "":
		return m.Name + " (" + cmp.Or(m.Goal.Version, "install") + ")"
	}
	return m.Name + " (" + m.From.Version + " to " + cmp.Or(m.Goal.Version, "a finished install") + ")"
}

// release returns the move that gives the host back what it had, and what is then left to remember.
func release(name string, mem memory, have status) (move, memory) {
	m := move{Name: name, From: have, Locked: *cmp.Or(mem.Locked, &have.Locked), Leeway: ifInTheWay, OrAny: true}
	if mem.Version != nil && !exactly(*mem.Version).metBy(have) {
		m.Goal = exactly(*mem.Version)
	}
	mem.remember(have.Version)
	return m, memory{Had: mem.Had}
}

// decide returns the move to a wanted state, and what to remember. Only what the line gives is
// owned: a package with no version may be upgraded by others, and is never taken back from there.
func decide(want v1alpha1.PackageState, mem memory, have status) (move, memory) {
	m := move{Name: want.Name, From: have, Goal: &goal{want.Absent, want.Version}, Pre: want.PreInstall, Post: want.PostInstall}
	if !want.Absent && want.Version != "" && slices.ContainsFunc(mem.Had, func(v string) bool { return matches(v, want.Version) }) {
		m.Leeway = ifUnavailable
	}
	switch {
	case want.Absent || want.Version != "" || have.Version == "" && mem.Version == nil && !mem.Found:
		mem.Version = cmp.Or(mem.Version, &have.Version)
	case mem.Version != nil && *mem.Version != "": // the line has lost its version, or its absence
		if !want.Keep {
			m.Goal, m.Leeway, m.OrAny = exactly(*mem.Version), ifInTheWay, true
		}
		mem.Version = nil
	}
	mem.Found = mem.Version == nil

	m.Locked = *cmp.Or(want.Lock, mem.Locked, &have.Locked)
	if want.Lock != nil || want.Absent {
		mem.Locked = cmp.Or(mem.Locked, &have.Locked)
	} else if mem.Locked = nil; want.Keep {
		m.Locked = have.Locked
	}

	if mem.Missed != nil && (mem.Missed.Goal != *m.Goal || mem.Missed.Version != have.Version) {
		mem.Missed = nil
	}
	if m.Goal.metBy(have) || mem.Missed != nil {
		m.Goal = nil
	}
	mem.remember(have.Version)
	return m, mem
}
