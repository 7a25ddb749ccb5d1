package trust

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// maxHints bounds the pull requests that are tried for one squash.
const maxHints = 8

var (
	pullHint   = regexp.MustCompile(`\(#([1-9]\d{0,9})\)|!([1-9]\d{0,9})\b`)
	anyTrailer = regexp.MustCompile(`^[\w-]+: `)
	acceptLine = regexp.MustCompile(`^(?i:` + AcceptTrailer + `):[ \t]*([0-9a-fA-F]{40})$`)
)

func subject(message string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	runes := []rune(strings.TrimSpace(line[:min(len(line), 1024)]))
	return printable(string(runes[:min(len(runes), 120)]))
}

// pullRefs returns the refs of the pull requests that a message names, the likeliest first:
// forges add the number at the end of the subject, or at the end of the message.
func pullRefs(message string) []string {
	var refs []string
	first, rest, _ := strings.Cut(message, "\n")
	for _, part := range []string{first, rest} {
		for _, match := range slices.Backward(pullHint.FindAllStringSubmatch(part, -1)) {
			ref := "refs/pull/" + match[1] + "/head"
			if match[1] == "" {
				ref = "refs/merge-requests/" + match[2] + "/head"
			}
			if len(refs) < maxHints && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// acceptedCommits returns the commits that a message's trailers accept. Trailers stand in the last
// paragraph, or in a row of paragraphs of nothing else at the end, as repeated git commit -m writes them.
func acceptedCommits(message string) []objects.ID {
	var ids []objects.ID
	last, prose := true, false
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(message), "\n")) {
		line = strings.TrimRight(line, " \t\r")
		switch match := acceptLine.FindStringSubmatch(line); {
		case match != nil:
			ids = append(ids, plumbing.NewHash(match[1]))
		case line == "":
			last = false
		case !anyTrailer.MatchString(line):
			prose = true
		}
		if prose && !last {
			break
		}
	}
	return ids
}
