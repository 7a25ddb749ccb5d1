package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func TestBarShowsEveryPartThatIsNotEmpty(t *testing.T) {
	for want, n := range map[string][4]int32{
		"[##########>>>>>.....]": {4, 2, 0, 1},
		"[###################x]": {1000, 999, 1, 0},
		"[###################.]": {1000, 999, 0, 0},
		"[#x>.................]": {1000, 1, 1, 1},
		"[                    ]": {0, 0, 0, 0},
	} {
		if got := bar(n[0], n[1], n[2], n[3]); got != want {
			t.Errorf("bar%v = %s, want %s", n, got, want)
		}
	}
}

func TestProgressAgreesWithItsWords(t *testing.T) {
	stale := []Group{{Nodes: 9, Updated: 9, Updating: 1}}
	got, err := rollout(Source{Rollout: State{Reason: "Updating", Message: "1 of 4 nodes updated; updating w1"}}, stale)
	if want := "[#####>>>>>..........] 1 of 4 nodes updated; updating w1"; got != want || err != nil {
		t.Errorf("rollout = %q, %v; want %q", got, err, want)
	}
}

func TestNothingFromTheClusterReachesTheTerminalAsAControlCode(t *testing.T) {
	const evil = "a\x1b[2J\r\u009b\u202e\x7f\tb"
	state, text := State{Reason: evil, Message: evil + "\nforged line"}, evil
	status := &Status{
		Sources: []Source{{Name: evil, URL: evil, Path: evil, OnNodes: evil, Signatures: state, Sync: state, Rollout: state, Warnings: []string{evil}}},
		Groups:  []Group{{Name: evil, State: state}},
		Nodes:   []Node{{Name: evil, Group: evil, Commit: evil, State: state}},
	}
	origins := []Origin{{evil, evil, evil}}
	explanation := &Explanation{Node: status.Nodes[0], Settings: []Value{{evil, evil, evil, origins, origins, true, &text, &InForce{v1alpha1.Differs, evil, evil, evil}}}}
	var out strings.Builder
	if err := errors.Join(status.Print(&out, true), explanation.Print(&out, true), explanation.Print(&out, false)); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.ContainsAny(got, "\x1b\r\u009b\u202e\x7f\t") || strings.Contains(got, "\nforged") || !strings.Contains(got, `a\x1b[2J\r`) {
		t.Errorf("printed %q", got)
	}
}

func TestStatusListsOnlyAFewOfTheNodesInTrouble(t *testing.T) {
	status := &Status{Nodes: []Node{{Name: "well", State: State{OK: true, Reason: "Applied"}}}}
	for i := range 12 {
		status.Nodes = append(status.Nodes, Node{Name: fmt.Sprint("ill-", i), State: State{Reason: "Drifted"}})
	}
	var out strings.Builder
	if err := status.Print(&out, false); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.Contains(got, "well") || strings.Count(got, "ill-") != 10 || !strings.Contains(got, "and 2 more") {
		t.Errorf("printed:\n%s", got)
	}
}

func TestStatusNamesNoCommitAsOnTheNodesWhileTheyLoseIt(t *testing.T) {
	for _, c := range []struct {
		leave                   v1alpha1.Leave
		rolledOut, reason, want string
	}{
		{"", "", "Updating", "no commit yet"},
		{"", "main@sha1:a", "Updating", "main@a"},
		{"", "main@sha1:b", "RolledOut", "main@b"},
		{"", "main@sha1:b", "Frozen", "main@b"},
		{"", "main@sha1:b", "RollingBack", "going back from main@b"},
		{"", "main@sha1:a", "RolledBack", "main@a"},
		{"", "main@sha1:b", "Updating", "main@b, but not on all"},
		{v1alpha1.LeaveKeep, "main@sha1:b", "Leaving", "main@b"},
		{v1alpha1.LeaveRestore, "main@sha1:b", "Updating", "going back to their first settings"},
		{v1alpha1.LeaveRestore, "main@sha1:b", "Restored", "their first settings"},
	} {
		rollout := metav1.Condition{Type: v1alpha1.RolledOutCondition, Reason: c.reason, Status: metav1.ConditionFalse}
		if c.reason == "RolledOut" {
			rollout.Status = metav1.ConditionTrue
		}
		status := Status{Sources: []Source{sourceOf(&v1alpha1.GitSource{
			Spec:   v1alpha1.GitSourceSpec{Leave: c.leave},
			Status: v1alpha1.GitSourceStatus{LastAppliedRevision: "main@sha1:b", LastRolledOutRevision: c.rolledOut, Conditions: []metav1.Condition{rollout}},
		})}}
		var out strings.Builder
		if err := status.Print(&out, false); err != nil || !strings.Contains(out.String(), "on the nodes  "+c.want+"\n") {
			t.Errorf("%+v: %v\n%s", c, err, &out)
		}
	}
}

