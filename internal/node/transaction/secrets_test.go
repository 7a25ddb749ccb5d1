package transaction_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func secretFile(command string) state {
	return state{Format: 1, Files: files{{
		Path: "/etc/token", Kind: v1alpha1.FileContent, Mode: "0644",
		Secret: &v1alpha1.SecretState{Name: "s", Key: "k", Copy: "ns/copy"}, OnChange: &v1alpha1.OnChange{Command: command},
	}}}
}

var secrets = draft.Secrets{"ns/copy": []byte("user: root\npassword: \"Zq81xkVb27\"\n")}

func TestAProgramThatQuotesASecretDoesNotGiveItAway(t *testing.T) {
	h := hosttest.New(t)
	var log bytes.Buffer
	h.Log = slog.New(slog.NewTextHandler(&log, nil))
	h.Install("sh", func(...string) (string, error) { return "", errors.New("bad value 'Zq81xkVb27'") })
	result, err := h.Open().Apply(t.Context(), transaction.Request{ID: "1", State: secretFile("load"), Secrets: secrets, Allow: v1alpha1.Restart})
	h.Must(err)
	if said := result.Message + log.String(); result.Outcome != transaction.RolledBack || strings.Contains(said, "Zq81") || strings.Count(said, "bad value '***'") < 2 {
		t.Errorf("%s: %s", result.Outcome, said)
	}
}

const quotedKey = "-----BEGIN PRIVATE KEY-----\nZq81xkVb27Zq81xkVb27\n-----END PRIVATE KEY-----\n"

func TestAProgramThatQuotesAKeyFromGitDoesNotGiveItAway(t *testing.T) {
	h := hosttest.New(t)
	var log bytes.Buffer
	h.Log = slog.New(slog.NewTextHandler(&log, nil))
	h.Install("sh", func(...string) (string, error) { return "", errors.New("bad line 'Zq81xkVb27Zq81xkVb27'") })
	key := file("/etc/tls.key", quotedKey)
	key.OnChange = &v1alpha1.OnChange{Command: "load"}
	result := h.Try(state{Format: 1, Files: files{key}}, v1alpha1.Restart)
	if said := result.Message + log.String(); strings.Contains(said, "Zq81") || !strings.Contains(said, "bad line '***'") {
		t.Errorf("%s: %s", result.Outcome, said)
	}
}

func TestADryRunShowsNoCredentialWhateverTheMode(t *testing.T) {
	key := file("/etc/tls.key", quotedKey)
	key.Mode = "0644"
	plan, err := hosttest.New(t).Plan(state{Files: files{key, file("/etc/proxy", "http://user:Zq81xk@proxy\n")}})
	if err != nil {
		t.Fatal(err)
	}
	if report := fmt.Sprint(transaction.Describe(plan, true)); strings.Contains(report, "Zq81") || !strings.Contains(report, "user:xxxxx@proxy") {
		t.Errorf("the report is %s", report)
	}
}

func TestADryRunDoesNotShowASecretThatIsBeingReplaced(t *testing.T) {
	h := hosttest.New(t)
	_, err := h.Open().Apply(t.Context(), transaction.Request{ID: "1", State: secretFile(""), Secrets: secrets})
	h.Must(err)
	plan, err := h.Plan(state{Files: files{file("/etc/token", "plain")}})
	h.Must(err)
	if report := fmt.Sprint(transaction.Describe(plan, true)); strings.Contains(report, "Zq81") || !strings.Contains(report, "private content") {
		t.Errorf("the report is %s", report)
	}
}

func TestASecretThatIsNotAtHandOrNotAsPinned(t *testing.T) {
	if result := newFolder(t).apply(secretFile("")); len(result.Changes) > 0 || fmt.Sprint(result.LeftOut) != "[/etc/token, which needs Secret s]" {
		t.Errorf("a folder: %+v", result)
	}
	h := hosttest.New(t)
	if result := h.Try(secretFile(""), v1alpha1.Restart); result.Outcome != transaction.Refused || !strings.Contains(result.Message, "only a cluster") {
		t.Errorf("a live host: %+v", result)
	}
	pinned := secretFile("")
	pinned.Files[0].Secret.SHA256 = strings.Repeat("0", 64)
	if result, _ := h.Open().Apply(t.Context(), transaction.Request{ID: "1", State: pinned, Secrets: secrets}); result.Outcome != transaction.Refused || h.Read("/etc/token") != "" {
		t.Errorf("a wrong pin: %+v", result)
	}
}
