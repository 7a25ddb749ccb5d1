package systemd

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	shells     = []string{"sh", "bash", "dash", "ash"}
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	// plainPiece matches what a script may hold, and still be one command whose words follow from the
	// unit's variables: quoted text, an escape, a variable, spaces, or text with no meaning to a shell.
	plainPiece = regexp.MustCompile(`'[^']*'|"(?:[^"\\$\x60]|` + plainVariable + `)*"|\\.|` + plainVariable + `|[ \t]+|[-\w.,:=/%@+]+`)
)

const plainVariable = `\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}`

// Script returns the text that a command line has a shell run, as in sh -c 'text'.
func (c CommandLine) Script() (script string, ok bool) {
	shell := slices.IndexFunc(c, func(word string) bool { return slices.Contains(shells, path.Base(word)) })
	flag := slices.IndexFunc(c, scriptFlag.MatchString)
	if shell < 0 || flag < shell || flag == len(c)-1 {
		return "", false
	}
	return c[flag+1], strings.HasPrefix(c[shell+1], "-") // or else the flag is that of a script in a file
}

// plainCommand returns the words of a script that is one plain command, and nil for any other.
func plainCommand(script string, env map[string]string) CommandLine {
	script = strings.TrimSpace(script)
	pieces := plainPiece.FindAllString(script, -1)
	if strings.Join(pieces, "") != script {
		return nil
	}
	const gap = "\x00" // which no argument can hold
	gaps := strings.NewReplacer(" ", gap, "\t", gap, "\n", gap)
	lookUp := func(name string) string { return env[name] }
	for i, piece := range pieces {
		switch piece[0] {
		case '\'':
			pieces[i] = strings.Trim(piece, "'")
		case '"':
			pieces[i] = os.Expand(strings.Trim(piece, `"`), lookUp)
		case '\\':
			pieces[i] = piece[1:]
		default:
			pieces[i] = gaps.Replace(os.Expand(piece, lookUp))
		}
	}
	words := strings.FieldsFunc(strings.Join(pieces, ""), func(c rune) bool { return string(c) == gap })
	if len(words) > 0 && words[0] == "exec" {
		return words[1:]
	}
	return words
}
