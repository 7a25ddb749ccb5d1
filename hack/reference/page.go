package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	schema     = apiextensionsv1.JSONSchemaProps
)

const notice = "<!-- Written by \"make generate\" from the types in api/. Edit those. -->\n\n"

func fileName(crd *definition) string { return crd.Spec.Names.Singular + ".md" }

func root(crd *definition) schema { return *crd.Spec.Versions[0].Schema.OpenAPIV3Schema }

func index(crds []*definition) string {
	var b strings.Builder
	b.WriteString(notice + "# Reference\n\nEvery field of every kind. [Kinds](../kinds.md) says how they work together, and [the states of a turn](turns.md) have a page of their own.\n\n")
	b.WriteString("| Kind | Short | Description |\n|---|---|---|\n")
	for _, crd := range crds {
		summary, _, _ := strings.Cut(root(crd).Description, "\n\n")
		fmt.Fprintf(&b, "| [%s](%s) | %s | %s |\n", crd.Spec.Names.Kind, fileName(crd), codes(crd.Spec.Names.ShortNames), prose(summary))
	}
	return b.String()
}

func page(crd *definition) string {
	var b strings.Builder
	top := root(crd)
	fmt.Fprintf(&b, "%s# %s\n\n%s\n\n`apiVersion: %s/%s`, short name %s. Lengths count characters; patterns are Go regular expressions.\n",
		notice, crd.Spec.Names.Kind, prose(top.Description), crd.Spec.Group, crd.Spec.Versions[0].Name, codes(crd.Spec.Names.ShortNames))
	for _, rule := range top.XValidations {
		fmt.Fprintf(&b, "\nRule: %s.\n", ruleText(rule))
	}
	for _, name := range []string{"spec", "status"} {
		if part, ok := top.Properties[name]; ok {
			section(&b, name, part, "")
		}
	}
	return b.String()
}

// section writes an object's table, and then those of the objects in it. Patterns are too long for
// a cell, so they are folded away beneath it.
func section(b *strings.Builder, path string, object schema, about string) {
	fmt.Fprintf(b, "\n%s `%s`\n\n", strings.Repeat("#", min(2+strings.Count(path, "."), 4)), path)
	if about != "" {
		b.WriteString(prose(about) + "\n\n")
	}
	b.WriteString("| Field | Type | Bounds | Default | Description |\n|---|---|---|---|---|\n")
	// Required fields come first: they are the keys of most entries.
	names := slices.Sorted(maps.Keys(object.Properties))
	slices.SortStableFunc(names, func(a, b string) int {
		return min(slices.Index(object.Required, b), 0) - min(slices.Index(object.Required, a), 0)
	})
	var patterns string
	for _, name := range names {
		b.WriteString(row(path, name, object))
		if inner, suffix := innermost(object.Properties[name]); inner.Pattern != "" {
			patterns += name + suffix + ": " + inner.Pattern + "\n"
		}
	}
	if len(object.XValidations) > 0 {
		b.WriteString("\nRules:\n\n")
	}
	for _, rule := range object.XValidations {
		b.WriteString("- " + ruleText(rule) + "\n")
	}
	if patterns != "" {
		b.WriteString("\n<details><summary>Patterns</summary>\n\n```text\n" + patterns + "```\n\n</details>\n")
	}
	for _, name := range names {
		if inner, suffix := innermost(object.Properties[name]); len(inner.Properties) > 0 {
			about := inner.Description
			if suffix != "" {
				about = goName.ReplaceAllString(about, "Each $1")
			}
			section(b, path+"."+name+suffix, inner, about)
		}
	}
}

// goName starts the comment of a type, and means nothing to a reader of YAML.
var goName = regexp.MustCompile(`^[A-Z]\w* ((?:is|holds|names|says) )`)

