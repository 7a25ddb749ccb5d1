package formats

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/render"
)

var record = flag.Bool("record", false, "write the fixtures that are missing")

// A fixture is one set of objects and a host. One with "live" in its name runs programs; the others are folders.
type fixture struct {
	*testing.T
	dir  string
	live bool
}

func eachFixture(t *testing.T, test func(f fixture)) { eachNamed(t, "*", test) }

func eachNamed(t *testing.T, pattern string, test func(f fixture)) {
	dirs, _ := filepath.Glob("testdata/*/" + pattern)
	if len(dirs) == 0 {
		t.Fatal("no fixtures")
	}
	for _, dir := range dirs {
		t.Run(strings.TrimPrefix(dir, "testdata/"), func(t *testing.T) { test(fixture{t, dir, strings.Contains(dir, "live")}) })
	}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// read returns a file of the fixture. With -record, a missing one is made first.
func (f fixture) read(name string, create func() []byte) []byte {
	path := filepath.Join(f.dir, name)
	if _, err := os.Stat(path); *record && create != nil && errors.Is(err, fs.ErrNotExist) {
		f.must(os.WriteFile(path, create(), 0o644))
	}
	data, err := os.ReadFile(path)
	f.must(err)
	return data
}

var secrets = draft.Secrets{"nodeseal-system/copy": []byte("not a secret\n")}

// desired is what today's code makes of the objects.
func (f fixture) desired() *desired.Desired {
	rendered, err := render.Build(f.Context(), os.DirFS(f.dir), ".", render.Options{})
	f.must(err)
	fleet, err := desired.Compile(rendered.Objects)
	f.must(err)
	desired := fleet.WithSecrets(func(v1alpha1.SecretState) (string, error) { return "nodeseal-system/copy", nil }).For(desired.Node{})
	f.must(desired.Err)
	return desired
}

func (f fixture) revision() (stored v1alpha1.NodeConfigRevision) {
	f.must(json.Unmarshal(f.read("revision.golden", func() []byte {
		desired := f.desired()
		stored.Name, stored.Spec = desired.Revision, desired.State
		data, err := json.MarshalIndent(stored, "", "  ")
		f.must(err)
		return append(data, '\n')
	}), &stored))
	return stored
}

func TestARevisionKeepsItsDigest(t *testing.T) {
	eachFixture(t, func(f fixture) {
		stored := f.revision()
		if got := desired.Digest(stored.Spec); got != stored.Name {
			f.Errorf("an agent would refuse the stored revision: its digest is now %s", got)
		}
		if desired := f.desired(); desired.Revision != stored.Name {
			f.Errorf("every node would get a turn (-stored +now):\n%s", cmp.Diff(stored.Spec, desired.State))
		}
	})
}

// configured returns a host as the version that wrote the fixture left it.
func (f fixture) configured() *machine {
	return f.load(f.read("configured.txtar", func() []byte {
		m := f.load(f.read("installed.txtar", nil))
		m.apply(f.revision().Spec)
		return m.save(true)
	}))
}

func TestAnUpgradeChangesNothingOnAConfiguredHost(t *testing.T) {
	eachFixture(t, func(f fixture) {
		plan, err := f.configured().open().Plan(f.Context(), f.revision().Spec)
		if err != nil || !plan.Empty() || strings.Contains(fmt.Sprint(plan.Warnings), "damaged") {
			f.Errorf("error %v; it would do %+v", err, transaction.Describe(plan, true).Changes)
		}
	})
}

func TestAStoredJournalGivesBackEveryOriginal(t *testing.T) {
	eachFixture(t, func(f fixture) {
		m := f.configured()
		m.apply(desired.Empty())
		m.isAsInstalled()
	})
}

func TestAStoredTransactionThatWasCutShortIsRolledBack(t *testing.T) {
	eachNamed(t, "live*", func(f fixture) {
		m := f.load(f.read("interrupted.txtar", func() (cut []byte) {
			m := f.load(f.read("installed.txtar", nil))
			m.onCommand = func() { cut = m.save(true) }
			m.apply(f.revision().Spec)
			return cut
		}))
		m.Reboot()
		status, err := m.open().Status()
		if f.must(err); status.Last == nil || status.Last.Outcome != transaction.RolledBack {
			f.Errorf("the transaction ended as %+v", status.Last)
		}
		m.isAsInstalled()
	})
}

func TestAStoredChangeThatAwaitsARebootIsFinished(t *testing.T) {
	eachNamed(t, "live-reboot", func(f fixture) {
		m := f.load(f.read("staged.txtar", func() []byte {
			m := f.load(f.read("installed.txtar", nil))
			request := transaction.Request{ID: "staged", State: f.revision().Spec, Allow: v1alpha1.Restart, NoReboot: true}
			_, err := m.open().Apply(t.Context(), request)
			f.must(err)
			return m.save(true)
		}))
		m.Reboot()
		status, err := m.open().Status()
		if f.must(err); status.Applied.Revision != f.revision().Name || m.Read("/proc/sys/vm/max_map_count") != "262144\n" {
			f.Errorf("the transaction ended as %+v", status.Last)
		}
		m.apply(desired.Empty())
		m.isAsInstalled()
	})
}
