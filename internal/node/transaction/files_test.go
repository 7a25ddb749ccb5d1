package transaction_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestRemovalRestoresWhatTheHostHad(t *testing.T) {
	f := newFolder(t, "/etc/old", "original", "/etc/gone", "keep me", "/etc/resolv.conf", "-> /run/stub", "/etc/secret", "stays")
	f.must(os.Chmod(f.at("/etc/old"), 0o640))
	before := f.tree()
	f.apply(state{Files: files{
		{Path: "/etc/gone", Kind: v1alpha1.FileAbsent},
		{Path: "/etc/link", Kind: v1alpha1.FileSymlink, Target: "old"},
		file("/etc/old", "new"),
		file("/etc/resolv.conf", "nameserver 127.0.0.1"),
		{Path: "/etc/secret", Kind: v1alpha1.FileAttributes, Mode: "0600"},
		file("/opt/a/b/c", ""),
		{Path: "/srv", Kind: v1alpha1.FileDirectory, Mode: "1777"},
	}})
	tree, uid := f.tree(), os.Getuid()
	for path, want := range map[string]string{
		"/etc/gone": "", "/etc/link": "Lrwxrwxrwx %d old", "/etc/old": "-rw-r----- %d new", "/etc/secret": "-rw------- %d stays",
		"/etc/resolv.conf": "-rw-r--r-- %d nameserver 127.0.0.1", "/opt/a": "drwxr-xr-x %d ", "/opt/a/b/c": "-rw-r--r-- %d ", "/srv": "dtrwxrwxrwx %d ",
	} {
		if want = strings.Replace(want, "%d", fmt.Sprint(uid), 1); tree[path] != want {
			t.Errorf("%s is %q, want %q", path, tree[path], want)
		}
	}
	f.write("/etc/old", "drift is not an original")
	f.apply(state{})
	f.is(before)
}

func TestOnlyOwnedAttributesAreKeptAndRestored(t *testing.T) {
	f := newFolder(t, "/etc/admin.conf", "one")
	mode := state{Files: files{{Path: "/etc/admin.conf", Kind: v1alpha1.FileAttributes, Mode: "0600"}}}
	f.apply(mode)
	f.write("/etc/admin.conf", "renewed")
	if result := f.apply(mode); len(result.Changes) > 0 {
		t.Errorf("new content counts as drift: %+v", result.Changes)
	}
	f.apply(state{})
	if got := f.tree()["/etc/admin.conf"]; !strings.HasPrefix(got, "-rw-r--r--") || !strings.HasSuffix(got, "renewed") {
		t.Errorf("after removal: %s", got)
	}
}

func TestOwnersAreTheHostsOwnAccounts(t *testing.T) {
	f := newFolder(t, "/etc/passwd", "etcd:x:4242:4242::/:/bin/false\n")
	owned := file("/etc/a", "a")
	owned.Owner, owned.Mode = "etcd", "4755"
	result := f.apply(state{Files: files{owned}})
	if os.Geteuid() != 0 {
		if !slices.Equal(result.LeftOut, []string{"owner etcd of /etc/a"}) {
			t.Errorf("left out: %q", result.LeftOut)
		}
		return
	}
	if got := f.tree()["/etc/a"]; got != "urwxr-xr-x 4242 a" {
		t.Errorf("the file is %q", got)
	}
	owned.Owner = "nobody"
	f.refuses(state{Files: files{owned}}, "/etc/a: the owner nobody does not exist")
}

func TestAFolderThatOthersHaveFilledStays(t *testing.T) {
	f := newFolder(t)
	f.apply(state{Files: files{file("/opt/a/ours", "1")}})
	f.write("/opt/a/theirs", "2")
	f.apply(state{Files: files{file("/opt/a/ours", "3")}})
	f.apply(state{})
	if f.has("/opt/a/theirs", "2"); f.tree()["/opt/a/ours"] != "" {
		t.Error("our file is still there")
	}
}

