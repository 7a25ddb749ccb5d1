package kinds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// openAPITitle marks the file in every version, so it must never change.
const openAPITitle = "Nodeseal's keyed lists"

// OpenAPI returns MergeSchema as the document that a kustomization names under "openapi:".
func (s Set) OpenAPI() (map[string]any, error) {
	data, err := s.MergeSchema()
	if err != nil {
		return nil, err
	}
	doc := map[string]any{"swagger": "2.0", "paths": map[string]any{}, "info": map[string]any{
		"title": openAPITitle, "version": "1", "description": `Written by "nodeseal schema". Do not edit it.`,
	}}
	return doc, json.Unmarshal(data, &doc)
}

// CheckOpenAPI returns an error unless data is what OpenAPI gives now or gave in an earlier version,
// which knew fewer lists. It then reports whether any is missing.
func (s Set) CheckOpenAPI(data []byte) (outdated bool, err error) {
	var doc struct {
		Info        struct{ Title string }
		Definitions map[string]any
	}
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &doc) != nil || doc.Info.Title != openAPITitle {
		return false, errors.New("it is another file")
	}
	current, err := s.OpenAPI()
	if err != nil {
		return false, err
	}
	have, want := map[string]string{}, map[string]string{}
	mergeRules(doc.Definitions, "", have)
	mergeRules(current["definitions"], "", want)
	for _, at := range slices.Sorted(maps.Keys(have)) {
		if have[at] != want[at] {
			return false, fmt.Errorf("it merges %s in another way, so it was edited or is from a later version", at)
		}
	}
	return len(have) < len(want), nil
}

// mergeRules collects, by place, all that steers a merge. Plain fields may come and go.
func mergeRules(schema any, at string, rules map[string]string) {
	fields, _ := schema.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case strings.HasPrefix(key, "x-") || key == "$ref":
			rules[at] += fmt.Sprint(key, "=", fields[key], ";")
		case key == "properties":
			mergeRules(fields[key], at, rules)
		default:
			mergeRules(fields[key], strings.TrimPrefix(at+"."+key, "."), rules)
		}
	}
}
