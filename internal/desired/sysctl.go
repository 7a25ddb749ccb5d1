package desired

import (
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// kubeletSysctls are the values that the kubelet insists on. It writes them each time it starts or,
// with protectKernelDefaults, does not start without them.
var kubeletSysctls = map[string]int64{
	"vm.overcommit_memory": 1, "vm.panic_on_oom": 0, "kernel.panic": 10, "kernel.panic_on_oops": 1,
	"kernel.keys.root_maxkeys": 1_000_000, "kernel.keys.root_maxbytes": 25_000_000,
}

func (o *object) readSysctl(param map[string]v1alpha1.SysctlValue) {
	for _, key := range sortedKeys(param) {
		at := specPath.Child("sysctl", "param").Key(key)
		name, value := SysctlName(key), strings.TrimSpace(string(param[key]))
		number, err := strconv.ParseInt(value, 0, 64)
		if fixed, ok := kubeletSysctls[name]; ok && (err != nil || number != fixed) {
			o.refuseNew(at, "the kubelet sets this to %d each time it starts, or with protectKernelDefaults does not start; write %[1]d, or delete the line", fixed)
		}
		o.set(at, v1alpha1.NodeState{Sysctl: map[string]string{name: value}})
	}
}

// SysctlName gives a sysctl's name in its dotted spelling. As in sysctl.d(5), the first separator says
// which spelling a name uses, and the other character then stands inside a part.
func SysctlName(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return strings.NewReplacer("/", ".", ".", "/").Replace(name)
}
