package nodestate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// DefaultInterpreter reads a script that names no other.
const DefaultInterpreter = "/bin/bash"

var servicesAreas = []area{
	wholeStateArea[v1alpha1.KubeletArgState]{listArea[v1alpha1.KubeletArgState]{
		Name: "kubelet flag",
		In:   func(s *v1alpha1.NodeState) *[]v1alpha1.KubeletArgState { return &s.KubeletArgs },
		Key:  func(a v1alpha1.KubeletArgState) string { return "--" + a.Name },
		Show: func(a v1alpha1.KubeletArgState) string { return a.Value },
	}, flagEffect},
	wholeStateArea[v1alpha1.DirectiveState]{listArea[v1alpha1.DirectiveState]{
		Name: "service",
		In:   func(s *v1alpha1.NodeState) *[]v1alpha1.DirectiveState { return &s.Directives },
		Key:  func(d v1alpha1.DirectiveState) string { return d.Unit + " " + d.Name },
		Show: func(d v1alpha1.DirectiveState) string { return strings.Join(d.Values, "\n") },
	}, directiveEffect},
	wholeStateArea[v1alpha1.KubeletRunState]{listArea[v1alpha1.KubeletRunState]{
		Name: "kubelet commands",
		In:   func(s *v1alpha1.NodeState) *[]v1alpha1.KubeletRunState { return &s.KubeletRuns },
		Key:  func(r v1alpha1.KubeletRunState) string { return r.Digest },
		Show: showRun,
	}, runEffect},
	wholeStateArea[v1alpha1.ContainerdScript]{listArea[v1alpha1.ContainerdScript]{
		Name: "containerd script",
		In:   func(s *v1alpha1.NodeState) *[]v1alpha1.ContainerdScript { return &s.ContainerdScripts },
		Key:  ScriptID,
		Show: showScript,
	}, scriptEffect},
}

// A wholeStateArea is a listArea whose effects depend on other settings too.
type wholeStateArea[T any] struct {
	listArea[T]
	// judge gets the entry after the change, or the one that has gone.
	judge func(entry T, gone bool, from, to *v1alpha1.NodeState) Effect
}

func (a wholeStateArea[T]) effect(setting string, from, to *v1alpha1.NodeState) Effect {
	list := a.listArea
	list.Effect = func(before, after *T) Effect { return a.judge(*cmp.Or(after, before), after == nil, from, to) }
	return list.effect(setting, from, to)
}

func (o *object) setServices(at *field.Path, part v1alpha1.ServicesState) {
	o.set(at, v1alpha1.NodeState{ServicesState: part})
}

func kubeletRestart(atLeast v1alpha1.Disruption) Effect {
	if !atLeast.Exceeds(v1alpha1.Restart) {
		atLeast = v1alpha1.Restart
	}
	return Effect{Needs: atLeast, Restarts: []string{kubeletUnit}}
}

func flagEffect(arg v1alpha1.KubeletArgState, _ bool, from, to *v1alpha1.NodeState) Effect {
	switch {
	case arg.Name == "config" || arg.Name == "config-dir": // other files may say anything
		return kubeletRestart(v1alpha1.Drain)
	case drainingFlags[arg.Name] != nil:
		return kubeletRestart(KubeletImpact(KubeletKeys(*from), KubeletKeys(*to)).Disruption)
	default:
		return kubeletRestart(v1alpha1.Restart)
	}
}

func directiveEffect(d v1alpha1.DirectiveState, _ bool, _, to *v1alpha1.NodeState) Effect {
	switch {
	case d.Section == "Install":
		return Effect{}
	case d.Unit == containerdUnit:
		return Effect{Needs: ContainerdRestart(*to), Restarts: []string{d.Unit}}
	case d.Name == "ExecStart" || strings.HasPrefix(d.Name, "Environment"): // any of the node's flags may change
		return kubeletRestart(v1alpha1.Drain)
	default:
		return kubeletRestart(v1alpha1.Restart)
	}
}

// runEffect takes it that each expression gives a new result.
func runEffect(run v1alpha1.KubeletRunState, gone bool, _, to *v1alpha1.NodeState) (e Effect) {
	shared := slices.ContainsFunc(to.KubeletRuns, func(other v1alpha1.KubeletRunState) bool {
		return slices.ContainsFunc(other.Expressions, func(command string) bool { return slices.Contains(run.Expressions, command) })
	})
	if shared {
		keys := KubeletKeys(*to)
		fresh := slices.Clone(keys)
		for i, key := range fresh {
			if expressionStart.MatchString(key.Value) {
				fresh[i].Value += "?"
			}
		}
		e = kubeletRestart(KubeletImpact(keys, fresh).Disruption)
		for _, d := range to.Directives {
			if needs := directiveEffect(d, false, nil, to).Needs; needs.Exceeds(e.Needs) && d.Unit == kubeletUnit && slices.ContainsFunc(d.Values, expressionStart.MatchString) {
				e.Needs = needs
			}
		}
		e.Lasting = []string{"the commands of ${EXPR} run on the node"}
	}
	if !gone && len(run.Commands) > 0 {
		e.Needs, e.Lasting = cmp.Or(e.Needs, v1alpha1.Restart), append(e.Lasting, "its commands run")
	}
	return e
}

func showRun(run v1alpha1.KubeletRunState) string {
	var lines []string
	for _, command := range run.Expressions {
		lines = append(lines, "${EXPR|"+command+"|END}")
	}
	for _, c := range run.Commands {
		line := showCommand(c.Command, c.Args)
		if c.WorkingDir != "" {
			line += " (in " + c.WorkingDir + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func showCommand(program string, args []v1alpha1.Argument) string {
	for _, arg := range args {
		program += fmt.Sprintf(" %q", arg)
	}
	return program
}

func (o *object) readScript(s v1alpha1.ContainerdScript) {
	if s.Content != "" {
		s.Path = ""
	}
	if s.Interpreter == DefaultInterpreter {
		s.Interpreter = ""
	}
	s.Path = v1alpha1.HostPath(cleanPath(s.Path))
	o.setServices(specPath.Child("script"), v1alpha1.ServicesState{ContainerdScripts: []v1alpha1.ContainerdScript{s}})
}

// ScriptID tells scripts apart, so that those of several objects all run.
func ScriptID(s v1alpha1.ContainerdScript) string { return shortDigest(s) }

func showScript(s v1alpha1.ContainerdScript) string {
	line := showCommand(cmp.Or(s.Interpreter, DefaultInterpreter)+" "+cmp.Or(string(s.Path), "(this script)"), s.Args)
	return strings.TrimSuffix(line+"\n"+s.Content, "\n")
}

func scriptEffect(s v1alpha1.ContainerdScript, gone bool, _, to *v1alpha1.NodeState) Effect {
	if gone {
		return Effect{}
	}
	return Effect{Needs: ContainerdRestart(*to), Restarts: []string{containerdUnit}, Lasting: []string{"the script runs"}}
}
