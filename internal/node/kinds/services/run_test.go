package services_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestTheLogHasWhatAFailedCommandPrintedAndNotTheValuesThatItWasGiven(t *testing.T) {
	t.Parallel()
	h := newNode(t)
	var log bytes.Buffer
	h.Log = slog.New(slog.NewTextHandler(&log, nil))
	h.Install("sh", func(...string) (string, error) { return "Zq81xkVb27\n", nil })
	h.Install("enrol", func(...string) (string, error) { return "no answer\n", errors.New("exit status 1") })
	state := kubelet(t, "commands: [{command: enrol, args: ['--token=${EXPR|cat /etc/token|END}']}]")
	fails(t, h.Try(state, v1alpha1.Restart), transaction.RolledBack, "exit status 1")
	if !strings.Contains(log.String(), "no answer") || strings.Contains(log.String(), "Zq81") {
		t.Errorf("the log has:\n%s", &log)
	}
}
