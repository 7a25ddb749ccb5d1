package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// InForce is what the program that uses a setting has said of the value on the node.
type InForce struct {
	State v1alpha1.ReadingState `json:"state"`
	// Value is the one that the program runs with, and Winner the file or flag of another's that it comes from.
	Value  string `json:"value,omitempty"`
	Winner string `json:"winner,omitempty"`
	// Why tells why there is no value.
	Why string `json:"why,omitempty"`
}

// The states that no agent reports.
const (
	notReadBack v1alpha1.ReadingState = "NotReadBack"
	notAsked    v1alpha1.ReadingState = "NotAsked"
)

// inForce takes the value that the node was given.
func inForce(report *v1alpha1.ReadBack, s desired.Setting, onNode string) *InForce {
	if instead := desired.NotReadBack(s); instead != "" {
		return &InForce{State: notReadBack, Why: instead}
	}
	if report == nil {
		return &InForce{State: notAsked, Why: "the node is in a turn, only observes, or is a folder"}
	}
	i := slices.IndexFunc(report.Settings, func(r v1alpha1.Reading) bool { return r.Setting == s.String() })
	switch {
	case i < 0 && report.More > 0:
		return &InForce{State: notAsked, Why: "the node's status has no room for it"}
	case i < 0:
		return &InForce{State: v1alpha1.InForce, Value: onNode}
	}
	r := report.Settings[i]
	return &InForce{State: r.State, Value: r.Found, Winner: r.Winner, Why: map[v1alpha1.ReadingState]string{
		v1alpha1.NoAnswer: "its program does not answer",
		v1alpha1.Untold:   "no program on this node tells of it",
	}[r.State]}
}

// brief fits a column. A setting that is not on the node has none.
func (f *InForce) brief() string {
	switch {
	case f == nil:
		return "-"
	case f.State == v1alpha1.InForce:
		return glimpse(f.Value)
	case f.State == v1alpha1.Differs:
		return "differs: " + glimpse(cmp.Or(f.Value, "nothing"))
	case f.State == notReadBack || f.State == v1alpha1.Untold:
		return "cannot be read back"
	default:
		return "not known"
	}
}

func (f *InForce) full() string {
	switch {
	case f.State == v1alpha1.InForce && strings.Contains(f.Value, "\n"):
		return "as written"
	case f.State == v1alpha1.InForce:
		return f.Value
	case f.State == v1alpha1.Differs && f.Winner != "":
		return "differs: " + cmp.Or(f.Value, "nothing") + ", from " + f.Winner
	case f.State == v1alpha1.Differs:
		return "differs: " + cmp.Or(f.Value, "nothing")
	default:
		return f.brief() + ": " + f.Why
	}
}
