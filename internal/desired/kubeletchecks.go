package desired

import (
	"cmp"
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
	r.imageGC = imageThresholds{
		low:  cmp.Or(flags["image-gc-low-threshold"], valueOf(state.Kubelet, "imageGCLowThresholdPercent")),
		high: cmp.Or(flags["image-gc-high-threshold"], valueOf(state.Kubelet, "imageGCHighThresholdPercent")),
	}
	r.checkImageThresholds()
}

// imageThresholds have "" for one that is not given.
type imageThresholds struct{ low, high string }

var defaultImageThresholds = imageThresholds{low: "80", high: "85"}

func (t imageThresholds) over(below imageThresholds) imageThresholds {
	return imageThresholds{cmp.Or(t.low, below.low), cmp.Or(t.high, below.high)}
}

// cross leaves a reference to the node.
func (t imageThresholds) cross() bool {
	t = t.over(defaultImageThresholds)
	low, lowErr := strconv.Atoi(t.low)
	high, highErr := strconv.Atoi(t.high)
	return lowErr == nil && highErr == nil && low >= high
}

func (o *object) checkImageThresholds() {
	if !o.imageGC.cross() {
		return
	}
	uncrosses := func(other *object) bool {
		if other.priority > o.priority {
			return !other.imageGC.over(o.imageGC).cross()
		}
		return !o.imageGC.over(other.imageGC).cross()
	}
	const text = "imageGCLowThresholdPercent (%s) must be below imageGCHighThresholdPercent (%s), or the kubelet does not start; set both"
	o.refuseNewUnless(uncrosses, specPath, text,
		cmp.Or(o.imageGC.low, defaultImageThresholds.low+", the default"), cmp.Or(o.imageGC.high, defaultImageThresholds.high+", the default"))
}
