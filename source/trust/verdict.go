package trust

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// Question is a history to judge. Package source builds it, from a remote or a local repository.
type Question struct {
	Graph *history.Graph
	// Tip is a commit, or an annotated tag of one.
	Tip objects.ID
	// Tag is the name under which Tip was found, if that is a tag's.
	Tag string
	// Anchor is a full or an abbreviated hash, or empty.
	Anchor string
	Now    time.Time
	// Pulls returns the heads that exist among the pull-request refs, or with nil all of them,
	// after adding their commits to the graph's objects. It is called only if the verdict needs it.
	Pulls func(ctx context.Context, refs []string) (map[string]objects.ID, error)
}

// Judge gives the policy's verdict. An error means that there is none, since the history cannot be read.
func (p Policy) Judge(ctx context.Context, q Question) (Verdict, error) {
	if err := p.Validate(); err != nil {
		return Verdict{}, err
	}
	tip, tag, err := q.Graph.Peel(q.Tip)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Tip: tip.ID.String()}
	if p.Mode == ModeNone {
		v.Deploy = v.Tip
		return v, nil
	}
	j := &judge{
		policy: p.withDefaults(), graph: q.Graph, now: q.Now, step: history.Step{Commit: tip, Descends: true},
		pulls:   &pulls{fetch: q.Pulls, heads: map[string]objects.ID{}},
		records: map[*history.Commit]*record{}, copies: map[objects.ID][]*record{}, changes: map[change][]*history.Commit{},
		oldRecord: oldRecord(), newestApproved: &record{},
		folders: folders{byTree: map[objects.ID]*folder{}, byEntry: map[objects.Entry]*folder{}},
	}
	if err := j.start(ctx, &v, tip, q.Anchor); err != nil {
		return Verdict{}, err
	}
	switch {
	case v.Refusal != nil || v.Deploy == v.Tip:
	case j.policy.Mode == ModeTag:
		err = j.decideTag(ctx, &v, tip, tag, q.Tag)
	default:
		err = j.decide(ctx, &v, tip)
	}
	if err != nil {
		return Verdict{}, err
	}
	v.Expiring = j.keys.expiring(j.now)
	return v, nil
}

// start finds the anchor, its keys and the steps from there to the tip, or refuses.
func (j *judge) start(ctx context.Context, v *Verdict, tip *history.Commit, anchor string) (err error) {
	j.keys = j.policy.Keys
	if anchor != "" {
		if err := j.findAnchor(v, anchor); err != nil || v.Refusal != nil {
			return err
		}
	}
	j.old = history.AncestorsOf(j.anchor)
	if j.keys, err = j.keysAt(j.anchor); err != nil || tip == j.anchor {
		return err
	}
	if j.anchor == nil {
		return nil // the steps can wait: a signed tip or tag may need none, and a shallow clone has none
	}
	if j.steps, err = j.graph.Since(ctx, tip, j.anchor); err != nil {
		return err
	}
	if len(j.steps) == 0 || !j.steps[len(j.steps)-1].Descends {
		v.Refusal = rewound(v)
		return nil
	}
	f, err := j.folder(j.anchor)
	if err == nil && f.problem != nil {
		v.Refusal = &Refusal{
			Commit: v.Deploy, Reason: ReasonKeysUnusable,
			Cause:  printable(fmt.Sprintf("it is the anchor, and its %s is unusable: %.400s", j.policy.KeysPath, f.problem)),
			WayOut: "repair the folder, and have an administrator set verify.since (--since) to that commit",
		}
	}
	return err
}

func (j *judge) findAnchor(v *Verdict, anchor string) error {
	var found []objects.ID
	var err error
	if objects.IsPrefix(anchor) {
		if found, err = j.graph.DB.Commits(anchor); err != nil {
			return err
		}
	}
	switch {
	case len(found) == 1:
		v.Deploy = found[0].String()
		j.anchor, err = j.graph.Commit(found[0])
	case len(anchor) == 40 && objects.IsPrefix(anchor):
		// The tip's whole history is here, so what is absent is no ancestor.
		v.Deploy = strings.ToLower(anchor)
		v.Refusal = rewound(v)
	default:
		v.Refusal = &Refusal{
			Commit: v.Tip, Reason: ReasonAnchorUnknown,
			Cause:  fmt.Sprintf("the anchor %.64q is the hash of %d commits here, not of one", anchor, len(found)),
			WayOut: "set verify.since (--since) to the full hash of an ancestor that you have reviewed",
		}
	}
	return err
}

