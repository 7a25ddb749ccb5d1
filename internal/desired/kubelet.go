package desired

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A kubeletReader reads one KubeletConfig. It replaces the object's own variables, and leaves the
// other references to the node.
type kubeletReader struct {
	*object
	variables   map[string]string
	expressions []string
	// idle lists what looks like a reference and will stay as written.
	idle field.ErrorList
}

func (o *object) readKubelet(spec v1alpha1.KubeletConfigSpec) *kubeletReader {
	r := &kubeletReader{object: o, variables: map[string]string{}}
	if spec.KubeletService != nil {
		for name, value := range spec.KubeletService.Variables {
			if r.variables[name] = string(value); slices.Contains(NodeFacts, name) {
				o.refuse(specPath.Child("kubeletService", "variables").Key(name), "the node gives ${%s} its value; choose another name", name)
			}
		}
		r.readService(*spec.KubeletService)
	}
	r.readConfiguration(specPath.Child("kubeletConfig"), spec.KubeletConfig)
	for _, name := range slices.Sorted(maps.Keys(spec.ExtraArgs)) {
		at := specPath.Child("extraArgs").Key(name)
		// The kubelet takes _ for -.
		arg := v1alpha1.KubeletArgState{Name: strings.ReplaceAll(name, "_", "-"), Value: r.value(at, string(spec.ExtraArgs[name]))}
		if holds(arg.Value, hasControl) {
			o.refuse(at, "must be one line")
		}
		o.setServices(at, v1alpha1.ServicesState{KubeletArgs: []v1alpha1.KubeletArgState{arg}})
	}
	for i, f := range spec.Files {
		r.readKubeletFile(specPath.Child("files").Index(i), f)
	}
	r.checkStart()
	r.readCommands(spec.Commands)
	return r
}

// IdleReferences names what in a KubeletConfig looks like a reference, and will stay as written.
// Commands and units are left out, as shells and systemd have references of their own.
func IdleReferences(spec v1alpha1.KubeletConfigSpec) field.ErrorList {
	return (&object{seen: map[Setting]origin{}}).readKubelet(spec).idle
}

// bind replaces the variables in text. Plain text goes through literal, and a variable's through quote.
func (r *kubeletReader) bind(at *field.Path, text string, literal, quote func(string) string) string {
	keep := func(p piece, plain func(string) string) string {
		switch {
		case p.plain():
			return plain(p.text)
		case p.Command != "":
			assignments := ShellAssignments(p.Command, r.variables)
			r.expressions = append(r.expressions, assignments+p.Command)
			return "${EXPR|" + assignments + strings.TrimSpace(p.text[len("${EXPR|"):])
		default:
			return p.text
		}
	}
	r.refuseMiscased(at, text)
	bound, err := rewrite(text, func(p piece) (string, error) {
		if value, ok := r.variables[p.Name]; ok {
			r.refuseMiscased(at, value)
			return rewrite(value, func(p piece) (string, error) { return keep(p, quote), nil })
		}
		return keep(p, literal), nil
	})
	if err != nil {
		r.refuse(at, "%v", err)
	}
	return bound
}

// value is bind for text that no other program replaces anything in.
func (r *kubeletReader) value(at *field.Path, text string) string {
	text = r.bind(at, text, strings.Clone, strings.Clone)
	all, _ := pieces(text)
	for _, p := range all {
		if p.Name != "" && !p.forNode() {
			r.idle = append(r.idle, field.Invalid(at, nil, p.text+" is no variable, and stays as written"))
		} else if p.plain() && strings.Contains(p.text, "${EXPR:") {
			r.idle = append(r.idle, field.Invalid(at, nil, "${EXPR:command} stays as written; ${EXPR|command|END} would run"))
		}
	}
	return text
}

func (r *kubeletReader) readKubeletFile(at *field.Path, f v1alpha1.KubeletFile) {
	owner, group, _ := strings.Cut(f.Owner, ":")
	content, next := r.value(at.Child("content"), f.Content), len(r.settings)
	entry := v1alpha1.File{
		Path: f.Path, Content: &content, Mode: f.Permissions,
		Owner: v1alpha1.Account(owner), Group: v1alpha1.Account(group),
		OnChange: &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{"kubelet"}},
	}
	r.readFile(at, entry)
	if next < len(r.settings) && holds(content, func(p piece) bool { return p.forNode() || p.escape }) {
		file := *r.settings[next].file
		file.Substitute = true
		r.settings[next] = assignFile(file)
		r.settings[next].given = givenBy(entry)
	}
}

// readCommands comes last, since its digest covers all the other settings.
func (r *kubeletReader) readCommands(commands []v1alpha1.KubeletCommand) {
	var run v1alpha1.KubeletRunState
	for i, c := range commands {
		bind := func(text string) string {
			return r.bind(specPath.Child("commands").Index(i), text, strings.Clone, strings.Clone)
		}
		bound := v1alpha1.KubeletCommand{Command: bind(c.Command)}
		if c.WorkingDir != "/" {
			bound.WorkingDir = bind(c.WorkingDir)
		}
		for _, arg := range c.Args {
			bound.Args = append(bound.Args, v1alpha1.Argument(bind(string(arg))))
		}
		run.Commands = append(run.Commands, bound)
	}
	run.Expressions = slices.Compact(slices.Sorted(slices.Values(r.expressions)))
	if len(run.Commands)+len(run.Expressions) == 0 {
		return
	}
	var settings []string
	for _, a := range r.settings {
		settings = append(settings, fmt.Sprintf("%x", a.value))
	}
	slices.Sort(settings)
	run.Digest = shortDigest([]any{settings, run.Commands})
	r.setServices(specPath.Child("commands"), v1alpha1.ServicesState{KubeletRuns: []v1alpha1.KubeletRunState{run}})
}

func shortDigest(value any) string { return fmt.Sprintf("%x", sha256.Sum256(encode(value)))[:16] }
