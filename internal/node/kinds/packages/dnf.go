package packages

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const (
	dnf4Locks  = "/etc/dnf/plugins/versionlock.list"
	dnf4Plugin = "/etc/dnf/plugins/versionlock.conf"
	dnf5Locks  = "/etc/dnf/versionlock.toml"
)

// dnf drives versions 4 and 5, with the options that both have.
type dnf struct {
	*draft.Machine
	// options go to every run.
	options []string
}

// dnfEnv keeps dnf 5 from cutting its table to 80 columns.
var dnfEnv = []string{"DNF5_FORCE_COLUMNS=400", "FORCE_COLUMNS=400"}

// dnf 4 waits for its locks by itself. Older releases of dnf 5, and rpm beneath either, do not.
var dnfBusy = regexp.MustCompile(`Failed to obtain rpm transaction lock|can't create transaction lock .*Resource temporarily unavailable`)

func (d dnf) run(ctx context.Context, args ...string) (string, error) {
	return run(ctx, d.Machine, dnfEnv, dnfBusy.MatchString, slices.Concat([]string{"dnf"}, args[:1], d.options, args[1:])...)
}

func (dnf) folders() folders { return dnfFolders }

// pretend gives up on a lock of dnf 5, where that is no plugin that could be left out.
func (d dnf) pretend(as standIn, _ map[string]status) (manager, bool) {
	if as.unlocked && d.five() {
		return nil, false
	}
	// To check a download, dnf would import its key for good. The real run checks it.
	d.options = []string{"--nogpgcheck"}
	if as.unlocked {
		d.options = append(d.options, "--disableplugin=versionlock")
	}
	if as.staged {
		d.options = append(d.options, "--setopt=reposdir="+stage+"/sources,/etc/yum/repos.d,/etc/distro.repos.d,/usr/share/dnf5/repos.d")
	}
	return d, true
}

func (d dnf) five() bool {
	program, _ := d.FS.Resolve("/usr/bin/dnf")
	return strings.HasSuffix(program, "/dnf5")
}

func (dnf) databases() []string {
	return []string{"/var/lib/rpm/Packages", "/var/lib/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite", dnf4Locks, dnf5Locks}
}

func (d dnf) installed(ctx context.Context) (map[string]status, error) {
	out, err := d.Run(ctx, "rpm", "--query", "--all", `--queryformat=%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE} %{DBINSTANCE}\n`)
	if err != nil {
		return nil, fmt.Errorf("rpm: %w", err)
	}
	locked, err := d.locked()
	if err != nil {
		return nil, err
	}
	all := map[string]status{}
	for _, row := range inOrderOfInstallation(out) {
		name, version := row[0], strings.TrimPrefix(row[1], "0:")
		s := all[name]
		if s.Version != "" && s.Version != version {
			s.Beside = append(s.Beside, s.Version)
		}
		s.Version, s.Locked = version, slices.Contains(locked, name)
		all[name] = s
	}
	return all, nil
}

// inOrderOfInstallation returns the rows of rpm's list, whose last column counts up. Of several kernels, the last one boots.
func inOrderOfInstallation(list string) (rows [][]string) {
	for line := range strings.Lines(list) {
		if row := strings.Fields(line); len(row) > 1 {
			rows = append(rows, row)
		}
	}
	instance := func(row []string) int {
		number, _ := strconv.Atoi(row[len(row)-1])
		return number
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return instance(a) - instance(b) })
	return rows
}

// dnf4Lock matches name-epoch:version-release.* and epoch:name-version-release.*. A line that starts
// with ! bars a version, and is no lock.
var dnf4Lock = regexp.MustCompile(`(?m)^(?:\d+:)?([^#!\s]\S*)-[^-\s]+-[^-\s]+\s*$`)

// locked returns the names in the list of version locks.
func (d dnf) locked() (names []string, err error) {
	if !d.five() {
		list, _ := d.FS.ReadFile(dnf4Locks)
		for _, match := range dnf4Lock.FindAllSubmatch(list, -1) {
			names = append(names, string(match[1]))
		}
		return names, nil
	}
	type condition struct{ Comparator string }
	var list struct {
		Packages []struct {
			Name       string
			Conditions []condition
		}
	}
	text, _ := d.FS.ReadFile(dnf5Locks)
	if err := toml.Unmarshal(text, &list); err != nil {
		return nil, fmt.Errorf("%s: %w", dnf5Locks, err)
	}
	for _, p := range list.Packages {
		if slices.Contains(p.Conditions, condition{"="}) {
			names = append(names, p.Name)
		}
	}
	return names, nil
}

