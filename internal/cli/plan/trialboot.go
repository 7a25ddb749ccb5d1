package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// markUntriedBoots marks as lasting each change that could keep one of the named nodes from booting.
func (c *Cluster) markUntriedBoots(noTrialBoot []string) {
	for i := range c.Classes {
		class := &c.Classes[i]
		var nodes []string
		for _, members := range class.Members {
			nodes = append(nodes, members.Nodes...)
		}
		nodes = slices.DeleteFunc(nodes, func(name string) bool { return !slices.Contains(noTrialBoot, name) })
		if len(nodes) > 0 {
			slices.Sort(nodes)
			class.markBoots("a kernel that does not boot stays down on " + few(nodes, 3))
		}
	}
}

func (class *Class) markBoots(lasting string) {
	class.Changes = slices.Clone(class.Changes) // other classes may share them
	for i, change := range class.Changes {
		if change.TrialBoot {
			class.Changes[i].Lasting = append(slices.Clip(change.Lasting), lasting)
			class.Lasting = append(slices.Clip(class.Lasting), lasting)
		}
	}
	class.tidy()
	class.id = sha256.Sum256(fmt.Appendf(nil, "%#v", class.Changes))
}
