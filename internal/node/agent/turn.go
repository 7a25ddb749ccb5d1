package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

var emptyRevision = desired.Digest(desired.Empty())

// fetch returns the state of a revision whose content is what its name promises.
func (a *agent) fetch(ctx context.Context, nc *v1alpha1.NodeConfig, name string) (v1alpha1.NodeState, error) {
	if status, err := a.host.Status(); err == nil && cmp.Or(status.Applied.Revision, emptyRevision) == name {
		return status.State, nil
	}
	if a.revision == nil || a.revision.Name != name {
		revision, err := a.api.revision(ctx, name)
		if err != nil {
			return v1alpha1.NodeState{}, err
		}
		if err := checkDigest(revision); err != nil {
			return v1alpha1.NodeState{}, err
		}
		node, err := a.api.node(ctx)
		if err != nil {
			return v1alpha1.NodeState{}, err
		}
		secrets, err := a.values(ctx, nc, revision.Spec)
		if err != nil {
			return v1alpha1.NodeState{}, a.judgeDenial(err)
		}
		// All at once, lest the revision that is remembered lose its values to one that could not be had.
		a.revision, a.host.Node, a.secrets, a.deniedSince = revision, node, secrets, time.Time{}
	}
	return a.revision.Spec, nil
}

// checkDigest also notices a field that this agent does not know, since that is dropped in decoding.
func checkDigest(revision *v1alpha1.NodeConfigRevision) error {
	if revision.Spec.Format != desired.Format || desired.Digest(revision.Spec) != revision.Name {
		return fmt.Errorf("revision %.12s %w, or is newer than this agent (its format is %d, the agent's %d)",
			revision.Name, decide.ErrMismatch, revision.Spec.Format, desired.Format)
	}
	return nil
}

// denialGrace is how long a new copy of a Secret, and the right to read it, may take to show.
const denialGrace = 20 * time.Second

// A lastingDenial ends a turn, so that the node says why in place of letting it lapse.
type lastingDenial struct{ error }

func (a *agent) judgeDenial(err error) error {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !errors.Is(err, errUnreadable) {
		return err
	}
	if a.deniedSince = cmp.Or(a.deniedSince, time.Now()); time.Since(a.deniedSince) < denialGrace {
		return err
	}
	return lastingDenial{err}
}

// passing reports whether an error of fetch is one to wait out.
func passing(err error) bool {
	return err != nil && !errors.Is(err, decide.ErrMismatch) && !errors.As(err, new(lastingDenial))
}

// takeUp claims the open turn. The revision is fetched first: until the claim, the controller can
// still withdraw a turn that cannot be carried out.
func (a *agent) takeUp(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) error {
	if _, err := a.fetch(ctx, nc, nc.Spec.Revision); passing(err) {
		return err
	}
	next := decide.Report(decide.Claimed(nc), f)
	a.metrics.observe(next)
	return a.api.writeStatus(ctx, nc, next)
}

// carryOut runs a turn that is taken up. The host knows the turn by its id, and never runs it twice.
func (a *agent) carryOut(ctx context.Context, nc *v1alpha1.NodeConfig) error {
	id, began := decide.TurnID(nc, nc.Spec.Turn), time.Now()
	state, err := a.fetch(ctx, nc, nc.Spec.Revision)
	if passing(err) {
		return err
	}
	var result transaction.Result
	if err == nil {
		a.log.Info("taking a turn", "turn", nc.Spec.Turn, "revision", nc.Spec.Revision, "allow", nc.Spec.Allow)
		result, err = a.host.Apply(ctx, transaction.Request{
			ID: id, State: state, Secrets: a.secrets, Commit: nc.Spec.Commit, Allow: nc.Spec.Allow, NoReboot: nc.Spec.NoReboot,
			Inherited: a.inheritance.setups, GoesBack: nc.Spec.Purpose == v1alpha1.GoBack || nc.Spec.Purpose == v1alpha1.Revert,
			CatchesUp: decide.CatchesUp(nc), MissedKeeps: nc.Spec.Keep, At: decide.ClaimedAt(nc),
		})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		result = transaction.Result{ID: id, Revision: nc.Spec.Revision, Outcome: transaction.Refused, Message: transaction.Line(err.Error())}
		if errors.Is(err, decide.ErrMismatch) {
			result.Outcome = decide.Mismatched
		} else if errors.Is(err, transaction.ErrHeld) {
			result.Outcome = decide.Held
		}
		a.unrecorded, a.deniedSince = &result, time.Time{}
	}
	a.log.Info("turn ended", "turn", nc.Spec.Turn, "outcome", result.Outcome, "message", result.Message, "leftOut", result.LeftOut)
	a.metrics.transaction("turn", result.Outcome, began)
	return nil
}

