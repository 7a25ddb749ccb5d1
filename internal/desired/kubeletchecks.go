package desired

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// checkStart refuses what the kubelet's types let through, and the kubelet would not start with.
func (r *kubeletReader) checkStart() {
	var state v1alpha1.NodeState
	for _, a := range r.settings {
		a.addTo(&state)
	}
	for _, key := range state.Kubelet {
		if len(key.Path) == 2 && key.Path[0] == "featureGates" {
			r.checkGate(specPath.Child("kubeletConfig", "featureGates").Key(key.Path[1]), key.Path[1])
		}
	}
	flags := map[string]string{}
	for _, arg := range state.KubeletArgs {
		flags[arg.Name] = arg.Value
	}
	r.checkGateFlag(specPath.Child("extraArgs").Key("feature-gates"), flags["feature-gates"])
	r.checkImageThresholds(
		cmp.Or(flags["image-gc-low-threshold"], valueOf(state.Kubelet, "imageGCLowThresholdPercent")),
		cmp.Or(flags["image-gc-high-threshold"], valueOf(state.Kubelet, "imageGCHighThresholdPercent")),
	)
}

// checkImageThresholds takes "" for one that is not given, and leaves a reference to the node.
func (r *kubeletReader) checkImageThresholds(low, high string) {
	const defaultLow, defaultHigh = "80", "85"
	lowPercent, lowErr := strconv.Atoi(cmp.Or(low, defaultLow))
	highPercent, highErr := strconv.Atoi(cmp.Or(high, defaultHigh))
	if lowErr != nil || highErr != nil || lowPercent < highPercent {
		return
	}
	show := func(given string, percent int) string { return cmp.Or(given, fmt.Sprint(percent, ", the default")) }
	r.refuseNew(specPath, "imageGCLowThresholdPercent (%s) must be below imageGCHighThresholdPercent (%s), or the kubelet does not start; set both in this object",
		show(low, lowPercent), show(high, highPercent))
}