func item(t *testing.T, name, commit, spec string) v1alpha1.Object {
	obj := &v1alpha1.NodeConfigItem{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.CommitAnnotation: commit}}}
	if err := yaml.UnmarshalStrict([]byte(spec), &obj.Spec); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestExplainNamesWinnersLosersAndWhatIsPending(t *testing.T) {
	f := facts{config: &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: "w1"}}, labels: map[string]string{"pool": "db"}, objects: []v1alpha1.Object{
		item(t, "base", "main@1111111", `{sysctl: {param: {vm.swappiness: "60"}}, files: [{path: /etc/key, mode: "0600", content: hunter2}]}`),
		item(t, "db", "main@2222222", `{selector: pool=db, priority: 1, sysctl: {param: {vm.swappiness: "1"}}}`),
		item(t, "web", "main@3333333", `{selector: pool=web, priority: 2, sysctl: {param: {vm.swappiness: "9"}}}`),
	}}
	f.onNode = desired.Empty()
	f.onNode.Sysctl = map[string]string{"vm.swappiness": "60", "vm.max_map_count": "7"}
	f.config.Status.ReadBack = &v1alpha1.ReadBack{Settings: []v1alpha1.Reading{
		{Setting: "sysctl vm.max_map_count", State: v1alpha1.Differs, Found: "8", Winner: "/etc/sysctl.d/zz.conf"},
	}}
	e, err := f.explain("")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := e.Print(&out, true); err != nil {
		t.Fatal(err)
	}
	const want = `sysctl vm.max_map_count
  set by       no object any more; the node has yet to undo it
  on the node  7
  in force     differs: 8, from /etc/sysctl.d/zz.conf

sysctl vm.swappiness
  value        1
  set by       NodeConfigItem/db at main@2222222
  overrides    NodeConfigItem/base at main@1111111
  on the node  60
  in force     60
`
	if got := out.String(); !strings.HasSuffix(got, want) || !strings.Contains(got, "file /etc/key") || strings.Contains(got, "hunter2") {
		t.Errorf("printed:\n%s\nwant /etc/key with no content, and at the end:\n%s", got, want)
	}

	for query, want := range map[string]int{
		"vm": 2, "sysctl": 2, "vm.swappiness": 1, "sysctl.vm.swappiness": 1, "/proc/sys/vm/swappiness": 1, "/etc/": 1, "/": 3, "vm.swap": 0, "/etc/ke": 0,
	} {
		if e, err := f.explain(query); (err != nil) != (want == 0) || err == nil && len(e.Settings) != want {
			t.Errorf("explain(%q) = %+v, %v; want %d settings", query, e, err, want)
		}
	}
}

func TestExplainClaimsNoValueThatNoProgramGave(t *testing.T) {
	swappiness := desired.Setting{Area: "sysctl", Name: "vm.swappiness"}
	listed := func(state v1alpha1.ReadingState, found string) *v1alpha1.ReadBack {
		return &v1alpha1.ReadBack{Settings: []v1alpha1.Reading{{Setting: swappiness.String(), State: state, Found: found}}}
	}
	for _, c := range []struct {
		report  *v1alpha1.ReadBack
		setting desired.Setting
		want    string
	}{
		{listed(v1alpha1.InForce, "16"), swappiness, "16"},
		{listed(v1alpha1.NoAnswer, ""), swappiness, "not known: its program does not answer"},
		{listed(v1alpha1.Untold, ""), swappiness, "cannot be read back: no program on this node"},
		{nil, swappiness, "not known: the node is in a turn"},
		{&v1alpha1.ReadBack{More: 1}, swappiness, "not known: the node's status has no room"},
		{&v1alpha1.ReadBack{}, desired.Setting{Area: "file", Name: "/etc/motd"}, "cannot be read back: the file is compared"},
		{&v1alpha1.ReadBack{}, desired.Setting{Area: "package", Name: "chrony"}, "cannot be read back: dpkg or rpm is asked"},
		{&v1alpha1.ReadBack{}, desired.Setting{Area: "file", Name: "/etc/systemd/system/a.service.d/b.conf"}, "0x10"},
	} {
		if got := inForce(c.report, c.setting, "0x10").full(); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with %+v: %q, want %q", c.setting, c.report, got, c.want)
		}
	}
}

