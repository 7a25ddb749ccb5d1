package transaction

import (
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/certificates"
	"github.com/nodeseal/nodeseal/internal/node/kinds/cgroups"
	"github.com/nodeseal/nodeseal/internal/node/kinds/checks"
	"github.com/nodeseal/nodeseal/internal/node/kinds/controlplane"
	"github.com/nodeseal/nodeseal/internal/node/kinds/encryption"
	"github.com/nodeseal/nodeseal/internal/node/kinds/files"
	"github.com/nodeseal/nodeseal/internal/node/kinds/kernelargs"
	"github.com/nodeseal/nodeseal/internal/node/kinds/kubecerts"
	"github.com/nodeseal/nodeseal/internal/node/kinds/modules"
	"github.com/nodeseal/nodeseal/internal/node/kinds/ntp"
	"github.com/nodeseal/nodeseal/internal/node/kinds/packages"
	"github.com/nodeseal/nodeseal/internal/node/kinds/repositories"
	"github.com/nodeseal/nodeseal/internal/node/kinds/services"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/kinds/swap"
	"github.com/nodeseal/nodeseal/internal/node/kinds/sysctl"
	"github.com/nodeseal/nodeseal/internal/node/kinds/sysfs"
	"github.com/nodeseal/nodeseal/internal/node/kinds/units"
	"github.com/nodeseal/nodeseal/internal/node/kinds/users"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
)

// kinds are in the order in which they claim: first those that lay the ground for others, keys on
// top of whole files, and units last because they tidy the restarts that the others asked for.
var kinds = []draft.Kind{
	repositories.Kind, certificates.Kind, users.Kind, packages.Kind, modules.Kind, services.Scripts, substitute.Kind,
	files.Kind, sysctl.Kind, sysfs.Kind, kernelargs.Kind, ntp.Kind,
	services.Kind, containerd.Kind, kubelet.Kind, swap.Kind, cgroups.Kind, controlplane.Kind, staticpods.Kind, encryption.Kind, kubecerts.Kind,
	units.Kind, checks.Kind,
}
