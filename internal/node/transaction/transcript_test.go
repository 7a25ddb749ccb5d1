package transaction_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestTheLogHasAllThatAFailedCommandPrintedButSecrets(t *testing.T) {
	for lines, wanted := range map[int][]string{
		900:   {"step-0\n", "step-450\n", "step-899\n", "the key is ***"},
		50000: {"step-0\n", "(48001 lines are left out)", "step-49999\n", "the key is ***"},
	} {
		h := hosttest.New(t)
		var log, printed bytes.Buffer
		h.Log = slog.New(slog.NewTextHandler(&log, nil))
		for i := range lines {
			fmt.Fprintf(&printed, "step-%d\n", i)
		}
		h.Install("sh", func(...string) (string, error) {
			return printed.String() + "the key is Zq81xkVb27\n", errors.New("exit status 1")
		})
		_, err := h.Open().Apply(t.Context(), transaction.Request{ID: "1", State: secretFile("load"), Secrets: secrets, Allow: v1alpha1.Restart})
		h.Must(err)
		for _, text := range wanted {
			if n := strings.Count(log.String(), text); n != 1 {
				t.Errorf("of %d lines, the log has %q %d times", lines, text, n)
			}
		}
		if strings.Contains(log.String(), "Zq81") {
			t.Error("the log has the secret")
		}
	}
}

func TestTheLogNamesEveryChangeThatTheStatusCounts(t *testing.T) {
	h := hosttest.New(t)
	var log bytes.Buffer
	h.Log = slog.New(slog.NewTextHandler(&log, nil))
	six := files{file("/a", ""), file("/b", ""), file("/c", ""), file("/d", ""), file("/e", ""), file("/f", "")}
	if result := h.Apply(state{Files: six}); !strings.Contains(result.Message, "and 4 more") {
		t.Errorf("the message is %q", result.Message)
	}
	for _, f := range six {
		if !strings.Contains(log.String(), "create "+f.Path) {
			t.Errorf("%s is not in the log:\n%s", f.Path, &log)
		}
	}
}

func TestTheLogHasNoKeyWhoseFirstLineIsLeftOut(t *testing.T) {
	h := hosttest.New(t)
	var log bytes.Buffer
	h.Log = slog.New(slog.NewTextHandler(&log, nil))
	h.Install("sh", func(...string) (string, error) {
		key := "-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("Hw52mnTc90\n", 20) + "-----END PRIVATE KEY-----\n"
		return strings.Repeat("before\n", 600) + key + strings.Repeat("after\n", 1490), errors.New("exit status 1")
	})
	request := transaction.Request{ID: "1", State: secretFile("load"), Secrets: secrets, Allow: v1alpha1.Restart}
	_, err := h.Open().Apply(t.Context(), request)
	if h.Must(err); strings.Contains(log.String(), "Hw52") || !strings.Contains(log.String(), "(private content)") {
		t.Error("the log has the key, or does not say that it hides one")
	}
}
