package changes

import (
	"testing"
	"time"
)

func TestANewSelectorAloneRevaluesNothing(t *testing.T) {
	h := new(History)
	record := func(at int64, value uint64, selector string) {
		h = h.Record("fleet", []Assignment{{Change: Change{Setting: 1, Value: value}, Selector: selector}}, time.UnixMilli(at))
	}
	record(10, 1, "group=a")
	record(20, 2, "group=a")
	record(30, 2, "group=b")
	if got := h.RevaluedAt(20); got != 0 {
		t.Errorf("after a new selector: RevaluedAt = %d, want 0", got)
	}
	record(40, 1, "group=b")
	if got := h.RevaluedAt(20); got != 40 {
		t.Errorf("after a new value: RevaluedAt = %d, want 40", got)
	}
}
