package desired

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The names under which Kubernetes, Docker and the distributions pack what a node runs.
var (
	kubeletPackages = regexp.MustCompile(`^(kubelet(-?1\.\d+)?|kubernetes-(node|kubelet)|kubernetes1\.\d+(-kubelet)?)$`)
	sandboxPackages = regexp.MustCompile(`^((moby-)?runc|crun|kubernetes-cni|containernetworking-plugins|cni-plugins)$`)
	kernelPackages  = regexp.MustCompile(`^(linux-image-.+|` +
		`linux-(generic|virtual|lowlatency|kvm|oem|aws|azure|gcp|gke|oracle)(-.+)?|` +
		`kernel(\d[\d.]*)?(-(rt|uek|64k|ml|lt|default))?(-core)?)$`)
	// notKernels have such a name and hold none.
	notKernels = regexp.MustCompile(`-(dbg|dbgsym|headers|tools)(-|$)`)
)

// IsKubeletPackage reports whether a package holds the kubelet.
func IsKubeletPackage(name string) bool { return kubeletPackages.MatchString(name) }

// IsSandboxPackage reports whether a package holds programs that run anew for each pod, so that nothing restarts.
func IsSandboxPackage(name string) bool { return sandboxPackages.MatchString(name) }

// RunsPods reports whether a package holds the kubelet, containerd or one of the programs that those run.
func RunsPods(name string) bool {
	return IsKubeletPackage(name) || IsContainerdPackage(name) || IsSandboxPackage(name)
}

// IsKernelPackage reports whether a package holds a kernel, or is there to bring the newest one.
func IsKernelPackage(name string) bool {
	return kernelPackages.MatchString(name) && !notKernels.MatchString(name)
}

// KubeletRelease returns the kubelet that a version of a package holds, or nil if it has none or does not tell.
func KubeletRelease(name, full string) *version.Version {
	release, err := version.ParseGeneric(full[strings.Index(full, ":")+1:])
	if err != nil || !IsKubeletPackage(name) || release.Major() != 1 {
		return nil
	}
	return release
}

// ChangesKubeletMinor reports whether two versions of a package hold different minor releases of the kubelet.
// Kubernetes supports that change only on a drained node.
func ChangesKubeletMinor(name, from, to string) bool {
	a, b := KubeletRelease(name, from), KubeletRelease(name, to)
	return a != nil && b != nil && a.Minor() != b.Minor()
}

// programEffect returns what follows from the program that a package holds.
func programEffect(name string, before, after *v1alpha1.PackageState) Effect {
	onlyInstalls := before == nil && !after.Absent && after.Version == ""
	switch {
	case IsKernelPackage(name):
		return Effect{Needs: v1alpha1.Reboot, TrialBoot: true}
	case IsContainerdPackage(name) && onlyInstalls:
		const condition = "the node runs a containerd of no package"
		return Effect{Needs: v1alpha1.Drain, If: condition, Restarts: []string{"containerd.service"}}
	case IsContainerdPackage(name):
		return Effect{Needs: v1alpha1.Drain, Restarts: []string{"containerd.service"}}
	case !IsKubeletPackage(name):
		return Effect{}
	}
	e := Effect{Restarts: []string{"kubelet.service"}}
	switch from, to := pinned(before), pinned(after); {
	case ChangesKubeletMinor(name, from, to), after != nil && after.Absent:
		e.Needs = v1alpha1.Drain
	case from == "" && to == "":
		e.Needs, e.If = v1alpha1.Drain, "the node runs a kubelet of no package"
	case from == "":
		e.Needs, e.If = v1alpha1.Drain, "the node's own kubelet is of another minor version"
	case to == "":
		e.Needs, e.If = v1alpha1.Drain, "the node's own kubelet is of another minor version, or of no package"
	}
	return e
}

func pinned(p *v1alpha1.PackageState) string {
	if p == nil {
		return ""
	}
	return p.Version
}
