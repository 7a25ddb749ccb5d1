package desired

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A Reference is what only a node can replace: a Command's output, or the fact with a Name.
type Reference struct{ Command, Name string }

// NodeFacts are the names that a node has values for.
var NodeFacts = []string{"hostName", "hostIP", "providerID"}

var (
	// markup matches an escaped "${" or "${name}", an expression, or a name.
	markup          = regexp.MustCompile(`\\\$\\\{(?:\w*\\\})?|\$\{(?i:EXPR)\|((?s).*?)\|END\}|\$\{(\w+)\}`)
	expressionStart = regexp.MustCompile(`\$\{(?i:EXPR)\|`)
	unescape        = strings.NewReplacer(`\$\{`, "${", `\}`, "}")

	errUnterminated = errors.New("${EXPR| has no |END}")
)

// A piece is a stretch of text as written. With no Reference it is plain, unless it is an escape.
type piece struct {
	Reference
	text   string
	escape bool
}

func (p piece) plain() bool { return p.Reference == Reference{} && !p.escape }

func (p piece) forNode() bool { return p.Command != "" || slices.Contains(NodeFacts, p.Name) }

func pieces(text string) (all []piece, err error) {
	// This goes first, since each such start would send the search to the end of the text.
	if expressionStart.MatchString(text[strings.LastIndex(text, "|END}")+1:]) {
		return nil, errUnterminated
	}
	end := 0
	for _, at := range markup.FindAllStringSubmatchIndex(text, -1) {
		p := piece{text: text[at[0]:at[1]]}
		switch {
		case at[2] >= 0:
			if p.Command = strings.TrimSpace(unescape.Replace(text[at[2]:at[3]])); p.Command == "" {
				return nil, errors.New("${EXPR||END} has no command")
			}
		case at[4] >= 0:
			p.Name = text[at[4]:at[5]]
		default:
			p.escape = true
		}
		all, end = append(all, piece{text: text[end:at[0]]}, p), at[1]
	}
	return append(all, piece{text: text[end:]}), nil
}

// rewrite joins what replace makes of each piece.
func rewrite(text string, replace func(piece) (string, error)) (string, error) {
	all, err := pieces(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, p := range all {
		part, err := replace(p)
		if err != nil {
			return "", err
		}
		if out.WriteString(part); out.Len() > MaxSize {
			return "", errTooLarge
		}
	}
	return out.String(), nil
}

// Substitute replaces the references in a text of the kubelet's. What value returns is not looked at again.
func Substitute(text string, value func(Reference) (string, error)) (string, error) {
	return rewrite(text, func(p piece) (string, error) {
		switch {
		case p.forNode():
			return value(p.Reference)
		case p.escape:
			return unescape.Replace(p.text), nil
		default:
			return p.text, nil
		}
	})
}

// holds reports whether any piece of text is of a sort.
func holds(text string, sort func(piece) bool) bool {
	all, _ := pieces(text)
	return slices.ContainsFunc(all, sort)
}

// ShellAssignments returns what must precede a command that names any of values as ${name}. So
// the shell replaces them, and a value is never read as part of the command.
func ShellAssignments(command string, values map[string]string) string {
	// Neither "|END}" nor an escape may form in an assignment, which goes back into an expression.
	quote := strings.NewReplacer(`'`, `'\''`, `|`, `'\|'`, `\`, `'\\'`)
	var assignments []string
	for _, match := range markup.FindAllStringSubmatch(command, -1) {
		if value, ok := values[match[2]]; ok {
			assignments = append(assignments, match[2]+"='"+quote.Replace(value)+"'; ")
		}
	}
	slices.Sort(assignments)
	return strings.Join(slices.Compact(assignments), "")
}
