package desired

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A refusal is something that an object may not say in a new commit.
type refusal struct {
	err *field.Error
	// mendedBy, if set, reports whether another object has what this one lacks.
	mendedBy func(other *object) bool
}

// Refusals lists what each object may not say in a new commit, with the edit to make. Unlike the errors of
// Validate they do not keep it from compiling, so a stored set that has them still serves its nodes.
func (f *Fleet) Refusals() map[Ref]field.ErrorList {
	objects := append(objectsOf(f.scopes), f.groups...)
	all := map[Ref]field.ErrorList{}
	for _, o := range objects {
		for _, r := range o.refusals {
			mends := func(other *object) bool { return r.mendedBy(other) && mayShareANode(o, other) }
			if r.mendedBy == nil || !slices.ContainsFunc(objects, mends) {
				all[o.Ref] = append(all[o.Ref], r.err)
			}
		}
	}
	return all
}

func mayShareANode(a, b *object) bool {
	requirements, _ := b.selector.Requirements()
	_, ok := Witness(a.selector.Add(requirements...))
	return ok
}

// refuseNew adds to the object's Refusals. The caller goes on to read the field as it always has.
func (o *object) refuseNew(at *field.Path, format string, args ...any) {
	o.refuseNewUnless(nil, at, format, args...)
}

// refuseNewUnless is refuseNew for a lack that any object for the same nodes may mend, this one included.
func (o *object) refuseNewUnless(mendedBy func(other *object) bool, at *field.Path, format string, args ...any) {
	o.refusals = append(o.refusals, refusal{field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...)), mendedBy})
}
