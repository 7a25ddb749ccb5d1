// Package systemd reads and drives a host's units with the host's own systemctl, which works
// without D-Bus.
package systemd

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// The two services that every node has.
const (
	Kubelet    = "kubelet.service"
	Containerd = "containerd.service"
)

// jobTimeout is above systemd's default time to stop a unit plus that to start it.
const jobTimeout = 4 * time.Minute

// Status is how a unit stands.
type Status struct {
	Load, Active, Sub, FileState, Type, Result string
	// Invocation changes with each start.
	Invocation string
}

// Running is true also for a unit that is trying to run, or has given up trying.
func (s Status) Running() bool { return s.Active != "inactive" }

// Ctl runs systemctl with the given verb and options on units.
func Ctl(ctx context.Context, m *draft.Machine, verb string, units ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	out, err := m.Run(ctx, "systemctl", slices.Concat(strings.Fields(verb), []string{"--"}, units)...)
	if err != nil {
		return out, fmt.Errorf("systemctl %s: %w", strings.Join(append(strings.Fields(verb)[:1], units...), " "), err)
	}
	return out, nil
}

// Show returns a unit's status. One that does not exist is inactive, and so is all in a folder.
func Show(ctx context.Context, m *draft.Machine, unit string) (Status, error) {
	if !m.Live {
		return Status{Active: "inactive"}, nil
	}
	out, err := Ctl(ctx, m, "show --property=LoadState,ActiveState,SubState,UnitFileState,Type,Result,InvocationID", unit)
	p := parseProperties(out)
	return Status{
		Load: p["LoadState"], Active: p["ActiveState"], Sub: p["SubState"], FileState: p["UnitFileState"],
		Type: p["Type"], Result: p["Result"], Invocation: p["InvocationID"],
	}, err
}

// Properties returns some properties of each unit, in one call. One that a unit lacks is empty.
func Properties(ctx context.Context, m *draft.Machine, names []string, units ...string) (map[string]map[string]string, error) {
	// Every unit has a LoadState, so that no block is empty.
	out, err := Ctl(ctx, m, "show --property=LoadState,"+strings.Join(names, ","), units...)
	if err != nil {
		return nil, err
	}
	blocks := strings.Split(strings.TrimSpace(out), "\n\n")
	if len(blocks) != len(units) {
		return nil, fmt.Errorf("systemctl show tells of %d units, not %d", len(blocks), len(units))
	}
	all := map[string]map[string]string{}
	for i, unit := range units {
		all[unit] = parseProperties(blocks[i])
	}
	return all, nil
}

func parseProperties(text string) map[string]string {
	properties := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[name] = value
	}
	return properties
}

// InvocationLink returns a path that is there while a unit runs, and is made anew at each start.
func InvocationLink(unit string) string { return "/run/systemd/units/invocation:" + unit }

// Start is Ctl for the verbs that start units. It lifts the limit on starts that a crash loop
// leaves, and gives a failure in the unit's own words.
func Start(ctx context.Context, m *draft.Machine, verb string, units ...string) error {
	began := time.Now()
	_, _ = Ctl(ctx, m, "reset-failed", units...) // fails for a unit that is not loaded
	_, err := Ctl(ctx, m, verb, units...)
	if err == nil {
		return nil
	}
	for _, unit := range units {
		if s, showErr := Show(ctx, m, unit); showErr == nil && s.Active != "active" && s.Load == "loaded" {
			return Trouble(m, unit, began, "does not "+verb)
		}
	}
	return err
}

// Running returns a probe that passes while a unit is active. It sees through Restart=always,
// which keeps a unit looking alive, by counting the starts.
func Running(m *draft.Machine, unit string, t draft.Trial) draft.Probe {
	// One death may be a start before something else was ready, and at boot there may be more.
	tolerated, starts := 1, []string{}
	if t.Booted {
		tolerated = 4
	}
	return draft.Probe{Name: unit, Check: func(ctx context.Context) error {
		s, err := Show(ctx, m, unit)
		if err != nil {
			return err
		}
		again := s.Invocation != "" && !slices.Contains(starts, s.Invocation)
		if again {
			starts = append(starts, s.Invocation)
		}
		deaths := len(starts) - 1
		if strings.HasPrefix(s.Sub, "auto-restart") {
			deaths++
		}
		switch {
		case deaths > tolerated:
			return draft.Hopeless{Err: Trouble(m, unit, t.Since, "keeps crashing")}
		case s.Active == "failed":
			return draft.Hopeless{Err: Trouble(m, unit, t.Since, "failed")}
		case again && deaths > 0:
			return fmt.Errorf("%s has started again", unit)
		case s.Active == "active", s.Type == "oneshot" && s.Active == "inactive" && s.Result == "success":
			return nil
		case deaths > 0:
			return Trouble(m, unit, t.Since, "crashed")
		default:
			return fmt.Errorf("%s is %s", unit, s.Active)
		}
	}}
}

// Trouble returns an error that says what a unit does, with its last complaint since a time. The
// journal is read only when the words are first wanted, since most errors of probes are dropped.
func Trouble(m *draft.Machine, unit string, since time.Time, does string) error {
	return lazyError(sync.OnceValue(func() string {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		log, _ := m.Run(ctx, "journalctl", "--quiet", "--no-pager", "--output=cat", "--lines=1000",
			fmt.Sprintf("--since=@%d", since.Unix()), "_SYSTEMD_UNIT="+unit)
		return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", unit, does, lastError(log)), ": ")
	}))
}

type lazyError func() string

func (e lazyError) Error() string { return e() }

// complaints match log lines, the most telling kind first. The group is the part worth showing.
var complaints = []*regexp.Regexp{
	regexp.MustCompile(`"(?:command failed|Failed to start [^"]*)" err=[<"]((?:[^"\\]|\\.)+)`),
	regexp.MustCompile(`failed to load plugin.*(?:\.cri\b).*?error="((?:[^"\\]|\\.)+)`),
	regexp.MustCompile(`failed to load plugin.*?error="((?:[^"\\]|\\.)+)".*\.cri\b`),
	regexp.MustCompile(`^(?:containerd|Error|panic): (.+)`),
	regexp.MustCompile(`^[EF]\d{4} [^\]]*\] (.+)`),
	regexp.MustCompile(`level=(?:error|fatal) msg=(.+)`),
	regexp.MustCompile(`(\S.*)`),
}

// lastError picks from a service's log the line that best says why it does not work.
func lastError(log string) string {
	lines := strings.Split(log, "\n")
	for _, complaint := range complaints {
		for _, line := range slices.Backward(lines) {
			if match := complaint.FindStringSubmatch(line); match != nil {
				// The kubelet follows a complaint about its configuration with a dump of all of it.
				text, _, _ := strings.Cut(match[1], ", path: &")
				return strings.ReplaceAll(text, `\"`, `"`)
			}
		}
	}
	return ""
}
