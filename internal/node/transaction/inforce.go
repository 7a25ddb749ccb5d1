package transaction

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const (
	// The topics of expectations: the readers that answered before the change, and the settings that were in force.
	answeredTopic = "answered before"
	inForceTopic  = "in force before"
	// restartedTopic notes, by setting, a value that a restart did not change. Another restart is not asked for.
	restartedTopic = "found after a restart"
	// formerTopic notes the revision that the host had before its last change, since "nodeseal apply" knows no history.
	formerTopic, formerNote = "before the last change", "revision"
)

// differencePatience is how long a healthy program may take to show a new value.
const differencePatience = time.Second

// A change is a request as read-back judges it.
type change struct {
	plan *draft.Plan
	// touched holds the settings whose wanted value changes.
	touched map[desired.Setting]bool
	// isNew is false for a repair, the way back and a node that joins. Read-back fails none of them.
	isNew bool
	// restarted holds the notes of restartedTopic that still count.
	restarted map[string]string
	// former is the note of formerTopic for when the request is committed, or "".
	former string
}

func newChange(base draft.Base, req Request, plan *draft.Plan) change {
	c := change{plan: plan, touched: map[desired.Setting]bool{}, restarted: maps.Clone(base.Owned.Notes[restartedTopic])}
	for _, setting := range desired.Changed(base.State, req.State) {
		c.touched[setting] = true
		delete(c.restarted, setting.String())
	}
	c.former = base.Owned.Notes[formerTopic][formerNote]
	if len(c.touched) > 0 {
		c.isNew = req.mayBeNew() && c.former != desired.Digest(req.State)
		c.former = desired.Digest(base.State)
	}
	return c
}

func (r Request) mayBeNew() bool { return !r.Repair && !r.GoesBack && !r.CatchesUp }

// regain sets once more the kernel's values that were in force before a change, and that a program has set its own
// way in starting, as kube-proxy does. Only a rival that takes them again is then left to fail the change.
func (h *Host) regain(ctx context.Context, plan *draft.Plan) error {
	var lost draft.Plan
	for familyName, values := range plan.Owned.Values {
		family := familyNamed(familyName)
		for name, value := range values {
			changes := func(v draft.ValueChange) bool { return v.Family == familyName && v.Name == name }
			if family == nil || !provenLive(family, value.Wanted) || slices.ContainsFunc(plan.Values, changes) {
				continue
			}
			if have, err := family.Get(ctx, h.Machine, name); err == nil && have != value.Wanted && have != value.Seen {
				again := draft.ValueChange{Family: familyName, Name: name, After: value.Wanted, Drift: true}
				lost.Values = append(lost.Values, again)
			}
		}
	}
	if len(lost.Values) == 0 {
		return nil
	}
	return cmp.Or(h.setValues(ctx, &lost, forward, anyValue), sleep(ctx, differencePatience))
}

// noteAnswers keeps what the programs said before a change, in a form that outlasts a reboot.
func noteAnswers(plan *draft.Plan, answers []Answer) {
	for _, a := range answers {
		if a.Err == nil {
			plan.Expectations = append(plan.Expectations, draft.Expectation{Topic: answeredTopic, Name: a.Name})
		}
		for _, r := range a.Readings {
			if r.InForce {
				plan.Expectations = append(plan.Expectations, draft.Expectation{Topic: inForceTopic, Name: r.Setting.String()})
			}
		}
	}
}

func (c change) before(topic, name string) bool {
	return slices.Contains(c.plan.Expectations, draft.Expectation{Topic: topic, Name: name})
}

// faults returns what in an answer fails the change: a setting that it set or displaced, or a program that it silenced.
func (c change) faults(a Answer) (all []string) {
	if !c.isNew {
		return nil
	}
	if a.Err != nil && c.before(answeredTopic, a.Name) {
		return []string{a.Err.Error()}
	}
	for _, r := range a.Differences() {
		if c.touched[r.Setting] || c.before(inForceTopic, r.Setting.String()) {
			all = append(all, r.Difference())
		}
	}
	return all
}

