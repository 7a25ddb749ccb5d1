// Package unitfile reads the text of systemd's unit files and environment files as systemd does.
//
// The library go-systemd does not: it gives up on a line of 2,048 bytes, and ends a value at a
// comment between its lines.
package unitfile

import (
	"regexp"
	"strings"
)

// An Option is one assignment in a unit file.
type Option struct {
	Section, Name string
	// Value keeps the backslash and the line break wherever it goes on in another line.
	Value string
}

// Parse returns the assignments of a unit file, in order. Like systemd, it skips a line that is none.
func Parse(text []byte) (options []Option) {
	section := ""
	for _, line := range logicalLines(string(text)) {
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if name, value, ok := strings.Cut(line, "="); ok {
			options = append(options, Option{section, strings.TrimSpace(name), strings.TrimSpace(value)})
		}
	}
	return options
}

// logicalLines joins the lines that a backslash continues, and drops comments, also from between those.
func logicalLines(text string) (lines []string) {
	var parts []string
	// The added empty line ends a last one that has a backslash.
	for line := range strings.SplitSeq(strings.TrimPrefix(text, "\ufeff")+"\n", "\n") {
		line = strings.TrimSuffix(line, "\r")
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
			continue
		}
		backslashes := len(line) - len(strings.TrimRight(line, `\`))
		if backslashes%2 == 1 {
			parts = append(parts, strings.TrimSuffix(line, `\`))
			continue
		}
		parts = append(parts, line)
		for len(parts) > 1 && strings.TrimSpace(parts[len(parts)-1]) == "" {
			parts = parts[:len(parts)-1]
		}
		lines = append(lines, strings.TrimSpace(strings.Join(parts, "\\\n")))
		parts = nil
	}
	return lines
}

// In an environment file, quotes count only at the start of a value or right after other quotes.
const quotedPattern = `'[^']*'|"(?:[^"\\]|\\.)*"`

var (
	assignment   = regexp.MustCompile(`(?ms)^[ \t]*(\w+)[ \t]*=[ \t]*((?:(?:` + quotedPattern + `)[ \t]*)*)((?:[^\\\n]|\\.)*)`)
	quoted       = regexp.MustCompile(`(?s)` + quotedPattern)
	quotedEscape = regexp.MustCompile("\\\\(?:\n|([\"\\\\`$]))")
	bareEscape   = regexp.MustCompile(`\\(?:\n|(.))`)
)

// Environment returns the variables of a file that EnvironmentFile names.
func Environment(text []byte) map[string]string {
	env := map[string]string{}
	for _, match := range assignment.FindAllStringSubmatch(string(text), -1) {
		var value strings.Builder
		for _, part := range quoted.FindAllString(match[2], -1) {
			inner := part[1 : len(part)-1]
			if part[0] == '"' {
				inner = quotedEscape.ReplaceAllString(inner, "$1")
			}
			value.WriteString(inner)
		}
		value.WriteString(strings.TrimSpace(bareEscape.ReplaceAllString(match[3], "$1")))
		env[match[1]] = value.String()
	}
	return env
}
