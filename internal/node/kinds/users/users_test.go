package users_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const keysFile = "/home/alice/.ssh/authorized_keys"

func withAlice(t *testing.T) *hosttest.Host {
	return hosttest.New(t,
		"/etc/passwd", fmt.Sprintf("alice:x:%d:%d::/home/alice:/bin/sh\n", os.Getuid(), os.Getgid()), "/etc/group", fmt.Sprintf("alice:x:%d:\n", os.Getgid()),
		"/home/alice/.profile", "", "/srv/other/authorized_keys", "other\n")
}

func state(users ...v1alpha1.UserState) v1alpha1.NodeState {
	return v1alpha1.NodeState{Format: desired.Format, SoftwareState: v1alpha1.SoftwareState{Users: users}}
}

func keys(lines ...string) v1alpha1.NodeState {
	return state(v1alpha1.UserState{Name: "alice", SSHKeys: lines})
}

func TestOnlyTheKeysThatWereAddedAreTakenAway(t *testing.T) {
	h := withAlice(t)
	h.Write(keysFile, "# mine\nown")
	for _, step := range []struct {
		state v1alpha1.NodeState
		want  string
	}{
		{keys("a", "own"), "# mine\nown\na\n"},
		{keys("a", `b $x %s "q"`), "# mine\nown\na\nb $x %s \"q\"\n"},
		{keys("c"), "# mine\nown\nc\n"},
		{state(), "# mine\nown\n"},
	} {
		if h.Apply(step.state); h.Read(keysFile) != step.want {
			t.Errorf("got %q, want %q", h.Read(keysFile), step.want)
		}
	}
}

func TestKeysGoThroughNoLinkAndALinkBlocksNoOtherChange(t *testing.T) {
	for name, plant := range map[string]func(h *hosttest.Host) error{
		"a linked folder": func(h *hosttest.Host) error {
			h.Must(os.Remove(h.At("/home/alice/.ssh")))
			return os.Symlink("../../srv/other", h.At("/home/alice/.ssh"))
		},
		"a linked file": func(h *hosttest.Host) error { return os.Symlink("../../../srv/other/authorized_keys", h.At(keysFile)) },
		"a hard link":   func(h *hosttest.Host) error { return os.Link(h.At("/srv/other/authorized_keys"), h.At(keysFile)) },
		"a pipe":        func(h *hosttest.Host) error { return unix.Mkfifo(h.At(keysFile), 0o600) },
	} {
		h := withAlice(t)
		h.Apply(keys("a"))
		h.Must(os.Remove(h.At(keysFile)))
		h.Must(plant(h))
		if r := h.Try(keys("a", "b"), ""); r.Outcome != transaction.Refused || !strings.Contains(r.Message, "not plain") {
			t.Errorf("%s: %s: %s", name, r.Outcome, r.Message)
		}
		h.Apply(keys("a"))
		if h.Apply(state()); h.Read("/srv/other/authorized_keys") != "other\n" {
			t.Errorf("%s was written through", name)
		}
	}
}

func TestAUserWhoExistsChangesOnlyInTheFieldsGiven(t *testing.T) {
	h := withAlice(t)
	h.Install("usermod", func(args ...string) (string, error) {
		fields := strings.Split(h.Read("/etc/passwd"), ":")
		h.Write("/etc/passwd", strings.Join(fields[:6], ":")+":"+args[1]+"\n")
		return "", nil
	})
	h.Apply(state(v1alpha1.UserState{Name: "alice", Group: "alice", Shell: "/bin/$x"}))
	h.Write("/etc/passwd", strings.Replace(h.Read("/etc/passwd"), "/home/alice", "/srv/alice", 1))
	h.Apply(state())
	calls := slices.DeleteFunc(h.Calls(), func(call string) bool { return !strings.HasPrefix(call, "user") })
	if want := []string{"usermod --shell /bin/$x -- alice", "usermod --shell /bin/sh -- alice"}; !slices.Equal(calls, want) {
		t.Errorf("ran %q, want %q", calls, want)
	}
}

func TestAFolderLeavesOutUsersAndTheirOwnership(t *testing.T) {
	h := withAlice(t)
	folder, err := transaction.OpenFolder(h.Root)
	h.Must(err)
	defer folder.Close()
	wanted := state(v1alpha1.UserState{Name: "etcd", Group: "etcd"})
	wanted.Files = []v1alpha1.FileState{{Path: "/var/lib/etcd", Kind: v1alpha1.FileDirectory, Owner: "etcd", Group: "etcd"}}
	r, err := folder.Apply(t.Context(), transaction.Request{ID: "1", State: wanted})
	if h.Must(err); r.Outcome != transaction.Committed || !slices.Contains(r.LeftOut, "user etcd") || !slices.Contains(r.LeftOut, "owner etcd of /var/lib/etcd") {
		t.Errorf("%s: %s, leaving out %q", r.Outcome, r.Message, r.LeftOut)
	}
}
