package turn

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Record is what a group's status holds of one node's turn, from its reservation to the end of its
// soak. The fields are those of v1alpha1.Reservations.
type Record struct {
	Node     string
	Turn     int64
	Revision string
	Purpose  v1alpha1.Purpose
	Allow    v1alpha1.Disruption
	// State is empty while the NodeConfig tells it. Storing those states would cost a write for each.
	State State
	// Since is when State began, in whole seconds.
	Since time.Time
	// Trial is shared, so replace it and do not change it.
	Trial *v1alpha1.Trial

	FromUnproven, Rebooted, Excused bool
}

// Records lists the turns in a group's status, in no order.
func Records(status *v1alpha1.ApplyGroupStatus) []Record {
	var all []Record
	for _, stored := range []map[string]v1alpha1.Reservations{status.Reserved, status.Soaking} {
		for _, like := range stored {
			r := Record{
				Revision: like.Revision, Purpose: like.Purpose, Allow: like.Allow, State: State(like.State), Trial: like.Trial,
				FromUnproven: like.FromUnproven, Rebooted: like.Rebooted, Excused: like.Excused,
			}
			if like.DrainingSince != nil {
				r.State, r.Since = Draining, like.DrainingSince.Time
			} else if like.Since != nil {
				r.Since = like.Since.Time
			}
			for r.Node, r.Turn = range like.Nodes {
				all = append(all, r)
			}
		}
	}
	return all
}

// A Ledger is records as a group's status stores them. The API server's cost goes by the number of
// fields, so like turns share theirs; and there is no list, which a patch would have to repeat whole.
type Ledger struct {
	Reserved, Soaking map[string]v1alpha1.Reservations
}

// Add puts a record into the ledger.
func (l *Ledger) Add(r *Record) {
	part := &l.Reserved
	if r.State == Soaking || r.State == Staged || r.State == Returning && r.Excused {
		part = &l.Soaking
	}
	if *part == nil {
		*part = map[string]v1alpha1.Reservations{}
	}
	key := r.key()
	like, known := (*part)[key]
	if !known {
		like = r.stored()
		(*part)[key] = like
	}
	like.Nodes[r.Node] = r.Turn
}

func (r *Record) stored() v1alpha1.Reservations {
	like := v1alpha1.Reservations{
		Revision: r.Revision, Purpose: r.Purpose, Allow: r.Allow, Trial: r.Trial, Nodes: map[string]int64{},
		FromUnproven: r.FromUnproven, Rebooted: r.Rebooted, Excused: r.Excused,
	}
	switch r.State {
	case "":
	case Staged:
		like.State = string(r.State)
	case Draining:
		like.DrainingSince = &metav1.Time{Time: r.Since}
	default:
		like.State, like.Since = string(r.State), &metav1.Time{Time: r.Since}
	}
	return like
}

// key is a hash of all that like records share.
func (r *Record) key() string {
	terms := make([]byte, 0, 256)
	for _, text := range []string{r.Revision, string(r.Purpose), string(r.Allow), string(r.State)} {
		terms = append(append(terms, text...), 0)
	}
	for _, flag := range []bool{r.FromUnproven, r.Rebooted, r.Excused} {
		terms = strconv.AppendBool(terms, flag)
	}
	if r.State != "" && r.State != Staged {
		terms = binary.AppendVarint(terms, r.Since.Unix())
	}
	if t := r.Trial; t != nil {
		terms = strconv.AppendBool(binary.AppendVarint(terms, t.Began.Unix()), t.Canary)
		for _, edit := range t.Edits {
			terms = binary.AppendVarint(terms, edit)
		}
		for _, change := range t.Changes {
			terms = append(terms, change...)
		}
	}
	sum := fnv.New64a()
	sum.Write(terms)
	return strconv.FormatUint(sum.Sum64(), 36)
}
