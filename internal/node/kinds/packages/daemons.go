package packages

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Topics of expectations. Each is named for a daemon's unit.
const (
	// fileTopic has the daemon's program and, on a second line, that file's stamp from before the packages changed.
	fileTopic = "program before the packages"
	// renewedTopic asks for proof that the daemon runs the program which is on disk.
	renewedTopic = "renewed program"
	// packagedTopic has the package whose program that must be.
	packagedTopic = "packaged program"
)

// A daemon is one of the node's own services, which a package may replace and leave running.
type daemon struct {
	unit, program string
	// packedAs reports whether a package is known to hold it.
	packedAs func(name string) bool
}

var (
	kubeletDaemon = daemon{systemd.Kubelet, "kubelet", desired.IsKubeletPackage}
	daemons       = []daemon{kubeletDaemon, {systemd.Containerd, "containerd", desired.IsContainerdPackage}}
)

// A process is a running daemon. It is the zero value if there is none.
type process struct {
	// exe leads to the program that runs, and file is the path from which that was started.
	exe, file string
	// outdated says that the file has been replaced or removed since.
	outdated bool
}

func (s daemon) process(ctx context.Context, m *draft.Machine) process {
	found, ok := systemd.Find(ctx, m, s.unit, s.program)
	if !ok {
		return process{}
	}
	p := process{exe: path.Join("/proc", found.PID, "exe")}
	link, _ := m.FS.Stat(p.exe) // it may just have ended
	p.file, p.outdated = strings.CutSuffix(link.Target, " (deleted)")
	return p
}

// replacedIn reports whether the daemon's file has changed since a plan was first made.
func (s daemon) replacedIn(m *draft.Machine, p *draft.Plan) bool {
	return slices.ContainsFunc(p.Expected(fileTopic), func(e draft.Expectation) bool {
		file, stamp, _ := strings.Cut(e.Value, "\n")
		return e.Name == s.unit && m.FS.Stamp(file, false) != stamp
	})
}

// restartDaemons has each daemon run the program that the packages leave. The first plan goes by their names,
// and the second by what they did, since a package of any name may hold one or bring one along.
func restartDaemons(ctx context.Context, d *draft.Draft, moves []move) error {
	for _, s := range daemons {
		if d.Grounded() {
			if s.replacedIn(d.Machine, d.Plan()) {
				s.restart(d, "the "+s.program+" that a package brought")
			}
			continue
		}
		if i := slices.IndexFunc(moves, func(m move) bool { return s.packedAs(m.Name) }); i < 0 {
			s.catchUp(ctx, d)
		} else if err := s.follow(ctx, d, moves[i]); err != nil {
			return err
		}
		if len(moves) == 0 {
			continue
		}
		if p := s.process(ctx, d.Machine); p.file != "" {
			d.Expect(fileTopic, s.unit, p.file+"\n"+d.FS.Stamp(p.file, false))
		}
	}
	return nil
}

// follow asks for what a move of the daemon's own package needs.
func (s daemon) follow(ctx context.Context, d *draft.Draft, m move) error {
	status, err := systemd.Show(ctx, d.Machine, s.unit)
	if err != nil {
		return err
	}
	drainForMinor(ctx, d, m.Name, m.From.Version, m.Goal.Version)
	if s.unit == systemd.Containerd && m.From.Version != "" {
		d.Drain("package " + m.Name) // pods outlive a containerd that is down
	}
	if !status.Running() {
		return nil
	}
	if m.Goal.Version == "" {
		d.Drain("package " + m.Name) // nothing tells yet which minor version it leaves
	}
	if !m.Goal.Absent && m.Leeway == never && d.GoesForward() {
		d.Expect(packagedTopic, s.unit, m.Name)
	}
	s.restart(d, "package "+m.Name)
	return nil
}

// catchUp restarts a daemon whose package has its wanted version, and that still runs the program from before.
func (s daemon) catchUp(ctx context.Context, d *draft.Draft) {
	i := slices.IndexFunc(d.Want.Packages, func(p v1alpha1.PackageState) bool { return s.packedAs(p.Name) && p.Version != "" })
	if i < 0 || !d.Live || d.GoesBack {
		return
	}
	want := d.Want.Packages[i]
	if recall(d.Noted(topic), want.Name).Missed != nil {
		return
	}
	d.Watch(systemd.InvocationLink(s.unit))
	if p := s.process(ctx, d.Machine); !p.outdated || !d.FS.Exists(p.file) {
		return
	}
	drainForMinor(ctx, d, want.Name, "", want.Version)
	s.restart(d, "the outdated process of package "+want.Name)
}

// drainForMinor goes by the version of the kubelet that runs, if it tells, since that need not be the package's.
func drainForMinor(ctx context.Context, d *draft.Draft, name, from, to string) {
	if desired.KubeletRelease(name, to) == nil {
		return
	}
	if desired.ChangesKubeletMinor(name, cmp.Or(runningKubelet(ctx, d.Machine), from), to) {
		d.Drain("another minor version of package " + name)
	}
}

// runningKubelet returns the version of the kubelet that runs, or "" if none tells.
func runningKubelet(ctx context.Context, m *draft.Machine) string {
	if p := kubeletDaemon.process(ctx, m); p.file != "" {
		out, _ := m.Ask(ctx, p.exe, "--version")
		if running, ok := strings.CutPrefix(out, "Kubernetes v"); ok {
			return strings.TrimSpace(running)
		}
	}
	return ""
}

func (s daemon) restart(d *draft.Draft, cause string) {
	if s.unit == systemd.Containerd {
		d.Drain(cause)
	}
	d.Restart(draft.Restart{Unit: s.unit, WasRunning: true}, cause)
	d.Expect(renewedTopic, s.unit, "")
}

// renewDaemons ends a rollback of packages. A script may have started the new program although the
// transaction never got as far as its own restarts, which are all that it does again on the way back.
func renewDaemons(ctx context.Context, m *draft.Machine, p *draft.Plan) {
	for _, s := range daemons {
		if s.replacedIn(m, p) && s.process(ctx, m).outdated {
			_ = systemd.Start(ctx, m, "restart", s.unit) // the probes judge
		}
	}
}

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	for _, s := range daemons {
		if !t.Changed || !slices.Contains(t.Plan.Expectations, draft.Expectation{Topic: renewedTopic, Name: s.unit}) {
			continue
		}
		all = append(all, draft.Probe{Name: "the program of " + s.unit, Required: true, Check: func(ctx context.Context) error {
			return s.runsInstalled(ctx, m, t.Plan)
		}})
	}
	return all
}

// runsInstalled passes while no process runs, which is for the unit's own probe to judge.
func (s daemon) runsInstalled(ctx context.Context, m *draft.Machine, plan *draft.Plan) error {
	p := s.process(ctx, m)
	if p.outdated {
		return fmt.Errorf("%s still runs the old %s", s.unit, p.file)
	}
	wanted := slices.DeleteFunc(plan.Expected(packagedTopic), func(e draft.Expectation) bool { return e.Name != s.unit })
	if p.file == "" || len(wanted) == 0 {
		return nil
	}
	mgr, err := managerOf(m)
	if err != nil {
		return err
	}
	strays, err := mgr.unpackaged(ctx, []string{p.file})
	if len(strays) > 0 {
		return draft.Hopeless{Err: fmt.Errorf("%s runs %s, and not the program of package %s", s.unit, p.file, wanted[0].Value)}
	}
	return err
}
