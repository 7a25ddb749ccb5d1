package services

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A likeness is how a wanted value compares with the one that "systemctl show" prints.
type likeness int

const (
	// cannotTell is for a directive that has no property, or one that systemd spells in a way of its own.
	cannotTell likeness = iota
	same
	differs
)

// printedAsGiven are the directives whose property is their own text.
var printedAsGiven = []string{
	"Restart", "KillMode", "Slice", "User", "Group", "SyslogIdentifier", "Description", "Type", "OOMPolicy",
}

// printedNumbers are those whose property is their own number, as are the limits.
var printedNumbers = []string{"StartLimitBurst", "TasksMax", "OOMScoreAdjust", "Nice", "CPUWeight", "IOWeight"}

// compare returns what systemd prints for a directive, and whether that is the wanted value.
func compare(l v1alpha1.DirectiveState, properties map[string]string) (shown string, _ likeness) {
	name, isSpan := strings.CutSuffix(l.Name, "Sec")
	if isSpan {
		name += "USec"
	}
	shown, has := properties[name]
	wanted := strings.ReplaceAll(l.Values[len(l.Values)-1], "%%", "%")
	switch {
	case !has || strings.HasPrefix(name, "Exec"):
		return "", cannotTell
	case wanted == "":
		return shown, cannotTell
	case isSpan:
		return shown, compareAs(timeSpan, wanted, shown)
	case slices.Contains(printedNumbers, name), strings.HasPrefix(name, "Limit"):
		return shown, compareAs(number, wanted, shown)
	case slices.Contains(printedAsGiven, name):
		return shown, compareAs(plainText, wanted, shown)
	}
	return shown, cannotTell
}

func compareAs[T comparable](parse func(string) (T, bool), wanted, shown string) likeness {
	a, okA := parse(wanted)
	b, okB := parse(shown)
	switch {
	case !okA || !okB:
		return cannotTell
	case a == b:
		return same
	default:
		return differs
	}
}

func plainText(text string) (string, bool) { return text, !strings.ContainsAny(text, `\"'`) }

// number takes no leading zero, which systemd may read as octal.
func number(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
}

var bareSeconds = regexp.MustCompile(`^[0-9.]+$`)

// timeSpan reads the spans that Go has units for. It leaves 0, which for some directives means no limit.
func timeSpan(text string) (time.Duration, bool) {
	if bareSeconds.MatchString(text) {
		text += "s"
	}
	span, err := time.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(text))
	return span.Truncate(time.Microsecond), err == nil && span > 0
}
