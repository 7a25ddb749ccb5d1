package desired

import (
	"crypto/sha256"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Lineage follows values through a commit, whichever objects hold them before and after it.
// It reads the objects only when a value has moved. It is not safe for concurrent use.
type Lineage struct {
	// Before are the objects in the cluster, and After those that it is to have.
	Before, After []v1alpha1.Object
	Nodes         []Node

	// holders has, for each value that an object gave before, those objects.
	holders map[heldValue]map[Ref]holder
	// crossings has, for each object of After, what its nodes had and are to have.
	crossings map[Ref][]crossing
}

// heldValue has the source too, since another's commits mean nothing in this one's repository.
type heldValue struct {
	Setting
	value  [sha256.Size]byte
	source string
}

type holder struct{ selector, commit string }

type crossing struct{ before, after *Desired }

// inherited returns the commit since which the nodes of o have had one of its values, or "" if it
// is new to any of them.
func (l *Lineage) inherited(o *object, a assignment) string {
	holders := l.holdersOf(heldValue{a.Setting, a.value, o.source})
	if len(holders) == 0 {
		return ""
	}
	commit := ""
	for _, c := range l.crossingsOf(o.Ref) {
		if !slices.Contains(c.after.Owners[a.Setting], o.Ref) {
			continue
		}
		owners := c.before.Owners[a.Setting]
		i := slices.IndexFunc(owners, func(ref Ref) bool { return holders[ref].commit != "" })
		if i < 0 {
			return ""
		}
		commit = holders[owners[i]].commit
	}
	if commit != "" {
		return commit
	}
	// The value is on no node, so only its selector tells whose it is.
	selector := o.selector.String()
	for _, h := range holders {
		if h.selector == selector {
			commit = max(commit, h.commit)
		}
	}
	return commit
}

func (l *Lineage) holdersOf(v heldValue) map[Ref]holder {
	if l.holders != nil {
		return l.holders[v]
	}
	l.holders = map[heldValue]map[Ref]holder{}
	for _, obj := range l.Before {
		o, commitOf := read(obj), Commits(obj)
		selector := o.selector.String()
		for _, a := range o.settings {
			held := heldValue{a.Setting, a.value, o.source}
			if l.holders[held] == nil {
				l.holders[held] = map[Ref]holder{}
			}
			l.holders[held][o.Ref] = holder{selector, commitOf(a.Setting)}
		}
	}
	return l.holders[v]
}

func (l *Lineage) crossingsOf(ref Ref) []crossing {
	if l.crossings != nil {
		return l.crossings[ref]
	}
	l.crossings = map[Ref][]crossing{}
	before, _ := Compile(l.Before) // the nodes of an invalid object have no owners
	after, _ := Compile(l.After)
	seen := map[crossing]bool{}
	for _, n := range l.Nodes {
		c := crossing{before.For(n), after.For(n)}
		if seen[c] {
			continue
		}
		seen[c] = true
		for _, selecting := range c.after.Objects {
			l.crossings[selecting] = append(l.crossings[selecting], c)
		}
	}
	return l.crossings[ref]
}