func (c change) failure(answers []Answer) error {
	var faults []string
	for _, a := range answers {
		faults = append(faults, c.faults(a)...)
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

// patience is how long an answer that fails the change is asked for again.
func (c change) patience(a Answer, booted bool) time.Duration {
	switch {
	case a.Err != nil && booted:
		return probeTimeout + bootTimeout
	case a.Err != nil:
		return probeTimeout
	case !c.before(answeredTopic, a.Name):
		return probeTimeout // no probe has waited for a program that was down
	default:
		return differencePatience
	}
}

// awaitInForce returns the answers once none of them fails the change.
func (c change) awaitInForce(ctx context.Context, questions []Question, booted bool) (settled []Answer, err error) {
	for began := time.Now(); ; {
		answers := Ask(ctx, questions)
		questions = nil
		for _, a := range answers {
			switch {
			case len(c.faults(a)) == 0:
				settled = append(settled, a)
			case time.Since(began) > c.patience(a, booted):
				return nil, c.failure(answers)
			default:
				questions = append(questions, a.Question)
			}
		}
		if len(questions) == 0 {
			return settled, ctx.Err()
		}
		if err := sleep(ctx, pause(began)); err != nil {
			return nil, err
		}
	}
}

// record puts into the plan what does not fail the change, and yet is not known to be in force, and the notes for the next.
func (c change) record(answers []Answer) {
	restarted := map[string]string{}
	maps.Copy(restarted, c.restarted)
	maps.Copy(restarted, c.plan.Owned.Notes[restartedTopic])
	for _, a := range answers {
		if a.Err != nil {
			c.plan.Warnings = appendNew(c.plan.Warnings, a.Err.Error())
		}
		for _, r := range a.Readings {
			name := r.Setting.String()
			if r.InForce {
				delete(restarted, name)
				continue
			}
			if r.Stale != "" && c.plan.Restarted(r.Stale) {
				restarted[name] = r.Found
			}
			if found, ok := restarted[name]; ok && found == r.Found {
				r.Stale = ""
			}
			c.plan.Unmet = appendNew(c.plan.Unmet, r.Difference())
		}
	}
	delete(c.plan.Owned.Notes, restartedTopic)
	for name, found := range restarted {
		c.plan.Note(restartedTopic, name, found)
	}
	if c.former != "" {
		c.plan.Note(formerTopic, formerNote, c.former)
	}
}

func appendNew(texts []string, text string) []string {
	if slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}

// heedPrograms adds to a plan the restart of each program that is older than its files. If the plan
// is then still empty, nothing will be proven later, so it judges the answers now.
func (h *Host) heedPrograms(ctx context.Context, base draft.Base, req Request, plan *draft.Plan) error {
	if !h.Live || plan.Needs == v1alpha1.Reboot {
		return nil
	}
	c := newChange(base, req, plan)
	// A turn for the state that the host has is one for its drift. Any other minds only what it changes.
	mayRestartFor := func(s desired.Setting) bool {
		if len(c.touched) == 0 {
			return !req.Repair
		}
		return c.touched[s]
	}
	questions := h.questions(req.State, plan.Owned, c.restarted)
	if !plan.Empty() {
		questions = slices.DeleteFunc(questions, func(q Question) bool {
			return restartsAll(plan, q.Units) || !slices.ContainsFunc(slices.Collect(maps.Keys(q.Wanted)), mayRestartFor)
		})
	}
	answers := Ask(ctx, questions)
	for _, a := range answers {
		for _, r := range a.Differences() {
			if r.Stale == "" || !mayRestartFor(r.Setting) {
				continue
			}
			if err := h.restartFor(ctx, plan, r); err != nil {
				return err
			}
		}
	}
	if !plan.Empty() {
		return nil
	}
	if err := c.failure(answers); err != nil {
		return err
	}
	c.record(answers)
	return nil
}

func restartsAll(plan *draft.Plan, units []string) bool {
	return len(units) > 0 && !slices.ContainsFunc(units, func(unit string) bool { return !plan.Restarted(unit) })
}

func (h *Host) restartFor(ctx context.Context, plan *draft.Plan, r draft.Reading) error {
	status, err := systemd.Show(ctx, h.Machine, r.Stale)
	if err != nil {
		return err
	}
	startsOrStops := slices.ContainsFunc(plan.Values, func(v draft.ValueChange) bool { return v.Name == r.Stale })
	if !plan.Restarted(r.Stale) && !startsOrStops {
		restarts := status.Running() && desired.Restartable(r.Stale)
		plan.Restarts = append(plan.Restarts, draft.Restart{Unit: r.Stale, WasRunning: restarts})
	}
	plan.DaemonReload = true // the unit's own text may be what is newer
	if needs := cmp.Or(r.Needs, v1alpha1.Restart); needs.Exceeds(plan.Needs) {
		plan.Needs, plan.NeededFor = needs, r.Setting.String()
	}
	plan.Note(restartedTopic, r.Setting.String(), r.Found)
	return nil
}

// Preview is Plan with all that a transaction would add to it, or refuse, once it has asked the programs.
func (h *Host) Preview(ctx context.Context, state v1alpha1.NodeState) (*draft.Plan, error) {
	j, err := h.load()
	if err != nil {
		return new(draft.Plan), err
	}
	plan, err := h.plan(ctx, j, state)
	if err != nil {
		return plan, err
	}
	return plan, h.heedPrograms(ctx, j.Base, Request{State: state}, plan)
}
