package desired

import (
	"fmt"
	"strings"
	"testing"
)

// checkRefusals takes objects with the words of their refusal, or "" for none. Each must compile all the same.
func checkRefusals(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		refusals := Refusals(parse(t, text)[0])
		if got := fmt.Sprint(refusals); (len(refusals) == 0) != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %q", text, got, want)
		}
		desired(t, text)
	}
}

func TestASysctlThatTheKubeletResetsIsRefused(t *testing.T) {
	checkRefusals(t, map[string]string{
		`nci a {sysctl: {param: {vm.overcommit_memory: "0"}}}`:                   "sets this to 1 each time",
		`nci a {sysctl: {param: {kernel/panic: "60"}}}`:                          "write 10, or delete the line",
		`nci a {sysctl: {param: {vm.panic_on_oom: "no"}}}`:                       "sets this to 0",
		`nci a {sysctl: {param: {kernel.panic: " 10", vm.max_map_count: "60"}}}`: "",
	})
}
