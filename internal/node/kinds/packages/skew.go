package packages

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/kubeconfig"
)

// skew returns why Kubernetes does not support a kubelet with an API server, by its version skew policy.
func skew(kubelet, server *version.Version) error {
	mostBehind := uint(3)
	if kubelet.Minor() < 25 {
		mostBehind = 2
	}
	switch {
	case kubelet.Major() != server.Major(), kubelet.Minor() > server.Minor():
		return fmt.Errorf("kubelet %s is outside Kubernetes' version skew policy: it may not be newer than the API server, "+
			"which is %s; upgrade the control plane first", kubelet, server)
	case kubelet.Minor()+mostBehind < server.Minor():
		return fmt.Errorf("kubelet %s is outside Kubernetes' version skew policy: it may be at most %d minor versions "+
			"older than the API server, which is %s", kubelet, mostBehind, server)
	}
	return nil
}

// checkSkew refuses a version of a package that holds a kubelet which its API server does not support. A host that has
// joined no cluster may take any. So may one whose API server does not answer, since the package may be the cure;
// unasked then says why.
func checkSkew(ctx context.Context, m *draft.Machine, name, full string) (unasked, refusal error) {
	wanted := desired.KubeletRelease(name, full)
	if wanted == nil {
		return nil, nil
	}
	c, _ := kubelet.Read(ctx, m, m.Disk()) // the flags are there in any case
	file, _ := c.Flags.Flag("--kubeconfig")
	if file == "" || !m.FS.Exists(file) {
		return nil, nil
	}
	server, err := kubeconfig.ServerVersion(ctx, m, file)
	if err != nil {
		return err, nil
	}
	return nil, skew(wanted, server)
}

// refuseSkew judges the versions that Git names and that are new to the host.
func refuseSkew(ctx context.Context, d *draft.Draft, moves []move) error {
	for _, m := range moves {
		if m.Goal == nil || m.Leeway != never || !d.GoesForward() {
			continue
		}
		unasked, refusal := checkSkew(ctx, d.Machine, m.Name, m.Goal.Version)
		if refusal != nil {
			return refusal
		}
		if unasked != nil {
			d.LeaveOut("the kubelet's version was not compared with the API server's: %v", unasked)
		}
	}
	return nil
}

// refuseSkew judges the versions that the package manager has chosen: for a line with none, or for a dependency.
// No plan has foreseen a dependency, so it may not bring another minor version, which needs a drain.
func (j *job) refuseSkew(ctx context.Context, moves []move, effects []effect) error {
	if j.machine.GoesBack || !anyIsNew(moves) {
		return nil
	}
	for _, e := range effects {
		named := slices.ContainsFunc(moves, func(m move) bool { return m.Name == e.name && m.Goal.Version != "" })
		if named || e.verb == removes || !desired.IsKubeletPackage(e.name) {
			continue
		}
		if _, refusal := checkSkew(ctx, j.machine, e.name, e.version); refusal != nil {
			return refusal
		}
		if !moved(moves, e.name) && desired.ChangesKubeletMinor(e.name, runningKubelet(ctx, j.machine), e.version) {
			return fmt.Errorf("it would also install %s %s, another minor version than runs; %w",
				e.name, e.version, errMoreThanAsked)
		}
	}
	return nil
}
