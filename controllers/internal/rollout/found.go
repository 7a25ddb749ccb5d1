package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// polls reports whether the source follows Git, so that the rollout may wait for it.
func (s *set) polls() bool {
	return s.source != nil && !s.source.Spec.Suspend && !s.setAside() && s.leave() == ""
}

// setAside reports whether nodes get something else than the source's objects.
func (s *set) setAside() bool { return s.rollback != nil || s.leave() == v1alpha1.LeaveRestore }

// readAnswers notes when Git last answered for each source. It must come before the sources are read.
func (p *pass) readAnswers() {
	p.answers = map[string]time.Time{}
	for _, name := range p.sourceNames { // those of the last pass
		p.answers[name] = p.git.AnsweredAt(name)
	}
}

// noteFound lists a node that reports a turn which the cluster does not know.
func (p *pass) noteFound(n *node) {
	found := n.view.Status.Found
	if found == nil || found.Turn == "" || found.Turn == n.view.Spec.Acknowledged {
		n.foundTurn = ""
		return
	}
	p.found = append(p.found, n)
}

func (n *node) newlyFound() bool { return n.foundTurn != n.view.Status.Found.Turn }

// readFound works out, for each node in p.found, whether Git has been read since its turn was first seen.
func (p *pass) readFound(ctx context.Context) error {
	if slices.ContainsFunc(p.found, (*node).newlyFound) {
		if err := p.confirmSources(ctx); err != nil {
			return err
		}
	}
	for _, n := range p.found {
		if n.newlyFound() {
			n.foundTurn, n.foundAt = n.view.Status.Found.Turn, time.Now()
		}
		p.noteAnswers(n)
	}
	return nil
}

func (p *pass) noteAnswers(n *node) {
	var waits bool
	for name, s := range p.sets {
		waits = waits || s.polls() && !p.answers[name].After(n.foundAt)
	}
	n.view.GitAsked = p.view.Polls && !waits
	if waits && n.foundAt.After(p.newestFound) {
		p.newestFound = n.foundAt
	}
}

// errOldSources says that the cache does not hold the GitSources that the API server has.
var errOldSources = errors.New("the cache of GitSources is behind")

// confirmSources fails if the GitSources in the cache are old. After a restore of etcd each kind's cache
// recovers by itself, and a GitSource from before it could say that nodes need not wait for Git, or that Git has answered.
func (p *pass) confirmSources(ctx context.Context) error {
	var sources v1alpha1.GitSourceList
	if err := p.api.List(ctx, &sources); err != nil {
		return fmt.Errorf("list the GitSources: %w", err)
	}
	stored, cached := map[string]string{}, map[string]string{}
	for _, source := range sources.Items {
		stored[source.Name] = source.ResourceVersion
	}
	for name, s := range p.sets {
		if s.source != nil {
			cached[name] = s.source.ResourceVersion
		}
	}
	if !maps.Equal(stored, cached) {
		return errOldSources
	}
	return nil
}

// askGit has every source polled, if nodes wait for that.
func (p *pass) askGit() {
	for name, s := range p.sets {
		if !p.plan.AskGit || !s.polls() {
			continue
		}
		p.git.Ask(name, p.newestFound)
		if !p.git.AnsweredAt(name).Equal(p.answers[name]) { // it came in mid-pass, perhaps unasked
			p.wakeAt(p.now)
		}
	}
}

// missingSource names a source that a node may have settings from, and that has applied nothing here.
func (p *pass) missingSource(n *node) string {
	var suspects []string
	for _, name := range n.view.Spec.Sources {
		if p.sets[name] != nil {
			suspects = append(suspects, name)
		}
	}
	if found := n.view.Status.Found; found != nil {
		suspects = append(suspects, found.Sources...)
		if found.Turn != "" && len(found.Sources) == 0 { // its agent never learnt them
			suspects = append(suspects, p.sourceNames...)
		}
	}
	slices.Sort(suspects)
	for _, name := range suspects {
		if s := p.sets[name]; s != nil && (s.applied() || s.leave() != "") {
			continue
		}
		forgotten := strings.Fields(strings.ReplaceAll(n.Node.Annotations[v1alpha1.ForgetSourceAnnotation], ",", " "))
		if !slices.Contains(forgotten, name) {
			return name
		}
	}
	return ""
}
