package schedule

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// byNode is unpack in a fixed order.
func byNode(stored map[string]v1alpha1.Reservations) []reservation {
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
		{"f", 5, terms{"new", v1alpha1.Update, v1alpha1.Reboot, 1800000001}},
		{"g", 1, terms{"old", v1alpha1.Update, v1alpha1.Restart, 0}},
	}
	data, err := json.Marshal(pack(all))
	if err != nil {
		t.Fatal(err)
	}
	var stored map[string]v1alpha1.Reservations
	if err := json.Unmarshal(data, &stored); err != nil || !slices.Equal(byNode(stored), all) {
		t.Errorf("%s reads back as %+v, %v", data, byNode(stored), err)
	}
	if len(stored) != len(all)-1 {
		t.Errorf("want b and d in one entry, and the rest apart: %s", data)
	}
}
