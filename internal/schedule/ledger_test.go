package schedule

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// byNode is unpack in a fixed order.
func byNode(stored []v1alpha1.Reservations) []reservation {
	all := unpack(stored)
	slices.SortFunc(all, func(a, b reservation) int { return cmp.Compare(a.node, b.node) })
	return all
}

func TestALedgerKeepsLikeTurnsTogetherAndLosesNothing(t *testing.T) {
	all := []reservation{
		{"a", 4, terms{"new", v1alpha1.Update, v1alpha1.Reboot, 1800000000}},
		{"b", 7, terms{"new", v1alpha1.Update, v1alpha1.Restart, 0}},
		{"c", 2, terms{"new", v1alpha1.Join, v1alpha1.Restart, 0}},
		{"d", 3, terms{"new", v1alpha1.Update, v1alpha1.Restart, 0}},
		{"e", 5, terms{"new", v1alpha1.Update, v1alpha1.Reboot, 0}},
	}
	const want = `[{"revision":"new","allow":"Restart","purpose":"Join","nodes":{"c":2}},` +
		`{"revision":"new","allow":"Reboot","purpose":"Update","nodes":{"e":5}},` +
		`{"revision":"new","allow":"Restart","purpose":"Update","nodes":{"b":7,"d":3}},` +
		`{"revision":"new","allow":"Reboot","purpose":"Update","drainingSince":"2027-01-15T08:00:00Z","nodes":{"a":4}}]`
	backward := slices.Clone(all)
	slices.Reverse(backward)
	for _, order := range [][]reservation{all, backward} {
		if got, err := json.Marshal(pack(order)); err != nil || string(got) != want {
			t.Errorf("stored as %s, %v; want %s", got, err, want)
		}
	}
	var stored []v1alpha1.Reservations
	if err := json.Unmarshal([]byte(want), &stored); err != nil || !slices.Equal(byNode(stored), all) {
		t.Errorf("read back as %+v, %v", byNode(stored), err)
	}
}
