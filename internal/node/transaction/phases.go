package transaction

import (
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A phase says how far a transaction has got. It is saved before the work that it names.
type phase string

const (
	requested  phase = "requested" // nothing is planned or touched
	applying   phase = "applying"
	staged     phase = "staged"    // the files are new, and a person will reboot
	rebooting  phase = "rebooting" // the files are new, and we reboot
	proving    phase = "proving"   // after the reboot
	unstaging  phase = "unstaging" // the staged files make way for Next
	undoing    phase = "undoing"
	undoReboot phase = "undoReboot" // the files are old again, and we reboot
)

type transaction struct {
	Request Request     `json:"request"`
	Phase   phase       `json:"phase"`
	Plan    *draft.Plan `json:"plan,omitempty"`
	// Fallback leads from the old state to the same with Plan's new encryption key.
	Fallback *draft.Plan `json:"fallback,omitempty"`
	// Boot is the id of the boot in which the phase began.
	Boot  string    `json:"boot,omitempty"`
	Began time.Time `json:"began"`
	// Baseline names the probes that passed before.
	Baseline []string `json:"baseline,omitempty"`
	// Begun holds the steps that were started, in that order.
	Begun []draft.Step `json:"begun,omitempty"`
	// Wanting is what the plan turned out to need, beyond what was allowed, once the ground was laid.
	Wanting v1alpha1.Disruption `json:"wanting,omitempty"`
	// Commanded, Restarted and Rebooted say what a rollback has to do again.
	Commanded bool `json:"commanded,omitempty"`
	Restarted bool `json:"restarted,omitempty"`
	Rebooted  bool `json:"rebooted,omitempty"`
	// Cause is why the transaction is being undone.
	Cause string `json:"cause,omitempty"`
	// Trouble is what could not be undone before the rollback's reboot.
	Trouble string `json:"trouble,omitempty"`
	// Stuck counts the attempts to undo that could not put every file back.
	Stuck int `json:"stuck,omitempty"`
	// Next is a request that came while the transaction was staged.
	Next *Request `json:"next,omitempty"`

	// passed and excused name the new state's checks, from its proof until the commit that follows at once.
	passed, excused []string
}
