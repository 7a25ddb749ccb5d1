package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"regexp"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// A refusal is a rule that an overlay can break and still have objects. Clusters may run commits from
// before the rule, so it stops only what goes forward. What leaves no objects is an error of Build.

// The search for what a commit goes back to ends after so many commits, or so many that changed the overlay.
const (
	// MaxHistory is the most commits that Admit looks at.
	MaxHistory     = 2000
	maxPastRenders = 100
)

// refusals are those of one render.
type refusals struct {
	Lines []string
	// Counts holds how often each occurs, by a name that outlasts edits elsewhere in its file.
	Counts map[string]int
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func newRefusals(problems []document.Problem) refusals {
	r := refusals{Counts: map[string]int{}}
	problems = distinct(problems)
	for _, p := range problems {
		p.Line, p.Field = 0, listIndex.ReplaceAllString(p.Field, "")
		r.Counts[p.String()]++
	}
	r.Lines = lines(problems)
	return r
}

// Refused says why the result may not go to nodes as a new configuration, and which edits mend that.
// It is nil if it may, and else matches ErrInvalid.
func (r *Result) Refused() error {
	if len(r.refusals.Lines) == 0 {
		return nil
	}
	return &contentError{Text: summary(r.refusals.Lines)}
}

// Excuses are the refusals as warnings, for a result that passes in spite of them.
func (r *Result) Excuses() (warnings []string) {
	for _, line := range r.refusals.Lines {
		warnings = append(warnings, "only commits that go back pass until this is mended: "+line)
	}
	return warnings
}

// A Past is a commit that a cluster has, or one before it.
type Past struct {
	Files fs.FS
	// Judged is set if the commit came when refusals were in force. If it has any, no node is known to have had it.
	Judged bool
}

// Admit returns nil if next, a render of dir, has no refusal or only goes back. Otherwise it returns
// next.Refused(), or the error of a render that could not be made.
//
// history begins with the commit that the cluster has, and goes on with its ancestors. next goes back if
// every setting that it changes returns to a value of one of them, and each of its refusals stood in one.
// The second half tells a revert from a slip, which also gives nodes a value that they once had.
func (b *Builder) Admit(ctx context.Context, next *Result, dir string, history iter.Seq[Past]) error {
	if next.Refused() == nil {
		return nil
	}
	var open *novelty
	for earlier, err := range b.versions(ctx, dir, history) {
		if err != nil {
			return err
		}
		if open == nil {
			open = newNovelty(next, earlier.Result)
		}
		// A lost base leaves what the repository's first commits had, so only the very same files excuse that.
		if open.takesAll && !next.Inputs.Unchanged(earlier.files) {
			continue
		}
		if open.strike(earlier.Result); len(open.values)+len(open.refusals) == 0 {
			return nil
		}
	}
	return next.Refused()
}

// A version is an overlay as some commit has it.
type version struct {
	*Result
	files fs.FS
}

// versions yields the renders of a history that nodes may have had, less those that repeat the one before.
func (b *Builder) versions(ctx context.Context, dir string, history iter.Seq[Past]) iter.Seq2[version, error] {
	return func(yield func(version, error) bool) {
		var last *Result
		commits, renders, yielded := 0, 0, false
		for past := range history {
			if commits++; commits > MaxHistory || renders == maxPastRenders {
				return
			}
			if last == nil || !last.Inputs.Unchanged(past.Files) {
				renders++
				rendered, err := b.Build(ctx, past.Files, dir)
				if errors.Is(err, ErrInvalid) {
					continue
				} else if err != nil {
					yield(version{}, fmt.Errorf("render an earlier commit: %w", err))
					return
				}
				last, yielded = rendered, false
			}
			doubtful := past.Judged && last.Refused() != nil
			if yielded || doubtful {
				continue
			}
			if yielded = true; !yield(version{last, past.Files}, nil) {
				return
			}
		}
	}
}

// novelty is what a render has that no earlier one is yet known to have had.
type novelty struct {
	// values holds "" for a setting that is taken away.
	values   map[string]string
	refusals map[string]int
	// takesAll is set if every setting leaves the nodes.
	takesAll bool
}

func newNovelty(next, current *Result) *novelty {
	n := &novelty{values: map[string]string{}, refusals: maps.Clone(next.refusals.Counts)}
	for key := range valuesOf(current.Objects) {
		n.values[key] = ""
	}
	maps.Copy(n.values, valuesOf(next.Objects))
	n.takesAll = onlyGroups(next.Objects) && !onlyGroups(current.Objects)
	return n
}

// strike removes what an earlier render had.
func (n *novelty) strike(earlier *Result) {
	had := valuesOf(earlier.Objects)
	maps.DeleteFunc(n.values, func(key, value string) bool { return had[key] == value })
	maps.DeleteFunc(n.refusals, func(name string, count int) bool { return earlier.refusals.Counts[name] >= count })
}

func onlyGroups(objects []v1alpha1.Object) bool {
	return !slices.ContainsFunc(objects, func(o v1alpha1.Object) bool { return desired.RefOf(o).Kind != v1alpha1.ApplyGroupKind })
}

// valuesOf returns what objects ask for: each setting by the nodes that it is for, whichever object holds
// it, and each field of a group.
func valuesOf(objects []v1alpha1.Object) map[string]string {
	fleet, _ := desired.Compile(objects) // a render has compiled them
	settings := map[string][]uint64{}
	for _, assignments := range fleet.Assignments() {
		for _, a := range assignments {
			key := fmt.Sprint(a.Setting, " ", a.Priority, " ", a.Selector)
			settings[key] = append(settings[key], a.Value)
		}
	}
	values := map[string]string{}
	for key, all := range settings {
		slices.Sort(all)
		values[key] = fmt.Sprint(slices.Compact(all))
	}
	for _, object := range objects {
		group, ok := object.(*v1alpha1.ApplyGroup)
		if !ok {
			continue
		}
		var fields map[string]json.RawMessage
		spec, _ := json.Marshal(group.Spec) // it was decoded from JSON
		_ = json.Unmarshal(spec, &fields)
		values["group "+group.Name] = "exists"
		for name, value := range fields {
			values["group "+group.Name+" "+name] = string(value)
		}
	}
	return values
}
