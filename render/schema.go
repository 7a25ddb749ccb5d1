package render

import (
	"encoding/json"
	"strings"

	"github.com/nodeseal/nodeseal/render/internal/kinds"
)

// SchemaDir is where a repository keeps SchemaFiles, from its root.
const SchemaDir = ".nodeseal/schema"

// A component carries the OpenAPI file, since kustomize reads no file outside a kustomization's folder.
const schemaComponent = `# Written by "nodeseal schema". With this folder under "components:", plain kustomize
# merges keyed lists as Nodeseal does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
openapi:
  path: openapi.json
`

// SchemaFiles returns, by name, the files that teach other tools the kinds: a JSON schema for each
// kind, nodeseal.json for any YAML file, and openapi.json with the kustomize component that names it.
func SchemaFiles() (map[string][]byte, error) {
	known, err := kinds.Load()
	if err != nil {
		return nil, err
	}
	openAPI, err := known.OpenAPI()
	if err != nil {
		return nil, err
	}
	schemas, err := known.EditorSchemas()
	if err != nil {
		return nil, err
	}
	docs, names := map[string]any{"openapi.json": openAPI}, map[string]string{}
	for kind, schema := range schemas {
		names[kind] = strings.ToLower(kind) + ".json"
		docs[names[kind]] = schema
	}
	docs["nodeseal.json"] = kinds.Dispatch(names)

	files := map[string][]byte{"kustomization.yaml": []byte(schemaComponent)}
	for name, doc := range docs {
		data, err := json.MarshalIndent(doc, "", "  ")
		if err != nil {
			return nil, err
		}
		files[name] = append(data, '\n')
	}
	return files, nil
}
