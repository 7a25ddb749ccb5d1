package desired

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	kubeletUnit    = "kubelet.service"
	containerdUnit = "containerd.service"
)

var (
	continuation = regexp.MustCompile(`[ \t]*\\\r?\n[ \t]*`)
	wordBreaker  = regexp.MustCompile(`[\x00-\x20\x7f"'\\;]`)
	assignsName  = regexp.MustCompile(`^\w+=`)
)

// QuoteFor returns how to put a value into a directive so that it stays one value, in quotes or out of them.
func QuoteFor(directive string) func(string) string {
	return func(value string) string {
		value = strings.ReplaceAll(value, "%", "%%")
		if strings.HasPrefix(directive, "Exec") {
			value = strings.ReplaceAll(value, "$", "$$")
		} else if directive != "Environment" {
			return value // systemd takes the rest of the line as it is
		}
		return wordBreaker.ReplaceAllStringFunc(value, func(c string) string { return fmt.Sprintf(`\x%02x`, c[0]) })
	}
}

func hasControl(p piece) bool { return p.plain() && strings.ContainsFunc(p.text, unicode.IsControl) }

// directives gathers the lines that one object gives a unit.
type directives struct {
	*object
	unit string
	// bind is nil for an object that has no references.
	bind  func(at *field.Path, text string, literal, quote func(string) string) string
	lines map[[2]string][]string
}

