package transaction_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// moveBehindLink is what a person does for a data disk.
func (f folder) moveBehindLink(from, to string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.at(to)), 0o755))
	f.must(os.Rename(f.at(from), f.at(to)))
	f.write(from, "-> "+to)
}

func (f folder) moveBack(from, to string) {
	f.Helper()
	f.must(os.Remove(f.at(from)))
	f.must(os.Rename(f.at(to), f.at(from)))
}

func (f folder) copyBack(from, to string) {
	f.Helper()
	f.must(os.Remove(f.at(from)))
	f.must(exec.Command("cp", "-a", f.at(to), f.at(from)).Run())
}

var (
	kubeletHost = []string{
		kubeletFile, "maxPods: 1\n", "/var/lib/kubelet/whole", "old", "/var/lib/kubelet/mode", "mode", "/var/lib/kubelet/gone", "gone",
		"/data/.keep", "",
	}
	inKubeletFolder = state{Format: 1, Kubelet: keys{key("2", "maxPods")}, Files: files{
		{Path: "/var/lib/kubelet/gone", Kind: v1alpha1.FileAbsent},
		file("/var/lib/kubelet/made/x", "x"),
		{Path: "/var/lib/kubelet/mode", Kind: v1alpha1.FileAttributes, Mode: "0600"},
		file("/var/lib/kubelet/whole", "new"),
	}}
)

func TestOriginalsFollowAMovedFolder(t *testing.T) {
	const dir, disk = "/var/lib/kubelet", "/data/kubelet"
	there := func(f folder) { f.moveBehindLink(dir, disk) }
	back := func(f folder) { f.moveBack(dir, disk) }
	elsewhere := func(f folder) { f.moveBehindLink(dir, "/other") }
	for name, c := range map[string]struct{ before, after []func(folder) }{
		"behind a link":      {after: []func(folder){there}},
		"there and back":     {after: []func(folder){there, back}},
		"in place of a link": {before: []func(folder){there}, after: []func(folder){back}},
		"on to another disk": {before: []func(folder){there}, after: []func(folder){back, elsewhere}},
		"with the journal":   {after: []func(folder){func(f folder) { f.moveBehindLink("/var/lib", "/data/lib") }}},
		"one shared file":    {after: []func(folder){func(f folder) { f.moveBehindLink(kubeletFile, "/data/config.yaml") }}},
	} {
		t.Run(name, func(t *testing.T) {
			f, untouched := newFolder(t, kubeletHost...), newFolder(t, kubeletHost...)
			for _, move := range c.before {
				move(f)
				move(untouched)
			}
			f.apply(inKubeletFolder)
			for _, move := range c.after {
				move(f)
				move(untouched)
				if r := f.apply(inKubeletFolder); len(r.Changes) > 0 {
					t.Errorf("the move is taken for drift: %+v", r.Changes)
				}
			}
			f.apply(state{})
			f.must(os.RemoveAll(f.at("/data/lib/nodeseal")))
			f.must(os.RemoveAll(untouched.at("/data/lib/nodeseal")))
			f.is(untouched.tree())
		})
	}
}

func TestOriginalsFollowAFolderThatIsCopiedOverItsLink(t *testing.T) {
	f := newFolder(t, kubeletHost...)
	f.moveBehindLink("/var/lib/kubelet", "/data/kubelet")
	f.apply(inKubeletFolder)
	f.copyBack("/var/lib/kubelet", "/data/kubelet")
	f.apply(state{})
	f.has("/var/lib/kubelet/whole", "old")
	f.has("/var/lib/kubelet/gone", "gone")
	f.has(kubeletFile, "maxPods: 1\n")
}

func TestOriginalsFollowWhenLibBecomesALink(t *testing.T) {
	f := newFolder(t, "/lib/udev/a.rules", "old", "/usr/lib/other", "")
	f.apply(state{Files: files{file("/lib/udev/a.rules", "new")}})
	f.must(os.Rename(f.at("/lib/udev"), f.at("/usr/lib/udev")))
	f.must(os.Remove(f.at("/lib")))
	f.write("/lib", "-> usr/lib")
	f.apply(state{Files: files{file("/usr/lib/udev/a.rules", "newer")}})
	f.apply(state{})
	f.has("/usr/lib/udev/a.rules", "old")
}

func TestTheLinkToAFolderThatWeMadeIsLeftAlone(t *testing.T) {
	wanted := state{Files: files{file("/opt/app/x", "x"), {Path: "/opt/cache", Kind: v1alpha1.FileDirectory}}}
	f := newFolder(t, "/opt/.keep", "")
	f.apply(wanted)
	f.moveBehindLink("/opt/app", "/data/app")
	f.moveBehindLink("/opt/cache", "/data/cache")
	if r := f.apply(wanted); len(r.Changes) > 0 {
		t.Errorf("the move is taken for drift: %+v", r.Changes)
	}
	if r := f.apply(state{}); len(r.Changes) != 1 || r.Changes[0].Name != "/data/app/x" {
		t.Errorf("the removal does %+v", r.Changes)
	}
}

