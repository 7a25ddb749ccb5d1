package transaction_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	journalFile = "/var/lib/nodeseal/journal.json"
	journalCopy = "/var/lib/nodeseal/journal.copy.json"
)

func inStore(content string) string {
	return fmt.Sprintf("/var/lib/nodeseal/store/%x", sha256.Sum256([]byte(content)))
}

var twoFiles = state{Format: 1, Files: files{file("/etc/a", "new a"), file("/etc/b", "new b")}}

// twiceChanged took its second original in its last transaction, which a copy that is behind would lack.
func twiceChanged(t *testing.T) (f folder, original map[string]string) {
	f = newFolder(t, "/etc/a", "old a", "/etc/b", "old b")
	original = f.tree()
	f.try(state{Files: twoFiles.Files[:1]})
	f.try(twoFiles)
	return f, original
}

func TestEveryChangedByteOfTheJournalIsNoticed(t *testing.T) {
	f, _ := twiceChanged(t)
	good := f.read(journalFile)
	if !json.Valid([]byte(good)) {
		t.Fatalf("the journal is not JSON: %s", good)
	}
	for i := range good {
		flips := []byte{1}
		if strings.HasSuffix(good[:i], `"format":`) {
			flips = []byte{1, 3} // to a newer format, and to the one that has no checksum
		}
		for _, flip := range flips {
			bad := []byte(good)
			bad[i] ^= flip
			f.write(journalFile, string(bad))
			var log bytes.Buffer
			h, err := transaction.OpenFolder(f.root)
			f.must(err)
			h.Log = slog.New(slog.NewTextHandler(&log, nil))
			status, err := h.Status()
			f.must(errors.Join(err, h.Close()))
			if len(status.State.Files) != 2 || !strings.Contains(log.String(), "journal.json is damaged") {
				t.Fatalf("byte %d of %s: the log has %q", i, bad, &log)
			}
		}
	}
}

func TestOneGoodCopyOfTheJournalLosesNoOriginal(t *testing.T) {
	for name, harm := range map[string]func(f folder, file string){
		"changed":   func(f folder, file string) { f.write(file, strings.Replace(f.read(file), `"paths"`, `"pathz"`, 1)) },
		"cut short": func(f folder, file string) { f.must(os.Truncate(f.at(file), 300)) },
		"empty":     func(f folder, file string) { f.write(file, "") },
		"missing":   func(f folder, file string) { f.must(os.Remove(f.at(file))) },
	} {
		for _, file := range []string{journalFile, journalCopy} {
			t.Run(name+" "+filepath.Base(file), func(t *testing.T) {
				f, original := twiceChanged(t)
				harm(f, file)
				h := f.open()
				for range 2 { // it is still told of once it is mended
					p, err := h.Plan(t.Context(), twoFiles)
					if f.must(err); !p.Empty() || !strings.Contains(fmt.Sprint(p.Warnings), file+" is ") {
						t.Errorf("the plan is %q, and warns of %q", p.Summary(), p.Warnings)
					}
					f.must(h.Upkeep(t.Context()))
				}
				f.has(journalCopy, f.read(journalFile))
				harm(f, file)
				f.apply(state{})
				f.is(original)
			})
		}
	}
}

func TestNoGoodCopyOfTheJournalStopsEverything(t *testing.T) {
	f, _ := twiceChanged(t)
	changed := f.tree()
	f.write(journalCopy, f.read(journalCopy)+" ")
	for _, harm := range []func() error{
		func() error { return os.Truncate(f.at(journalFile), 100) },
		func() error { return os.Remove(f.at(journalFile)) },
	} {
		f.must(harm())
		_, err := f.open().Apply(t.Context(), transaction.Request{ID: "1", State: state{Format: 1}})
		if f.is(changed); err == nil || !strings.Contains(err.Error(), "journal.copy.json is damaged; restore one") {
			t.Errorf("the error is %v", err)
		}
		f.stores(2)
	}
}

func TestALostOriginalIsToldOfIsNeverWrittenAndBlocksNoRevert(t *testing.T) {
	for name, harm := range map[string]func(f folder){
		"damaged": func(f folder) { f.write(inStore("old a"), "old A") },
		"missing": func(f folder) { f.must(os.Remove(f.at(inStore("old a")))) },
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := twiceChanged(t)
			harm(f)
			r := f.apply(twoFiles)
			if len(r.Changes) > 0 || !strings.Contains(fmt.Sprint(r.Warnings), "copy the original to "+inStore("old a")) {
				t.Errorf("while it is owned: %+v", r)
			}
			if r := f.apply(state{}); !strings.Contains(fmt.Sprint(r.LeftOut), "/etc/a stays as it is") {
				t.Errorf("when its line goes: %+v", r)
			}
			f.has("/etc/a", "new a")
			f.has("/etc/b", "old b")
			f.stores(0)
		})
	}
}

