package changes

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func day(n int) time.Time { return start.AddDate(0, 0, n) }

// motd is an outline of one setting, or of none.
func motd(value uint64) *Outline {
	if value == Absent {
		return &Outline{}
	}
	return NewOutline([]Entry{{Change: Change{1, value}}})
}

func assign(value uint64, selector string, priority int32) Assignment {
	return Assignment{Change: Change{1, value}, Selector: selector, Priority: priority}
}

// rolledOut makes a history with one set a day, each of which finished rolling out.
func rolledOut(sets ...[]Assignment) *History {
	h := new(History)
	for i, set := range sets {
		h = h.Record("fleet", set, day(i)).Prove("fleet", day(i).Add(time.Hour))
	}
	return h
}

func TestAStepReturnsOnlyToWhatItsOwnNodesHad(t *testing.T) {
	type set = []Assignment
	one, two, three := assign(1, "", 0), assign(2, "", 0), assign(3, "", 0)
	mode := Assignment{Change: Change{1, 9}, Priority: 1, Layer: true}
	for name, c := range map[string]struct {
		sets     []set
		from, to uint64
		// left is the day on which the value was left, or -1 if the step is no return.
		left int
	}{
		"a revert":                      {[]set{{one}, {two}, {one}}, 2, 1, 1},
		"over another change":           {[]set{{one}, {two}, {three}, {one}}, 3, 1, 1},
		"of an addition":                {[]set{{}, {one}, {}}, 1, Absent, 1},
		"of a deletion":                 {[]set{{one}, {}, {one}}, Absent, 1, 1},
		"of an override":                {[]set{{one}, {one, assign(2, "pool=gpu", 1)}, {one}}, 2, 1, 1},
		"of a wider selector":           {[]set{{assign(1, "pool=tpu", 0)}, {assign(1, "pool in (gpu,tpu)", 0)}, {assign(1, "pool=tpu", 0)}}, 1, Absent, 1},
		"of content beneath a mode":     {[]set{{one, mode}, {two, mode}, {one, mode}}, 72, 71, 1},
		"a new value":                   {[]set{{one}, {two}, {three}}, 2, 3, -1},
		"a node that lags":              {[]set{{one}, {two}, {three}, {two}}, 1, 2, -1},
		"a value that other nodes had":  {[]set{{assign(1, "pool=tpu", 1), two}, {two}, {one}}, 2, 1, -1},
		"a value that Git does not ask": {[]set{{one}, {two}}, 2, 1, -1},
	} {
		step := rolledOut(c.sets...).Of(labels.Set{"pool": "gpu"}).Step(motd(c.from), motd(c.to), nil)
		if step.Returns != (c.left >= 0) || step.Returns && !step.LeftAt.Equal(day(c.left)) {
			t.Errorf("%s: returns %v to what was left at %s; want day %d", name, step.Returns, step.LeftAt, c.left)
		}
	}
}

func TestAnInheritedHistoryKnowsNoDatesAndNothingBeforeIt(t *testing.T) {
	h := Inherited(map[string][][]Assignment{"fleet": {{assign(1, "", 0)}, {assign(2, "", 0)}}})
	if h.Record("fleet", []Assignment{assign(2, "", 0)}, start) != h {
		t.Error("the newest set counts as an edit")
	}
	if h.Record("fleet", nil, start).Of(labels.Set{}).Step(motd(2), motd(Absent), nil).Returns {
		t.Error("deleting a setting of unknown age goes back")
	}
	past := h.Record("fleet", []Assignment{assign(1, "", 0)}, start).Of(labels.Set{})
	if step := past.Step(motd(2), motd(1), nil); !step.Returns || step.LeftAt.Year() > 1970 {
		t.Errorf("a revert to the older set is %+v, and should be an old one", step)
	}
	if step := past.Step(motd(2), motd(1), motd(1)); !step.Returns || !step.Undated {
		t.Errorf("on a node that had it, it is %+v, and should go by that node's time", step)
	}
}

func TestTheHistoryIsBoundedAndKeepsItsNewestEdits(t *testing.T) {
	h := new(History)
	for round := range 30 {
		var set []Assignment
		for setting := range uint64(1000) {
			set = append(set, Assignment{Change: Change{1 + setting, uint64(1 + round)}})
		}
		h = h.Record("fleet", set, day(round)).Prove("fleet", day(round))
	}
	if len(h.Spans) > 1000+mostEndedSpans {
		t.Errorf("it has %d spans", len(h.Spans))
	}
	for value, known := range map[uint64]bool{29: true, 25: true, 5: false} {
		reverted := h.Record("fleet", []Assignment{assign(value, "", 0)}, day(30))
		if got := reverted.Of(labels.Set{}).Step(motd(30), motd(value), nil).Returns; got != known {
			t.Errorf("a revert to %d goes back: %v, want %v", value, got, known)
		}
	}
}

// The controller stores this form, so it must open in every later release.
func TestAStoredHistoryOpens(t *testing.T) {
	const stored = `{"edits":[{"at":1893456000000,"source":"fleet","provenAt":1893459600000},{"at":1893542400000,"source":"fleet"}],"spans":[` +
		`{"setting":1,"value":1,"selector":"pool=gpu","priority":5,"source":"fleet","since":1893456000000,"until":1893542400000,"soakedIn":["workers"]},` +
		`{"setting":1,"value":18446744073709551615,"layer":true,"source":"fleet","since":1893542400000}]}`
	h := new(History)
	if err := json.Unmarshal([]byte(stored), h); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(h); string(again) != stored || !h.SoakedIn("workers", Change{1, 1}) || !h.Of(labels.Set{}).ChangedSinceProof("fleet") {
		t.Errorf("it reads as %s", again)
	}
}

func TestAnOutlineSurvivesItsEncoding(t *testing.T) {
	o := NewOutline([]Entry{{Change{7, 8}, true}, {Change{1 << 63, 2}, false}})
	decoded, err := DecodeOutline(o.Encode())
	if err != nil || !slices.Equal(decoded.Entries, o.Entries) {
		t.Errorf("got %v, %v; want %v", decoded, err, o)
	}
	if _, err := DecodeOutline(o.Encode()[1:]); err == nil {
		t.Error("an outline that is cut short decodes")
	}
}
