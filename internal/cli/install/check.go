package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// Check does from here what the controller will do: it fetches with the cluster's credentials,
// verifies and renders. It gives a new source its anchor.
func (s *Setup) Check(ctx context.Context, limits render.Options, say func(string)) error {
	req, err := s.request()
	if err != nil {
		return err
	}
	cache, err := os.MkdirTemp("", "nodeseal-install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache)
	store, err := source.NewStore(cache, source.Options{})
	if err != nil {
		return err
	}
	defer store.Retain(nil)
	result, err := s.judge(ctx, store, req, say)
	if err != nil {
		return err
	}
	defer result.Snapshot.Close()

	at := strings.TrimPrefix(fmt.Sprintf("%s@%.7s", result.RefName, result.Verdict.Deploy), "@")
	switch signers := result.Verdict.Signers; {
	case req.Policy.Mode == trust.ModeNone:
		say("warning: mode None checks no signature, so whoever can push is root on the nodes")
	case len(signers) > 0:
		say(fmt.Sprintf("%s is signed by %s", at, strings.Join(signers, ", ")))
	default:
		say(at + " is trusted as the anchor")
	}
	overlay := cleanPath(string(s.Source.Spec.Path))
	built, err := render.Build(ctx, result.Snapshot, overlay, limits)
	if err == nil && !s.hasApplied() {
		err = built.Refused()
	}
	if err != nil {
		return fmt.Errorf("render %s as it is pushed, at %s: %w", overlay, at, err)
	}
	for _, warning := range append(built.Excuses(), built.Warnings...) {
		say("warning: " + warning)
	}
	say(fmt.Sprintf("%s renders %d objects", overlay, len(built.Objects)))
	return nil
}

// hasApplied reports whether the cluster runs this overlay already. A refusal then holds up no upgrade,
// since the nodes keep what they have.
func (s *Setup) hasApplied() bool {
	old := s.present.Source
	if old == nil || old.Status.LastAppliedRevision == "" {
		return false
	}
	return cleanPath(string(old.Spec.Path)) == cleanPath(string(s.Source.Spec.Path))
}

func (s *Setup) request() (source.Request, error) {
	spec := s.Source.Spec
	req := source.Request{
		URL: spec.URL, Credentials: s.secret(spec.SecretRef), InsecureHTTP: spec.InsecureHTTP, Ref: source.Ref(*cmp.Or(spec.Ref, &v1alpha1.GitRef{})), Anchor: spec.Verify.Since,
		Policy: trust.Policy{Mode: trust.Mode(spec.Verify.Mode), Threshold: int(spec.Verify.Threshold), KeysPath: string(spec.Verify.KeysPath)},
	}
	if old := s.present.Source; old != nil {
		last := inspect.Hash(old.Status.LastVerifiedRevision)
		if old.Spec.Verify.Since == spec.Verify.Since && equality.Semantic.DeepEqual(old.Spec.Ref, spec.Ref) {
			req.Anchor = cmp.Or(last, req.Anchor)
		} else {
			req.Anchor = cmp.Or(req.Anchor, last)
		}
	}
	if req.Policy.Mode == trust.ModeNone {
		return req, nil
	}
	var err error
	if req.Policy.Keys, err = trust.ParseKeys(s.secret(spec.Verify.SecretRef)); err != nil {
		return req, fmt.Errorf("the signers' keys: %w", err)
	}
	return req, nil
}

// judge returns a result whose tip may be deployed. With no anchor, the tip becomes that, but only
// if the keys approve it: with all its history, or else by its own signatures.
func (s *Setup) judge(ctx context.Context, store *source.Store, req source.Request, say func(string)) (*source.Result, error) {
	result, err := resolve(ctx, store, req)
	fresh, refusal := req.Anchor == "", new(trust.Refusal)
	if fresh && errors.As(err, &refusal) && cmp.Or(req.Policy.Mode, trust.ModeHistory) == trust.ModeHistory {
		req.Policy.Mode = trust.ModeHead
		var headErr error
		if result, headErr = resolve(ctx, store, req); headErr != nil {
			return nil, fmt.Errorf("%w\nTo start from the files as they are, push a signed commit ('git commit --allow-empty -S'), or pass --since COMMIT", err)
		}
		say(fmt.Sprintf("history before the tip is taken on its signers' word, since %.7s does not pass: %s", refusal.Commit, refusal.Cause))
	} else if err != nil {
		return nil, err
	}
	if fresh && req.Policy.Mode != trust.ModeNone {
		s.Source.Spec.Verify.Since = result.Verdict.Deploy
	}
	return result, nil
}

// resolve takes a refusal for an error.
func resolve(ctx context.Context, store *source.Store, req source.Request) (*source.Result, error) {
	result, err := store.Resolve(ctx, req)
	if cause := new(source.Error); errors.As(err, &cause) {
		return nil, fmt.Errorf("%w%s", err, map[string]string{
			source.ReasonAuthenticationFailed: "\nGive the cluster a token that may read the repository, in NODESEAL_GIT_PASSWORD or --password-file; for SSH, --ssh-key-file",
			source.ReasonServerNotTrusted:     "\nSee --ca-file, or for SSH --known-hosts-file",
			source.ReasonUnreachable:          "\nIf only the cluster can reach it, pass --skip-checks",
		}[cause.Reason])
	} else if err != nil {
		return nil, err
	}
	if refusal := result.Verdict.Refusal; refusal != nil {
		return nil, errors.Join(refusal, result.Snapshot.Close())
	}
	return result, nil
}
