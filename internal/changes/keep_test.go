package changes

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestANodeKeepsWhatGitLastGaveAKeep(t *testing.T) {
	type set = []Assignment
	plain, later := assign(1, "", 0), assign(3, "", 0)
	kept := Assignment{Change: Change{1, 2}, OnRemove: Keep}
	mode := Assignment{Change: Change{1, 9}, Priority: 1, Layer: true}
	restoring := Assignment{Change: Change{1, 8}, Priority: 1, Layer: true, OnRemove: Restore}
	for name, c := range map[string]struct {
		sets     []set
		from, to uint64
		missed   bool
	}{
		"it missed the keep":           {[]set{{plain}, {kept}, {}}, 1, Absent, true},
		"it has the keep":              {[]set{{plain}, {kept}, {}}, 2, Absent, false},
		"it never had the setting":     {[]set{{kept}, {later}}, Absent, 3, false},
		"there was no keep":            {[]set{{plain}, {later}, {}}, 1, Absent, false},
		"the keep was taken back":      {[]set{{plain}, {kept}, {later}, {}}, 1, Absent, false},
		"it is on its way to a keep":   {[]set{{plain}, {kept}}, 1, 2, false},
		"it came and went again":       {[]set{{plain}, {kept}, {}, {later}, {}}, 1, Absent, true},
		"the keep came too late":       {[]set{{plain}, {}, {kept}, {}}, 1, Absent, false},
		"a rollback":                   {[]set{{}, {plain}, {kept}}, 1, Absent, true},
		"only a mode is left":          {[]set{{plain, mode}, {kept, mode}, {mode}}, 71, 9, true},
		"beneath a mode":               {[]set{{plain, mode}, {kept, mode}, {}}, 71, Absent, true},
		"beneath onremove: restore":    {[]set{{plain, restoring}, {kept, restoring}, {}}, 71, Absent, false},
		"from labels that it has lost": {[]set{{kept}, {}, {assign(1, "pool=tpu", 0)}}, 1, Absent, false},
	} {
		missed := rolledOut(c.sets...).Of(labels.Set{"pool": "gpu"}).MissedKeeps(motd(c.from), motd(c.to))
		if (len(missed) > 0) != c.missed {
			t.Errorf("%s: MissedKeeps = %v; want one: %v", name, missed, c.missed)
		}
	}
}
