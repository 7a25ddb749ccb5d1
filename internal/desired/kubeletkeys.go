package desired

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// RawKubeletKey is the key of kubeletConfig whose "raw" holds more keys as YAML text.
const RawKubeletKey = "kubelet.conf"

func (r *kubeletReader) readConfiguration(at *field.Path, config *runtime.RawExtension) {
	if config == nil || len(config.Raw) == 0 {
		return
	}
	var tree map[string]any
	decoder := json.NewDecoder(bytes.NewReader(config.Raw))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		r.refuse(at, "%v", err)
		return
	}
	if entry, given := tree[RawKubeletKey]; given {
		delete(tree, RawKubeletKey)
		fields, _ := entry.(map[string]any)
		text, _ := fields["raw"].(string)
		at := at.Key(RawKubeletKey).Child("raw")
		if raw, err := parseRaw(text); err != nil {
			r.refuse(at, "%v", err)
		} else {
			r.setKubelet(at, raw)
		}
	}
	r.setKubelet(at, tree)
}

func (r *kubeletReader) setKubelet(at *field.Path, tree map[string]any) {
	if kind, given := tree["kind"]; given && kind != "KubeletConfiguration" {
		r.refuse(at.Child("kind"), "must be KubeletConfiguration")
	}
	delete(tree, "apiVersion")
	delete(tree, "kind")
	f := fitter{text: func(at *field.Path, text string) (string, bool) {
		text = r.value(at, text)
		return text, !holds(text, piece.forNode)
	}}
	fitted, _ := f.fit(at, "", tree, kubeletType).(map[string]any)
	r.errs = append(r.errs, f.errs...)
	r.set(at, v1alpha1.NodeState{Kubelet: leaves(fitted, nil)})
}

// standIn takes a reference's place while YAML is parsed, since a command may hold anything.
var standIn = regexp.MustCompile("\ue000([0-9]+)\ue001")

// parseRaw reads YAML with each scalar as the text that was typed.
func parseRaw(text string) (map[string]any, error) {
	var references []string
	masked, err := rewrite(text, func(p piece) (string, error) {
		if p.plain() {
			return p.text, nil
		}
		references = append(references, p.text)
		return fmt.Sprintf("\ue000%d\ue001", len(references)-1), nil
	})
	if err != nil {
		return nil, err
	}
	var doc, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(masked))
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil, errors.New("must hold a KubeletConfiguration as YAML text")
	} else if err != nil {
		return nil, err
	}
	for decoder.Decode(&next) == nil {
		if next.Content[0].ShortTag() != "!!null" {
			return nil, errors.New("must be one YAML document")
		}
	}
	asTyped(&doc, references)
	var tree map[string]any
	return tree, doc.Decode(&tree)
}

func asTyped(n *yaml.Node, references []string) {
	if tag := n.ShortTag(); n.Kind == yaml.ScalarNode && tag != "!!null" && tag != "!!merge" {
		n.Tag, n.Value = "!!str", standIn.ReplaceAllStringFunc(n.Value, func(token string) string {
			if i, err := strconv.Atoi(standIn.FindStringSubmatch(token)[1]); err == nil && i < len(references) {
				return references[i]
			}
			return token
		})
	}
	for _, child := range n.Content {
		asTyped(child, references)
	}
}

// FitKubeletKey passes each text in a key through substitute, gives the result the type that the
// kubelet has there, and checks it as render checks any other value.
func FitKubeletKey(key v1alpha1.KeyState, substitute func(string) (string, error)) (v1alpha1.KeyState, error) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(key.Value))
	decoder.UseNumber()
	failure := decoder.Decode(&value)
	for _, name := range slices.Backward(key.Path) {
		value = map[string]any{name: value}
	}
	f := fitter{text: func(_ *field.Path, text string) (string, bool) {
		text, err := substitute(text)
		failure = errors.Join(failure, err)
		return text, err == nil
	}}
	tree, _ := f.fit(nil, "", value, kubeletType).(map[string]any)
	keys := leaves(tree, nil)
	switch {
	case failure != nil:
		return key, failure
	case len(f.errs) > 0:
		return key, errors.New(f.errs[0].Detail)
	case len(keys) != 1:
		return key, errors.New("has no value")
	}
	return keys[0], nil
}

// ShowKubeletFlag returns the value of a flag, named with its dashes, as it may be shown.
func ShowKubeletFlag(flag, value string) string {
	if flag == "--manifest-url-header" || flag == "--storage-driver-password" {
		return hidden
	}
	return Mask(value)
}

// KubeletSetting names a key of the kubelet's.
func KubeletSetting(key v1alpha1.KeyState) Setting { return Setting{kubeletArea, keyName(key.Path)} }

// CheckKubeletField returns what is wrong with the value of one top-level field of a KubeletConfiguration.
func CheckKubeletField(name string, value any) field.ErrorList {
	f := fitter{text: func(_ *field.Path, text string) (string, bool) { return text, true }}
	f.fit(nil, "", map[string]any{name: value}, kubeletType)
	return f.errs
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
