package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// An inquiry is the asking of the host's programs about one revision, as one journal has it.
type inquiry struct {
	journal *transaction.Status
	// observed is the revision that an observer asks about, in place of the journal's.
	observed string
	hearings []decide.Hearing
	// starts has, for each hearing, the stamps of its signs.
	starts []string
	summed decide.Programs
}

func (q *inquiry) revision() string { return cmp.Or(q.observed, q.journal.Applied.Revision) }

func (q *inquiry) find(reader string) int {
	return slices.IndexFunc(q.hearings, func(h decide.Hearing) bool { return h.Answer.Name == reader })
}

// stir has every program asked again soon.
func (q *inquiry) stir() {
	for i, h := range q.hearings {
		q.hearings[i] = h.Stirred()
	}
}

// readBack returns what the host's programs say, and asks those that are due. It gives way, with
// errStale, to a NodeConfig that changes meanwhile, so that a program which hangs holds up no turn.
func (a *agent) readBack(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) (_ decide.Programs, err error) {
	subject, ok := a.subject(nc, f)
	if !ok {
		a.inquiry = inquiry{}
		return decide.Programs{}, nil
	}
	if !f.Ending {
		var stop func()
		ctx, stop = a.api.untilChanged(ctx)
		defer stop()
	}
	if q := &a.inquiry; q.journal == subject.journal && q.observed == subject.observed {
		a.askAgain(ctx)
	} else {
		err = a.askAnew(ctx, subject)
	}
	if ctx.Err() != nil {
		err = errStale
	}
	return a.inquiry.summed, err
}

// subject returns an inquiry that has asked nothing yet. It is false if there is nothing to ask about.
func (a *agent) subject(nc *v1alpha1.NodeConfig, f decide.Facts) (inquiry, bool) {
	if !a.host.Live || f.Journal == nil || f.Journal.Unsettled || f.Journal.Staged {
		return inquiry{}, false
	}
	if nc.Spec.Mode != v1alpha1.Observe {
		return inquiry{journal: f.Journal}, f.Journal.Applied.Revision != ""
	}
	surveyed := nc.Spec.Revision != "" && a.survey.revision == nc.Spec.Revision
	return inquiry{journal: f.Journal, observed: nc.Spec.Revision}, surveyed && a.survey.drift() == nil
}

func (a *agent) askAnew(ctx context.Context, next inquiry) (err error) {
	var questions []transaction.Question
	if next.observed != "" {
		questions = a.host.QuestionsFor(a.survey.state, a.survey.plan)
	} else if questions, err = a.host.Questions(); err != nil {
		return err
	}
	for _, question := range questions {
		next.starts = append(next.starts, a.starts(question))
	}
	answers := transaction.Ask(ctx, questions)
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, answer := range answers {
		hearing := decide.FirstHearing(answer, time.Now())
		if i := a.inquiry.find(answer.Name); i >= 0 && a.inquiry.revision() == next.revision() {
			hearing = a.inquiry.hearings[i].AfterTransaction(answer, time.Now())
		}
		next.hearings = append(next.hearings, hearing)
	}
	next.summed = decide.SumUp(next.hearings)
	a.inquiry = next
	return nil
}

func (a *agent) askAgain(ctx context.Context) {
	q := &a.inquiry
	var due []transaction.Question
	for i, h := range q.hearings {
		if starts := a.starts(h.Answer.Question); starts != q.starts[i] {
			q.starts[i], q.hearings[i] = starts, h.Stirred()
		}
		if q.hearings[i].Due(time.Now()) {
			due = append(due, h.Answer.Question)
		}
	}
	if len(due) == 0 {
		return
	}
	fresh := transaction.Ask(ctx, due)
	if ctx.Err() != nil {
		return
	}
	for _, answer := range fresh {
		i := q.find(answer.Name)
		q.hearings[i] = q.hearings[i].After(answer, time.Now())
	}
	q.summed = decide.SumUp(q.hearings)
}

func (a *agent) starts(question transaction.Question) string {
	var stamps []string
	for _, sign := range question.Signs {
		stamps = append(stamps, a.host.FS.Stamp(sign, false))
	}
	return strings.Join(stamps, ";")
}
