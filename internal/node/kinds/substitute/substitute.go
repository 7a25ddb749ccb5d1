// Package substitute replaces the references in a KubeletConfig's texts. The command of an
// ${EXPR|command|END} runs as a Ground step, and its output is kept until its object changes.
package substitute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind runs the expressions of NodeState.KubeletRuns.
var Kind = draft.Kind{Claim: claim, Actions: []*draft.Action{evaluate}}

const (
	// topic holds, for each command, the occasion on which it ran, a line break, and its output.
	topic     = "kubelet expression"
	timeout   = 2 * time.Minute
	maxOutput = 64 << 10
)

var (
	evaluate = &draft.Action{Name: topic, Stage: draft.Ground, Do: draft.With(run)}

	errPending = errors.New("the value is not known yet")
)

type expression struct {
	Command  string `json:"command"`
	Occasion string `json:"occasion"`
}

func facts(n draft.Node) map[string]string {
	return map[string]string{"hostName": n.Name, "hostIP": n.IP, "providerID": n.ProviderID}
}

// script returns what the shell gets for a command.
func script(d *draft.Draft, command string) string {
	return desired.ShellAssignments(command, facts(d.Node)) + command
}

func claim(_ context.Context, d *draft.Draft) error {
	occasions := map[string]string{}
	for _, run := range d.Want.KubeletRuns {
		for _, command := range run.Expressions {
			occasions[command] += run.Digest
		}
	}
	for _, command := range inUse(d.Want) {
		e := expression{script(d, command), occasions[command]}
		if noted := d.Noted(topic)[e.Command]; strings.HasPrefix(noted, e.Occasion+"\n") {
			d.Note(topic, e.Command, noted)
			continue
		}
		step := draft.Step{Verb: "run", Name: "${EXPR|" + brief(command) + "|END}", Lasting: true}
		if err := d.Step(evaluate, step, e, v1alpha1.Restart); err != nil {
			return err
		}
	}
	return nil
}

// inUse returns the commands of the expressions that no higher priority has overridden, sorted.
func inUse(s v1alpha1.NodeState) (commands []string) {
	if len(s.KubeletRuns) == 0 {
		return nil
	}
	look := func(text string) (string, error) {
		return desired.Substitute(text, func(r desired.Reference) (string, error) {
			commands = append(commands, r.Command)
			return "", nil
		})
	}
	var texts []string
	for _, key := range s.Kubelet {
		_, _ = desired.FitKubeletKey(key, look) // whoever claims a setting reports its faults
	}
	for _, arg := range s.KubeletArgs {
		texts = append(texts, arg.Value)
	}
	for _, directive := range s.Directives {
		if directive.Unit == systemd.Kubelet {
			texts = append(texts, directive.Values...)
		}
	}
	for _, f := range s.Files {
		if f.Substitute {
			texts = append(texts, string(f.Content))
		}
	}
	for _, run := range s.KubeletRuns {
		for _, c := range run.Commands {
			texts = append(texts, c.Command, c.WorkingDir)
			for _, arg := range c.Args {
				texts = append(texts, string(arg))
			}
		}
	}
	for _, text := range texts {
		_, _ = look(text)
	}
	slices.Sort(commands)
	return slices.DeleteFunc(slices.Compact(commands), func(command string) bool { return command == "" })
}

func brief(command string) string {
	line := []rune(strings.Join(strings.Fields(command), " "))
	if len(line) > 60 {
		return string(line[:57]) + "..."
	}
	return string(line)
}

func run(ctx context.Context, m *draft.Machine, p *draft.Plan, e expression) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	out, err := m.Fetch(ctx, "sh", "-c", "--", e.Command)
	switch out = strings.TrimSpace(out); {
	case err != nil:
		return err
	case out == "": // a pipeline exits 0 when all but its last command fail
		return errors.New("it printed nothing")
	case len(out) > maxOutput || !utf8.ValidString(out) || strings.ContainsRune(out, 0):
		return errors.New("its output must be text of at most 64 KiB")
	}
	p.Note(topic, e.Command, e.Occasion+"\n"+out)
	return nil
}

// value returns a command's last output, which is all that a plan has to go by until the command runs again.
func value(d *draft.Draft, r desired.Reference) (string, error) {
	if r.Command != "" {
		if _, out, ok := strings.Cut(d.Noted(topic)[script(d, r.Command)], "\n"); ok {
			return out, nil
		}
	} else if fact := facts(d.Node)[r.Name]; fact != "" {
		return fact, nil
	} else if d.Live {
		return "", fmt.Errorf("${%s} has no value on this node", r.Name)
	}
	return "", errPending
}

// line is Substitute for a place that takes no line break.
func line(d *draft.Draft, text string, quote func(string) string) (string, error) {
	return desired.Substitute(text, func(r desired.Reference) (string, error) {
		out, err := value(d, r)
		if strings.ContainsFunc(out, unicode.IsControl) {
			return "", errors.New("the substituted value must be one line, with no control character")
		}
		return quote(out), err
	})
}

// outcome reports whether a setting's value is known. One that is not is left out of the plan.
func outcome(d *draft.Draft, name string, err error) (known bool, _ error) {
	switch {
	case errors.Is(err, errPending) && !d.Live:
		d.LeaveOut("%s, whose value only the running node knows", name)
		return false, nil
	case errors.Is(err, errPending) && d.Provisional():
		return false, nil
	case err != nil:
		return false, fmt.Errorf("%s: %w", name, err)
	}
	return true, nil
}

// Line returns the text of a setting, with each value on one line and passed through quote.
func Line(d *draft.Draft, name, text string, quote func(string) string) (_ string, known bool, err error) {
	text, err = line(d, text, quote)
	known, err = outcome(d, name, err)
	return text, known, err
}

// Text returns the text of a setting, with each value as it is.
func Text(d *draft.Draft, name, text string) (_ string, known bool, err error) {
	text, err = desired.Substitute(text, func(r desired.Reference) (string, error) { return value(d, r) })
	known, err = outcome(d, name, err)
	return text, known, err
}

// File returns a file's content.
func File(d *draft.Draft, f v1alpha1.FileState) (_ []byte, known bool, err error) {
	if !f.Substitute {
		return f.Content, true, nil
	}
	text, known, err := Text(d, f.Path, string(f.Content))
	return []byte(text), known, err
}

// KubeletKeys returns the wanted keys whose values are known, each checked against the kubelet's types.
func KubeletKeys(d *draft.Draft) (keys []v1alpha1.KeyState, _ error) {
	for _, key := range d.Want.Kubelet {
		var err error
		if strings.Contains(key.Value, "$") {
			key, err = desired.FitKubeletKey(key, func(text string) (string, error) { return line(d, text, strings.Clone) })
		}
		if known, err := outcome(d, "kubelet "+keyfile.Name(key.Path), err); err != nil {
			return nil, err
		} else if known {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