func TestAMatchingHostIsAdoptedWithNoWrite(t *testing.T) {
	f := newFolder(t, "/etc/a", "a", kubeletFile, "maxPods:   200 # odd layout\n", containerdFile, "version=2\nroot='/data'")
	before := f.tree()
	s := state{Files: files{file("/etc/a", "a")}, Kubelet: keys{key("200", "maxPods")}, Containerd: keys{key(`"/data"`, "root")}}
	s.Files[0].OnChange = &v1alpha1.OnChange{Command: "false", Reboot: true}
	if result := f.apply(s); len(result.Changes)+len(result.LeftOut) > 0 {
		t.Errorf("adoption gives %+v", result.Report)
	}
	f.apply(state{})
	f.is(before)
}

func TestNothingLeadsOutOfTheRoot(t *testing.T) {
	outside := newFolder(t, "/target", "untouched")
	before := outside.tree()
	f := newFolder(t, "/absolute", "-> "+outside.root, "/up", "-> ../../../../../../../.."+outside.root,
		"/lib", "-> /usr/lib", "/usr/lib/x", "", "/loop", "-> loop", containerdFile, "-> "+outside.at("/target"))
	f.apply(state{
		Files:      files{file("/absolute/a", "a"), file("/up/b", "b"), file("/../.."+outside.at("/c"), "c"), file("/lib/d", "d")},
		Containerd: keys{key(`"/data"`, "root")},
	})
	outside.is(before)
	for path, want := range map[string]string{outside.at("a"): "a", outside.at("b"): "b", outside.at("c"): "c", "/usr/lib/d": "d"} {
		f.has(path, want)
	}
	f.refuses(state{Files: files{file("/loop/a", "")}}, "too many levels")
}

func TestFileRefusals(t *testing.T) {
	f := newFolder(t, "/etc/plain", "", "/data/precious", "", "/alias", "-> etc")
	for words, s := range map[string]state{
		"/etc/plain/b lies beneath /etc/plain": {Files: files{file("/etc/a", ""), file("/etc/plain/b", ""), file("/etc/z", "")}},
		"/data is a folder that is not empty":  {Files: files{{Path: "/data", Kind: v1alpha1.FileAbsent}}},
		"/etc/none does not exist":             {Files: files{{Path: "/etc/none", Kind: v1alpha1.FileAttributes, Mode: "0600"}}},
		"Nodeseal's own":                       {Files: files{file("/var/lib/nodeseal/journal.json", "")}},
		"/etc/a is set twice":                  {Files: files{file("/alias/a", "1"), file("/etc/a", "2")}},
		"not the name of a kernel parameter":   {Sysctl: map[string]string{"net.//.kernel": "1"}},
	} {
		f.refuses(s, words)
	}
}

func TestAJournalThatCannotBeReadStopsEverything(t *testing.T) {
	for journal, words := range map[string]string{`{"format":3,"base":7}`: "newer Nodeseal", `{"form`: "damaged", `{}`: "damaged"} {
		f := newFolder(t, "/var/lib/nodeseal/journal.json", journal)
		_, err := f.open().Apply(t.Context(), transaction.Request{ID: "1", State: state{Format: 1, Files: files{file("/a", "")}}})
		if err == nil || !strings.Contains(err.Error(), words) || f.tree()["/a"] != "" {
			t.Errorf("with the journal %s: %v", journal, err)
		}
	}
}

func TestSysctlsAndMasksAreFiles(t *testing.T) {
	f := newFolder(t, "/etc/systemd/system/b.service", "-> /dev/null")
	result := f.apply(state{
		Sysctl: map[string]string{"net.ipv4.conf.eth0/103.rp_filter": "2", "net.ipv4.tcp_rmem": "1\t2  3"},
		Units:  []v1alpha1.UnitState{{Name: "a.service", Masked: new(true)}, {Name: "b.service", Masked: new(false), Active: new(true)}},
	})
	if text := f.read("/etc/sysctl.d/99-zz-nodeseal.conf"); !strings.HasSuffix(text, "\nnet.ipv4.conf.eth0/103.rp_filter = 2\nnet.ipv4.tcp_rmem = 1 2 3\n") {
		t.Errorf("the sysctl file is:\n%s", text)
	}
	if tree := f.tree(); !strings.HasSuffix(tree["/etc/systemd/system/a.service"], "/dev/null") || tree["/etc/systemd/system/b.service"] != "" {
		t.Errorf("masks: %v", tree)
	}
	if len(result.LeftOut) != 3 {
		t.Errorf("left out: %q", result.LeftOut)
	}
}