// A survey is the last comparison of the host with a revision.
type survey struct {
	revision string
	journal  *transaction.Status
	state    v1alpha1.NodeState
	plan     *draft.Plan
	err      error
	at       time.Time
	lacksKey bool
	// repairErr is why the last repair failed, and repairAfter when to try the next.
	repairErr   error
	repairAfter time.Time
}

func (s *survey) drift() *decide.Drift {
	switch {
	case s.err != nil:
		return &decide.Drift{Err: s.err}
	case s.plan.Empty():
		return nil
	default:
		return &decide.Drift{What: s.plan.Summary(), Needs: s.plan.Needs, LacksKey: s.lacksKey}
	}
}

// surveyAge bounds how long a change can hide that leaves every stamp as it was.
const surveyAge = time.Minute

// look compares the host with its revision, and repairs what it may. It returns nil if they match
// or there is nothing to compare.
func (a *agent) look(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) (d *decide.Drift, repaired bool, err error) {
	if f.Journal == nil || f.Journal.Unsettled || f.Journal.Staged {
		return nil, false, nil
	}
	revision, s := f.Journal.Applied.Revision, &a.survey
	if nc.Spec.Mode == v1alpha1.Observe {
		revision = nc.Spec.Revision
	}
	if revision == "" && len(nc.Spec.EncryptionKeys) > 0 {
		revision = emptyRevision // a node that nothing selects gets those keys too
	}
	if revision == "" {
		return nil, false, nil
	}
	other := s.revision != revision || s.journal != f.Journal
	moved := !other && s.plan.Stale()
	if moved {
		a.inquiry.stir()
	}
	if other || moved || time.Since(s.at) > surveyAge {
		state, err := a.fetch(ctx, nc, revision)
		if s.plan, s.revision = new(draft.Plan), ""; err == nil {
			a.host.Secrets, a.host.Inherited, a.host.GoesBack = a.secrets, a.inheritance.setups, false
			s.plan, err = a.host.Plan(ctx, state)
		} else if passing(err) {
			return nil, false, err
		}
		s.state = state
		s.revision, s.journal, s.err, s.at = revision, f.Journal, err, time.Now()
		s.lacksKey = err == nil && a.lacksKey(s.plan)
	}
	if d = s.drift(); d == nil {
		s.repairErr, s.repairAfter = nil, time.Time{}
	}
	if d == nil || d.What == "" || d.Needs != v1alpha1.NoDisruption || !decide.Repairs(nc, f, d) {
		return d, false, ctx.Err()
	}
	if time.Now().After(s.repairAfter) {
		a.repair(ctx, d.What)
		return nil, true, nil
	}
	d.Err = s.repairErr
	return d, false, nil
}

func (a *agent) repair(ctx context.Context, what string) {
	a.log.Info("repairing drift", "what", what)
	began := time.Now()
	result, err := a.host.Apply(ctx, transaction.Request{ID: rand.Text(), Repair: true, Inherited: a.inheritance.setups})
	if err != nil {
		result = transaction.Result{Outcome: transaction.Refused, Message: err.Error()}
	}
	a.metrics.transaction("repair", result.Outcome, began)
	// Even after a success there is a pause, lest this be a fight with another writer.
	a.survey = survey{repairAfter: time.Now().Add(tick)}
	if result.Outcome.Failed() {
		a.survey.repairErr, a.survey.repairAfter = fmt.Errorf("the repair failed: %s", result.Message), time.Now().Add(5*time.Minute)
	}
}
