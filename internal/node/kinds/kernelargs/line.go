package kernelargs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
)

// A line is a kernel's arguments.
type line []string

var word = regexp.MustCompile(`(?:"[^"]*"|[^\s"])+`)

// parse stops at "--", after which the arguments are init's.
func parse(text string) line {
	words := word.FindAllString(text, -1)
	if end := slices.Index(words, "--"); end >= 0 {
		return words[:end]
	}
	return words
}

func (l line) String() string { return strings.Join(l, " ") }

func (l line) where(keep func(arg string) bool) line {
	return slices.DeleteFunc(slices.Clone(l), func(arg string) bool { return !keep(arg) })
}

// names returns the names that a line speaks for. Sizes and counts of huge pages go together,
// since the kernel takes the first count for each size.
func (l line) names() (names []string) {
	for _, arg := range l {
		if name := desired.KernelArgName(arg); name == "hugepages" || name == "hugepagesz" {
			names = append(names, "hugepages", "hugepagesz")
		} else {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l line) named(names []string) line {
	return l.where(func(arg string) bool { return slices.Contains(names, desired.KernelArgName(arg)) })
}

func (l line) has(arg string) bool {
	return slices.ContainsFunc(l, func(other string) bool { return same(arg, other) })
}

// displaces returns the test for those of the host's own arguments that give way to l.
func (l line) displaces() func(own string) bool {
	names := l.names()
	return func(own string) bool {
		name := desired.KernelArgName(own)
		return l.has(own) || slices.Contains(names, name) && !desired.KernelArgAdds(name)
	}
}

// onto returns the host's own arguments with l on top.
func (l line) onto(own line) line {
	return append(slices.DeleteFunc(slices.Clone(own), l.displaces()), l...)
}

// gives reports whether a kernel that boots with l does what want says.
func (l line) gives(want line) bool {
	have := l.named(want.names())
	for _, arg := range want {
		family := desired.KernelArgFamily(arg)
		akin := func(other string) bool { return desired.KernelArgFamily(other) == family }
		ours, theirs := want.where(akin), have.where(akin)
		switch {
		case family == "hugepages":
		case desired.KernelArgAdds(family):
			theirs = theirs.where(ours.has)
			fallthrough
		default: // the last ones count
			theirs = theirs[max(0, len(theirs)-len(ours)):]
		}
		if !slices.EqualFunc(ours, theirs, same) {
			return false
		}
	}
	return true
}

func same(a, b string) bool {
	name := desired.KernelArgName(a)
	return name == desired.KernelArgName(b) && a[len(name):] == b[len(name):]
}

// A goal is what a command line must be like after a change.
type goal struct {
	Want line
	// Gone were ours, and Back are the host's own that they had displaced.
	Gone, Back line
}

func newGoal(own, before, want line) goal {
	after := want.onto(own)
	return goal{
		Want: want,
		Gone: before.where(func(arg string) bool { return !after.has(arg) }),
		Back: own.where(before.displaces()).where(after.has),
	}
}

func (g goal) metBy(l line) bool {
	return l.gives(g.Want) && !slices.ContainsFunc(g.Gone, l.has) && len(g.Back.where(l.has)) == len(g.Back)
}

// ownArguments returns what the host itself gives for the names of before and want. The boot loader
// has now, which is before on top of what was noted, and whatever others have added since.
func ownArguments(now, noted, before, want line) line {
	displaced := before.displaces()
	added := slices.DeleteFunc(now.named(slices.Concat(before, want).names()), func(arg string) bool { return displaced(arg) || noted.has(arg) })
	kept := noted.where(func(arg string) bool { return displaced(arg) || now.has(arg) })
	return append(kept, added...)
}
