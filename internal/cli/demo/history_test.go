package demo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// parse reads steps such as "a+" (applying), "a=" (applied), "a!" (failed) and "a." (waiting).
func parse(text string) history {
	var h history
	for word := range strings.FieldsSeq(text) {
		h = append(h, step{word[:1], map[byte]phase{'+': applying, '=': applied, '!': failed, '.': waiting}[word[1]]})
	}
	return h
}

func TestCheckOrderCatchesEachBrokenPromise(t *testing.T) {
	for steps, want := range map[string]string{
		"a+ a= b+ b= x+ y+ x= y=":       "<nil>",
		"b+ b. b+ b= a+ a= x+ x= y+ y=": "<nil>",
		"a+ b+ a= b= x+ x= y+ y=":       "b began while a was changing",
		"a+ a= x+ x= b+ b= y+ y=":       "x began before b was done",
		"a+ a= b+ x+ b= x= y+ y=":       "x began while b was changing",
		"a+ a= b+ b! x+ x= y+ y=":       "x began before b was done",
		"a+ a= b+ b= x+ x= y=":          "y did not apply the commit in a turn of its own",
		"a+ a= b+ b= x+ x! y+ y=":       "x did not apply the commit in a turn of its own",
	} {
		if got := fmt.Sprint(parse(steps).checkOrder([]string{"a", "b"}, []string{"a", "b", "x", "y"})); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestADiskTellsAChangeFromARewrite(t *testing.T) {
	root := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(writeFiles(root, map[string]string{"same": "1", "rewritten": "1", "edited": "1", "removed": ""}))
	before, err := readDisk(root)
	check(err)
	check(writeFiles(root, map[string]string{"edited": "2", "added": "", "var/lib/nodeseal/journal": "1"}))
	check(os.Chtimes(filepath.Join(root, "rewritten"), time.Time{}, time.Now().Add(time.Hour)))
	check(os.Remove(filepath.Join(root, "removed")))
	after, err := readDisk(root)
	check(err)
	if got, want := after.changedSince(before), []string{"/added", "/edited", "/removed"}; !slices.Equal(got, want) {
		t.Errorf("changed = %v, want %v", got, want)
	}
	if got, want := after.touchedSince(before), []string{"/added", "/edited", "/removed", "/rewritten"}; !slices.Equal(got, want) {
		t.Errorf("touched = %v, want %v", got, want)
	}
}