// decide serves the modes History and Head.
func (j *judge) decide(ctx context.Context, v *Verdict, tip *history.Commit) error {
	if j.policy.Mode == ModeHead && j.policy.KeysPath == "" {
		text, err := j.graph.Text(tip)
		if err != nil {
			return err
		}
		r := &record{commit: tip, subject: subject(text.Message), keys: j.keys}
		if r.vote, _, err = j.vote(ctx, j.keys, tip, text); err != nil {
			return err
		}
		if j.approvesAlone(r.vote) {
			r.update(j.policy.Threshold)
			v.Deploy, v.Signers, v.Commits = v.Tip, r.signers(today), []Commit{j.report(r)}
			return nil
		}
	}
	if err := j.judgeSteps(ctx, tip); err != nil {
		return err
	}
	deploy, obstacle := j.choose()
	if obstacle != nil {
		err := j.hearPulls(ctx, func(*history.Commit) bool { return true })
		if err != nil {
			return err
		}
		if j.keys, err = j.keysAt(j.newestApproved.commit); err != nil {
			return err
		}
		deploy, obstacle = j.choose()
	}
	if deploy != nil {
		v.Deploy, v.Signers = deploy.commit.ID.String(), deploy.signers(today)
	}
	if obstacle != nil {
		v.Refusal = j.refusal(obstacle)
	}
	v.Commits = j.reports()
	return nil
}

// choose returns the commit to deploy, if it is not the anchor, and what keeps it from being the tip.
func (j *judge) choose() (deploy, obstacle *record) {
	tip := j.records[j.steps[len(j.steps)-1].Commit]
	if j.policy.Mode == ModeHead {
		if tip.standing[today].approved {
			return tip, nil
		}
		return nil, tip
	}
	for _, step := range j.steps {
		for _, c := range step.Brings {
			if r := j.records[c]; r.passes == "" {
				return deploy, r
			}
		}
		if r := j.records[step.Commit]; step.Descends && r.standing[today].approved {
			deploy = r
		}
	}
	if deploy != tip {
		return deploy, tip
	}
	return tip, nil
}

func (j *judge) decideTag(ctx context.Context, v *Verdict, tip *history.Commit, tag *history.Tag, name string) error {
	signer, why, err := j.tagVote(ctx, tip, tag, name)
	if err != nil {
		return err
	}
	if why != nil {
		wayOut := "have a person with a valid key sign the tag: git tag --sign --force " + printable(name) + " " + v.Tip
		if why.reason == ReasonKeysUnusable {
			wayOut = "repair the folder and sign a tag of that commit"
		}
		v.Refusal = &Refusal{Commit: v.Tip, Reason: why.reason, Cause: why.cause, WayOut: wayOut}
		return nil
	}
	v.Deploy, v.Signers = v.Tip, []string{signer.key.person}
	j.keys, err = j.keysAt(tip)
	return err
}

func (j *judge) tagVote(ctx context.Context, tip *history.Commit, tag *history.Tag, name string) (*vote, *fault, error) {
	switch {
	case tag == nil:
		return nil, faultf(ReasonUnsigned, "the tag %q is lightweight, so it is not signed", name), nil
	case tag.Name != name:
		return nil, faultf(ReasonWrongTag, "the tag %q was made under the name %.100q", name, tag.Name), nil
	case tag.Target != tip.ID:
		return nil, faultf(ReasonWrongTag, "the tag %q points to another tag", name), nil
	}
	if j.policy.KeysPath != "" {
		if err := j.judgeSteps(ctx, tip); err != nil {
			return nil, nil, err
		}
		r := j.records[tip]
		if r.badFolder != nil {
			return nil, r.badFolder, nil
		}
		j.keys = r.keys
	}
	v, why, err := j.vote(ctx, j.keys, tip, &tag.Text)
	if v != nil {
		why = v.lapsed
	}
	if why != nil {
		return nil, faultf(why.reason, "the tag %q does not count: %s", name, why.cause), nil
	}
	return v, nil, err
}
