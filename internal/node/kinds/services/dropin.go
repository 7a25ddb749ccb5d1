package services

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// longCommand is the length from which a command gets a line for each flag.
const longCommand = 1000

var (
	percent    = regexp.MustCompile(`%%?`)
	percentage = regexp.MustCompile(`^[0-9.]+%%$`)
	nextFlag   = regexp.MustCompile(`([^\\]) (["']?--)`)
)

// escapePercent keeps systemd from reading a % as a specifier. %% is one percent sign already.
func escapePercent(text string) string {
	text = percent.ReplaceAllLiteralString(text, "%%")
	if percentage.MatchString(text) { // CPUQuota and the like know no specifiers, and so no %%
		return strings.TrimSuffix(text, "%")
	}
	return text
}

// inForce returns the values of a directive that count.
func inForce(options []unitfile.Option, l v1alpha1.DirectiveState) (values []string) {
	for _, o := range options {
		if o.Section != l.Section || o.Name != l.Name {
			continue
		}
		if o.Value == "" || !desired.Repeats(l.Name) {
			values = nil
		}
		switch {
		case o.Value == "":
		case l.Section == "Unit" && desired.Repeats(l.Name):
			values = append(values, o.Value)
			values = append(values, strings.Fields(o.Value)...)
		default:
			values = append(values, o.Value)
		}
	}
	return values
}

func fields(text string) []string { return strings.Fields(strings.ReplaceAll(text, "\\\n", " ")) }

func has(values []string, value string) bool {
	return slices.ContainsFunc(values, func(v string) bool { return slices.Equal(fields(v), fields(value)) })
}

// lacks reports whether the values that count for a directive fall short of the wanted ones. An empty one resets a list.
func lacks(values []string, l v1alpha1.DirectiveState) bool {
	if l.Values[len(l.Values)-1] == "" {
		return len(values) > 0
	}
	return slices.ContainsFunc(l.Values[slices.Index(l.Values, "")+1:], func(value string) bool { return !has(values, value) })
}

// firstMissing names a directive that the unit does not have as wanted in a view.
func firstMissing(v draft.View, service string, lines []v1alpha1.DirectiveState) string {
	options := systemd.Options(v, service)
	for _, l := range lines {
		if lacks(inForce(options, l), l) {
			return l.Name
		}
	}
	return ""
}

// dropIn returns theirs followed by the lines. A line that adds to a list is not written if options have it.
func dropIn(theirs string, lines []v1alpha1.DirectiveState, options []unitfile.Option) (string, error) {
	var text strings.Builder
	if theirs != "" {
		text.WriteString(theirs + "\n\n") // the empty line ends one that ends in \
	}
	text.WriteString("# Managed by Nodeseal. Change it in Git.\n")
	for _, section := range []string{"Unit", "Service"} {
		header := "[" + section + "]\n"
		for _, l := range lines {
			if l.Section != section {
				continue
			}
			values, err := written(l, inForce(options, l))
			if err != nil {
				return "", err
			}
			for _, value := range values {
				text.WriteString(header + l.Name + "=" + value + "\n")
				header = ""
			}
		}
	}
	return text.String(), nil
}

func written(l v1alpha1.DirectiveState, have []string) (values []string, _ error) {
	if l.Name == "ExecStart" {
		values = []string{""} // a service has only one
	}
	for _, value := range l.Values {
		if desired.Repeats(l.Name) && value != "" && has(have, value) {
			continue
		}
		if len(value) > longCommand && strings.HasPrefix(l.Name, "Exec") {
			value = nextFlag.ReplaceAllString(value, "$1\\\n$2") // systemd reads a space there
		}
		if strings.HasSuffix(value, `\`) {
			return nil, fmt.Errorf(`%s may not end in \`, l.Name)
		}
		values = append(values, value)
	}
	return values, nil
}
