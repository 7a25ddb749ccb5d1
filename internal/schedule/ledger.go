package schedule

import (
	"fmt"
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
func unpack(stored map[string]v1alpha1.Reservations) (all []reservation) {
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

// pack keeps a large ledger cheap to write. The API server's cost goes by the number of fields, so
// like turns share theirs; and there is no list, which a patch would have to repeat whole.
func pack(all []reservation) map[string]v1alpha1.Reservations {
	alike := map[terms]map[string]int64{}
	for _, r := range all {
		if alike[r.terms] == nil {
			alike[r.terms] = map[string]int64{}
		}
		alike[r.terms][r.node] = r.turn
	}
	stored := map[string]v1alpha1.Reservations{}
	for t, nodes := range alike {
		key := fmt.Sprintf("%s/%s/%s", t.purpose, t.allow, t.revision)
		like := v1alpha1.Reservations{Revision: t.revision, Purpose: t.purpose, Allow: t.allow, Nodes: nodes}
		if t.draining() {
			key, like.DrainingSince = fmt.Sprint(key, "/", t.drainStart), new(metav1.Unix(t.drainStart, 0))
		}
		stored[key] = like
	}
	return stored
}
