package draft

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
)

// A failure is the end of a program that did not succeed, with all that it printed.
type failure struct {
	err            error
	stdout, stderr string
}

func (f *failure) Unwrap() error { return f.err }

// Error goes by the standard output only where that is all there is, as with a script that echoes its complaint.
func (f *failure) Error() string {
	for _, stream := range []string{f.stderr, desired.Mask(f.stdout)} {
		if cause := causeIn(stream); cause != "" {
			return f.err.Error() + ": " + cause
		}
	}
	return f.err.Error()
}

// Printed returns all that a program printed, given what Run returned for it.
func Printed(stdout string, err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return strings.Trim(strings.TrimRight(f.stdout, "\n")+"\n"+f.stderr, "\n")
	}
	return stdout
}

var (
	complaint = regexp.MustCompile(`(?i)^E: |\b(error|fatal|panic|fail(s|ed|ure)?|cannot|can't|could not|unable|` +
		`denied|refused|invalid|unknown|missing|not found|no such|no space)\b`)
	aside = regexp.MustCompile(`(?i)^(W: |W\d{4} |\W*warn)|level=(warn|info|debug)`)
)

// causeIn picks the lines that say why a program failed: its first complaints, since later ones tend to follow
// from those, and its last line. Lines stay whole, so that a secret in one can still be found and taken out.
// Where the output holds a credential, any line but a complaint may be a part of that.
func causeIn(output string) string {
	const most = 2
	var said, complaints []string
	var last string
	private := desired.HoldsCredential([]byte(output))
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if private && !complaint.MatchString(line) {
			continue
		}
		last = line
		if len(complaints) == most || aside.MatchString(line) {
			continue
		}
		said = append(said[max(0, len(said)-most):], line)
		if complaint.MatchString(line) {
			complaints = append(complaints, line)
		}
	}
	if len(complaints) == 0 {
		complaints = said // the last few
	}
	return desired.Mask(strings.Join(slices.Compact(append(complaints, last)), "; "))
}
