package transaction_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// A patient has the check "disk", which fails from when /etc/a says "poison" until the test mends it.
type patient struct {
	*hosttest.Host
	sick bool
}

func checked(content string) state {
	return state{Files: files{file("/etc/a", content)}, Checks: []v1alpha1.CheckState{{Name: "disk", Command: "probe"}}}
}

func newPatient(t *testing.T) *patient {
	p := &patient{Host: hosttest.New(t)}
	p.Install("sh", func(...string) (string, error) {
		if p.sick = p.sick || p.Read("/etc/a") == "poison"; p.sick {
			return "", errors.New("exit status 1")
		}
		return "", nil
	})
	p.Apply(checked("good"))
	return p
}

func (p *patient) ends(s state, want transaction.Outcome, unhealthy bool) transaction.Result {
	p.Helper()
	result := p.Try(s, v1alpha1.Restart)
	status, err := p.Open().Status()
	p.Must(err)
	if result.Outcome != want || (status.Unhealthy != "") != unhealthy {
		p.Fatalf("got %s (%s) and unhealthy %q, want %s and %v", result.Outcome, result.Message, status.Unhealthy, want, unhealthy)
	}
	return result
}

func (p *patient) recovers() bool {
	recovered, err := p.Open().Recover(p.Context())
	p.Must(err)
	return recovered
}

func TestNoTurnPassesOverAFailedRollback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t)
		p.ends(checked("poison"), transaction.RollbackFailed, true)
		p.ends(checked("poison"), transaction.RollbackFailed, true)
		p.ends(checked("good"), transaction.RollbackFailed, true) // with nothing to change
		p.ends(checked("other"), transaction.RollbackFailed, true)
		drains := checked("other")
		drains.Files[0].OnChange = &v1alpha1.OnChange{Drain: true}
		p.ends(drains, transaction.NeedsMore, true)
		p.sick = false
		p.ends(checked("other"), transaction.Committed, false)
	})
}

func TestACheckThatIsDeletedKeepsNoHostUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t)
		p.ends(checked("poison"), transaction.RollbackFailed, true)
		p.ends(state{Files: files{file("/etc/a", "good")}}, transaction.Committed, false)
	})
}

func TestAUnitThatOnlyTheFailedChangeTouchedMustRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, unit := newPatient(t), &hosttest.Unit{Active: true}
		p.Units["app.service"] = unit
		p.Write("/etc/systemd/system/app.service", "")
		bad := checked("poison")
		bad.Files[0].OnChange = &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"app.service"}}
		p.ends(bad, transaction.RollbackFailed, true)
		if p.sick, unit.Active = false, false; p.recovers() {
			t.Fatal("healthy while the unit is down")
		}
		// The turn fails over the unit, and its rollback starts it.
		if p.ends(checked("good"), transaction.RolledBack, false); !unit.Active {
			t.Fatal("the unit is still down")
		}
	})
}

func TestAFailedRollbackWithNoBaselineGoesByItsMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t)
		p.ends(checked("poison"), transaction.RollbackFailed, true)
		var journal map[string]json.RawMessage
		p.Must(json.Unmarshal([]byte(p.Read("/var/lib/nodeseal/journal.json")), &journal))
		delete(journal, "illness")
		delete(journal, "sha256")
		journal["format"] = []byte("1")
		text, err := json.Marshal(journal)
		p.Must(err)
		p.Write("/var/lib/nodeseal/journal.json", string(text))

		if p.recovers() {
			t.Fatal("healthy while the check fails")
		}
		if p.sick = false; !p.recovers() {
			t.Fatal("unhealthy though the check passes")
		}
		if status, _ := p.Open().Status(); status.Unhealthy != "" {
			t.Errorf("unhealthy again: %s", status.Unhealthy)
		}
	})
}

func TestAFailingCheckIsNamedAndBarsNoWayBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stricter := newPatient(t), checked("new")
		stricter.Checks[0].Command = "probe more"
		p.Apply(stricter)
		p.sick = true
		r := p.ends(checked("good"), transaction.Committed, false)
		if !strings.HasSuffix(r.Message, "; warning: check disk was already failing, and blocks nothing") {
			t.Errorf("the message is %q", r.Message)
		}
		stricter.Checks[0].Command = "a probe that is new"
		p.ends(stricter, transaction.RolledBack, false)
	})
}
