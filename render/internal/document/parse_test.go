package document

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// weigh counts what a walk over n visits, up to limit.
func weigh(n *Node, depth, limit int) (weight, deepest int) {
	weight, deepest = nodeWeight+len(n.Text), depth
	for _, item := range n.Items {
		if weight > limit {
			break
		}
		w, d := weigh(item, depth+1, limit-weight)
		weight, deepest = weight+w, max(deepest, d)
	}
	return weight, deepest
}

// FuzzParse checks that whatever Parse accepts is a bounded tree with no duplicate key, and that
// its value comes back unchanged from the form that kustomize's filters get.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"a: 1\nb: [x, {c: 0640}]\n---\n---\nd: |\n  text\n",
		"spec: &a {b: *a}",
		"a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]",
		"base: &b {x: 1}\nuse: {<<: [*b, {y: 2}], x: 3}",
		"a: 1\na: 2",
		"\xef\xbb\xbf? [k]\r\n: !tag v\r\n",
		"[1.10, 1e3, -0, .inf, 0x1f, 9223372036854775808, 2026-01-01, ~, yes, '<<', <<]",
		strings.Repeat("[", 200),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, problem := Parse("f.yaml", data)
		if problem != nil {
			if problem.File != "f.yaml" || problem.Text == "" {
				t.Fatalf("the problem does not say what and where: %+v", problem)
			}
			return
		}
		limit := 2 * (2*nodeWeight*len(data) + spareWeight)
		for _, doc := range docs {
			if weight, depth := weigh(doc, 1, limit); weight > limit || depth > maxDepth {
				t.Fatalf("%d bytes give a weight of %d and a depth of %d", len(data), weight, depth)
			}
			value, problems := doc.Value(nil, "")
			if len(problems) > 0 {
				continue
			}
			if _, err := json.Marshal(value); err != nil {
				t.Fatal(err)
			}
			again, problem := FromYAML(ToYAML(value), Pos{})
			if problem != nil {
				t.Fatal(problem)
			}
			if got, problems := again.Value(nil, ""); len(problems) > 0 || !reflect.DeepEqual(got, value) {
				t.Fatalf("%#v came back as %#v, %v", value, got, problems)
			}
		}
	})
}

func TestScalarsAreTakenAsTypedOrRefused(t *testing.T) {
	for _, c := range []struct {
		text  string
		as    Type
		want  any
		fault string
	}{
		{"0640", String, "0640", ""},
		{"0o640", String, "0o640", ""},
		{"1.10", String, "1.10", ""},
		{"1e3", String, "1e3", ""},
		{"True", String, "True", ""},
		{"2026-01-01", String, "2026-01-01", ""},
		{"18446744073692774399", String, "18446744073692774399", ""},
		{"null", String, nil, "in quotes"},
		{"-5", Integer, int64(-5), ""},
		{"1_000", Integer, int64(1000), ""},
		{"9007199254740993", Integer, int64(9007199254740993), ""},
		{"010", Integer, nil, "octal or decimal"},
		{"09", Integer, nil, "octal or decimal"},
		{"1.5", Integer, nil, "whole number"},
		{`"5"`, Integer, nil, "no quotes"},
		{"0.90", Number, 0.9, ""},
		{".nan", Number, nil, "must be a number"},
		{"yes", Boolean, true, ""},
		{"False", Boolean, false, ""},
		{`"true"`, Boolean, nil, "no quotes"},
		{"1", Boolean, nil, "true or false"},
		{"3", IntOrString, int64(3), ""},
		{"10%", IntOrString, "10%", ""},
		{"7", Any, int64(7), ""},
		{"1.5", Any, 1.5, ""},
		{`"1.10"`, Any, "1.10", ""},
		{"2026-01-01", Any, "2026-01-01", ""},
		{"1.10", Any, nil, "would become 1.1"},
		{"0640", Any, nil, "in quotes"},
		{"no", Any, nil, "boolean or text"},
	} {
		docs, problem := Parse("f.yaml", []byte("key: "+c.text))
		if problem != nil {
			t.Fatal(problem)
		}
		got, problems := docs[0].Get("key").Value(&Shape{Type: c.as}, "key")
		if got != c.want || (c.fault == "") != (len(problems) == 0) || c.fault != "" && !strings.Contains(problems[0].Text, c.fault) {
			t.Errorf("%s as type %d = %#v, %v; want %#v, %q", c.text, c.as, got, problems, c.want, c.fault)
		}
	}
}
