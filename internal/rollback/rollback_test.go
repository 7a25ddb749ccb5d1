package rollback

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// nodes are one in each of three pools. The pool gpu has none.
var nodes = []desired.Node{
	{Labels: map[string]string{"os": "linux", "pool": "db"}},
	{Labels: map[string]string{"os": "linux", "pool": "web"}},
	{Labels: map[string]string{"os": "linux", "pool": "batch"}},
}

// fleet compiles objects such as "name; a=1 b=2; selector: pool=db": a name, sysctls under vm, and
// more of the spec. With "group" in place of the sysctls it is an ApplyGroup.
func fleet(t *testing.T, objects string) *desired.Fleet {
	t.Helper()
	var all []v1alpha1.Object
	for object := range strings.SplitSeq(objects, " | ") {
		parts := append(strings.Split(object, "; "), "")
		var params []string
		for param := range strings.FieldsSeq(parts[1]) {
			params = append(params, "vm."+strings.Replace(param, "=", ": '", 1)+"'")
		}
		var obj v1alpha1.Object = new(v1alpha1.NodeConfigItem)
		spec := "sysctl: {param: {" + strings.Join(params, ", ") + "}}, " + parts[2]
		if parts[1] == "group" {
			obj, spec = new(v1alpha1.ApplyGroup), parts[2]
		}
		if err := yaml.UnmarshalStrict([]byte("{metadata: {name: "+parts[0]+"}, spec: {"+spec+"}}"), obj); err != nil {
			t.Fatalf("%s: %v", object, err)
		}
		all = append(all, obj)
	}
	f, err := desired.Compile(all)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestARollbackLastsUntilGitHasChangedEverySettingThatItTookBack(t *testing.T) {
	const good, bad = "x; a=1 b=1 c=1", "x; a=2 b=2 c=1"
	const db, web, gpu = "; selector: pool=db", "; selector: pool=web", "; selector: pool=gpu"
	const inOld, inNew = "; selector: nodeseal.io/applygroup=old", "; selector: nodeseal.io/applygroup=new"
	for _, tc := range []struct{ name, to, from, git, left string }{
		{"no commit", good, bad, bad, "a b"},
		{"renamed", good, bad, "y; a=2 b=2 c=1", "a b"},
		{"split by setting", good, bad, "y; a=2 | z; b=2 c=1", "a b"},
		{"merged", "x; a=1 | y; b=1", "x; a=2 | y; b=2", "z; a=2 b=2", "a b"},
		{"split by pool", good, bad, "y; a=2 b=2 c=1" + db + " | z; a=2 b=2 c=1; selector: pool!=db", "a b"},
		{"another priority", good, bad, bad + "; priority: 7", "a b"},
		{"a selector for the same nodes", good, bad, bad + "; selector: os=linux", "a b"},
		{"another setting changes", good, bad, "x; a=2 b=2 c=9 d=1", "a b"},
		{"half is reverted", good, bad, "x; a=1 b=2 c=1", "b"},
		{"reverted", good, bad, good, ""},
		{"one gets a new value, one is deleted", good, bad, "x; a=3 c=1", ""},
		{"overridden on all nodes", good, bad, bad + " | y; a=1 b=1; priority: 1, selector: os=linux", ""},
		{"overridden on some", good, bad, bad + " | y; a=1 b=1; priority: 1, selector: pool=db", "a b"},
		{"a narrower selector", good, bad, bad + db, ""},
		{"a wider selector", good + db, bad + db, bad, ""},
		{"copied for more nodes", good + db, bad + db, bad + db + " | y; a=2 b=2" + web, "a b"},
		{"one of two pools is reverted", "x; a=1" + db + " | y; a=1" + web, "x; a=2" + db + " | y; a=2" + web, "x; a=1" + db + " | y; a=2" + web, "a"},
		{"a deletion, then a rename", good, "x; c=1", "y; c=1", "a b"},
		{"a deletion is undone", good, "x; c=1", "x; a=1 b=5 c=1", ""},
		{"a deletion is undone for one of two pools", "x; a=1" + db + " | y; a=1" + web, "z; c=1", "x; a=1" + db, "a"},
		{"a selector lost nodes, and gets some again", "x; a=1", "x; a=1" + db, "x; a=1; selector: pool!=web", ""},
		{"a priority hid the good value", "x; a=1; priority: 1 | y; a=2", "x; a=1; priority: 1 | y; a=2; priority: 2", "z; a=2", "a"},
		{"a pool with no nodes, renamed", good + gpu, bad + gpu, "y; a=2 b=2" + gpu, "a b"},
		{"a pool with no nodes, reverted", good + gpu, bad + gpu, good + gpu, ""},
		{"a pool with no nodes holds nothing of others", good + " | g; d=1" + gpu, bad + " | g; d=1" + gpu, bad + " | y; a=1 b=1; priority: 1, selector: os=linux", ""},
		{"a group is renamed", "old; group" + db + " | " + good + inOld, "old; group" + db + " | " + bad + inOld, "new; group" + db + " | " + bad + inNew, "a b"},
		{"a group with no nodes is renamed", "old; group" + gpu + " | " + good + inOld, "old; group" + gpu + " | " + bad + inOld, "new; group" + gpu + " | " + bad + inNew, "a b"},
		{"a conflict", good, bad, bad + " | y; a=1 b=1", "a b"},
	} {
		left := SettingsLeft(fleet(t, tc.to), fleet(t, tc.from), fleet(t, tc.git), nodes)
		if got := strings.ReplaceAll(strings.Join(left, " "), "sysctl vm.", ""); got != tc.left {
			t.Errorf("%s: %q is left, want %q", tc.name, got, tc.left)
		}
	}
}

func TestAKernelArgumentIsLeftWhereverItsNeighboursPushIt(t *testing.T) {
	args := func(list string) *desired.Fleet { return fleet(t, "x; ; kernelargs: ["+list+"]") }
	const a, b, c, d = "modprobe.blacklist=a", "modprobe.blacklist=b", "modprobe.blacklist=c", "modprobe.blacklist=d"
	for _, tc := range []struct{ name, to, from, git, left string }{
		{"another is put before it", b, b + "," + c, a + "," + b + "," + c, c},
		{"the one before it goes", b, b + "," + c, c, c},
		{"it is mended, and still comes before another", d, a + "," + d, b + "," + d, ""},
		{"only the order was taken back", a + "," + b, b + "," + a, b + "," + a + ",quiet", a + " " + b},
		{"the order is reverted", a + "," + b, b + "," + a, a + "," + b, ""},
	} {
		left := SettingsLeft(args(tc.to), args(tc.from), args(tc.git), nodes)
		if got := strings.ReplaceAll(strings.Join(left, " "), "kernelarg ", ""); got != tc.left {
			t.Errorf("%s: %q is left, want %q", tc.name, got, tc.left)
		}
	}
}

func TestARollbackOutlastsItsNodes(t *testing.T) {
	if left := SettingsLeft(fleet(t, "x; a=1"), fleet(t, "x; a=2"), fleet(t, "y; a=2"), nil); len(left) != 1 {
		t.Errorf("with no nodes %q is left, want vm.a", left)
	}
}

func TestSetsDifferBySettingsAndNotByNames(t *testing.T) {
	for other, want := range map[string]Difference{
		"y; a=1 b=1":                               None,
		"y; a=1 | z; b=1; priority: 3":             None,
		"x; a=1 b=1 | workers; group; soak: 1h":    None,
		"x; a=1 b=1 | y; c=1; selector: pool=gpu":  ForJoiners,
		"x; a=1 b=1 | y; c=1; selector: pool=db":   ForNodes,
		"x; a=1 b=1; selector: 'pool in (db,web)'": ForNodes,
	} {
		if got := Compare(fleet(t, "x; a=1 b=1"), fleet(t, other), nodes); got != want {
			t.Errorf("%s: the difference is %v, want %v", other, got, want)
		}
	}
}

func TestTheWayBackIsTheNewestSetThatChangesANode(t *testing.T) {
	for _, tc := range []struct {
		kept []Difference
		back int
		stay []int
	}{
		{nil, -1, nil},
		{[]Difference{None, None}, -1, nil},
		{[]Difference{ForNodes, ForNodes}, 0, []int{0}},
		{[]Difference{None, ForNodes}, 1, []int{1}},
		{[]Difference{None, ForJoiners, ForJoiners}, 1, []int{1}},
		{[]Difference{ForJoiners, ForJoiners, ForNodes}, 2, []int{0, 2}},
	} {
		if back, stay := WayBack(tc.kept), WorthKeeping(tc.kept); back != tc.back || !slices.Equal(stay, tc.stay) {
			t.Errorf("%v: the way back is %d and %v stay, want %d and %v", tc.kept, back, stay, tc.back, tc.stay)
		}
	}
}
