package host

import (
	"github.com/nodeseal/nodeseal/internal/host/certificates"
	"github.com/nodeseal/nodeseal/internal/host/cgroups"
	"github.com/nodeseal/nodeseal/internal/host/checks"
	"github.com/nodeseal/nodeseal/internal/host/containerd"
	"github.com/nodeseal/nodeseal/internal/host/controlplane"
	"github.com/nodeseal/nodeseal/internal/host/files"
	"github.com/nodeseal/nodeseal/internal/host/kernelargs"
	"github.com/nodeseal/nodeseal/internal/host/kubecerts"
	"github.com/nodeseal/nodeseal/internal/host/kubelet"
	"github.com/nodeseal/nodeseal/internal/host/modules"
	"github.com/nodeseal/nodeseal/internal/host/ntp"
	"github.com/nodeseal/nodeseal/internal/host/packages"
	"github.com/nodeseal/nodeseal/internal/host/repositories"
	"github.com/nodeseal/nodeseal/internal/host/services"
	"github.com/nodeseal/nodeseal/internal/host/setting"
	"github.com/nodeseal/nodeseal/internal/host/staticpods"
	"github.com/nodeseal/nodeseal/internal/host/substitute"
	"github.com/nodeseal/nodeseal/internal/host/swap"
	"github.com/nodeseal/nodeseal/internal/host/sysctl"
	"github.com/nodeseal/nodeseal/internal/host/sysfs"
	"github.com/nodeseal/nodeseal/internal/host/units"
	"github.com/nodeseal/nodeseal/internal/host/users"
)

// kinds are in the order in which they claim: first those that lay the ground for others, keys on
// top of whole files, and units last because they tidy the restarts that the others asked for.
var kinds = []setting.Kind{
	repositories.Kind, certificates.Kind, users.Kind, packages.Kind, modules.Kind, services.Scripts, substitute.Kind,
	files.Kind, sysctl.Kind, sysfs.Kind, kernelargs.Kind, ntp.Kind, swap.Kind,
	services.Kind, containerd.Kind, kubelet.Kind, cgroups.Kind, controlplane.Kind, staticpods.Kind, kubecerts.Kind,
	units.Kind, checks.Kind,
}
