package hosttest

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// Runs gives an active unit a main process with a command line, which started an hour ago. It returns the process's folder in /proc.
func (h *Host) Runs(unit string, line ...string) string {
	pid := 2 + crc32.ChecksumIEEE([]byte(unit))%30000
	if h.Units[unit] == nil {
		h.Units[unit] = &Unit{Active: true}
	}
	h.Units[unit].Shows += fmt.Sprintf("MainPID=%d\n", pid)
	dir := fmt.Sprint("/proc/", pid)
	h.Write(dir+"/cmdline", strings.Join(line, "\x00")+"\x00")
	h.Write(dir+"/stat", fmt.Sprintf("%d (a b) S%s\n", pid, strings.Repeat(" 0", 30)))
	h.Write("/proc/uptime", "3600.00 0.00\n")
	return dir
}
