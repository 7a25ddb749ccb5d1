package desired

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Refusals lists what an object may not say in a new commit, with the edit to make. Unlike the errors of
// Validate they do not keep it from compiling, so a stored set that has them still serves its nodes.
func Refusals(obj v1alpha1.Object) field.ErrorList { return read(obj).refusals }

// refuseNew adds to the object's Refusals. The caller goes on to read the field as it always has.
func (o *object) refuseNew(at *field.Path, format string, args ...any) {
	o.refusals = append(o.refusals, field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...)))
}
