package users_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestANewUserDoesNotGetTheHomeOfOneWhoWasDeleted(t *testing.T) {
	if _, err := exec.LookPath("useradd"); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes root and useradd")
	}
	h := hosttest.New(t, "/etc/passwd", "ana:x:1000:1000::/home/ana:/bin/sh\n", "/etc/group", "ana:x:1000:\n",
		"/etc/shadow", "", "/etc/gshadow", "", "/etc/login.defs", "", "/home/alice/.ssh/id_ed25519", "")
	h.Must(os.Chown(h.At("/home/alice"), 1001, 1001))
	for _, tool := range []string{"useradd", "groupadd"} {
		h.Install(tool, func(args ...string) (string, error) {
			out, err := exec.Command(tool, append([]string{"--prefix", h.Root}, args...)...).CombinedOutput()
			t.Logf("%s %q: %s", tool, args, out)
			return "", err
		})
	}
	h.Apply(state(v1alpha1.UserState{Name: "bob"}))
	if passwd := h.Read("/etc/passwd"); !strings.Contains(passwd, "bob:x:1002:1002:") {
		t.Errorf("/etc/passwd has\n%s", passwd)
	}
}
