package overlay

import (
	"encoding/json"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodeseal/nodeseal/render/internal/document"
)

var (
	textShape      = &document.Shape{Type: document.String}
	unescapeToken  = strings.NewReplacer("~1", "/", "~0", "~")
	operationShape = &document.Shape{Type: document.Struct, Fields: map[string]*document.Shape{
		"op": textShape, "path": textShape, "from": textShape, "value": {Type: document.Ignored},
	}}
)

// jsonPatch applies RFC 6902 operations one by one, so that each answers for its own changes.
// It calls kustomize's library for them directly: kustomize's filter rounds large integers.
func (b *builder) jsonPatch(o *Object, operations *document.Node) {
	for _, node := range operations.Items {
		operation, from, problems := operationOf(node, o.shape)
		if b.fault(o, problems...); o.Faulty {
			return
		}
		value, err := applyOperation(o.Value, operation)
		if err != nil {
			b.fault(o, *node.Problemf("%s %s: %v", node.TextAt("op"), node.TextAt("path"), err))
			return
		}
		b.update(o, toRNode(value), from)
	}
}

// operationOf reads an operation, whose value takes the shape of the place that its path names.
func operationOf(node *document.Node, shape *document.Shape) (map[string]any, origin, []document.Problem) {
	from := origin{node: node}
	value, problems := node.Value(operationShape, "")
	if len(problems) > 0 {
		return nil, from, problems
	}
	operation, _ := value.(map[string]any)
	pointer := node.TextAt("path")
	refuse := func(text string) (map[string]any, origin, []document.Problem) {
		return nil, from, []document.Problem{{Pos: node.Pos, Field: pointer, Text: text}}
	}
	if node.TextAt("op") == "" || !strings.HasPrefix(pointer, "/") {
		return refuse("an operation needs an op, and a path that starts with /")
	}
	tokens := strings.Split(pointer[1:], "/")
	for _, token := range tokens {
		key := unescapeToken.Replace(token)
		child, known := shape.Child(key)
		if !known {
			return refuse(shape.Unknown(key))
		}
		shape = child
	}
	switch given, op := node.Get("value"), node.TextAt("op"); {
	case given != nil:
		from = origin{given, len(tokens)}
		operation["value"], problems = given.Value(shape, pointer)
	case op == "add" || op == "replace" || op == "test":
		return refuse(op + " needs a value")
	}
	return operation, from, problems
}

func applyOperation(object, operation map[string]any) (result map[string]any, err error) {
	// In kustomize an object always has annotations by now, and patches count on that.
	hasAnnotations := len(document.PathOf("metadata.annotations", object, nil)) == 2
	operations := []any{operation}
	if pointer, _ := operation["path"].(string); !hasAnnotations && strings.HasPrefix(pointer, "/metadata/annotations") {
		operations = []any{map[string]any{"op": "add", "path": "/metadata/annotations", "value": map[string]any{}}, operation}
	}
	text, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	if text, err = json.Marshal(object); err != nil {
		return nil, err
	}
	if text, err = patch.Apply(text); err != nil {
		return nil, err
	}
	err = kubejson.Unmarshal(text, &result)
	return result, err
}
