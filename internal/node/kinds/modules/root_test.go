package modules_test

import (
	"strings"
	"testing"
)

func TestAModuleThatTheRootNeedsCannotBeForbidden(t *testing.T) {
	k := newKernel(t, "xfs", "nvme", "nvme_core", "ahci")
	const controller = "/sys/devices/pci0/04.0"
	for name, content := range map[string]string{
		"/proc/1/mountinfo":                              "22 1 253:0 / / rw shared:1 - xfs /dev/mapper/root rw\n23 22 8:1 / /data rw - ext4 /dev/sda1 rw\n",
		"/sys/dev/block/253:0":                           "-> ../../devices/virtual/block/dm-0",
		"/sys/devices/virtual/block/dm-0/slaves/nvme0p2": "-> " + controller + "/nvme0/nvme0p2",
		controller + "/nvme0/nvme0p2/dev":                "259:2\n",
		controller + "/driver":                           "-> ../../../bus/pci/drivers/nvme",
		"/sys/bus/pci/drivers/nvme/module":               "-> ../../../../module/nvme",
		"/sys/module/nvme_core/holders/nvme":             "-> ../../nvme",
	} {
		k.Write(name, content)
	}
	for name, refused := range map[string]bool{"xfs": true, "nvme": true, "nvme_core": true, "ahci": false} {
		_, err := k.Plan(with(module{Name: name, Blacklist: true}))
		if got := err != nil && strings.Contains(err.Error(), "would not boot"); got != refused {
			t.Errorf("forbidding %s: %v", name, err)
		}
	}
}
