package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// ErrNotInstalled says that the cluster does not know Nodeseal's kinds.
var ErrNotInstalled = errors.New("this cluster has no Nodeseal; 'nodeseal install' puts it there")

// Status is how a cluster stands.
type Status struct {
	Sources []Source `json:"sources"`
	// Groups are in the order of rollout.
	Groups []Group `json:"groups"`
	// Nodes are sorted with those that need a person first.
	Nodes []Node `json:"nodes"`
}

// State is a condition. Its reason is empty if nothing has reported it.
type State struct {
	OK      bool   `json:"ok"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Source is how far the commits of one GitSource have got.
type Source struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	Path string `json:"path"`
	// Each of these reads "main@sha1:<commit>", or is empty.
	VerifiedRevision  string `json:"verifiedRevision"`
	AppliedRevision   string `json:"appliedRevision"`
	RolledOutRevision string `json:"rolledOutRevision"`
	// OnNodes says in words what the nodes have, which a rollback or a restore makes differ from RolledOutRevision.
	OnNodes string `json:"onNodes"`
	// SettingsLeft are the first 100 of those that Git must change to end a rollback.
	SettingsLeft []string `json:"settingsLeft,omitempty"`

	Signatures State `json:"signatures"`
	Sync       State `json:"sync"`
	Rollout    State `json:"rollout"`
	// Stalled is set when only a person or a new commit can help the sync.
	Stalled  bool     `json:"stalled"`
	Warnings []string `json:"warnings,omitempty"`
}

// Group counts the nodes of one ApplyGroup.
type Group struct {
	Name     string `json:"name"`
	Order    int32  `json:"order"`
	Nodes    int32  `json:"nodes"`
	Updated  int32  `json:"updated"`
	Updating int32  `json:"updating"`
	Failed   int32  `json:"failed"`
	Paused   bool   `json:"paused"`
	// OpenUntil is the end of a window that a person opened.
	OpenUntil time.Time `json:"openUntil,omitzero"`
	State

	// retrying is set until the controller has seen a "nodeseal retry".
	retrying bool
}

func stateOf(conditions []metav1.Condition, kind string) State {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil {
		return State{}
	}
	return State{c.Status == metav1.ConditionTrue, c.Reason, c.Message}
}

func sourceOf(src *v1alpha1.GitSource) Source {
	status := src.Status
	s := Source{
		Name: src.Name, URL: src.Spec.URL, Path: string(src.Spec.Path),
		VerifiedRevision: status.LastVerifiedRevision, AppliedRevision: status.LastAppliedRevision, RolledOutRevision: status.LastRolledOutRevision,
		Signatures: stateOf(status.Conditions, v1alpha1.VerifiedCondition),
		Sync:       stateOf(status.Conditions, v1alpha1.ReadyCondition),
		Rollout:    stateOf(status.Conditions, v1alpha1.RolledOutCondition),
		Stalled:    stateOf(status.Conditions, fluxmeta.StalledCondition).OK,
	}
	s.OnNodes = s.onNodes(src.Spec.Leave)
	if r := src.ActiveRollback(); r != nil {
		s.SettingsLeft = r.SettingsLeft
	}
	if status.ObservedGeneration != src.Generation {
		s.Warnings = append(s.Warnings, "the controller has not acted on the latest spec yet")
	}
	if expiring := stateOf(status.Conditions, v1alpha1.KeysExpiringCondition); expiring.OK {
		s.Warnings = append(s.Warnings, expiring.Message)
	}
	if reported := stateOf(status.Conditions, v1alpha1.ReportedCondition); reported.Reason != "" && !reported.OK {
		s.Warnings = append(s.Warnings, "commit status: "+reported.words())
	}
	return s
}

func (s Source) onNodes(leave v1alpha1.Leave) string {
	switch {
	case s.Rollout.Reason == "Restored":
		return "their first settings"
	case leave == v1alpha1.LeaveRestore:
		return "going back to their first settings"
	case s.Rollout.Reason == "RollingBack":
		return "going back from " + Short(s.AppliedRevision)
	case s.RolledOutRevision == "":
		return "no commit yet"
	case s.undone() && s.Rollout.Reason != "Leaving":
		return Short(s.RolledOutRevision) + ", but not on all"
	}
	return Short(s.RolledOutRevision)
}

func list(ctx context.Context, c client.Reader, into client.ObjectList) error {
	return IfAbsent(c.List(ctx, into))
}

// IfAbsent turns the error for an unknown kind into ErrNotInstalled, and leaves any other as it is.
func IfAbsent(err error) error {
	if meta.IsNoMatchError(err) {
		return ErrNotInstalled
	}
	return err
}

func readGroups(ctx context.Context, c client.Reader) ([]Group, error) {
	var all v1alpha1.ApplyGroupList
	if err := list(ctx, c, &all); err != nil {
		return nil, err
	}
	return groupsOf(all.Items), nil
}

func groupsOf(all []v1alpha1.ApplyGroup) []Group {
	groups := []Group{}
	for _, g := range all {
		if g.Retired() {
			continue
		}
		openUntil, _ := g.OpenUntil()
		_, retrying := g.Annotations[v1alpha1.RetryAnnotation]
		groups = append(groups, Group{
			Name: g.Name, Order: g.Order(), Paused: g.Paused(), OpenUntil: openUntil, retrying: retrying,
			Nodes: g.Status.Nodes, Updated: g.Status.Updated, Updating: g.Status.Updating, Failed: g.Status.Failed,
			State: stateOf(g.Status.Conditions, v1alpha1.ReadyCondition),
		})
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(a.Order, b.Order) })
	return groups
}

// ReadStatus needs only the rights of the role nodeseal-viewer.
func ReadStatus(ctx context.Context, c client.Reader) (*Status, error) {
	var sources v1alpha1.GitSourceList
	if err := list(ctx, c, &sources); err != nil {
		return nil, err
	}
	var groups v1alpha1.ApplyGroupList
	if err := list(ctx, c, &groups); err != nil {
		return nil, err
	}
	var configs v1alpha1.NodeConfigList
	if err := list(ctx, c, &configs); err != nil {
		return nil, err
	}
	s := &Status{Sources: []Source{}, Groups: groupsOf(groups.Items), Nodes: nodesOf(configs.Items, groups.Items)}
	for i := range sources.Items {
		s.Sources = append(s.Sources, sourceOf(&sources.Items[i]))
	}
	return s, nil
}

// mostNodes is how many nodes Print shows unless it is asked for all.
const mostNodes = 10

// Print shows the sources, the groups, and the nodes that are not in order, or all nodes.
func (s *Status) Print(w io.Writer, allNodes bool) error {
	p := newPage(w)
	if len(s.Sources) == 0 {
		p.line("There is no GitSource; 'nodeseal install' makes one.")
		p.row()
	}
	for _, src := range s.Sources {
		src.print(p)
	}
	p.row("GROUP", "PROGRESS", "UPDATED", "STATE")
	for _, g := range s.Groups {
		state := g.words()
		if g.OK && g.Updated == g.Nodes {
			state = "done"
		} else if !g.OK && g.Reason != "" && slices.ContainsFunc(s.Sources, func(src Source) bool { return strings.HasSuffix(src.Rollout.Message, g.Message) }) {
			state = g.Reason // its cause stands above
		}
		if g.Paused && g.Reason != "Paused" {
			state += " (paused)"
		}
		if !g.OpenUntil.IsZero() {
			state += " (open until " + g.OpenUntil.UTC().Format(time.RFC3339) + ")"
		}
		p.row(g.Name, bar(g.Nodes, g.Updated, g.Failed, g.Updating), fmt.Sprintf("%d/%d", g.Updated, g.Nodes), state)
	}

	nodes, more := s.Nodes, 0
	if !allNodes {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.urgency() == inOrder })
		more = max(0, len(nodes)-mostNodes)
	}
	if len(nodes) > 0 {
		p.row()
		p.row("NODE", "GROUP", "COMMIT", "TURN", "STATE")
	}
	for _, n := range nodes[:len(nodes)-more] {
		p.row(n.Name, n.Group, cmp.Or(n.Commit, "-"), string(n.Turn), n.words())
	}
	if more > 0 {
		p.line("and %d more; --all lists every node", more)
	}
	return p.table.Flush()
}

func (s Source) print(p page) {
	p.line("%s: %s in %s", s.Name, cmp.Or(s.Path, "."), s.URL)
	p.row("  signatures", s.Signatures.words())
	if !s.Sync.OK && s.Sync.Reason != "" && s.Sync.Reason == s.Signatures.Reason && s.Stalled {
		p.row("  sync", "staying at "+cmp.Or(Short(s.AppliedRevision), "no commit")) // its message repeats the refusal
	} else {
		p.row("  sync", s.Sync.words())
	}
	p.row("  rollout", s.Rollout.words())
	p.row("  on the nodes", s.OnNodes)
	for _, setting := range s.SettingsLeft {
		p.row("  to change", setting)
	}
	for _, warning := range s.Warnings {
		p.row("  warning", warning)
	}
	p.row()
}

// words puts the reason, which is the word to look up in the manual, before whatever is not well.
func (s State) words() string {
	switch {
	case s.Reason == "":
		return "not reported yet"
	case s.Message == "":
		return s.Reason
	case s.OK:
		return s.Message
	default:
		return s.Reason + ": " + s.Message
	}
}
