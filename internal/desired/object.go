package desired

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Ref names an object.
type Ref struct{ Kind, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// RefOf names obj, whether or not its TypeMeta is set.
func RefOf(obj v1alpha1.Object) Ref {
	ref := Ref{Name: obj.GetName()}
	switch obj.(type) {
	case *v1alpha1.NodeConfigItem:
		ref.Kind = v1alpha1.NodeConfigItemKind
	case *v1alpha1.KubeletConfig:
		ref.Kind = v1alpha1.KubeletConfigKind
	case *v1alpha1.ContainerdConfig:
		ref.Kind = v1alpha1.ContainerdConfigKind
	case *v1alpha1.ApplyGroup:
		ref.Kind = v1alpha1.ApplyGroupKind
	}
	return ref
}

// Validate checks what a schema cannot: syntax inside strings, and that obj agrees with itself.
func Validate(obj v1alpha1.Object) field.ErrorList { return read(obj).errs }

// object is what one object asks for.
type object struct {
	Ref
	source   string
	selector labels.Selector
	priority int32
	order    int32 // of an ApplyGroup
	settings []assignment
	errs     field.ErrorList
	refusals []refusal
	seen     map[Setting]origin

	// imageGC and volumes are what the refusals of other objects ask about.
	imageGC imageThresholds
	volumes []v1alpha1.ComponentVolumeState
}

// origin is where in an object a setting was given.
type origin struct {
	at    *field.Path
	index int
}

var specPath = field.NewPath("spec")

// readHead reads whose an object is and which nodes it selects, and none of its settings.
func readHead(obj v1alpha1.Object) *object {
	o := &object{Ref: RefOf(obj), source: obj.GetLabels()[v1alpha1.SourceLabel]}
	switch obj := obj.(type) {
	case *v1alpha1.NodeConfigItem:
		o.readScope(obj.Spec.Scope)
	case *v1alpha1.KubeletConfig:
		o.readScope(obj.Spec.Scope)
	case *v1alpha1.ContainerdConfig:
		o.readScope(obj.Spec.Scope)
	case *v1alpha1.ApplyGroup:
		o.readSelection(obj.Spec.NodeSelection)
	}
	return o
}

func read(obj v1alpha1.Object) *object {
	o := readHead(obj)
	o.seen = map[Setting]origin{}
	switch obj := obj.(type) {
	case *v1alpha1.NodeConfigItem:
		o.readItem(obj.Spec)
	case *v1alpha1.KubeletConfig:
		o.readKubelet(obj.Spec)
	case *v1alpha1.ContainerdConfig:
		o.readContainerd(obj.Spec)
	case *v1alpha1.ApplyGroup:
		o.readGroup(obj)
	}
	o.seen = nil
	return o
}

// set adds the settings of part, which the field at gave.
func (o *object) set(at *field.Path, part v1alpha1.NodeState) {
	for _, a := range assignments(part) {
		first, twice := o.seen[a.Setting]
		switch {
		case !twice:
			o.seen[a.Setting] = origin{at, len(o.settings)}
			o.settings = append(o.settings, a)
		case o.settings[first.index].value != a.value:
			o.refuse(at, "%s is also set, differently, by %s", a.Setting, first.at)
		}
	}
}

func (o *object) refuse(at *field.Path, format string, args ...any) {
	o.errs = append(o.errs, field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...)))
}

func (o *object) readScope(scope v1alpha1.Scope) {
	o.priority = scope.Priority
	o.readSelection(scope.NodeSelection)
}

// readSelection leaves a broken selector matching every node, so that the error reaches them all.
func (o *object) readSelection(s v1alpha1.NodeSelection) {
	o.selector = labels.NewSelector()
	selector, err := labels.Parse(s.Selector)
	if err != nil {
		o.refuse(specPath.Child("selector"), "%v", err)
		return
	}
	set := labels.Set{}
	for key, value := range s.NodeConfigSelector {
		set[key] = string(value)
	}
	exact, err := labels.ValidatedSelectorFromSet(set)
	if err != nil {
		o.refuse(specPath.Child("nodeconfigselector"), "%v", err)
		return
	}
	requirements, _ := exact.Requirements()
	o.selector = selector.Add(requirements...)
}

// readKeys returns the leaves of free-form configuration, below prefix. Maps merge by key, so an
// empty map, like a key with no value, sets nothing.
func (o *object) readKeys(at *field.Path, raw *runtime.RawExtension, prefix ...string) []v1alpha1.KeyState {
	if raw == nil || len(raw.Raw) == 0 {
		return nil
	}
	var tree map[string]any
	decoder := json.NewDecoder(bytes.NewReader(raw.Raw))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		o.refuse(at, "%v", err)
		return nil
	}
	return leaves(tree, prefix)
}

func leaves(tree map[string]any, prefix []string) []v1alpha1.KeyState {
	var keys []v1alpha1.KeyState
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		path := append(slices.Clone(prefix), name)
		switch value := tree[name].(type) {
		case nil:
		case map[string]any:
			keys = append(keys, leaves(value, path)...)
		default:
			keys = append(keys, v1alpha1.KeyState{Path: path, Value: string(encode(value))})
		}
	}
	return keys
}
