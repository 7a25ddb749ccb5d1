package draft

import (
	"fmt"

	"github.com/nodeseal/nodeseal/internal/desired"
)

// Regenerated returns an error on a host that writes the configuration of its kubelet and
// containerd afresh at each start, where no edit would last.
func (d *Draft) Regenerated(what string) error {
	for _, name := range []string{"k3s", "rke2"} {
		if d.Host.Exists("/var/lib/rancher/"+name+"/agent/etc/containerd/config.toml") || d.Host.Exists("/usr/local/bin/"+name) && !d.Host.Exists(desired.KubeletConfigPath) {
			return fmt.Errorf("%s settings are not supported on %s, which regenerates them at each start; set its own files under /etc/rancher/%s instead", what, name, name)
		}
	}
	return nil
}
