package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/source"
)

// Step looks once at something that is awaited. It returns what is still missing, "" when nothing
// is, or an error. An error in Final ends the wait.
type Step func(context.Context) (waiting string, err error)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that no waiting will mend.
func Final(err error) error { return finalError{err} }

// Await repeats step until it is done, and tells each new thing that it waits for. It outlasts an
// API server that is away, since a change to the control plane restarts that.
func Await(ctx context.Context, tell func(string), step Step) error {
	last := "the API server did not answer"
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		waiting, err := step(attempt)
		cancel()
		switch {
		case err == nil && waiting == "":
			return nil
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("timed out: %s", last)
		case ctx.Err() != nil:
			return fmt.Errorf("interrupted: %s", last)
		case errors.As(err, new(finalError)) || errors.Is(err, ErrNotInstalled) ||
			apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err):
			return err
		case err != nil: // Forbidden too: that is what a starting API server says until it has read the roles
			waiting = "trying again: " + err.Error()
		}
		if waiting != last {
			last = waiting
			tell(printable.Line(waiting))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Goal is what to wait for at one GitSource.
type Goal struct {
	Source string
	// Request is the value of the annotation that asked for a poll, or "" if none was asked for.
	Request string
	// Commit must reach the nodes. Without one, it is enough that the poll ends well.
	Commit string
	// Contains reports whether the commit with a full hash is Commit or descends from it.
	Contains func(ctx context.Context, hash string) (bool, error)
}

// Follow waits for a goal, and returns how the source then stands, also beside an error.
func Follow(ctx context.Context, c client.Reader, goal Goal, tell func(string)) (Source, error) {
	f := follower{Goal: goal}
	last := Source{Name: goal.Source}
	err := Await(ctx, tell, func(ctx context.Context) (string, error) {
		// The groups come first, so that the source is no older than a retry that they no longer show.
		groups, err := readGroups(ctx, c)
		if err != nil {
			return "", err
		}
		var src v1alpha1.GitSource
		if err := c.Get(ctx, client.ObjectKey{Name: goal.Source}, &src); err != nil {
			return "", err
		}
		last = sourceOf(&src)
		return f.judge(ctx, &src, groups)
	})
	return last, err
}

type follower struct {
	Goal
	// reachedUnder is the source's anchoredBy when the commit was seen among the verified ones.
	// While that stays, every later revision descends from it.
	reachedUnder *string
	// descendants are the hashes that are known to contain the commit.
	descendants []string
}

// polled reports whether the status is that of our poll, or of one that was asked for later.
func (f *follower) polled(src *v1alpha1.GitSource) bool {
	handled := src.Status.LastHandledReconcileAt
	return src.Status.ObservedGeneration == src.Generation &&
		(f.Request == "" || handled == f.Request || handled == src.Annotations[fluxmeta.ReconcileRequestAnnotation])
}

// has reports whether a revision holds the commit; the error says why that is not known.
func (f *follower) has(ctx context.Context, revision string) (bool, error) {
	hash := Hash(revision)
	if hash == "" || strings.HasPrefix(hash, f.Commit) || slices.Contains(f.descendants, hash) {
		return hash != "", nil
	}
	return f.Contains(ctx, hash)
}

func (f *follower) judge(ctx context.Context, src *v1alpha1.GitSource, groups []Group) (string, error) {
	s, polled := sourceOf(src), f.polled(src)
	stopped := src.Spec.Suspend || src.Spec.Leave != ""
	if f.Commit == "" {
		switch {
		case !polled && !stopped || src.Status.ObservedGeneration != src.Generation:
			return "waiting for the controller to poll", nil
		case !s.Sync.OK:
			return "", Final(errors.New(s.Sync.words()))
		}
		return "", nil
	}

	verified, unknown := f.has(ctx, s.VerifiedRevision)
	if verified || f.reachedUnder != nil && *f.reachedUnder == src.Status.AnchoredBy {
		verified, f.reachedUnder = true, &src.Status.AnchoredBy
		if hash := Hash(s.VerifiedRevision); !slices.Contains(f.descendants, hash) {
			f.descendants = append(f.descendants, hash)
		}
	}
	applied, _ := f.has(ctx, s.AppliedRevision)
	rolledOut, _ := f.has(ctx, s.RolledOutRevision)
	switch {
	case src.Spec.Leave != "":
		return "", Final(errors.New("the source is being uninstalled"))
	case rolledOut && !s.undone():
		return "", nil
	case !polled && !stopped:
		return "waiting for the controller to poll", nil
	case applied:
		return rollout(s, groups)
	case s.Stalled || stopped || slices.Contains(needsAPerson, s.Sync.Reason):
		return "", Final(errors.New(s.Sync.words()))
	case !s.Sync.OK:
		return s.Sync.words(), nil
	case unknown != nil && !verified:
		return fmt.Sprintf("the cluster is at %s, which may or may not contain %.7s: %v", Short(s.VerifiedRevision), f.Commit, unknown), nil
	}
	return fmt.Sprintf("the cluster is at %s, which lacks %.7s; is that pushed and merged?", Short(s.AppliedRevision), f.Commit), nil
}

// undone reports whether some nodes lack the revision that once rolled out: in a rollback, or after
// that or a restore was called off. A frozen source's nodes keep what they have.
func (s Source) undone() bool {
	again := s.RolledOutRevision == s.AppliedRevision && !s.Rollout.OK && s.Rollout.Reason != string(schedule.ReasonFrozen)
	return again || s.Rollout.Reason == "RollingBack"
}

// needsAPerson holds the faults that the controller goes on trying, though they seldom pass by themselves.
var needsAPerson = []string{
	source.ReasonAuthenticationFailed, source.ReasonServerNotTrusted, source.ReasonRepositoryNotFound,
	source.ReasonRefNotFound, source.ReasonTooLarge, source.ReasonUnsupported,
}

// rollout judges a source whose applied objects are on their way to the nodes.
func rollout(s Source, groups []Group) (string, error) {
	var all Group
	for _, g := range groups {
		all.Failed, all.Updating = all.Failed+g.Failed, all.Updating+g.Updating
		all.retrying = all.retrying || g.retrying
	}
	switch reason := s.Rollout.Reason; {
	case reason == string(schedule.ReasonHalted) && !all.retrying, reason == "RollingBack", reason == "RolledBack":
		return "", Final(errors.New(s.Rollout.words()))
	case reason == "" || reason == fluxmeta.ProgressingReason:
		return "applied " + Short(s.AppliedRevision) + "; the rollout is about to start", nil
	}
	// The groups count every source's nodes, and were read earlier, so the bar goes by the words beside it.
	if _, err := fmt.Sscanf(s.Rollout.Message, "%d of %d nodes", &all.Updated, &all.Nodes); err != nil {
		return s.Rollout.words(), nil //nolint:nilerr // a message with no counts gets no bar
	}
	failed := min(all.Failed, all.Nodes-all.Updated)
	return bar(all.Nodes, all.Updated, failed, min(all.Updating, all.Nodes-all.Updated-failed)) + " " + s.Rollout.Message, nil
}

// Restoring judges a source whose settings are being taken off the nodes, as a Step would.
func Restoring(ctx context.Context, c client.Reader, src *v1alpha1.GitSource) (string, error) {
	groups, err := readGroups(ctx, c)
	if err != nil {
		return "", err
	}
	return rollout(sourceOf(src), groups)
}
