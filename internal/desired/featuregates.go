package desired

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// featureGates are those that Kubernetes 1.34 offers, one a line:
//
//	kubelet --help | grep -oP '\b\w+(?==true\|false)' | sort -u
//
//go:embed featuregates.txt
var featureGates string

var knownGates = sync.OnceValue(func() []string { return strings.Fields(featureGates) })

// checkGate refuses a name that is one slip of the keyboard from a known gate. Any other may be
// newer or older than the list, and is left to the node's own program.
func (o *object) checkGate(at *field.Path, name string) {
	known := knownGates()
	if slices.Contains(known, name) {
		return
	}
	if i := slices.IndexFunc(known, func(gate string) bool { return isSlip(name, gate) }); i >= 0 {
		o.refuseNew(at, "%s is no feature gate, and the program would not start; write %s", name, known[i])
	}
}

// checkGateFlag is checkGate for the value of --feature-gates.
func (o *object) checkGateFlag(at *field.Path, value string) {
	if value == "" {
		return
	}
	for pair := range strings.SplitSeq(value, ",") {
		name, _, _ := strings.Cut(pair, "=")
		o.checkGate(at, strings.TrimSpace(name))
	}
}

// isSlip reports whether two names differ only in case, in one letter, or in the order of two. A
// digit is no slip, since it may number a gate's successor.
func isSlip(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if strings.ContainsAny(a+b, "0123456789") {
		return false
	}
	if len(a) == 2 && len(b) == 2 {
		return a[0] == b[1] && a[1] == b[0]
	}
	return len(a) <= 1 && len(b) <= 1
}