func TestALinkThatLeadsToAnotherFolderIsNoMove(t *testing.T) {
	f := newFolder(t, "/app/v1/conf", "one", "/app/v2/conf", "two", "/app/current", "-> v1")
	wanted := state{Files: files{file("/app/current/conf", "ours")}}
	f.apply(wanted)
	f.must(os.Remove(f.at("/app/current")))
	f.write("/app/current", "-> v2")
	f.apply(wanted)
	f.apply(state{})
	f.has("/app/v1/conf", "one")
	f.has("/app/v2/conf", "two")
}

func TestARunningAgentFollowsItsOwnFolder(t *testing.T) {
	for _, dir := range []string{"/var/lib/nodeseal", "/var/lib/nodeseal/store"} {
		f, _ := twiceChanged(t)
		h := f.open()
		f.moveBehindLink(dir, "/data/moved")
		if status, err := h.Status(); err != nil || len(status.State.Files) != 2 {
			t.Fatalf("%s: the status is %+v, %v", dir, status, err)
		}
		_, err := h.Apply(t.Context(), transaction.Request{ID: "1", State: state{Format: 1}})
		f.must(err)
		f.has("/etc/a", "old a")
	}
}

// stageWithReboot leaves a state waiting for a person's reboot.
func stageWithReboot(h *hosttest.Host, s state) {
	h.Helper()
	flag := file("/etc/reboots", "")
	flag.OnChange = &v1alpha1.OnChange{Reboot: true}
	s.Format, s.Files = 1, append(files{flag}, s.Files...)
	r, err := h.Open().Apply(h.Context(), transaction.Request{ID: "staged", State: s, Allow: v1alpha1.Drain, NoReboot: true})
	if h.Must(err); r.Outcome != transaction.Staged {
		h.Fatalf("%s: %s", r.Outcome, r.Message)
	}
}

func TestAStagedPlanFollowsAMovedFolder(t *testing.T) {
	for _, reboots := range []bool{false, true} {
		h := hosttest.New(t, kubeletHost...)
		f := folder{t, h.Root}
		stageWithReboot(h, inKubeletFolder)
		f.moveBehindLink("/var/lib/kubelet", "/data/kubelet")
		if reboots {
			h.Reboot()
			if status, _ := h.Open().Status(); status.Last.Outcome != transaction.Committed {
				t.Errorf("the reboot ends with %+v", status.Last)
			}
		}
		h.Apply(state{})
		f.has("/data/kubelet/whole", "old")
		f.has("/data/kubelet/gone", "gone")
		f.has("/data/kubelet/config.yaml", "maxPods: 1\n")
		if tree := f.tree(); tree["/data/kubelet/made"] != "" || !strings.HasSuffix(tree["/var/lib/kubelet"], " /data/kubelet") {
			t.Errorf("the host has %v", tree)
		}
	}
}

func TestARollbackFollowsAFolderThatItsCommandMoved(t *testing.T) {
	h := hosttest.New(t, "/srv/app/conf", "old")
	f, moved := folder{t, h.Root}, false
	h.Install("sh", func(...string) (string, error) {
		if !moved {
			f.moveBehindLink("/srv/app", "/data/app")
		}
		moved = true
		return "", os.ErrInvalid
	})
	conf := file("/srv/app/conf", "new")
	conf.OnChange = &v1alpha1.OnChange{Command: "move"}
	if r := h.Try(state{Files: files{conf}}, v1alpha1.Restart); r.Outcome != transaction.RolledBack {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
	f.has("/data/app/conf", "old")
}

func TestAFileThatWeRemovedIsNotTakenForMoved(t *testing.T) {
	wanted := state{Files: files{{Path: "/app/current/conf", Kind: v1alpha1.FileAbsent}}}
	for name, relink := range map[string]func(f folder){
		"the link leads to another folder": func(f folder) { f.write("/app/current", "-> v2") },
		"the link is gone":                 func(folder) {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, "/app/v1/conf", "one", "/app/v2/conf", "two", "/app/current", "-> v1")
			f.apply(wanted)
			f.must(os.Remove(f.at("/app/current")))
			relink(f)
			f.apply(wanted)
			f.apply(state{})
			f.has("/app/v2/conf", "two")
			f.has("/app/v1/conf", "one")
		})
	}
}

func TestAStoreBehindALinkSweepsNoFileOfOthers(t *testing.T) {
	f, _ := twiceChanged(t)
	f.moveBehindLink("/var/lib/nodeseal/store", "/data")
	f.write("/data/backup.tar", "theirs")
	f.apply(state{})
	f.has("/data/backup.tar", "theirs")
	if left, _ := os.ReadDir(f.at("/data")); len(left) != 1 {
		t.Errorf("the store holds %v", left)
	}
}
