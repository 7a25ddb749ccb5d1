package hosttest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// A Unit is what systemctl knows of one.
type Unit struct {
	Active, Enabled bool
	// Starts counts starts and restarts.
	Starts int
	// Shows holds more lines for "systemctl show". They win over the usual ones.
	Shows string
}

func (h *Host) systemctl(args ...string) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	verb, names := args[0], args[slices.Index(args, "--")+1:]
	switch verb {
	case "reboot":
		h.stop()
		return "", nil
	case "list-units":
		return h.listUnits(names[0]), nil
	case "show":
		var blocks []string
		for _, name := range names {
			block := h.Units[name].show()
			if target, _ := os.Readlink(h.At("/etc/systemd/system/" + name)); target == "/dev/null" {
				block += "LoadState=masked\n"
			}
			blocks = append(blocks, block)
		}
		return strings.Join(blocks, "\n"), nil
	}
	for _, name := range names {
		if h.Units[name] == nil && h.Read("/etc/systemd/system/"+name) != "" {
			h.Units[name] = &Unit{}
		}
		u := h.Units[name]
		if u == nil {
			return "", fmt.Errorf("unit %s not found", name)
		}
		switch verb {
		case "start", "restart":
			u.Active, u.Starts = true, u.Starts+1
		case "stop":
			u.Active = false
		case "enable", "disable":
			u.Enabled = verb == "enable"
		}
	}
	return "", nil
}

func (h *Host) listUnits(pattern string) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(h.Units)) {
		if match, _ := path.Match(pattern, name); match && h.Units[name].Active {
			fmt.Fprintf(&lines, "%s loaded active running\n", name)
		}
	}
	return lines.String()
}

func (u *Unit) show() string {
	if u == nil {
		return "LoadState=not-found\nActiveState=inactive\n"
	}
	return fmt.Sprintf("LoadState=loaded\nType=simple\nActiveState=%s\nUnitFileState=%s\nInvocationID=%d\n",
		cmp.Or(map[bool]string{true: "active"}[u.Active], "inactive"), cmp.Or(map[bool]string{true: "enabled"}[u.Enabled], "disabled"), u.Starts) + u.Shows
}
