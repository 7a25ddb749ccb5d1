package desired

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

// kubeletChange returns what judge makes of a change that restarts the kubelet.
func kubeletChange(from, to *v1alpha1.NodeState, judge func(forecast, *Change)) Effect {
	var c Change
	c.restart(kubeletUnit)
	judge(forecast{from, to}, &c)
	return c.Effect
}

func flagEffect(arg v1alpha1.KubeletArgState, _ bool, from, to *v1alpha1.NodeState) Effect {
	return kubeletChange(from, to, func(f forecast, c *Change) {
		if arg.Name == "config" || arg.Name == "config-dir" {
			f.judgeSwap(c, kubeletService, nil, nil)
		} else if path := drainingFlags[arg.Name]; path != nil {
			f.judgeValue(c, kubeletService, path, KubeletKeys(*from), KubeletKeys(*to))
		}
	})
}

// setsFlags reports whether a directive can change any of the kubelet's flags.
func setsFlags(d v1alpha1.DirectiveState) bool {
	return d.Unit == kubeletUnit && (d.Name == "ExecStart" || d.Name == "EnvironmentFile" ||
		d.Name == "Environment" && strings.Contains(strings.Join(d.Values, " "), "KUBELET_"))
}

func directiveEffect(d v1alpha1.DirectiveState, _ bool, from, to *v1alpha1.NodeState) Effect {
	switch {
	case d.Section == "Install":
		return Effect{}
	case d.Unit == containerdUnit:
		var c Change
		if c.restart(d.Unit); d.Name == "ExecStart" { // it may name another config.toml
			forecast{from, to}.judgeSwap(&c, containerdService, nil, nil)
		}
		c.need(containerdRestart(*to))
		return c.Effect
	}
	return kubeletChange(from, to, func(f forecast, c *Change) {
		if setsFlags(d) || slices.ContainsFunc(from.Directives, func(was v1alpha1.DirectiveState) bool { return was.Name == d.Name && setsFlags(was) }) {
			f.judgeSwap(c, kubeletService, nil, nil)
		}
	})
}

// runEffect takes it that each expression gives a new result. One that another object has too runs
// again when this one goes.
func runEffect(run v1alpha1.KubeletRunState, gone bool, from, to *v1alpha1.NodeState) (e Effect) {
	if slices.ContainsFunc(to.KubeletRuns, func(other v1alpha1.KubeletRunState) bool {
		return slices.ContainsFunc(other.Expressions, func(command string) bool { return slices.Contains(run.Expressions, command) })
	}) {
		e = kubeletChange(from, to, judgeExpressions)
		e.Lasting = []string{"the commands of ${EXPR} run on the node"}
	}
	if !gone && len(run.Commands) > 0 {
		e.Needs, e.Lasting = cmp.Or(e.Needs, v1alpha1.Restart), append(e.Lasting, "its commands run")
	}
	return e
}

func judgeExpressions(f forecast, c *Change) {
	keys := KubeletKeys(*f.to)
	for _, key := range keys {
		if expressionStart.MatchString(key.Value) {
			f.judgeValue(c, kubeletService, key.Path, keys, over(keys, v1alpha1.KeyState{Path: key.Path, Value: anyOther}))
		}
	}
	for _, d := range f.to.Directives {
		if setsFlags(d) && slices.ContainsFunc(d.Values, expressionStart.MatchString) {
			f.judgeSwap(c, kubeletService, nil, nil)
		}
	}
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

func scriptEffect(s v1alpha1.ContainerdScript, gone bool, _, _ *v1alpha1.NodeState) Effect {
	if gone {
		return Effect{}
	}
	return Effect{Needs: v1alpha1.Restart, Restarts: []string{containerdUnit}, Lasting: []string{"the script runs"}}
}
