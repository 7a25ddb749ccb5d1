package systemd

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A Process is a running program of a service.
type Process struct {
	PID  string
	Line CommandLine
}

// Find returns the process of a service that runs a program, as its main process or below a wrapper.
// The program's name may go on with a version, as in kubelet-1.34. It is false while none runs.
func Find(ctx context.Context, m *draft.Machine, service, program string) (Process, bool) {
	p, found, _ := FindToAsk(ctx, m, service, program)
	return p, found
}

// FindToAsk is Find with an error for a service that should run and has no process just now.
// One that is stopped, or that runs the program out of sight, is only not found.
func FindToAsk(ctx context.Context, m *draft.Machine, service, program string) (_ Process, found bool, _ error) {
	out, err := Ctl(ctx, m, "show --property=MainPID,ActiveState", service)
	if err != nil {
		return Process{}, false, err
	}
	_, pid, _ := strings.Cut(out, "MainPID=")
	if pid, _, _ = strings.Cut(pid, "\n"); pid == "0" && !strings.Contains(out, "ActiveState=inactive") {
		return Process{}, false, fmt.Errorf("%s does not run", service)
	}
	const most = 32 // a wrapper starts few
	queue := []string{pid}
	for i := 0; i < min(len(queue), most); i++ {
		p := Process{PID: queue[i]}
		p.Line = p.list(m, "cmdline")
		if len(p.Line) > 0 && isProgram(p.Line[0], program) {
			return p, true, nil
		}
		queue = append(queue, strings.Fields(p.read(m, path.Join("task", p.PID, "children")))...)
	}
	return Process{}, false, nil
}

func isProgram(file, program string) bool {
	rest, ok := strings.CutPrefix(path.Base(file), program)
	return ok && !strings.HasPrefix(rest, "-shim")
}

// read returns one of the process's files in /proc, or nothing once it has ended.
func (p Process) read(m *draft.Machine, name string) string {
	if pid, err := strconv.Atoi(p.PID); err != nil || pid == 0 {
		return ""
	}
	text, _ := m.FS.ReadFile(path.Join("/proc", p.PID, name))
	return string(text)
}

func (p Process) list(m *draft.Machine, name string) []string {
	text := p.read(m, name)
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

// Environment returns the variables that the process started with, each as NAME=value.
func (p Process) Environment(m *draft.Machine) []string { return p.list(m, "environ") }

// OlderThan reports whether one of the files has changed since the process started.
func (p Process) OlderThan(m *draft.Machine, files ...string) bool {
	started, ok := p.started(m)
	return ok && slices.ContainsFunc(files, func(file string) bool {
		name, err := m.FS.Real(file)
		if err != nil {
			return false
		}
		info, err := os.Stat(name)
		return err == nil && info.ModTime().After(started)
	})
}

// started is late by up to two of the kernel's ticks, so that a file written just before the start does not look newer.
func (p Process) started(m *draft.Machine) (time.Time, bool) {
	const tick, startField = 10 * time.Millisecond, 19 // counted from after the program's name, which may hold spaces
	stat := p.read(m, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	text, _ := m.FS.ReadFile("/proc/uptime")
	seconds, _, _ := strings.Cut(string(text), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	if err != nil || len(fields) <= startField {
		return time.Time{}, false
	}
	ticks, err := strconv.ParseInt(fields[startField], 10, 64)
	return time.Now().Add(time.Duration(ticks+1)*tick - uptime), err == nil
}
