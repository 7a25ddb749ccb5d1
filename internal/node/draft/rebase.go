package draft

import (
	"slices"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Rebase takes in what other writers have done to shared and amended files since the plan was made,
// so that neither side of it undoes their work. base is what was owned before the plan.
func (p *Plan) Rebase(fs *hostfs.FS, base Owned) error {
	p.Attach(fs)
	for i, f := range p.Files {
		old, wasShared := base.Shared[f.Path]
		next, isShared := p.Owned.Shared[f.Path]
		_, wasWhole := base.Paths[f.Path]
		_, isWhole := p.Owned.Paths[f.Path]
		hasKeys, whole := wasShared || isShared, wasWhole || isWhole
		if whole && !hasKeys {
			continue
		}
		have, edited, err := editedSince(fs, f)
		if err != nil {
			return err
		} else if !edited {
			continue
		}
		var before, after hostfs.Entry
		var ok bool
		if !hasKeys {
			before, after, ok = withLines(have, p.WithBodies(f))
		} else if have, ok = without(have, next, old); ok {
			before, after, ok = withEach(have, old, next)
		}
		if !ok {
			continue
		}
		if f.After.Type == hostfs.File && f.After.Mode != f.Before.Mode {
			after.Mode = f.After.Mode // as for a file that gains a password
		}
		p.Files[i].Before, p.Files[i].After = before, after
		if isShared {
			next.Original, next.Written = have, after.Sum()
			p.Owned.Shared[f.Path] = next
		}
	}
	return nil
}

// editedSince returns the file at a change's path, and whether it is a text that neither side has.
func editedSince(fs *hostfs.FS, f FileChange) (have hostfs.Entry, edited bool, err error) {
	if f.After.Unread {
		return have, false, nil
	}
	have, err = fs.Read(f.Path)
	isText := err == nil && have.Type == hostfs.File && have.Blob == ""
	return have, isText && !have.SameBody(f.Before) && !have.SameBody(f.After), err
}

// withLines amends a file as each side of a change is amended. The marks tell how that is.
func withLines(e hostfs.Entry, f FileChange) (before, after hostfs.Entry, ok bool) {
	_, old, _ := separate(splitLines(f.Before))
	_, next, _ := separate(splitLines(f.After))
	if len(old.off)+len(old.added)+len(next.off)+len(next.added) == 0 {
		return before, after, false
	}
	theirs, now, whole := separate(splitLines(e))
	if !whole {
		theirs, now, ok = separate(withoutAdded(splitLines(e), slices.Concat(old.added, next.added)))
	}
	known := slices.Concat(old.off, next.off)
	edited := slices.DeleteFunc(now.off, func(line string) bool { return slices.Contains(known, line) })
	with := func(ours amendment) hostfs.Entry {
		if len(ours.off) > 0 { // a line that was edited behind our mark stays off
			ours.off = slices.Concat(ours.off, edited)
		}
		isOff := func(line string) bool { return slices.Contains(ours.off, line) }
		return e.WithBody(File(joinLines(amended(theirs, isOff, ours.added))))
	}
	return with(old), with(next), whole || ok
}

// withoutAdded takes our lines out of a file in which they have lost the mark of their end.
func withoutAdded(lines, added []string) []string {
	begin := slices.Index(lines, blockBegin)
	end := begin + 1
	for end < len(lines) && slices.Contains(added, lines[end]) {
		end++
	}
	return slices.Delete(lines, begin, end)
}

// without takes our keys out of a file. One that does not parse is not worth keeping.
func without(e hostfs.Entry, ours ...Shared) (_ hostfs.Entry, ok bool) {
	for _, shared := range ours {
		var err error
		if len(shared.Keys) > 0 {
			if e.Content, err = shared.Format.Unset(e.Content, shared.Original.Content, shared.Keys); err != nil {
				return e, false
			}
		}
	}
	return e, true
}

func withEach(e hostfs.Entry, a, b Shared) (withA, withB hostfs.Entry, ok bool) {
	with := func(shared Shared) (out hostfs.Entry, err error) {
		if out = e; len(shared.Keys) > 0 {
			out.Content, err = shared.Format.Set(e.Content, shared.Keys)
		}
		return out, err
	}
	withA, errA := with(a)
	withB, errB := with(b)
	return withA, withB, errA == nil && errB == nil
}
