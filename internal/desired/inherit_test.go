package desired

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// stacked returns one object for each entry of /a, the first with the lowest priority.
func stacked(entries ...string) (objects []string) {
	for i, entry := range entries {
		objects = append(objects, fmt.Sprintf("nci p%d {priority: %d, files: [{path: /a, %s}]}", i, i, entry))
	}
	return objects
}

func TestAnEntryKeepsWhatItLeavesOutFromOneOfItsTypeBelowIt(t *testing.T) {
	const (
		all    = `mode: "0640", owner: app, group: adm, onchange: {restart: [app]}, onremove: keep`
		secret = `from: {secret: {name: s, key: k}}`
		key    = `content: "-----BEGIN PRIVATE KEY-----\nMC4CAQAw\n-----END PRIVATE KEY-----\n"`
	)
	for name, c := range map[string]struct {
		entries []string
		same    string
	}{
		"content":                {[]string{`content: a, ` + all, `content: b`}, `content: b, ` + all},
		"over only a mode":       {[]string{all, `content: b`}, `content: b, ` + all},
		"from several":           {[]string{`content: a, owner: app`, `mode: "0600"`, `content: b`}, `content: b, owner: app, mode: "0600"`},
		"its own fields win":     {[]string{`content: a, ` + all, `content: b, mode: "0644", owner: root, onchange: {reload: [b]}, onremove: restore`}, `content: b, mode: "0644", owner: root, group: adm, onchange: {reload: [b]}`},
		"an empty onchange":      {[]string{`content: a, onchange: {reboot: true}`, `content: b, onchange: {}`, `content: c`}, `content: c`},
		"a mode with no content": {[]string{`content: a, onchange: {reboot: true}`, `mode: "0600", onchange: {}`}, `content: a, mode: "0600"`},
		"a directory":            {[]string{`type: directory, mode: "0700"`, `type: directory, owner: app`}, `type: directory, mode: "0700", owner: app`},
		"a link":                 {[]string{`type: symlink, target: a, onchange: {drain: true}`, `type: symlink, target: b`}, `type: symlink, target: b, onchange: {drain: true}`},
		"a directory over file":  {[]string{`content: a, ` + all, `type: directory`}, `type: directory`},
		"a file over directory":  {[]string{`type: directory, mode: "0755"`, `owner: app`, `content: b`}, `content: b`},
		"a removal":              {[]string{`content: a, ` + all, `exist: false`}, `exist: false`},
		"past a removal":         {[]string{`content: a, ` + all, `exist: false`, `content: b`}, `content: b, ` + all},
		"a Secret, closed mode":  {[]string{`content: a, ` + all, secret}, secret + ", " + all},
		"a Secret, open mode":    {[]string{`content: a, mode: "0644", owner: app`, secret}, secret + `, owner: app`},
		"a Secret, its own mode": {[]string{`content: a, mode: "0640"`, secret + `, mode: "0600"`}, secret},
		"in place of a Secret":   {[]string{secret, `content: b`}, `content: b, mode: "0600"`},
		"a key, closed mode":     {[]string{`content: a, mode: "0400"`, key}, key + `, mode: "0400"`},
		"a key, open mode":       {[]string{`content: a, mode: "0644", owner: app`, key}, key + `, owner: app`},
	} {
		got, want := desired(t, stacked(c.entries...)...), desired(t, stacked(c.same)...)
		if diff := cmp.Diff(want.State, got.State); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestADownloadTellsTheNodeOfAnOpenModeThatIsNotItsOwn(t *testing.T) {
	const download = `from: {url: "https://files.example.com/tls.pem", sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}`
	for name, c := range map[string]struct {
		entries   []string
		inherited bool
	}{
		"an open mode":      {[]string{`content: a, mode: "0644"`, download}, true},
		"under an owner":    {[]string{`content: a, mode: "0644"`, download, `owner: app`}, true},
		"under a mode":      {[]string{`content: a, mode: "0644"`, download, `mode: "0444"`}, false},
		"a closed mode":     {[]string{`content: a, mode: "0640"`, download}, false},
		"no mode":           {[]string{`content: a`, download}, false},
		"a mode of its own": {[]string{`content: a, mode: "0444"`, download + `, mode: "0644"`, `owner: app`}, false},
	} {
		if got := desired(t, stacked(c.entries...)...).State.Files[0]; got.InheritedMode != c.inherited {
			t.Errorf("%s: got %+v; want InheritedMode %v", name, got, c.inherited)
		}
	}
}

func TestAnObjectOwnsAFileOnlyIfItHasAPartInIt(t *testing.T) {
	for lower, want := range map[string]string{
		`content: a`:               "[NodeConfigItem/p1]",
		`content: a, mode: "0600"`: "[NodeConfigItem/p0 NodeConfigItem/p1]",
	} {
		if got := fmt.Sprint(desired(t, stacked(lower, `content: b`)...).Owners[Setting{fileArea, "/a"}]); got != want {
			t.Errorf("over %s: %s, want %s", lower, got, want)
		}
	}
}

func TestAnEmptyOnChangeIsNoConflictAndCountsInAnyOrder(t *testing.T) {
	for _, name := range []string{"a", "z"} {
		objects := append(stacked(`content: a, onchange: {reboot: true}`, `content: b`),
			"nci "+name+` {priority: 1, files: [{path: /a, content: b, onchange: {}}]}`)
		if got := desired(t, objects...).State.Files[0].OnChange; got != nil {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

// The history recognises a revert by the values that objects assign, so it must know where those are merged.
func TestAnAssignmentIsALayerOnlyWhereOneBelowMayShowThrough(t *testing.T) {
	for _, c := range []struct {
		entries []string
		want    []int32
	}{
		{[]string{`content: a`, `content: b`}, nil},
		{[]string{`content: a, mode: "0600"`, `content: b, mode: "0640"`}, nil},
		{[]string{`content: a, mode: "0600"`, `exist: false`}, nil},
		{[]string{`content: a, mode: "0600"`, `content: b`}, []int32{1}},
		{[]string{`content: a, mode: "0600"`, `exist: false`, `content: b`}, []int32{1, 2}},
	} {
		var got []int32
		for _, a := range compile(t, stacked(c.entries...)...).Assignments()[""] {
			if a.Layer {
				got = append(got, a.Priority)
			}
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%q: layers at the priorities %v, want %v", c.entries, got, c.want)
		}
	}
}
