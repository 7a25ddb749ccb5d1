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

	"github.com/nodeseal/nodeseal/internal/host/setting"
)

// file sorts after 99-sysctl.conf, through which distributions read /etc/sysctl.conf.
const file = "/etc/sysctl.d/99-zz-nodeseal.conf"

// Kind sets NodeState.Sysctl.
var Kind = setting.Kind{Claim: claim, Values: []*setting.Values{parameters}}

var parameters = &setting.Values{Name: "sysctl", Get: get, Set: set, Sign: procPath, Volatile: true}

func claim(ctx context.Context, d *setting.Draft) error {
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
	return d.Own(file, setting.File(text))
}

// procPath follows sysctl.d(5): dots and slashes trade places.
func procPath(name string) string {
	return "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(name)
}

// oneLine hides that the kernel prints tabs where people write spaces.
func oneLine(value string) string { return strings.Join(strings.Fields(value), " ") }

func get(_ context.Context, m *setting.Machine, name string) (string, error) {
	text, err := m.FS.ReadFile(procPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the kernel has no such parameter (%w)", err)
	}
	first, _, _ := strings.Cut(string(text), "\n")
	return oneLine(first), err
}

func set(_ context.Context, m *setting.Machine, name, value string) error {
	f, err := m.FS.OpenFile(procPath(name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteString(value + "\n"); errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("the kernel refuses the value %q", value)
	}
	return err
}
