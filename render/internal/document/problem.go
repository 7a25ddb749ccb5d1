package document

import (
	"fmt"
	"strings"
)

// Pos is a place in the repository. Line is 0 for a whole file.
type Pos struct {
	File string
	Line int
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problemf returns a Problem at p.
func (p Pos) Problemf(format string, args ...any) *Problem {
	return &Problem{Pos: p, Text: fmt.Sprintf(format, args...)}
}

// Problem is a fault of the content. Its text never quotes a string value, which may be a password.
type Problem struct {
	Pos
	// Object is Kind/name, if the fault is inside one.
	Object string
	Field  string
	Text   string
}

func (p Problem) String() string {
	var line strings.Builder
	for _, part := range []string{p.Pos.String(), p.Object, p.Field} {
		if part != "" {
			line.WriteString(part + ": ")
		}
	}
	return line.String() + p.Text
}
