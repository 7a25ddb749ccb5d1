package kubelet

import (
	"slices"
	"testing"
)

func TestTheKubeletsLastWordsAreReadInEachForm(t *testing.T) {
	const planted = "invalid configuration: maxOpenFiles (--max-open-files) -1 must not be a negative number"
	const invalid = "failed to validate kubelet configuration, error: "
	for said, want := range map[string][]string{
		`E1 "command failed" err="` + invalid + planted + `, path: &{token}"`:                                    nil,
		`{"msg":"command failed","err":"` + invalid + `[invalid configuration: a \"b\", ` + planted + `]"}`:      {`a "b"`},
		"Error: " + invalid + "[invalid configuration: a, " + planted + ", invalid configuration: b], path: &{}": {"a", "b"},
		"E1 \"command failed\" err=<\n\tunknown labels\n\tmore\n >":                                              {"unknown labels"},

		"panic: unrecognized feature gate: Foo\n\ngoroutine 1": {"unrecognized feature gate: Foo"},

		`E1 "command failed" err="failed to parse kubelet flag: unknown flag: --max-open-files"`: nil,
		"": nil,
	} {
		if got := parseVerdict(said).faults; !slices.Equal(got, want) {
			t.Errorf("%s\ngives %q, want %q", said, got, want)
		}
	}
}
