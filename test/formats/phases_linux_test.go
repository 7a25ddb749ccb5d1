package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	program    = desired.StateDir + "/nodeseal"
	oldProgram = "the program that wrote the journal"
)

// upgraded returns a stored host that still has the program of its time, in the boot that it was stored in.
func (f fixture) upgraded(name string) *machine {
	m := f.load(f.read(name+".txtar", nil))
	var stored struct{ Open struct{ Boot string } }
	if f.must(json.Unmarshal([]byte(m.Read(journal)), &stored)); stored.Open.Boot != "" {
		m.Write("/proc/sys/kernel/random/boot_id", stored.Open.Boot)
	}
	m.Write(program, oldProgram)
	m.Write(program+".sha256", "its sum")
	m.Write(desired.UnitDir+"/nodeseal-boot.service", "")
	m.Install("nodeseal", func(...string) (string, error) { return "", nil })
	return m
}

// takenOver is upgraded for a host on which today's program has come first, and so settles the journal.
func (f fixture) takenOver(name string) *machine {
	m := f.upgraded(name)
	m.Write(program+".sha256", hosttest.New(f.T).Read(program+".sha256"))
	return m
}

func (m *machine) status() *transaction.Status {
	status, err := m.open().Status()
	m.Must(err)
	return status
}

func TestAStoredTransactionEndsFromEveryPhase(t *testing.T) {
	// Whether the host ends on the new state, if the process starts again, and if the host boots.
	for phase, isNew := range map[string][2]bool{
		"requested": {true, false}, "interrupted": {false, false}, "rebooting": {true, true}, "proving": {false, false},
		"staged": {true, true}, "superseded": {false, true}, "unstaging": {false, false},
		"undoing": {false, false}, "undoReboot": {false, false}, "stuck": {false, false},
	} {
		for i, way := range []string{"resumed", "booted"} {
			t.Run(phase+" and "+way, func(t *testing.T) {
				f := fixture{t, "testdata/1/live-phases", true}
				m := f.takenOver(phase)
				if phase == "stuck" {
					f.must(os.RemoveAll(m.At("/etc/app.conf")))
				}
				if way == "resumed" {
					m.Resume()
				}
				m.Reboot()
				status := m.status()
				if got := status.Applied.Revision == f.revision().Name; got != isNew[i] || status.Unsettled || status.Unhealthy != "" {
					t.Errorf("the host is new: %v; the transaction ended as %+v", got, status.Last)
				}
				m.apply(desired.Empty())
				m.isAsInstalled()
			})
		}
	}
}

func TestAMigrationThatIsKilledAnywhereLosesNothing(t *testing.T) {
	for _, name := range []string{"configured", "staged"} {
		t.Run(name, func(t *testing.T) {
			f := fixture{t, "testdata/1/live-phases", true}
			m := f.upgraded(name)
			before, files := m.status(), string(m.save(false))
			migrate := func() { f.must(m.open().Upkeep(t.Context())) }
			cuts := m.SweepKills(migrate, []func(){migrate}, func() {
				now := m.status()
				if now.Applied.Revision != before.Applied.Revision || now.Staged != before.Staged || string(m.save(false)) != files {
					t.Errorf("the migration has changed the host, or its status to %+v", now)
				}
				if !strings.Contains(m.Read(journal), `"format":2`) || m.Read(journalCopy) != m.Read(journal) {
					t.Errorf("the journal is %s", m.Read(journal))
				}
				m.Reboot()
				if p, err := m.Plan(f.revision().Spec); err != nil || !p.Empty() || len(p.Warnings) > 0 {
					t.Errorf("the host would get a turn for %q: %v, %v", p.Summary(), p.Warnings, err)
				}
				m.apply(desired.Empty())
				m.isAsInstalled()
			})
			for _, cut := range cuts {
				if cut.Content(program) == oldProgram && !strings.HasPrefix(cut.Content(journal), `{"format":1,`) {
					t.Errorf("a boot would run the old program on %s", cut.Content(journal))
				}
			}
			if len(cuts) < 10 {
				t.Errorf("only %d kills", len(cuts))
			}
		})
	}
}

func TestARollbackThatMigratesTheJournalCanBeKilledAnywhere(t *testing.T) {
	m := fixture{t, "testdata/1/live-phases", true}.takenOver("interrupted")
	m.SweepKills(m.Resume, []func(){m.Resume, m.Reboot}, func() {
		if status := m.status(); status.Unsettled || status.Last.Outcome != transaction.RolledBack {
			t.Errorf("the transaction ended as %+v", status.Last)
		}
		m.isAsInstalled()
	})
}

func TestAnAdoptionLeavesNoProgramThatCannotReadTheJournal(t *testing.T) {
	for _, live := range []bool{true, false} {
		f := fixture{t, "testdata/1/live-phases", live}
		m := f.upgraded("configured")
		if m.apply(f.revision().Spec); m.Read(program) == oldProgram || !strings.Contains(m.Read(journal), `"format":2`) {
			t.Errorf("live is %v, and the old program meets %s", live, m.Read(journal))
		}
	}
}

func TestAMigratedJournalFollowsALinkThatGivesWayToItsFolder(t *testing.T) {
	f := fixture{t, "testdata/1/live-phases", true}
	m := f.load(f.read("configured.txtar", nil))
	f.must(os.Rename(m.At("/etc"), m.At("/data")))
	m.Write("/etc", "-> data")
	f.must(m.open().Upkeep(t.Context()))
	f.must(os.Remove(m.At("/etc")))
	f.must(os.Rename(m.At("/data"), m.At("/etc")))
	m.apply(desired.Empty())
	m.isAsInstalled()
}
