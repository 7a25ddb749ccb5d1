package desired

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var kubeletType = reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]()

// The kubelet's types take any text in the places below, and the kubelet then does not start.
var (
	kubeletEnums = map[string][]string{
		"authorization.mode": {"AlwaysAllow", "Webhook"},
		"cgroupDriver":       {"systemd", "cgroupfs"},
		"cpuManagerPolicy":   {"none", "static"},
		"enforceNodeAllocatable": {
			"none", "pods", "system-reserved", "kube-reserved", "system-reserved-compressible", "kube-reserved-compressible",
		},
		"hairpinMode":               {"promiscuous-bridge", "hairpin-veth", "none"},
		"logging.format":            {"text", "json"},
		"memoryManagerPolicy":       {"None", "Static"},
		"memorySwap.swapBehavior":   {"NoSwap", "LimitedSwap"},
		"registerWithTaints.effect": {"NoSchedule", "PreferNoSchedule", "NoExecute"},
		"tlsMinVersion":             {"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"},
		"topologyManagerPolicy":     {"none", "best-effort", "restricted", "single-numa-node"},
		"topologyManagerScope":      {"container", "pod"},

		"configMapAndSecretChangeDetectionStrategy": {"Get", "Cache", "Watch"},
		"imagePullCredentialsVerificationPolicy": {
			"NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify",
		},
	}
	reserves   = []string{"systemReserved", "kubeReserved"}
	reservable = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	thresholds = []string{"evictionHard", "evictionSoft", "evictionMinimumReclaim"}
	signals    = []string{
		"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
		"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
	}
	// The kubelet reads YAML 1.1.
	truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// unsetKubeletKeys are the zeros that the kubelet's types cannot leave out of a file.
var unsetKubeletKeys = sync.OnceValue(func() []v1alpha1.KeyState {
	var tree map[string]any
	_ = json.Unmarshal(encode(kubeletv1beta1.KubeletConfiguration{}), &tree) // encode wrote it
	return leaves(tree, nil)
})

// LeavesKubeletKeyUnset reports whether a key has the value that kubeadm writes where none was given,
// such as "syncFrequency: 0s". The kubelet reads that as no value.
func LeavesKubeletKeyUnset(key v1alpha1.KeyState) bool {
	return slices.ContainsFunc(unsetKubeletKeys(), func(unset v1alpha1.KeyState) bool {
		return unset.Value == key.Value && slices.Equal(unset.Path, key.Path)
	})
}

// A fitter gives free-form values the kubelet's own types.
type fitter struct {
	// text is called with each string. What it does not call final is left as text, unchecked.
	text func(at *field.Path, text string) (_ string, final bool)
	errs field.ErrorList
}

func (f *fitter) refuse(at *field.Path, detail string) any {
	f.errs = append(f.errs, field.Invalid(at, field.OmitValueType{}, detail))
	return nil
}

// fit returns value as type t, or nil. name is the dotted names of the fields that lead to it.
func (f *fitter) fit(at *field.Path, name string, value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	fields, isMap := value.(map[string]any)
	items, isList := value.([]any)
	switch composite := !decodesItself(t); {
	case composite && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		if !isMap {
			return f.refuse(at, "must be a map")
		}
		return f.fitFields(at, name, fields, t)
	case composite && t.Kind() == reflect.Slice:
		if !isList {
			return f.refuse(at, "must be a list")
		}
		fitted := make([]any, len(items))
		for i, item := range items {
			fitted[i] = f.fit(at.Index(i), name, item, t.Elem())
		}
		return fitted
	case isMap || isList || value == nil:
		return f.refuse(at, "must be a single value")
	}
	text, final := f.text(at, fmt.Sprint(value))
	if !final {
		return text
	}
	fitted, err := scalar(name, text, t)
	if err != nil {
		return f.refuse(at, err.Error())
	}
	return fitted
}

func (f *fitter) fitFields(at *field.Path, name string, fields map[string]any, t reflect.Type) map[string]any {
	fitted := map[string]any{}
	for _, key := range sortedKeys(fields) {
		switch value := fields[key]; {
		case value == nil:
		case t.Kind() == reflect.Struct:
			if child := fieldType(t, key); child == nil {
				f.refuse(at.Child(key), "unknown field")
			} else {
				fitted[key] = f.fit(at.Child(key), strings.TrimPrefix(name+"."+key, "."), value, child)
			}
		case slices.Contains(thresholds, name) && !slices.Contains(signals, key):
			f.refuse(at.Key(key), supported(signals))
		case slices.Contains(reserves, name) && !slices.Contains(reservable, key) && !strings.HasPrefix(key, "hugepages-"):
			f.refuse(at.Key(key), supported(reservable))
		default:
			fitted[key] = f.fit(at.Key(key), name, value, t.Elem())
		}
	}
	return fitted
}

func fieldType(t reflect.Type, key string) reflect.Type {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name == key && name != "" && name != "-" {
			return f.Type
		}
	}
	return nil
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func supported(values []string) string {
	return `supported values: "` + strings.Join(values, `", "`) + `"`
}

func scalar(name, text string, t reflect.Type) (any, error) {
	whole, err := strconv.ParseInt(text, 10, 64)
	isWhole := err == nil && strconv.FormatInt(whole, 10) == text // 010 may be octal
	switch kind := t.Kind(); {
	case name == "logging.flushFrequency" && isWhole: // nanoseconds
		return whole, nil
	case decodesItself(t):
		return text, json.Unmarshal(encode(text), reflect.New(t).Interface())
	case kind == reflect.String:
		return text, checkText(name, text)
	case kind == reflect.Bool:
		truth, ok := truths[strings.ToLower(text)]
		if !ok {
			return nil, errors.New("must be true or false")
		}
		return truth, nil
	case kind == reflect.Float32 || kind == reflect.Float64:
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, errors.New("must be a number")
		}
		return number, nil
	case !isWhole:
		return nil, errors.New("must be a whole number")
	case json.Unmarshal([]byte(text), reflect.New(t).Interface()) != nil:
		return nil, errors.New("is out of range")
	}
	return whole, nil
}

func checkText(name, text string) error {
	switch values := kubeletEnums[name]; {
	case values != nil && text != "" && !slices.Contains(values, text):
		return errors.New(supported(values))
	case slices.Contains(thresholds, name) && !isQuantity(text) && !isPercentage(text):
		return errors.New("must be a quantity such as 500Mi, or a percentage such as 10%")
	case slices.Contains(reserves, name) && !isQuantity(text):
		return errors.New("must be a quantity such as 100m or 1Gi")
	}
	return nil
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
