// Package staticpods restarts static pods, and proves that one runs as written, and is ready, after
// a restart or a change of its manifest.
package staticpods

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets nothing of its own.
var Kind = draft.Kind{React: react, Probes: probes, Actions: []*draft.Action{restart}}

// Timeout covers the old pod's grace period and the start of an API server.
const Timeout = 3 * time.Minute

// topics names the expectations of one side of a change. Each has a pod's name and a value in JSON.
type topics struct{ pod, probe, api string }

var (
	oldSide = topics{pod: "old static pod", probe: "old static pod probe", api: "old API server"}
	newSide = topics{pod: "new static pod", probe: "new static pod probe", api: "new API server"}
)

func sideOf(t draft.Trial) topics {
	if t.Changed {
		return newSide
	}
	return oldSide
}

// Changed reports whether a plan starts a static pod anew.
func Changed(p *draft.Plan) bool { return len(p.Expected(newSide.pod)) > 0 }

func react(ctx context.Context, d *draft.Draft) error {
	if len(d.Plan().Files) == 0 {
		return nil
	}
	c, _ := kubelet.Read(ctx, d.Machine, d.View) // the kubelet's own kind has judged that
	dir, err := d.Resolve(c.Setting("staticPodPath"))
	if err != nil {
		return err
	}
	for _, f := range d.Plan().Files {
		if dir == "/" || path.Dir(f.Path) != dir || strings.HasPrefix(path.Base(f.Path), ".") || f.Before.SameBody(f.After) {
			continue
		}
		f = d.Plan().WithBodies(f)
		before, _ := keyfile.YAML.Parse(f.Before.Content)
		after, err := keyfile.YAML.Parse(f.After.Content)
		if _, owned := d.Plan().Owned.Paths[f.Path]; owned && err != nil {
			return fmt.Errorf("the kubelet could not read the manifest %s: %w", f.Path, err)
		} else if before.Equal(after) {
			continue
		}
		d.Need(v1alpha1.Restart, "static pod "+path.Base(f.Path))
		if status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet); err != nil {
			return err
		} else if status.Running() {
			expect(d, c, oldSide, describe(before), before)
			expect(d, c, newSide, describe(after), after)
		}
	}
	if err := restartForFiles(ctx, d); err != nil {
		return err
	}
	return restartForInputs(ctx, d)
}

// expect has a pod proven on one side of the change.
func expect(d *draft.Draft, c kubelet.Config, side topics, pod Pod, manifest keyfile.Doc) {
	if len(pod.Containers) == 0 {
		return
	}
	d.Expect(side.pod, pod.Name, encode(pod))
	nodeIP, _ := c.Flags.Flag("--node-ip")
	for _, e := range requests(side.probe, manifest, nodeIP) {
		d.Expect(e.Topic, e.Name, e.Value)
	}
	if pod.Name == APIServer && pod.Command != nil {
		d.Expect(side.api, Component{Name: pod.Name, Pod: manifest}.Address(), "")
	}
}

func encode(value any) string {
	text, _ := json.Marshal(value) // plain data
	return string(text)
}

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	for _, e := range t.Plan.Expected(sideOf(t).pod) {
		w := &watcher{m: m, crashed: map[string]map[string]bool{}}
		_ = json.Unmarshal([]byte(e.Value), &w.pod) // expect wrote it
		if t.Changed {
			w.since = t.Since
		}
		if t.Later {
			w.pod.Command = nil // its cure may be another command line
		}
		all = append(all, draft.Probe{Name: "static pod " + e.Name, Required: t.Changed, Timeout: Timeout, Steady: 5 * time.Second, Check: w.check})
	}
	for _, e := range t.Plan.Expected(sideOf(t).api) {
		all = append(all, accessProbes(m, e.Name, t.Changed)...)
	}
	return append(all, readyProbes(t)...)
}