func TestAValueFromASecretIsNotPendingForItsCopysName(t *testing.T) {
	f := facts{config: new(v1alpha1.NodeConfig), objects: []v1alpha1.Object{item(t, "key", "1", `{files: [{path: /etc/key, from: {secret: {name: s, key: k}}}]}`)}}
	f.onNode = f.desire(f.objects).State
	f.onNode.Files[0].Secret.Copy = "copy-1"
	if e, err := f.explain("/etc/key"); err != nil || e.Settings[0].Pending {
		t.Errorf("explain = %+v, %v", e, err)
	}
}

func TestWaitingForACommit(t *testing.T) {
	// The history is a, b, c, and b is awaited.
	source := func(verified, applied, rolledOut, sync, rollout string) *v1alpha1.GitSource {
		src := new(v1alpha1.GitSource)
		s := &src.Status
		s.LastVerifiedRevision, s.LastAppliedRevision, s.LastRolledOutRevision = "main@sha1:"+verified, "main@sha1:"+applied, "main@sha1:"+rolledOut
		s.Conditions = []metav1.Condition{{Type: v1alpha1.ReadyCondition, Reason: sync, Status: "False"}, {Type: v1alpha1.RolledOutCondition, Reason: rollout, Message: rollout}}
		if rollout == "RolledOut" {
			s.Conditions[1].Status = "True"
		}
		switch sync {
		case "Applied":
			s.Conditions[0].Status = "True"
		case "Unsigned", "Conflict":
			s.Conditions = append(s.Conditions, metav1.Condition{Type: "Stalled", Status: "True"})
		}
		return src
	}
	stale := source("a", "a", "a", "Unsigned", "RolledOut")
	stale.Generation++
	for name, c := range map[string]struct {
		src      *v1alpha1.GitSource
		retrying bool
		want     string
	}{
		"on the nodes":                      {src: source("b", "b", "b", "Applied", "RolledOut"), want: "done"},
		"within a later commit":             {src: source("c", "c", "c", "Applied", "RolledOut"), want: "done"},
		"on the nodes, and Git is down":     {src: source("b", "b", "b", "Unreachable", "RolledOut"), want: "done"},
		"on the nodes, and the next halts":  {src: source("c", "c", "b", "Applied", "Halted"), want: "done"},
		"under way":                         {src: source("b", "b", "a", "Applied", "Updating"), want: "waits"},
		"under way, and the next refused":   {src: source("b", "b", "a", "Unsigned", "Updating"), want: "waits"},
		"not pushed, and the last one halt": {src: source("a", "a", "0", "Applied", "Halted"), want: "waits"},
		"Git is down":                       {src: source("a", "a", "a", "Unreachable", "RolledOut"), want: "waits"},
		"an old refusal":                    {src: stale, want: "waits"},
		"halted, with a retry asked for":    {src: source("b", "b", "a", "Applied", "Halted"), retrying: true, want: "waits"},
		"halted":                            {src: source("c", "c", "a", "Applied", "Halted"), want: "fails"},
		"refused":                           {src: source("a", "a", "a", "Unsigned", "RolledOut"), want: "fails"},
		"verified, but in conflict":         {src: source("b", "a", "a", "Conflict", "RolledOut"), want: "fails"},
		"wrong credentials":                 {src: source("a", "a", "a", "AuthenticationFailed", "RolledOut"), want: "fails"},
		"back from a restore":               {src: source("b", "b", "b", "Applied", "Restored"), want: "waits"},
		"a rollback was cancelled":          {src: source("b", "b", "b", "Applied", "Updating"), want: "waits"},
		"on the nodes, and suspended":       {src: source("b", "b", "b", "Suspended", "Frozen"), want: "done"},
		"being rolled back":                 {src: source("b", "b", "b", "Applied", "RollingBack"), want: "fails"},
	} {
		f := follower{Goal: Goal{Commit: "b", Contains: func(_ context.Context, hash string) (bool, error) { return hash == "c", nil }}}
		got := "done"
		waiting, err := f.judge(t.Context(), c.src, []Group{{retrying: c.retrying}})
		if errors.As(err, new(finalError)) {
			got = "fails"
		} else if waiting != "" {
			got = "waits"
		}
		if got != c.want {
			t.Errorf("%s: it %s (%q, %v), want %s", name, got, waiting, err, c.want)
		}
	}

	f := follower{Goal: Goal{Commit: "b", Contains: func(context.Context, string) (bool, error) { return false, errors.New("no clone") }}}
	if waiting, _ := f.judge(t.Context(), source("b", "b", "a", "Applied", "Updating"), nil); waiting == "" {
		t.Error("done before the rollout is")
	}
	if waiting, err := f.judge(t.Context(), source("c", "c", "c", "Applied", "RolledOut"), nil); waiting != "" || err != nil {
		t.Errorf("with no clone, a commit that was verified after ours gives %q, %v", waiting, err)
	}
}
