// Package plan tells what a change of a repository does to the nodes of each cluster, and prints that.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render"
)

// A Request asks for a plan.
type Request struct {
	// Head is the repository with the change.
	Head fs.FS
	// Bases is the commit without the change, and then its ancestors, the nearest first. A cluster
	// stays on the last commit that it could render, so an ancestor counts only if those before it fail.
	Bases []Commit
	// Overlays are paths from the root. With none, all that the change affects are planned.
	Overlays []string
	// Nodes returns those of each overlay.
	Nodes  func(overlays []string) (map[string]Nodes, error)
	Limits render.Options
}

// A Commit is the files of one, under the name that people read.
type Commit struct {
	Name  string
	Files fs.FS
}

// A Plan is the most that a change does to nodes that have not drifted. Its JSON is for scripts.
type Plan struct {
	Summary string `json:"summary"`
	Base    string `json:"base"`
	// Needs is the most that any node undergoes.
	Needs    Level     `json:"needs"`
	Warnings []Warning `json:"warnings"`
	Clusters []Cluster `json:"clusters"`
}

// A Warning is something for a reviewer to look at. With no Overlays it concerns the whole plan.
type Warning struct {
	Text     string   `json:"text"`
	Overlays []string `json:"overlays,omitempty"`
}

// A Level is a disruption, spelt in JSON even when there is none.
type Level v1alpha1.Disruption

// MarshalText gives None, Restart, Drain or Reboot.
func (l Level) MarshalText() ([]byte, error) { return []byte(cmp.Or(l, "None")), nil }

// Reaches reports whether l is at least d.
func (l Level) Reaches(d v1alpha1.Disruption) bool { return !d.Exceeds(v1alpha1.Disruption(l)) }

// Status is what a change does to an overlay.
type Status string

// The values of Status.
const (
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
	Added     Status = "added"
	Deleted   Status = "deleted"
	// Invalid overlays have an Error, and their cluster would refuse the commit.
	Invalid Status = "invalid"
)

// A Cluster is the plan for one overlay.
type Cluster struct {
	Overlay string `json:"overlay"`
	Status  Status `json:"status"`
	Error   string `json:"error,omitempty"`
	// NodesFrom is empty when the nodes are not known. No node is then counted, and there are no waves.
	NodesFrom string `json:"nodesFrom,omitempty"`
	Nodes     int    `json:"nodes,omitempty"`
	// Rollout lists the groups that have turns to give, in their order.
	Rollout []Step `json:"rollout,omitempty"`
	// LeastSeconds is the time of the rollout if turns took none.
	LeastSeconds int `json:"leastSeconds"`
	// Groups are the changes of ApplyGroups.
	Groups  []Change `json:"groups,omitempty"`
	Moves   []Move   `json:"moves,omitempty"`
	Classes []Class  `json:"classes"`

	warnings []string
	// untouched is set if the change leaves the overlay's files alone. standing is then its refusal, if it has one.
	untouched bool
	standing  error
}

// Make renders both sides of each overlay and compares them. An overlay that is invalid is part of the plan.
func Make(ctx context.Context, req Request) (*Plan, error) {
	overlays, err := req.overlays()
	if err != nil {
		return nil, err
	}
	nodes, err := req.Nodes(overlays)
	if err != nil {
		return nil, err
	}
	clusters, err := req.planAll(ctx, overlays, nodes)
	if err != nil {
		return nil, err
	}
	refuseStanding(clusters)
	signers := req.changedSigners()
	p := &Plan{Base: req.Bases[0].Name, Warnings: append([]Warning{}, signers...), Clusters: []Cluster{}}
	warned := map[string]int{}
	for _, c := range clusters {
		if c.Status == Unchanged && len(c.warnings) == 0 && len(req.Overlays) == 0 {
			continue
		}
		p.Clusters = append(p.Clusters, c)
		for _, text := range c.warnings {
			if _, ok := warned[text]; !ok {
				warned[text], p.Warnings = len(p.Warnings), append(p.Warnings, Warning{Text: text})
			}
			w := &p.Warnings[warned[text]]
			w.Overlays = slices.Compact(append(w.Overlays, c.Overlay))
		}
	}
	p.summarize(len(signers))
	return p, nil
}