// settle has nothing to do: dnf has no half-finished state that stops its next run.
func (dnf) settle(context.Context) error { return nil }

func (d dnf) refresh(ctx context.Context) error {
	_, err := d.run(ctx, "--assumeyes", "--refresh", "makecache")
	return err
}

// find leaves the search to dnf, whose install also upgrades and downgrades to a version.
func (dnf) find(_ context.Context, name, version string) (string, error) {
	return strings.TrimSuffix(name+"-"+version, "-"), nil
}

// commands returns the runs of an order. dnf cannot remove and install in one.
func (dnf) commands(o order) (commands [][]string) {
	remove := []string{"--setopt=clean_requirements_on_remove=False", "remove"}
	if len(o.kernels) > 0 {
		remove = slices.Insert(remove, 0, "--setopt=protect_running_kernel=False")
	}
	for _, k := range o.kernels {
		remove = append(remove, k.Name+"-"+k.Version)
	}
	if len(o.remove)+len(o.kernels) > 0 {
		commands = append(commands, append(remove, o.remove...))
	}
	if len(o.install) > 0 {
		commands = append(commands, installCommand(o))
	}
	return commands
}

// installCommand lifts the limit on kernels, at which dnf would remove one that the host had.
func installCommand(o order, options ...string) []string {
	if o.erases {
		options = append(options, "--allowerasing")
	}
	return slices.Concat([]string{"--setopt=install_weak_deps=False", "--setopt=installonly_limit=0", "install"}, options, o.install)
}

func (d dnf) rehearse(ctx context.Context, o order) (effects []effect, _ error) {
	o.erases = true // so that what is in the way shows as an effect
	for _, command := range d.commands(o) {
		out, err := d.run(ctx, append([]string{"--assumeno"}, command...)...)
		if err != nil {
			return nil, err
		}
		effects = append(effects, readTable(out)...)
	}
	return effects, nil
}

// readTable reads the table that dnf shows before it asks. Under a heading, each package's line
// starts with one space. dnf 4 goes on in a deeper line when a name is long.
func readTable(output string) (effects []effect) {
	headings := map[string]verb{"Installing": installs, "Upgrading": replaces, "Downgrading": replaces, "Reinstalling": replaces, "Removing": removes}
	var section verb
	for line := range strings.Lines(output) {
		switch f := strings.Fields(line); {
		case len(f) == 0:
		case line[0] != ' ':
			section = headings[strings.TrimSuffix(f[0], ":")]
		case section == "":
		case line[1] != ' ':
			effects = append(effects, effect{f[0], section, versionIn(f[1:])})
		case len(effects) == 0:
		case effects[len(effects)-1].version == "":
			effects[len(effects)-1].version = versionIn(f)
		case f[0] == "replacing" && len(f) > 1:
			// dnf 5 names the older version of the same package here too.
			if name := archSuffix.ReplaceAllString(f[1], ""); name != effects[len(effects)-1].name {
				effects = slices.Insert(effects, len(effects)-1, effect{name: name, verb: removes})
			}
		}
	}
	return effects
}

// versionIn takes the columns that follow a package's name, of which the first is its architecture.
func versionIn(columns []string) string {
	if len(columns) < 2 {
		return ""
	}
	return strings.TrimPrefix(columns[1], "0:")
}

var archSuffix = regexp.MustCompile(`\.(noarch|x86_64|i686|aarch64|ppc64le|s390x|riscv64)$`)

func (d dnf) download(ctx context.Context, o order) (err error) {
	if len(o.install) > 0 {
		o.erases = true
		_, err = d.run(ctx, append([]string{"--assumeyes"}, installCommand(o, "--downloadonly")...)...)
	}
	return err
}

func (d dnf) carry(ctx context.Context, o order) error {
	for _, command := range d.commands(o) {
		if _, err := d.run(ctx, append([]string{"--assumeyes"}, command...)...); err != nil {
			return err
		}
	}
	return nil
}

func (d dnf) lock(ctx context.Context, name string, locked bool) error {
	if !d.five() && !d.FS.Exists(dnf4Plugin) {
		return errors.New("dnf lacks its versionlock plugin; add the package python3-dnf-plugin-versionlock")
	}
	// A lock is on what is installed, so no repository need answer. dnf 5 refuses --disablerepo=* where there is none.
	const noRepositories = "--setopt=reposdir=" + stage + "/none"
	_, err := d.run(ctx, "--assumeyes", noRepositories, "versionlock", map[bool]string{true: "add", false: "delete"}[locked], name)
	return err
}