func row(path, name string, object schema) string {
	field := object.Properties[name]
	inner, suffix := innermost(field)
	label, description := "`"+name+"`", field.Description
	if len(inner.Properties) > 0 {
		label = fmt.Sprintf("[%s](#%s)", label, anchor(path+"."+name+suffix))
	} else if suffix != "" {
		description += " " + goName.ReplaceAllString(inner.Description, "Each $1")
	}
	description, byDefault := splitDefault(strings.Join(strings.Fields(description), " "))
	switch {
	case field.Default != nil:
		byDefault = "`" + string(field.Default.Raw) + "`"
	case slices.Contains(object.Required, name):
		byDefault = "required"
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s |\n", label, typeName(field), strings.Join(bounds(field), "; "), byDefault, prose(description))
}

// element returns what a list or a map holds, and what a path gains on the way there.
func element(s schema) (*schema, string) {
	switch {
	case s.Items != nil:
		return s.Items.Schema, "[]"
	case s.AdditionalProperties != nil:
		return s.AdditionalProperties.Schema, ".*"
	}
	return nil, ""
}

func innermost(s schema) (schema, string) {
	inner, suffix := element(s)
	if inner == nil {
		return s, ""
	}
	s, rest := innermost(*inner)
	return s, suffix + rest
}

func typeName(s schema) string {
	switch inner, suffix := element(s); {
	case len(s.XListMapKeys) > 0:
		return "list, by " + codes(s.XListMapKeys)
	case inner != nil && suffix == "[]":
		return "list of " + typeName(*inner)
	case inner != nil:
		return "map of " + typeName(*inner)
	case s.XIntOrString:
		return "integer or string"
	case s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields:
		return "free-form " + cmp.Or(s.Type, "value")
	}
	return cmp.Or(map[string]string{"date-time": "time", "byte": "base64"}[s.Format], s.Type)
}

func bounds(s schema) []string {
	var values []string
	for _, value := range s.Enum {
		values = append(values, cmp.Or(strings.Trim(string(value.Raw), `"`), `""`))
	}
	all := []string{
		codes(values), span(s.Minimum, s.Maximum, ""), span(s.MinLength, s.MaxLength, " long"),
		span(s.MinItems, s.MaxItems, " entries"), span(s.MinProperties, s.MaxProperties, " keys"),
	}
	if s.Pattern != "" {
		all = append(all, "pattern")
	}
	if len(s.Properties) == 0 { // an object's rules stand in its own section
		for _, rule := range s.XValidations {
			all = append(all, ruleText(rule))
		}
	}
	if inner, _ := element(s); inner != nil && len(bounds(*inner)) > 0 {
		all = append(all, "each: "+strings.Join(bounds(*inner), "; "))
	}
	return slices.DeleteFunc(all, func(text string) bool { return text == "" })
}

func span[T int64 | float64](least, most *T, unit string) string {
	switch {
	case least != nil && most != nil:
		return fmt.Sprintf("%d to %d%s", int64(*least), int64(*most), unit)
	case least != nil:
		return fmt.Sprintf("at least %d%s", int64(*least), unit)
	case most != nil:
		return fmt.Sprintf("up to %d%s", int64(*most), unit)
	}
	return ""
}

func ruleText(rule apiextensionsv1.ValidationRule) string {
	return prose(cmp.Or(rule.Message, rule.Rule))
}

// Most defaults are applied by the code and not by the schema, so the descriptions tell of them.
var (
	defaultSentence = regexp.MustCompile(`The default is (.+?)\.(?: |$)`)
	defaultAside    = regexp.MustCompile(`([^\s"]+)"? \(the default\)`)
)

func splitDefault(description string) (rest, byDefault string) {
	if match := defaultSentence.FindStringSubmatch(description); match != nil {
		return strings.TrimSpace(strings.Replace(description, match[0], "", 1)), prose(match[1])
	} else if match := defaultAside.FindStringSubmatch(description); match != nil {
		return description, prose(match[1])
	}
	return description, ""
}

func codes(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

var (
	markup = regexp.MustCompile("[\\\\`*<\\[|$~&]|\\b_|_\\b")
	// notInAnchor is what forges drop from a heading to make its link.
	notInAnchor = regexp.MustCompile(`[^-\w]`)
)

// prose makes a comment one line of Markdown that shows as it was written.
func prose(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

func anchor(heading string) string { return strings.ToLower(notInAnchor.ReplaceAllString(heading, "")) }
