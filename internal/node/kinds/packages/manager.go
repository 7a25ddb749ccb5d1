package packages

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A System is a family of package managers.
type System string

// The values of System.
const (
	Apt System = "apt"
	DNF System = "dnf"
)

// ErrNoSystem is the refusal on a host where SystemOf finds none.
var ErrNoSystem = errors.New("the host has neither apt nor dnf")

// SystemOf returns the package system of the host where exists looks, or "".
func SystemOf(exists func(path string) bool) System {
	switch {
	case exists("/etc/apt") && exists(dpkgStatus):
		return Apt
	case exists("/etc/dnf"):
		return DNF
	}
	return ""
}

// A manager drives one package manager. No method asks a question, and each waits for others who
// hold the manager's lock.
type manager interface {
	// databases are the paths that change when installed does.
	databases() []string
	installed(ctx context.Context) (map[string]status, error)
	// settle finishes, as far as it can, what an interrupted run left.
	settle(ctx context.Context) error
	// refresh reads the repositories' indexes again.
	refresh(ctx context.Context) error
	// find returns the argument that installs a version, or with none any.
	find(ctx context.Context, name, version string) (string, error)
	// rehearse returns what carry would do.
	rehearse(ctx context.Context, o order) ([]effect, error)
	download(ctx context.Context, o order) error
	// contents returns the paths in the packages that an order with these effects installs, once it is downloaded.
	contents(ctx context.Context, o order, effects []effect) ([]string, error)
	// unpackaged returns those of the paths, which must exist, that belong to no package.
	unpackaged(ctx context.Context, paths []string) ([]string, error)
	carry(ctx context.Context, o order) error
	lock(ctx context.Context, name string, locked bool) error
	folders() folders
	// pretend returns the manager for a rehearsal. It is false if none would foretell the real run.
	pretend(as standIn, have map[string]status) (manager, bool)
}

func managerOf(m *draft.Machine) (manager, error) {
	switch SystemOf(m.FS.Exists) {
	case Apt:
		return apt{Machine: m}, nil
	case DNF:
		return dnf{Machine: m}, nil
	}
	return nil, ErrNoSystem
}

// A status is what the host has of one package.
type status struct {
	// Version is empty if it is not installed.
	Version string `json:"version,omitempty"`
	// Beside holds more versions, for a package such as dnf's kernel.
	Beside []string `json:"beside,omitempty"`
	Locked bool     `json:"locked,omitempty"`
	// Broken says that its installation or removal did not finish.
	Broken bool `json:"broken,omitempty"`
	// outranked holds the versions that are there but do not boot, since a later one was put beside them.
	outranked []string
}

func (s status) versions() []string {
	if s.Version == "" {
		return nil
	}
	return append(slices.Clip(s.Beside), s.Version)
}

// has reports whether the package is properly installed in a version, or with none in any.
func (s status) has(version string) bool {
	if s.Version == "" || s.Broken {
		return false
	}
	inForce := func(v string) bool { return matches(v, version) && !slices.Contains(s.outranked, v) }
	return version == "" || slices.ContainsFunc(s.versions(), inForce)
}

// isOutranked reports whether a version needs no installing, but only that later ones go.
func (s status) isOutranked(version string) bool {
	unranked := s
	unranked.outranked = nil
	return unranked.has(version) && !s.has(version)
}

// matches reports whether a full version is the wanted one, which may lack epoch and revision.
func matches(full, wanted string) bool {
	if !strings.Contains(wanted, ":") {
		full = full[strings.Index(full, ":")+1:]
	}
	full, wanted = strings.TrimPrefix(full, "0:"), strings.TrimPrefix(wanted, "0:")
	revision := strings.LastIndex(full, "-")
	return full == wanted || revision > 0 && full[:revision] == wanted
}

// An order is one run of the package manager.
type order struct {
	// install holds results of find, and remove names.
	install, remove []string
	// kernels are removed too, even the one that runs.
	kernels []kernel
	// erases lets go what is in the way, as its rehearsal has shown that this may go.
	erases bool
	// repair installs again what is there already.
	repair bool
}

// An effect is what an order does to one package.
type effect struct {
	name string
	verb verb
	// version is the one that it gets.
	version string
}

type verb string

const (
	installs verb = "install"
	replaces verb = "change the version of"
	removes  verb = "remove"
)

// lockPause is the time between two tries for a lock.
const lockPause = 2 * time.Second

// run runs a package manager, again and again while another holds its lock. It returns both
// streams, since the cause of a failure is seldom the last line of either. A no to its question is no failure.
func run(ctx context.Context, m *draft.Machine, env []string, busy func(output string) bool, command ...string) (string, error) {
	for {
		out, err := m.Ask(ctx, "sh", slices.Concat([]string{"-c", `exec env "$@" 2>&1`, "sh"}, env, command)...)
		switch {
		case err == nil, slices.Contains(command, "--assumeno") && strings.Contains(out, "Operation aborted"):
			return out, nil
		case !busy(out):
			m.Tell(strings.Join(slices.DeleteFunc(slices.Clone(command), isOption), " "), draft.Printed(out, err))
			return out, fmt.Errorf("%s: %s", command[0], cause(out, err))
		}
		select {
		case <-ctx.Done():
			return out, fmt.Errorf("%s waited in vain for its lock: %s", command[0], cause(out, err))
		case <-time.After(lockPause):
		}
	}
}

func isOption(arg string) bool { return strings.HasPrefix(arg, "-") }

// complaint matches the first line of a cause. dnf goes on after "Failed loading plugin".
var complaint = regexp.MustCompile(`^(E: |Err:|dpkg: error|The following packages have unmet|Error|Failed (to|dep)|No match)`)

// cause picks from a package manager's output the lines that say why it failed, less secrets.
func cause(output string, err error) string {
	const most = 4
	var lines []string
	for line := range strings.Lines(output) {
		if line = strings.Join(strings.Fields(line), " "); line != "" {
			lines = append(lines, line)
		}
	}
	first := slices.IndexFunc(lines, complaint.MatchString)
	switch {
	case first >= 0:
		return desired.Mask(strings.Join(lines[first:min(first+most, len(lines))], " "))
	case len(lines) > 0 && !desired.HoldsCredential([]byte(output)):
		return fmt.Sprintf("%v: %s", err, desired.Mask(lines[len(lines)-1]))
	}
	return err.Error()
}
