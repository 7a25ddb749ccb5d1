// Package source turns a Git URL, or a repository on disk, into a verdict and an immutable
// snapshot of the commit to deploy.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/remote"
	"github.com/nodeseal/nodeseal/source/trust"
)

// Ref names what to follow: at most one of the three. With none, it is the remote's default branch.
type Ref struct{ Branch, Tag, Commit string }

// Request asks what a remote repository has to deploy.
type Request struct {
	URL string
	// Credentials has the keys of Flux's Secrets: username, password, bearerToken, ca.crt (or caFile),
	// tls.crt, tls.key, identity and known_hosts. It may be nil.
	Credentials map[string][]byte
	// InsecureHTTP lets the credentials go to an http:// URL that is not loopback.
	InsecureHTTP bool
	Ref          Ref
	Policy       trust.Policy
	// Anchor is the last deployed commit, in full or abbreviated, or empty.
	Anchor string
	// NotBefore allows the reuse of a fetch of the same URL, with the same credentials, that started
	// after it. With the zero time nothing is reused.
	NotBefore time.Time
	// Now is the time at which keys must be valid; the clock's if zero.
	Now time.Time
}

// Result is a verdict, with the files that it allows.
type Result struct {
	// RefName is the branch or the tag, such as "main" or "v1.2", or empty for a commit.
	RefName string
	Verdict trust.Verdict
	// Snapshot holds Verdict.Deploy, and the caller must close it. It is nil if there is no such
	// commit or it cannot be had, as after a force-push with an empty cache.
	Snapshot *Snapshot
}

// The reasons of an Error.
const (
	ReasonInvalidRequest       = "InvalidRequest"
	ReasonInvalidCredentials   = "InvalidCredentials"
	ReasonAuthenticationFailed = "AuthenticationFailed"
	ReasonServerNotTrusted     = "ServerNotTrusted"
	ReasonRepositoryNotFound   = "RepositoryNotFound"
	ReasonRefNotFound          = "RefNotFound"
	ReasonUntagged             = "Untagged"
	ReasonUnreachable          = "Unreachable"
	ReasonTimeout              = "Timeout"
	ReasonTooLarge             = "TooLarge"
	ReasonUnsupported          = "Unsupported"
	ReasonDamaged              = "Damaged"
	ReasonCacheFailed          = "CacheFailed"
)

// Error is a failure to reach a verdict. Its message is one short line that holds no secret.
type Error struct {
	// Reason is fit for a condition's reason and a metric's label.
	Reason  string
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func reasonOf(err error) string {
	for _, kind := range []struct {
		err    error
		reason string
	}{
		{remote.ErrURL, ReasonInvalidRequest},
		{remote.ErrCredentials, ReasonInvalidCredentials},
		{remote.ErrDenied, ReasonAuthenticationFailed},
		{remote.ErrIdentity, ReasonServerNotTrusted},
		{remote.ErrNotFound, ReasonRepositoryNotFound},
		{remote.ErrUnsupported, ReasonUnsupported},
		{objects.ErrDamaged, ReasonDamaged},
		{objects.ErrMalformed, ReasonDamaged},
	} {
		if errors.Is(err, kind.err) {
			return kind.reason
		}
	}
	if errors.As(err, new(*fs.PathError)) {
		return ReasonCacheFailed
	}
	return ReasonUnreachable
}

// answer judges a history and takes the snapshot. hold keeps the objects until the function that it returns is called.
func answer(ctx context.Context, policy trust.Policy, q trust.Question, hold func() (release func() error)) (*Result, error) {
	if q.Now.IsZero() {
		q.Now = time.Now()
	}
	verdict, err := policy.Judge(ctx, q)
	if err != nil {
		return nil, err
	}
	result := &Result{Verdict: verdict}
	if verdict.Deploy == "" {
		return result, nil
	}
	found, err := q.Graph.DB.Commits(verdict.Deploy)
	if err != nil || len(found) == 0 {
		return result, err
	}
	commit, err := q.Graph.Commit(plumbing.NewHash(verdict.Deploy))
	if err != nil {
		return nil, err
	}
	result.Snapshot = newSnapshot(q.Graph.DB, commit.Tree, hold())
	return result, nil
}
