// Package sysctl is the kind of setting for kernel parameters: live, and in a file for the next boot.
package sysctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// Kind sets NodeState.Sysctl.
var Kind = draft.Kind{Claim: claim, Values: []*draft.Values{parameters}}

var parameters = &draft.Values{Name: "sysctl", Get: get, Set: set, Sign: procPath, Volatile: true}

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Sysctl) == 0 {
		return nil
	}
	text := []byte("# Written by Nodeseal, which undoes changes made here.\n")
	for _, name := range slices.Sorted(maps.Keys(d.Want.Sysctl)) {
		if p := procPath(name); path.Clean(p) != p || strings.ContainsAny(name, " \t\r\n=") {
			return fmt.Errorf("sysctl %q is not the name of a kernel parameter", name)
		}
		value := oneLine(d.Want.Sysctl[name])
		text = fmt.Appendf(text, "%s = %s\n", name, value)
		if err := d.OwnValue(ctx, parameters, name, value); err != nil {
			return err
		}
	}
	file := bootFile(d.View, d.Want.Sysctl)
	d.PutLast(file)
	return d.Own(file, draft.File(text))
}

// procPath follows sysctl.d(5): dots and slashes trade places.
func procPath(name string) string {
	return "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(name)
}

// oneLine hides that the kernel prints tabs where people write spaces.
func oneLine(value string) string { return strings.Join(strings.Fields(value), " ") }

func read(m *draft.Machine, name string) (string, error) {
	text, err := m.FS.ReadFile(procPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the kernel has no such parameter (%w)", err)
	}
	first, _, _ := strings.Cut(string(text), "\n")
	return oneLine(first), err
}

// twins are parameters of which only one counts: setting either zeroes the other. So a zero reads as
// what its twin holds, and is put back by writing that.
var twins = map[string]string{
	"vm.dirty_bytes": "vm.dirty_ratio", "vm.dirty_ratio": "vm.dirty_bytes",
	"vm.dirty_background_bytes": "vm.dirty_background_ratio", "vm.dirty_background_ratio": "vm.dirty_background_bytes",
	"vm.overcommit_kbytes": "vm.overcommit_ratio", "vm.overcommit_ratio": "vm.overcommit_kbytes",
}

func zeroBeside(twin string) string { return "0, with " + twin + " = " }

func get(_ context.Context, m *draft.Machine, name string) (string, error) {
	value, err := read(m, name)
	if twin := twins[name]; twin != "" && value == "0" && err == nil {
		value, err = read(m, twin)
		return zeroBeside(twin) + value, err
	}
	return value, err
}

func set(_ context.Context, m *draft.Machine, name, value string) error {
	if twin := twins[name]; twin != "" {
		if twinValue, ok := strings.CutPrefix(value, zeroBeside(twin)); ok {
			name, value = twin, twinValue
		} else if have, _ := read(m, name); have == value {
			return nil
		}
	}
	f, err := m.FS.OpenFile(procPath(name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteString(value + "\n"); errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w %q", draft.ErrRefused, value)
	}
	return err
}
