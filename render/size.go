package render

import (
	"encoding/json"
	"slices"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/overlay"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

const (
	// maxStored is the largest request that etcd takes by default. No dry run finds an object that is over it.
	maxStored = 1536 << 10
	// addedToEach is the least that the controller, the API server and etcd's request add to an object.
	addedToEach = 512
)

// checkStoredSize reports an object, given with its JSON, that etcd is certain to refuse.
func (c *compiler) checkStoredSize(o *overlay.Object, data []byte) error {
	if len(data) < maxStored/8 {
		return nil // no list of fields is that much longer than the object
	}
	var object struct{ Spec any }
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	stored := len(data) + addedToEach + managedFieldsSize(object.Spec, c.kinds.Find(o.APIVersion, o.Kind).Shape.Fields["spec"])
	switch {
	case stored > maxStored:
		c.problems = append(c.problems, *o.Pos().Problemf("%s would be stored as %d bytes, over etcd's limit of 1.5 MiB; split it, or have nodes download large files",
			o, stored))
	case len(data) > desired.MaxSize: // not an error, since it may select no node
		c.warnings = append(c.warnings, *o.Pos().Problemf("%s has %d bytes, and all that one node gets must fit in %s",
			o, len(data), tree.FormatSize(desired.MaxSize)))
	}
	return nil
}

// managedFieldsSize is the least that the API server's record of who set each field of value takes.
func managedFieldsSize(value any, shape *document.Shape) (size int) {
	if shape == nil {
		shape = new(document.Shape)
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			inner := shape.Elem
			if shape.Type == document.Struct {
				inner = shape.Fields[name]
			}
			size += len(`"f:":{},`) + len(name) + managedFieldsSize(field, inner)
		}
		size -= min(len(value), 1) // the last has no comma
	case []any:
		if len(shape.Keys) == 0 {
			return 0 // such a list is owned as a whole
		}
		for _, item := range value {
			entry, _ := item.(map[string]any)
			size += len(`"k:{}":{".":{},},`) + keysSize(entry, shape.Keys) + managedFieldsSize(entry, shape.Elem)
		}
		size -= min(len(value), 1)
	}
	return size
}

// keysSize is the length of an entry's key, which is JSON within a JSON string.
func keysSize(entry map[string]any, keys []string) (size int) {
	for _, key := range keys {
		text, _ := entry[key].(string)
		size += len(`\"\":\"\"`) + len(key) + len(text)
	}
	return size
}

// checkStateSize refuses what is too large for every node. With a selector it only warns, since that may match no node.
func (c *compiler) checkStateSize(built []*overlay.Object, fleet *desired.Fleet) {
	problem := func(excess *desired.SizeError) document.Problem {
		i := slices.IndexFunc(built, func(o *overlay.Object) bool { return o.String() == excess.Objects[0].String() })
		return document.Problem{Pos: built[i].Pos(), Text: excess.Error()}
	}
	if excess := fleet.CertainExcess(); excess != nil {
		c.problems = append(c.problems, problem(excess))
	} else if excess := fleet.PossibleExcess(); excess != nil {
		c.warnings = append(c.warnings, problem(excess))
	}
}
