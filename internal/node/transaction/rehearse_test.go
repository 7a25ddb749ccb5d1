package transaction_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestAFileIsDownloadedOnceAndBeforeTheDrain(t *testing.T) {
	at, requests := downloads(t, "new")
	h, wanted := hosttest.New(t, "/bin/runc", "old"), at("/bin/runc", 0)
	h.Apply(state{Files: files{file("/etc/a", "a")}})
	wanted.Files[0].OnChange = &v1alpha1.OnChange{Drain: true}
	if r := h.Try(wanted, v1alpha1.Restart); r.Outcome != transaction.NeedsMore || requests.Load() != 1 || h.Read("/bin/runc") != "old" {
		t.Fatalf("after %d requests: %+v", requests.Load(), r)
	}
	h.Write("/etc/a", "drifted")
	_, err := h.Open().Apply(h.Context(), transaction.Request{ID: "repair", Repair: true})
	h.Must(err)
	if h.Apply(wanted); requests.Load() != 1 || h.Read("/bin/runc") != "new" {
		t.Errorf("%d requests, and the file has %q", requests.Load(), h.Read("/bin/runc"))
	}
}

func TestWhatWouldFailIsRefusedBeforeTheDrain(t *testing.T) {
	at, _ := downloads(t, "content")
	for cause, change := range map[string]func(*state){
		"has the SHA-256": func(s *state) {
			f := at("/bin/runc", 0).Files[0]
			f.SHA256 = strings.Repeat("0", 64)
			s.Files = append(s.Files, f)
		},
		"the uid 7 is that of lp": func(s *state) { s.Users = []v1alpha1.UserState{{Name: "new", UID: 7}} },
		"has no /opt/script": func(s *state) {
			s.ContainerdScripts = []v1alpha1.ContainerdScript{{Path: "/opt/script", Interpreter: "/bin/sh"}}
		},
	} {
		h := hosttest.New(t, "/etc/passwd", "lp:x:7:7::/:/bin/false\n", "/etc/group", "lp:x:7:\n", "/bin/sh", "")
		s := state{Files: files{file("/etc/a", "a")}}
		s.Files[0].OnChange = &v1alpha1.OnChange{Reboot: true}
		change(&s)
		if r := h.Try(s, v1alpha1.Restart); r.Outcome != transaction.Refused || !strings.Contains(r.Message, cause) || h.Read("/etc/a") != "" {
			t.Errorf("want a refusal with %q, got %s: %s", cause, r.Outcome, r.Message)
		}
	}
}
