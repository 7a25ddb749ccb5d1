package kinds

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	reservable = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	signals    = []string{
		"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
		"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
	}
)

// validateAmounts checks reservations and eviction thresholds. The kubelet's types take any text
// there, and the kubelet then does not start.
func validateAmounts(object map[string]any) field.ErrorList {
	var errs field.ErrorList
	for _, key := range []string{"systemReserved", "kubeReserved", "evictionHard", "evictionSoft", "evictionMinimumReclaim"} {
		names, isThreshold := reservable, strings.HasPrefix(key, "eviction")
		if isThreshold {
			names = signals
		}
		amounts, _, _ := unstructured.NestedStringMap(object, "spec", "kubeletConfig", key) // the Shape has made it one
		for name, amount := range amounts {
			at := field.NewPath("spec", "kubeletConfig", key).Key(name)
			switch {
			case !slices.Contains(names, name) && (isThreshold || !strings.HasPrefix(name, "hugepages-")):
				errs = append(errs, field.NotSupported(at, nil, names))
			case isThreshold && !isQuantity(amount) && !isPercentage(amount):
				errs = append(errs, field.Invalid(at, nil, "must be a quantity such as 500Mi, or a percentage such as 10%"))
			case !isThreshold && !isQuantity(amount):
				errs = append(errs, field.Invalid(at, nil, "must be a quantity such as 100m or 1Gi"))
			}
		}
	}
	return errs
}

func isQuantity(text string) bool {
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.Sign() >= 0
}

func isPercentage(text string) bool {
	digits, found := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(digits, 64)
	return found && err == nil && percent >= 0 && percent <= 100
}
