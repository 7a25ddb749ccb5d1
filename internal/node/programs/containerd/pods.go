package containerd

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// ExpectSandbox has a change proven by a pod's sandbox although containerd does not restart for it, as for a new runc.
func ExpectSandbox(d *draft.Draft) { d.Expect(runtimeTopic, "", "") }

// expectRuntimes has each runtime whose table changes start a pod. One that is new has nothing to lose, and
// may get its program later; one that goes is meant to.
func expectRuntimes(d *draft.Draft, before, after Config) {
	was, is := before.settings.Table(desired.RuntimesKey...), after.settings.Table(desired.RuntimesKey...)
	for _, r := range after.Runtimes()[1:] {
		if isKata(was.Table(r.Name)) || isKata(is.Table(r.Name)) {
			continue
		}
		if was.Table(r.Name) != nil && !was.Table(r.Name).Equal(is.Table(r.Name)) {
			d.Expect(runtimeTopic, r.Name, "")
		}
	}
}

// isKata reports whether a runtime must get no sandbox on the host's network, which Kata's makers warn it may break.
func isKata(runtime keyfile.Doc) bool { return strings.Contains(runtime.Text("runtime_type"), "kata") }

// Handlers returns the runtimes that must still start a pod after a plan, with "" for the default one.
func Handlers(p *draft.Plan) (names []string) {
	if p.Restarted(systemd.Containerd) {
		names = append(names, "")
	}
	for _, e := range p.Expected(runtimeTopic) {
		names = append(names, e.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// PullsSandboxImage reports whether the first pod after a plan may have to wait for a registry.
func PullsSandboxImage(p *draft.Plan) bool { return len(p.Expected(sandboxTopic)) > 0 }

// cniConfig is the network configuration that the running containerd has loaded.
type cniConfig struct {
	PluginDirs []string
	Networks   []struct {
		Config struct {
			Plugins []struct{ Network cniPlugin }
		}
	}
}

type cniPlugin struct {
	Type string
	IPAM struct{ Type string }
}

// cniProbes stand in for a pod with a network of its own. CRI calls the network ready as soon as it has
// a configuration, and looks for the plugins' programs only when a pod starts.
//
// Address plugins have their own probe, since some, such as Azure's, are built into the main one and never pass.
func cniProbes(m *draft.Machine, t draft.Trial) []draft.Probe {
	probe := func(name string, program func(cniPlugin) string) draft.Probe {
		return draft.Probe{Name: name, Check: func(ctx context.Context) error {
			return WithCRI(m, func(conn *grpc.ClientConn) error {
				config, err := tell[cniConfig](ctx, conn, "cniconfig")
				if err != nil {
					return err
				}
				err = config.findPrograms(m, program)
				if err != nil && t.Changed && !t.Booted { // after a boot, a pod may be about to install them
					return draft.Hopeless{Err: err}
				}
				return err
			})
		}}
	}
	return []draft.Probe{
		probe("CNI plugins", func(p cniPlugin) string { return p.Type }),
		probe("CNI address plugins", func(p cniPlugin) string { return p.IPAM.Type }),
	}
}

func (c cniConfig) findPrograms(m *draft.Machine, program func(cniPlugin) string) error {
	for _, network := range c.Networks {
		for _, plugin := range network.Config.Plugins {
			name := program(plugin.Network)
			if name != "" && !slices.ContainsFunc(c.PluginDirs, func(dir string) bool { return m.FS.Exists(path.Join(dir, name)) }) {
				return fmt.Errorf("no new pod gets a network: containerd finds no CNI plugin %s in %s",
					name, strings.Join(c.PluginDirs, ", "))
			}
		}
	}
	return nil
}
