package draft

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

func TestAFailureHasItsCauseAndAllThatWasPrintedIsRecorded(t *testing.T) {
	root, err := hostfs.Open("/")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for _, c := range []struct{ stdout, stderr, want string }{
		{"working\n", "Warning: cannot cache\nmount: /data: no such device\n1\n2\n3\nGiving up.\n", ": mount: /data: no such device; Giving up."},
		{"", "error 1\nerror 2\nerror 3\nerror 4\n", ": error 1; error 2; error 4"},
		{"", "a\nb\nthe disk is too small\nsee --help\n", ": b; the disk is too small; see --help"},
		{"the disk is too small\n", "", ": the disk is too small"},
		{"", "", ""},
		{"", "cannot get https://me:Zq81xkVb27@example.com/a\n", ": cannot get https://me:xxxxx@example.com/a"},
		{"", "cannot get https://Zq81xkVb27@example.com/a\n", ": cannot get https://xxxxx@example.com/a"},
		{"", "cannot get https://Zq81xkVb27:x-oauth-basic@example.com\n", ": cannot get https://xxxxx@example.com"},
		{"", "cannot get ssh://git@a or https://a/b@sha256:1\n", ": cannot get ssh://git@a or https://a/b@sha256:1"},
		{"", "invalid key\n-----BEGIN PRIVATE KEY-----\nZq81xkVb27\n", ": invalid key"},
		{"", "-----BEGIN PRIVATE KEY-----\nZq81xkVb27\n-----END PRIVATE KEY-----\n", ""},
	} {
		var recorded string
		m := Machine{FS: root, Live: true, Runner: Chroot, Record: func(_, text string) { recorded += text }}
		_, err := m.Run(t.Context(), "sh", "-c", `printf %s "$0"; printf %s "$1" >&2; exit 3`, c.stdout, c.stderr)
		if err == nil || err.Error() != "exit status 3"+c.want {
			t.Errorf("got %v, want the cause %q", err, c.want)
		}
		if want := strings.TrimSpace(c.stdout + c.stderr); recorded != want {
			t.Errorf("recorded %q, want %q", recorded, want)
		}
	}
}

func TestAValueThatWasFetchedInPartIsInNoErrorOrRecord(t *testing.T) {
	root, err := hostfs.Open("/")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for stderr, want := range map[string]string{"": "exit status 3", "timed out": "exit status 3: timed out"} {
		var recorded string
		m := Machine{FS: root, Live: true, Runner: Chroot, Record: func(_, text string) { recorded += text }}
		_, err := m.Fetch(t.Context(), "sh", "-c", `echo Zq81xkVb27; printf %s "$0" >&2; exit 3`, stderr)
		if err == nil || err.Error() != want || recorded != stderr {
			t.Errorf("got %v and the record %q, want %s and %q", err, recorded, want, stderr)
		}
	}
}