// add takes an empty value for an omitted field.
func (d *directives) add(at *field.Path, section, name, value string) {
	if value = strings.TrimSpace(value); value == "" {
		return
	}
	if strings.HasPrefix(name, "Exec") {
		value = continuation.ReplaceAllString(value, " ")
	}
	broken := strings.ContainsFunc(value, unicode.IsControl)
	if d.bind != nil {
		value = d.bind(at, value, strings.Clone, QuoteFor(name))
		broken = holds(value, hasControl)
	}
	if broken || strings.HasSuffix(value, `\`) {
		d.refuse(at, `must be one line that does not end in \; only a command line may go on after a \`)
	}
	d.put(at, section, name, value)
}

func (d *directives) put(at *field.Path, section, name, value string) {
	key := [2]string{section, name}
	if d.lines[key] = append(d.lines[key], value); len(d.lines[key]) > 1 && !Repeats(name) {
		d.refuse(at, "%s is also set by a field of its own", name)
	}
}

// Repeats reports whether a directive's lines add up. Of any other, the last line counts.
func Repeats(directive string) bool {
	switch directive {
	case "After", "Wants", "Requires", "Documentation", "WantedBy", "RequiredBy", "Environment", "EnvironmentFile":
		return true
	}
	return strings.HasPrefix(directive, "Exec") && directive != "ExecStart"
}

func (d *directives) addNumber(at *field.Path, section, name string, value *int32) {
	if value != nil {
		d.put(at, section, name, strconv.Itoa(int(*value)))
	}
}

func (d *directives) addUnits(at *field.Path, section, name string, units v1alpha1.UnitNames) {
	for _, unit := range units {
		d.add(at, section, name, withSuffix(unit))
	}
}

// finish adds the fields that both services have, and sets all the lines.
func (d *directives) finish(at *field.Path, s v1alpha1.ServiceBasics) {
	d.add(at.Child("execStart"), "Service", "ExecStart", string(s.ExecStart))
	d.add(at, "Service", "Restart", s.Restart)
	d.add(at, "Service", "KillMode", s.KillMode)
	d.addNumber(at, "Unit", "StartLimitBurst", s.StartLimitBurst)
	for _, name := range sortedKeys(s.CustomExtra) {
		at, value := at.Child("customExtra").Key(name), string(s.CustomExtra[name])
		if strings.TrimSpace(value) == "" {
			d.put(at, "Service", name, "") // which resets a list
		}
		d.add(at, "Service", name, value)
	}
	for key, values := range d.lines {
		d.setServices(at, v1alpha1.ServicesState{Directives: []v1alpha1.DirectiveState{{Unit: d.unit, Section: key[0], Name: key[1], Values: values}}})
	}
}

func (r *kubeletReader) readService(spec v1alpha1.KubeletService) {
	at := specPath.Child("kubeletService")
	if spec.Enabled != nil && !*spec.Enabled {
		if spec.Unit != nil || spec.Service != nil || spec.Install != nil {
			r.idle = append(r.idle, field.Invalid(at.Child("enabled"), nil, "is false, so unit, service and install are left out"))
		}
		return
	}
	r.set(at.Child("enabled"), v1alpha1.NodeState{Units: []v1alpha1.UnitState{{Name: kubeletUnit, Enabled: spec.Enabled}}})
	d := &directives{object: r.object, unit: kubeletUnit, bind: r.bind, lines: map[[2]string][]string{}}
	if u, at := spec.Unit, at.Child("unit"); u != nil {
		d.add(at.Child("description"), "Unit", "Description", string(u.Description))
		d.add(at.Child("documentation"), "Unit", "Documentation", string(u.Documentation))
		d.addUnits(at.Child("after"), "Unit", "After", u.After)
		d.addUnits(at.Child("wants"), "Unit", "Wants", u.Wants)
		d.addUnits(at.Child("requires"), "Unit", "Requires", u.Requires)
	}
	if i, at := spec.Install, at.Child("install"); i != nil {
		d.addUnits(at.Child("wantedBy"), "Install", "WantedBy", i.WantedBy)
		d.addUnits(at.Child("requiredBy"), "Install", "RequiredBy", i.RequiredBy)
	}
	var basics v1alpha1.ServiceBasics
	if spec.Service != nil {
		basics = spec.Service.ServiceBasics
		d.addKubeletLines(at.Child("service"), *spec.Service)
	}
	d.finish(at.Child("service"), basics)
}

func (d *directives) addKubeletLines(at *field.Path, s v1alpha1.KubeletServiceSection) {
	for i, line := range s.ExecStartPre {
		d.add(at.Child("execStartPre").Index(i), "Service", "ExecStartPre", string(line))
	}
	for i, entry := range s.Environment {
		at, text := at.Child("environment").Index(i), string(entry)
		if strings.HasPrefix(text, `"`) { // as in a unit file
			text = strings.TrimSuffix(text[1:], `"`)
		}
		if !assignsName.MatchString(text) || holds(text, hasControl) {
			d.refuse(at, "must be NAME=value, on one line")
		}
		d.put(at, "Service", "Environment", `"`+d.bind(at, text, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace, QuoteFor("Environment"))+`"`)
	}
	for i, file := range s.EnvironmentFile {
		d.add(at.Child("environmentFile").Index(i), "Service", "EnvironmentFile", string(file))
	}
	d.addNumber(at, "Service", "RestartSec", s.RestartSec)
	d.addNumber(at, "Unit", "StartLimitIntervalSec", s.StartLimitInterval)
	d.add(at.Child("standardOutput"), "Service", "StandardOutput", string(s.StandardOutput))
	d.add(at.Child("standardError"), "Service", "StandardError", string(s.StandardError))
	d.add(at.Child("syslogIdentifier"), "Service", "SyslogIdentifier", string(s.SyslogIdentifier))
	d.add(at.Child("workingDirectory"), "Service", "WorkingDirectory", string(s.WorkingDirectory))
	d.add(at, "Service", "User", string(s.User))
	d.add(at, "Service", "Group", string(s.Group))
}

func (o *object) readContainerdService(s v1alpha1.ContainerdService) {
	at, d := specPath.Child("service"), &directives{object: o, unit: containerdUnit, lines: map[[2]string][]string{}}
	d.add(at, "Service", "Slice", s.Slice)
	d.add(at, "Service", "RestartSec", string(s.RestartSec))
	d.add(at, "Unit", "StartLimitIntervalSec", string(s.StartLimitInterval))
	d.add(at, "Service", "TimeoutStopSec", string(s.TimeoutStopSec))
	if l, at := s.Logging, at.Child("logging"); l != nil {
		d.add(at, "Service", "StandardOutput", string(l.StandardOutput))
		d.add(at, "Service", "StandardError", string(l.StandardError))
		d.add(at.Child("syslogIdentifier"), "Service", "SyslogIdentifier", string(l.SyslogIdentifier))
		d.add(at, "Service", "LogLevelMax", l.LogLevelMax)
	}
	d.finish(at, s.ServiceBasics)
}
