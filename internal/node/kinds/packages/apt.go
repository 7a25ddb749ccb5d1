package packages

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const (
	dpkgStatus  = "/var/lib/dpkg/status"
	dpkgUpdates = "/var/lib/dpkg/updates"
	aptCache    = "/var/cache/apt/archives"
)

type apt struct {
	*draft.Machine
	// options go to apt-get and apt-cache.
	options []string
}

// aptEnv silences every question, and keeps Ubuntu's needrestart from restarting services.
var aptEnv = []string{"DEBIAN_FRONTEND=noninteractive", "APT_LISTCHANGES_FRONTEND=none", "APT_LISTBUGS_FRONTEND=none", "UCF_FORCE_CONFFOLD=1", "NEEDRESTART_SUSPEND=1"}

var aptBusy = regexp.MustCompile(`(?m)^(E: Could not get lock |dpkg: error: .*lock.* another process)`)

func (a apt) run(ctx context.Context, command ...string) (string, error) {
	return run(ctx, a.Machine, aptEnv, aptBusy.MatchString, slices.Concat(command[:1], a.options, command[1:])...)
}

func (apt) folders() folders { return aptFolders }

// pretend gives up on what an interrupted dpkg has left, since the step begins by finishing that.
func (a apt) pretend(as standIn, have map[string]status) (manager, bool) {
	if unfinished, _ := a.FS.List(dpkgUpdates); len(unfinished) > 0 {
		return nil, false
	}
	for _, s := range have {
		if s.Broken {
			return nil, false
		}
	}
	if as.unlocked {
		a.options = append(a.options, "--option=APT::Get::allow-change-held-packages=true")
	}
	if as.staged {
		// The host's own indexes stay, and its cache of them does not learn of the stage.
		a.options = append(a.options, "--option=Dir::Etc::SourceParts="+stage+"/sources", "--option=APT::Get::List-Cleanup=false",
			"--option=Dir::Cache::pkgcache=", "--option=Dir::Cache::srcpkgcache=")
	}
	return a, true
}

func (apt) databases() []string { return []string{dpkgStatus} }

func (a apt) installed(ctx context.Context) (map[string]status, error) {
	native, err := a.Run(ctx, "dpkg", "--print-architecture")
	if err != nil {
		return nil, fmt.Errorf("dpkg: %w", err)
	}
	out, err := a.Run(ctx, "dpkg-query", "--show", `--showformat=${Package} ${Architecture} ${Status} ${Version}\n`)
	if err != nil {
		return nil, fmt.Errorf("dpkg-query: %w", err)
	}
	all := map[string]status{}
	for line := range strings.Lines(out) {
		f := strings.Fields(line) // name, architecture, selection, flag, state, version
		if len(f) < 6 || f[1] != "all" && f[1] != strings.TrimSpace(native) || f[4] == "not-installed" || f[4] == "config-files" {
			continue
		}
		whole := f[3] == "ok" && (f[4] == "installed" || strings.HasPrefix(f[4], "triggers-"))
		all[f[0]] = status{Version: f[5], Locked: f[2] == "hold", Broken: !whole}
	}
	return all, nil
}

func (a apt) settle(ctx context.Context) error {
	_, err := a.run(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")
	return err
}

func (a apt) refresh(ctx context.Context) error {
	_, err := a.run(ctx, "apt-get", "--quiet", "--option=APT::Update::Error-Mode=any", "update")
	return err
}

func (a apt) find(ctx context.Context, name, version string) (string, error) {
	out, err := a.run(ctx, "apt-cache", "--option=APT::Cmd::Pattern-Only=true", "madison", name)
	if err != nil {
		return "", err
	}
	var offered []string // newest first
	for line := range strings.Lines(out) {
		f := strings.Fields(line)
		if len(f) > 3 && f[0] == name && f[len(f)-1] == "Packages" && !slices.Contains(offered, f[2]) {
			offered = append(offered, f[2])
		}
	}
	if version == "" && len(offered) > 0 {
		return name, nil
	}
	if i := slices.IndexFunc(offered, func(v string) bool { return matches(v, version) }); i >= 0 {
		return name + "=" + offered[i], nil
	}
	if file := a.cached(name, version); file != "" {
		return file, nil
	}
	if len(offered) == 0 {
		return "", errors.New("no repository has a package of that name")
	}
	return "", fmt.Errorf("no repository has that version, only %s", a.Few("the versions of "+name, offered))
}

// cached returns apt's own copy of a version that it once downloaded, or "".
func (a apt) cached(name, version string) string {
	files, _ := a.FS.List(aptCache)
	for _, file := range slices.Backward(files) {
		if f := strings.Split(file, "_"); len(f) == 3 && f[0] == name && path.Ext(file) == ".deb" && matches(strings.Replace(f[1], "%3a", ":", 1), version) {
			return path.Join(aptCache, file)
		}
	}
	return ""
}

func (a apt) get(ctx context.Context, o order, flags ...string) (string, error) {
	// Holds on what is asked for have been lifted, and apt refuses to break any other.
	flags = append(flags, "--quiet", "--assume-yes", "--allow-downgrades", "--no-install-recommends",
		"--option=APT::Get::AutomaticRemove=false", "--option=APT::Cmd::Pattern-Only=true", "--option=Dpkg::Use-Pty=false",
		"--option=Dpkg::Options::=--force-confdef", "--option=Dpkg::Options::=--force-confold")
	if o.repair {
		flags = append(flags, "--reinstall", "--option=Dpkg::Options::=--force-remove-reinstreq")
	}
	command := slices.Concat([]string{"apt-get"}, flags, []string{"install"}, o.install)
	for _, name := range o.remove {
		command = append(command, name+"-")
	}
	for _, k := range o.kernels {
		command = append(command, k.Name+"-")
	}
	return a.run(ctx, command...)
}

func (a apt) rehearse(ctx context.Context, o order) ([]effect, error) {
	out, err := a.get(ctx, o, "--simulate")
	if err != nil {
		return nil, err
	}
	var effects []effect
	for line := range strings.Lines(out) {
		switch f := strings.Fields(line); {
		case len(f) < 2:
		case f[0] == "Remv" || f[0] == "Purg":
			effects = append(effects, effect{name: f[1], verb: removes})
		case f[0] == "Inst" && len(f) > 3 && strings.HasPrefix(f[2], "["): // the version that it has
			effects = append(effects, effect{f[1], replaces, strings.TrimPrefix(f[3], "(")})
		case f[0] == "Inst" && len(f) > 2:
			effects = append(effects, effect{f[1], installs, strings.TrimPrefix(f[2], "(")})
		}
	}
	return effects, nil
}

func (a apt) download(ctx context.Context, o order) error {
	_, err := a.get(ctx, o, "--download-only")
	return err
}

func (a apt) carry(ctx context.Context, o order) error {
	var flags []string
	if len(o.remove) == 0 && !o.erases {
		flags = []string{"--no-remove"} // whatever has happened since the rehearsal
	}
	_, err := a.get(ctx, o, flags...)
	return err
}

func (a apt) lock(ctx context.Context, name string, locked bool) error {
	_, err := a.run(ctx, "apt-mark", map[bool]string{true: "hold", false: "unhold"}[locked], name)
	return err
}

// ReadSources returns what keeps apt from reading its list of repositories. It uses no network.
func ReadSources(ctx context.Context, m *draft.Machine) error {
	_, err := apt{Machine: m}.run(ctx, "apt-get", "indextargets", "--no-release-info")
	return err
}