func TestALostOriginalThatAPersonBringsBackReturns(t *testing.T) {
	f, original := twiceChanged(t)
	f.write(inStore("old a"), "")
	f.apply(twoFiles)
	f.write(inStore("old a"), "old a")
	f.apply(state{})
	f.is(original)
}

func TestADamagedDownloadIsFetchedAgain(t *testing.T) {
	at, requests := downloads(t, "tool")
	f := newFolder(t)
	f.apply(at("/bin/tool", 0))
	f.write(inStore("tool"), "fool")
	f.write("/bin/tool", "drift")
	f.apply(at("/bin/tool", 0))
	if f.has("/bin/tool", "tool"); requests.Load() != 2 {
		t.Errorf("%d requests", requests.Load())
	}
}

func TestARollbackThatHasLostAnOldFileEnds(t *testing.T) {
	h := hosttest.New(t, "/etc/a", "old a", "/etc/b", "old b")
	h.Install("sh", func(...string) (string, error) {
		h.Write(inStore("old a"), "old A")
		return "", errors.New("exit status 1")
	})
	failing := state{Format: 1, Files: files{file("/etc/a", "new a"), file("/etc/b", "new b")}}
	failing.Files[0].OnChange = &v1alpha1.OnChange{Command: "load"}
	_, err := h.Open().Apply(h.Context(), transaction.Request{ID: "1", State: failing, Allow: v1alpha1.Restart})
	if !strings.Contains(fmt.Sprint(err), inStore("old a")+" is damaged") {
		t.Errorf("the first attempt ends with %v", err)
	}
	h.Must(h.Open().Settle(h.Context()))
	status, err := h.Open().Status()
	if h.Must(err); status.Unsettled || !strings.Contains(status.Last.Message, "lost the old content of /etc/a; restore it") {
		t.Errorf("the second ends with %+v", status.Last)
	}
	if h.Apply(state{}); h.Read("/etc/a") != "new a" || h.Read("/etc/b") != "old b" {
		t.Errorf("the files hold %q and %q", h.Read("/etc/a"), h.Read("/etc/b"))
	}
}

func TestOriginalsAreOutsideTheJournalAndClosedToOthers(t *testing.T) {
	f, _ := twiceChanged(t)
	f.has(inStore("old a"), "old a")
	f.hasMode(inStore("old a"), 0o600)
	f.hasMode("/var/lib/nodeseal/store", os.ModeDir|0o700)
	f.hasMode(journalCopy, 0o600)
	if encoded, _ := json.Marshal([]byte("old a")); strings.Contains(f.read(journalFile), string(encoded)) {
		t.Error("the journal holds an original")
	}
}

func TestAPlanShowsTheOriginalsThatItDoesNotHold(t *testing.T) {
	f, _ := twiceChanged(t)
	h := f.open()
	p, err := h.Plan(t.Context(), state{Format: 1})
	f.must(err)
	if text, err := h.After(p).ReadFile("/etc/a"); string(text) != "old a" {
		t.Errorf("a check finds %q, %v", text, err)
	}
	if diff := transaction.Describe(p, true).Changes[0].Diff; !strings.Contains(diff, "+old a") {
		t.Errorf("a dry run shows %q", diff)
	}
}

func TestAPlanWritesNothingWhateverItFinds(t *testing.T) {
	f, _ := twiceChanged(t)
	f.write(journalFile, "damaged")
	f.write("/etc/c", strings.Repeat("c", 1<<20))
	own := folder{t, f.at("/var/lib")}
	before := own.tree()
	_, err := f.open().Plan(t.Context(), state{Format: 1, Files: files{file("/etc/c", "new")}})
	f.must(err)
	own.is(before)
}

func TestARunningAgentMendsDamageThatNoWriteMade(t *testing.T) {
	f, _ := twiceChanged(t)
	h := f.open()
	f.must(h.Upkeep(t.Context()))
	good := f.read(journalFile)
	info, err := os.Stat(f.at(journalFile))
	f.must(err)
	f.write(journalFile, strings.Replace(good, `"paths"`, `"pathz"`, 1))
	f.must(os.Chtimes(f.at(journalFile), info.ModTime(), info.ModTime())) // a failing disk leaves the time alone
	_, err = h.Plan(t.Context(), twoFiles)
	f.must(errors.Join(err, h.Upkeep(t.Context())))
	f.has(journalFile, f.read(journalCopy))
}
