package containerd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

func react(ctx context.Context, d *draft.Draft) error {
	if err := restartForKeys(ctx, d); err != nil {
		return err
	}
	return drainForKillMode(ctx, d)
}

// drainForKillMode asks for a drain if containerd restarts, for whatever reason, and its unit ends
// the containers with it. The restart for a file of the unit is added by a later kind.
func drainForKillMode(ctx context.Context, d *draft.Draft) error {
	if p := d.Plan(); !p.Restarted(systemd.Containerd) && (len(p.Files) == 0 ||
		!slices.ContainsFunc(slices.Concat(systemd.Files(d.Host, systemd.Containerd), systemd.Files(d.View, systemd.Containerd)), d.Changed)) {
		return nil
	}
	mode := "process"
	if modes := desired.KillModes(systemd.Options(d.View, systemd.Containerd)); len(modes) > 0 {
		mode = modes[len(modes)-1]
	} else if desired.WritesContainerdUnit(d.Want) {
		mode = ""
	}
	if !desired.KillsContainers(mode) {
		return nil
	}
	status, err := systemd.Show(ctx, d.Machine, systemd.Containerd)
	if status.Running() {
		d.Need(v1alpha1.Drain, "a restart of containerd, whose KillMode is "+cmp.Or(mode, "systemd's default, control-group"))
	}
	return err
}

func restartForKeys(ctx context.Context, d *draft.Draft) error {
	if len(d.Plan().Files) == 0 {
		return nil
	}
	before, wasBroken := Read(d.Host)
	after, broken := Read(d.View)
	if broken != nil && wasBroken == nil {
		return fmt.Errorf("containerd could not read its configuration: %w", broken)
	}
	if err := checkHostsFiles(ctx, d, after); err != nil {
		return err
	}
	impact := desired.ContainerdImpact(before.written().Keys(), after.written().Keys())
	if impact.Disruption == v1alpha1.NoDisruption {
		return nil
	}
	if err := after.newConflict(before); err != nil && after.writtenWhole(d) {
		return err
	}
	for _, key := range impact.Changed {
		if key != "version" {
			d.NameKey(after.File, "containerd "+desired.ShortContainerdKey(key))
		}
	}
	d.Expect(fileTopic, after.File, "")
	expectKeys(d)
	expectRuntimes(d, before, after)
	if d.Live && !d.Provisional() {
		if err := checkBinary(d.View, before.DefaultRuntime(), after.DefaultRuntime()); err != nil {
			return err
		}
	}
	// An image that a removal brings back was in use before, and must not block the way back.
	if image := after.settings.Text(desired.SandboxImageKey...); image != before.settings.Text(desired.SandboxImageKey...) && after.choosesSandbox(d) {
		d.Expect(sandboxTopic, image, "")
	}
	status, err := systemd.Show(ctx, d.Machine, systemd.Containerd)
	cause := "containerd " + desired.ShortContainerdKey(impact.Key)
	d.Need(impact.Disruption, cause)
	d.Restart(draft.Restart{Unit: systemd.Containerd, WasRunning: status.Running()}, cause)
	return err
}

// checkBinary refuses a new program for the default runtime that will not be there. containerd
// looks for it only when a pod starts.
func checkBinary(v draft.View, before, after Runtime) error {
	if after.binary != before.binary && path.IsAbs(after.binary) && !v.Exists(after.binary) {
		return fmt.Errorf("containerd's default runtime %s needs %s, which the host does not have", after.Name, after.binary)
	}
	return nil
}

// choosesSandbox reports whether the sandbox image comes from the wanted state, as a key or through
// a whole file that changes.
func (c Config) choosesSandbox(d *draft.Draft) bool {
	return c.writtenWhole(d) || keyfile.HasPath(d.Want.Containerd, desired.SandboxImageKey)
}

// writtenWhole reports whether one of the files comes whole from the wanted state, and changes.
func (c Config) writtenWhole(d *draft.Draft) bool {
	return slices.ContainsFunc(c.files(), func(f configFile) bool { return owned(d, f.path) && d.Changed(f.path) })
}

func owned(d *draft.Draft, name string) bool {
	file, _ := d.Resolve(name)
	_, whole := d.Plan().Owned.Paths[file]
	return whole
}

// checkHostsFiles refuses a hosts.toml that does not parse: containerd would only log that, and
// pull from the registry itself.
func checkHostsFiles(ctx context.Context, d *draft.Draft, c Config) error {
	dir, _ := d.Resolve(cmp.Or(registryDirs(c.settings)[0], desired.RegistryDir))
	for _, f := range d.Plan().Files {
		_, owned := d.Plan().Owned.Paths[f.Path]
		if match, _ := path.Match(dir+"/*/hosts.toml", f.Path); match && owned && f.After.Type == hostfs.File {
			hosts, err := keyfile.TOML.Parse(f.After.Content)
			if err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
			expectPasswords(ctx, d, c, f.Path, hosts)
		}
	}
	return nil
}