func (r Request) overlays() ([]string, error) {
	all := slices.Clone(r.Overlays)
	if len(all) == 0 {
		before, baseErr := findOverlays(r.Bases[0].Files)
		after, headErr := findOverlays(r.Head)
		if err := errors.Join(baseErr, headErr); err != nil {
			return nil, fmt.Errorf("look for overlays: %w", err)
		}
		if all = slices.Concat(before, after); len(all) == 0 {
			return nil, errors.New("the repository has no overlay with Nodeseal's kinds; name its folder")
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// A planner plans one overlay at a time.
type planner struct {
	Request
	builder *render.Builder
}

func (r Request) planAll(ctx context.Context, overlays []string, nodes map[string]Nodes) ([]Cluster, error) {
	clusters := make([]Cluster, len(overlays))
	work, ctx := errgroup.WithContext(ctx)
	// A render uses two processors, and may take its limit of memory.
	planners := min((runtime.GOMAXPROCS(0)+1)/2, 4)
	for first := range planners {
		work.Go(func() (err error) {
			p := planner{r, &render.Builder{Options: r.Limits}}
			defer p.builder.Close()
			for i := first; i < len(overlays) && err == nil; i += planners {
				clusters[i], err = p.plan(ctx, overlays[i], nodes[overlays[i]])
			}
			return err
		})
	}
	return clusters, work.Wait()
}

func (r planner) plan(ctx context.Context, overlay string, nodes Nodes) (Cluster, error) {
	c := Cluster{Overlay: overlay, Status: Unchanged, NodesFrom: nodes.From, Nodes: len(nodes.List), Classes: []Class{}}
	if !holdsFiles(r.Head, overlay) && holdsFiles(r.Bases[0].Files, overlay) {
		c.Status = Deleted
		c.warn(`the overlay is deleted: its cluster stops syncing and the nodes keep their settings; to take those off, first commit "resources: []"`)
		return c, nil
	}
	after, err := r.side(ctx, r.Head, overlay, nodes)
	if err == nil {
		err = r.builder.Admit(ctx, after.rendered, overlay, r.history)
	}
	if errors.Is(err, render.ErrInvalid) {
		c.Status, c.Error = Invalid, err.Error()
		return c, nil
	} else if err != nil {
		return c, err
	}
	before := after
	c.warnings = after.rendered.Excuses()
	if held := r.judgeRollback(ctx, &c, after, nodes); held != nil {
		before = held
	} else if c.untouched = after.rendered.Inputs.Unchanged(r.Bases[0].Files); !c.untouched {
		if before, err = r.base(ctx, &c, nodes); err != nil {
			return c, err
		}
		c.warnOfRefusedBase(before, after)
	} else if c.standing = after.rendered.Refused(); len(r.Overlays) == 0 {
		return c, nil
	}
	c.warnings = append(c.warnings, after.rendered.Warnings...)
	c.compare(before, after, nodes.List)
	c.markUntriedBoots(nodes.NoTrialBoot)
	c.warnOfPauses(before, after, nodes)
	c.warnOfWindows(before, after, nodes)
	return c, nil
}

// maxStandIns bounds the search for a base that renders.
const maxStandIns = 21

// base returns what the cluster has now.
func (r planner) base(ctx context.Context, c *Cluster, nodes Nodes) (*side, error) {
	if !holdsFiles(r.Bases[0].Files, c.Overlay) {
		c.Status = Added
		return newSide(&render.Result{}, nil)
	}
	for i, commit := range r.Bases[:min(len(r.Bases), maxStandIns)] {
		s, err := r.side(ctx, commit.Files, c.Overlay, nodes)
		if errors.Is(err, render.ErrInvalid) {
			continue
		}
		if err == nil && i > 0 {
			c.warn("the base %s is invalid, so this is compared with %s, the last commit that a cluster could take", r.Bases[0].Name, commit.Name)
		}
		return s, err
	}
	c.warn("the base %s is invalid, so every setting is shown as new, and no removal is", r.Bases[0].Name)
	return newSide(&render.Result{}, nil)
}

func (r planner) side(ctx context.Context, repo fs.FS, overlay string, nodes Nodes) (*side, error) {
	rendered, err := r.builder.Build(ctx, repo, overlay)
	if err != nil {
		return nil, err
	}
	return newSide(rendered, nodes.List)
}

// holdsFiles reports whether Git would have a folder, as it has no empty ones.
func holdsFiles(repo fs.FS, dir string) bool {
	entries, err := fs.ReadDir(repo, dir)
	return len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (c *Cluster) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}