func TestTransactionsTakeTurns(t *testing.T) {
	f := newFolder(t)
	before := f.tree()
	var group sync.WaitGroup
	for _, text := range []string{"a", "b", "c", "d", "e", "f"} {
		h := f.open()
		group.Go(func() {
			s := state{Format: 1, Files: files{file("/etc/"+text, text), file("/etc/x", text), file("/etc/y", text)}}
			if result, err := h.Apply(t.Context(), transaction.Request{ID: text, State: s}); err != nil || result.Outcome != transaction.Committed {
				t.Errorf("%s: %+v, %v", text, result, err)
			}
		})
	}
	group.Wait()
	f.has("/etc/y", f.read("/etc/x"))
	f.apply(state{})
	f.is(before)
}

// Whatever states a host has been through, it is as if it had only ever had the last.
func TestAHostHasNoMemoryOfEarlierStates(t *testing.T) {
	start := []string{"/a/b", "file", "/c", "-> a", "/d/e/f", "deep", kubeletFile, "# note\nkind: KubeletConfiguration\nmaxPods: 1\n"}
	paths := []string{"/a", "/a/b", "/a/x", "/c", "/c/x", "/d/e", "/d/e/f", "/n", "/n/m", "/n/m/o", kubeletFile}
	kinds := []v1alpha1.FileKind{v1alpha1.FileContent, v1alpha1.FileDirectory, v1alpha1.FileSymlink, v1alpha1.FileAbsent, v1alpha1.FileAttributes}
	states := rapid.Custom(func(t *rapid.T) (s state) {
		for _, path := range slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.SampledFrom(paths), 0, 3, rapid.ID).Draw(t, "paths"))) {
			f := v1alpha1.FileState{Path: path, Kind: rapid.SampledFrom(kinds).Draw(t, "kind")}
			if f.Kind == v1alpha1.FileSymlink {
				f.Target = "/d"
			} else {
				f.Mode = rapid.SampledFrom([]string{"", "0700", "0750"}).Draw(t, "mode")
			}
			if f.Kind == v1alpha1.FileContent {
				f.Content = []byte(rapid.SampledFrom([]string{"", "maxPods: 3\n"}).Draw(t, "content"))
			}
			s.Files = append(s.Files, f)
		}
		if rapid.Bool().Draw(t, "keys") {
			s.Kubelet = keys{key(rapid.SampledFrom([]string{"1", "2"}).Draw(t, "pods"), "maxPods")}
		}
		return s
	})
	for seed := range 100 {
		f := newFolder(t, start...)
		before := f.tree()
		for step := range 4 {
			s, fresh := states.Example(seed*4+step), newFolder(t, start...)
			if got, want := f.try(s), fresh.try(s); got.Outcome != want.Outcome {
				t.Fatalf("seed %d: %s (%s), but on a fresh host %s (%s)", seed, got.Outcome, got.Message, want.Outcome, want.Message)
			} else if got.Outcome == transaction.Committed {
				if diff := cmp.Diff(fresh.tree(), f.tree()); diff != "" {
					t.Fatalf("seed %d, step %d, %+v (-fresh +got):\n%s", seed, step, s, diff)
				}
			}
		}
		f.apply(state{})
		f.is(before)
	}
}

func TestExtendedAttributesOutlastEveryChange(t *testing.T) {
	f := newFolder(t, "/etc/a", "original")
	if err := unix.Setxattr(f.at("/etc/a"), "user.label", []byte("kept"), 0); err != nil {
		t.Skipf("no extended attributes here: %v", err)
	}
	check := func(when string) {
		value := make([]byte, 4)
		if _, err := unix.Getxattr(f.at("/etc/a"), "user.label", value); err != nil || string(value) != "kept" {
			t.Errorf("after %s: %q, %v", when, value, err)
		}
	}
	f.apply(state{Files: files{{Path: "/etc/a", Kind: v1alpha1.FileContent, Content: []byte("new"), Mode: "0400"}}})
	check("a change")
	f.apply(state{Files: files{{Path: "/etc/a", Kind: v1alpha1.FileAbsent}}})
	f.apply(state{})
	check("the file was deleted and put back")
}
