// Package draft is what every kind of setting is built on.
//
// A Draft starts as the host would be without Nodeseal: all that earlier transactions changed is
// taken back. Each kind then claims what the wanted state asks for. The difference between the
// draft and the real host is the Plan. So adopting, changing, repairing and removing a setting are
// one computation, and no kind needs code for its own removal or undoing.
package draft

import (
	"context"
	"errors"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Kind is one kind of setting. Each function may be nil.
type Kind struct {
	// Keep runs before anything is taken back, to give up what must stay although it is no longer wanted.
	Keep func(d *Draft) error
	// Claim puts what d.Want asks for into the draft.
	Claim func(ctx context.Context, d *Draft) error
	// Amend runs once every kind has claimed. If it returns anything, they all claim again for that.
	Amend func(ctx context.Context, d *Draft) (*Amendment, error)
	// React runs once every kind has claimed. It says what the changes need, or refuses them.
	React func(ctx context.Context, d *Draft) error
	// Check may refuse a plan just before it is carried out on a live host.
	Check func(ctx context.Context, m *Machine, p *Plan) error
	// Probes returns what shows a live host to be healthy.
	Probes func(m *Machine, t Trial) []Probe
	// Values are the kind's settings that are not files.
	Values []*Values
	// Actions are what the kind's steps do.
	Actions []*Action
}

// An Amendment is a state that the host gets in place of the wanted one, and what people are told of it.
type Amendment struct {
	Want    v1alpha1.NodeState
	Warning string
}

// Values is a family of named settings of a live host, such as kernel parameters.
type Values struct {
	// Name is the family's name in the journal and in messages.
	Name string
	// Get returns an error that is fs.ErrNotExist if the host has no such setting.
	Get func(ctx context.Context, m *Machine, name string) (string, error)
	Set func(ctx context.Context, m *Machine, name, value string) error
	// Sign returns a path that changes when the setting does.
	Sign func(name string) string
	// Early, if not nil, picks the values that are set before files are written and not after.
	Early func(value string) bool
	// Volatile values last until the next boot, so they are set after a reboot and not before it.
	Volatile bool
	// Needs is what a change disturbs.
	Needs v1alpha1.Disruption
}

// ErrRefused is a host's refusal of a value, which trying again will not change.
var ErrRefused = errors.New("the kernel refuses the value")

// A Trial is the occasion on which probes run.
type Trial struct {
	Plan *Plan
	// State is what the host should have now.
	State v1alpha1.NodeState
	// Changed is false for the baseline and after a rollback, when the plan's changes are not in place.
	Changed bool
	// Booted says that the host has just started.
	Booted bool
	// Later says that Plan was undone a while ago, and that the host may have moved on since.
	Later bool
	// Since is when the change began.
	Since time.Time
}

// A Probe is one sign of health. It must pass after a change if it passed before.
type Probe struct {
	// Name tells the probe from others, across a reboot too.
	Name string
	// Check is called again and again. Its error must make sense with no other context.
	Check func(ctx context.Context) error
	// Required probes must pass even if they did not before.
	Required bool
	// Timeout is how long the probe may take to pass, if that is not the default.
	Timeout time.Duration
	// Steady is how long all probes must keep passing.
	Steady time.Duration
	// Last probes run only once the others are steady, and need to pass only once.
	Last bool
	// AtOnce lets a Last probe begin beside the others, since it is slow and does not depend on them.
	AtOnce bool
}

// Hopeless marks a probe's error as one that waiting will not cure.
type Hopeless struct{ Err error }

func (h Hopeless) Error() string { return h.Err.Error() }
func (h Hopeless) Unwrap() error { return h.Err }
