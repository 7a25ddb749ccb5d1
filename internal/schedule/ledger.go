package schedule

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// reservation is one node's entry in a group's ledger.
type reservation struct {
	node string
	turn int64
	terms
}

// terms are what reservations have in common that are stored together.
type terms struct {
	revision string
	purpose  v1alpha1.Purpose
	allow    v1alpha1.Disruption
	// drainStart is in Unix seconds, and 0 unless the node is being drained.
	drainStart int64
}

func (t terms) draining() bool { return t.drainStart != 0 }

func (t terms) drainDeadline(timeout time.Duration) time.Time {
	return time.Unix(t.drainStart, 0).Add(timeout)
}

// unpack lists the reservations in a group's status, in no order.
func unpack(stored []v1alpha1.Reservations) (all []reservation) {
	for _, like := range stored {
		t := terms{revision: like.Revision, purpose: like.Purpose, allow: like.Allow}
		if like.DrainingSince != nil {
			t.drainStart = like.DrainingSince.Unix()
		}
		for node, turn := range like.Nodes {
			all = append(all, reservation{node, turn, t})
		}
	}
	return all
}

// pack gives the same result for any order of the same reservations. The API server handles a
// whole ledger for each write, at a cost that goes by its fields, so like turns share theirs.
func pack(all []reservation) (stored []v1alpha1.Reservations) {
	nodes := map[terms]map[string]int64{}
	var distinct []terms
	for _, r := range all {
		if nodes[r.terms] == nil {
			nodes[r.terms], distinct = map[string]int64{}, append(distinct, r.terms)
		}
		nodes[r.terms][r.node] = r.turn
	}
	slices.SortFunc(distinct, func(a, b terms) int {
		return cmp.Or(cmp.Compare(a.drainStart, b.drainStart), cmp.Compare(a.revision, b.revision), cmp.Compare(a.purpose, b.purpose), cmp.Compare(a.allow, b.allow))
	})
	for _, t := range distinct {
		like := v1alpha1.Reservations{Revision: t.revision, Purpose: t.purpose, Allow: t.allow, Nodes: nodes[t]}
		if t.draining() {
			like.DrainingSince = new(metav1.Unix(t.drainStart, 0))
		}
		stored = append(stored, like)
	}
	return stored
}
