package unitfile

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// character matches an escape, or else one character.
	character = regexp.MustCompile(`(?s)\\x[[:xdigit:]]{2}|\\[0-7]{3}|\\.|.`)
	variable  = regexp.MustCompile(`\$\$|\$\{\w+\}`)
)

// Words splits the value of an option such as Environment, and takes its quotes and escapes away.
func Words(value string) []string {
	words := split(strings.ReplaceAll(value, "\\\n", " "), unescape)
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "%%", "%")
	}
	return words
}

// Command returns the program and the arguments that the value of an option such as ExecStart runs.
func Command(value string, env map[string]string) (line []string) {
	words := Words(value)
	if len(words) == 0 {
		return nil
	}
	program := strings.TrimLeft(words[0], "-@:+!")
	prefixes, args := strings.TrimSuffix(words[0], program), words[1:]
	if strings.Contains(prefixes, "@") && len(args) > 0 {
		args = args[1:] // the name that the program is told it has
	}
	if strings.Contains(prefixes, ":") {
		return append([]string{program}, args...)
	}
	for _, word := range append([]string{program}, args...) {
		line = append(line, expand(word, env)...)
	}
	return line
}

// expand replaces the variables in a word. $NAME counts only as a whole word, and may give several.
func expand(word string, env map[string]string) []string {
	if name, bare := strings.CutPrefix(word, "$"); bare && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$") {
		return split(env[name], func(escape string) string { return escape[1:] })
	}
	return []string{variable.ReplaceAllStringFunc(word, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		return env[strings.Trim(reference, "${}")]
	})}
}

// split cuts text at the spaces outside quotes.
func split(text string, unescape func(string) string) (words []string) {
	var word strings.Builder
	quote, begun := "", false
	for _, c := range character.FindAllString(text, -1) {
		switch {
		case quote == "" && strings.Trim(c, " \t\r\n") == "":
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun = false
			continue
		case c == quote:
			quote = ""
		case quote == "" && (c == `"` || c == "'"):
			quote = c
		case len(c) > 1 && c[0] == '\\':
			word.WriteString(unescape(c))
		default:
			word.WriteString(c)
		}
		begun = true
	}
	if begun {
		words = append(words, word.String())
	}
	return words
}

// unescape knows C's escapes and \s. systemd leaves any other as it is written.
func unescape(escape string) string {
	switch escape {
	case `\s`:
		return " "
	case `\'`:
		return "'"
	}
	if text, err := strconv.Unquote(`"` + escape + `"`); err == nil {
		return text
	}
	return escape
}
