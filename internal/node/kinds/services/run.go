package services

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Scripts runs NodeState.ContainerdScripts, before any file is written.
var Scripts = draft.Kind{Claim: claimScripts, Actions: []*draft.Action{script}}

// The notes under each action's name say what has run.
var (
	script = &draft.Action{
		Name: "containerd script", Stage: draft.Ground, Do: draft.With(runScript),
		Rehearse: draft.Dry(findScript), Brings: draft.Brings{Programs: true},
	}
	command = &draft.Action{Name: "kubelet command", Stage: draft.AfterFiles, Do: draft.With(runCommand)}
)

const done = "done"

func claimScripts(ctx context.Context, d *draft.Draft) error {
	for _, s := range d.Want.ContainerdScripts {
		id := desired.ScriptID(s)
		if d.Note(script.Name, id, done); d.Noted(script.Name)[id] == done {
			continue
		}
		if s.Path != "" {
			d.PutFirst(string(s.Path)) // the same commit may bring it
		}
		step := draft.Step{Verb: "run", Name: "containerd's script " + cmp.Or(string(s.Path), id), Lasting: true}
		if err := d.Step(script, step, s, v1alpha1.Restart); err != nil {
			return err
		}
		status, err := systemd.Show(ctx, d.Machine, systemd.Containerd)
		if err != nil {
			return err
		} else if status.Running() {
			d.Restart(draft.Restart{Unit: systemd.Containerd, WasRunning: true}, step.Name)
		}
	}
	return nil
}

// findScript refuses a script or an interpreter that the host lacks, and that nothing will bring.
func findScript(_ context.Context, m *draft.Machine, r *draft.Rehearsal, s v1alpha1.ContainerdScript) error {
	if r.Pending.Programs {
		return nil
	}
	comes := func(name string) bool {
		resolved, _ := m.FS.Resolve(name)
		return slices.ContainsFunc(r.Plan.Files, func(f draft.FileChange) bool { return f.First && f.Path == resolved })
	}
	for _, name := range []string{cmp.Or(s.Interpreter, desired.DefaultInterpreter), string(s.Path)} {
		switch {
		case name == "":
		case path.IsAbs(name) && (m.FS.Exists(name) || comes(name)):
		case !path.IsAbs(name) && m.Has(name):
		default:
			return fmt.Errorf("the host has no %s", name)
		}
	}
	return nil
}

func runScript(ctx context.Context, m *draft.Machine, _ *draft.Plan, s v1alpha1.ContainerdScript) error {
	run := func(file string) error {
		_, err := m.Run(ctx, cmp.Or(s.Interpreter, desired.DefaultInterpreter), append([]string{file}, texts(s.Args)...)...)
		return err
	}
	if s.Content == "" {
		return run(string(s.Path))
	}
	dir, err := m.FS.Resolve(desired.StateDir)
	if err != nil {
		return err
	}
	return m.FS.Trial(dir, []byte(s.Content), run)
}

func texts(args []v1alpha1.Argument) (all []string) {
	for _, arg := range args {
		all = append(all, string(arg))
	}
	return all
}

// An invocation is a folder, a program and its arguments.
type invocation []string

func claimCommands(d *draft.Draft) error {
	for _, run := range d.Want.KubeletRuns {
		if len(run.Commands) == 0 {
			continue
		}
		if d.Note(command.Name, run.Digest, done); d.Noted(command.Name)[run.Digest] == done {
			continue
		}
		for i, c := range run.Commands {
			step := draft.Step{Verb: "run", Name: fmt.Sprintf("the kubelet's command %d (%s)", i+1, c.Command), Lasting: true}
			words := invocation(slices.Concat([]string{c.WorkingDir, c.Command}, texts(c.Args)))
			// A folder runs none, and what a first plan cannot know, the second will.
			for k := 0; k < len(words) && d.Live; k++ {
				var err error
				if words[k], _, err = substitute.Text(d, step.Name, words[k]); err != nil {
					return err
				}
			}
			if err := d.Step(command, step, words, v1alpha1.Restart); err != nil {
				return err
			}
		}
	}
	return nil
}

func runCommand(ctx context.Context, m *draft.Machine, _ *draft.Plan, words invocation) error {
	line := words[1:]
	if words[0] != "" {
		line = append([]string{"sh", "-c", `cd -- "$0" && exec "$@"`}, words...)
	}
	out, err := m.Ask(ctx, line[0], line[1:]...)
	if err != nil {
		m.Tell(words[1], draft.Printed(out, err)) // an argument may be a token that the node has filled in
	}
	return err
}
