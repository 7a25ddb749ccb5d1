package setting

import "fmt"

// Regenerated returns an error on a host that writes the configuration of its kubelet and
// containerd afresh at each start, where no edit would last.
func (d *Draft) Regenerated(what string) error {
	for _, name := range []string{"k3s", "rke2"} {
		if dir := "/var/lib/rancher/" + name + "/agent/etc"; d.Host.Exists(dir) {
			return fmt.Errorf("%s settings are not supported on %s, which regenerates them at each start; set its own files under /etc/rancher/%s instead", what, name, name)
		}
	}
	return nil
}
