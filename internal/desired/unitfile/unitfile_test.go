package unitfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for text, want := range map[string][]Option{
		"[S]\nA=1 \\\n # no \\\n; no\n 2\nB = 3 # yes": {{"S", "A", "1 \\\n 2"}, {"S", "B", "3 # yes"}},
		"[S]\nA=" + long + "\nB=2\n":                   {{"S", "A", long}, {"S", "B", "2"}},
		"\ufeff[S]\r\nA=1 \\\r\n2\r\n":                 {{"S", "A", "1 \\\n2"}},
		"[S]\n# ends in \\\nA=1\\\\\nB=2 \\\n\nC=3\\":  {{"S", "A", `1\\`}, {"S", "B", "2"}, {"S", "C", "3"}},
		"[S]\nno assignment\nA=\n  [T]\nA==":           {{"S", "A", ""}, {"T", "A", "="}},
	} {
		if diff := cmp.Diff(want, Parse([]byte(text))); diff != "" {
			t.Errorf("%.60q (-want +got):\n%s", text, diff)
		}
	}
}

func TestEnvironment(t *testing.T) {
	const text = "# A=no\n; A=no\nexport A=no\n B = a \"b\" \\\n c \r\nC=\"a \\\"b\\\" \\$ \\x \\\n\nD=c\"\nE='a\\\"' \"b\"c\nF=\n"
	want := map[string]string{"B": `a "b"  c`, "C": "a \"b\" $ \\x \nD=c", "E": `a\"bc`, "F": ""}
	if diff := cmp.Diff(want, Environment([]byte(text))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCommand(t *testing.T) {
	env := map[string]string{"A": `1 "2 3" 4%%`}
	for value, want := range map[string][]string{
		"-/bin/p $A \\\n $NONE ${A} x=$A $$A": {"/bin/p", "1", "2 3", "4%%", `1 "2 3" 4%%`, "x=$A", "$A"},
		`/bin/p 'a "b"' c="it's" "" 5%%`:      {"/bin/p", `a "b"`, "c=it's", "", "5%"},
		`/bin/p a\x20b\s\101\t\"\. é`:         {"/bin/p", "a b A\t\"\\.", "é"},
		"@/bin/p name a":                      {"/bin/p", "a"},
		":/bin/p ${A}":                        {"/bin/p", "${A}"},
		"":                                    nil,
	} {
		if diff := cmp.Diff(want, Command(value, env)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", value, diff)
		}
	}
}
