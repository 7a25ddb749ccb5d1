// Package sysfs is the kind of setting for attributes under /sys: live, and in tmpfiles.d for the next boot.
package sysfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// file sorts first, since of several lines for one path tmpfiles takes the first.
const file = "/etc/tmpfiles.d/00-nodeseal-sysfs.conf"

// Kind sets NodeState.Sysfs.
var Kind = draft.Kind{Claim: claim, Values: []*draft.Values{attributes}}

// attributes are named by their resolved paths, since /sys has many links to each.
var attributes = &draft.Values{Name: "sysfs", Get: get, Set: set, Sign: strings.Clone, Volatile: true}

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Sysfs) == 0 {
		return nil
	}
	// Patterns go first, so that a path given in full has the last word, now and at boot.
	wanted := slices.Clone(d.Want.Sysfs)
	slices.SortStableFunc(wanted, func(a, b v1alpha1.SysfsState) int {
		return strings.Count(b.Path, "*") - strings.Count(a.Path, "*")
	})
	text, values := []byte(draft.Header), map[string]string{}
	for _, a := range wanted {
		text = fmt.Appendf(text, "w %s - - - - %s\n", a.Path, argument(a.Value))
		names, err := find(d, a)
		if err != nil {
			return fmt.Errorf("sysfs %s: %w", a.Path, err)
		}
		for _, name := range names {
			values[name] = a.Value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := d.OwnValue(ctx, attributes, name, values[name]); err != nil {
			return err
		}
	}
	d.PutLast(file)
	return d.Own(file, draft.File(text))
}

// argument keeps tmpfiles from reading specifiers, escapes or quotes, and a lone "-" as no value.
func argument(value string) string {
	if value == "-" {
		return `\x2d`
	}
	return strings.NewReplacer("%", "%%", `\`, `\\`, `"`, `\x22`, "'", `\x27`).Replace(value)
}

// find returns the attributes that a path or pattern stands for.
func find(d *draft.Draft, a v1alpha1.SysfsState) ([]string, error) {
	if !d.Live {
		return []string{a.Path}, nil
	}
	names, err := expand(d, "/", strings.Split(a.Path, "/")[1:])
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "/sys/") }):
		return nil, errors.New("it leads out of /sys")
	case len(names) > 0 || d.Provisional():
		return names, nil
	case !d.Base.Baked && slices.Contains(d.Base.State.Sysfs, a):
		return nil, nil // it comes and goes with a device, and must not block the rest
	}
	return nil, errors.New("the kernel has no such attribute")
}

func expand(d *draft.Draft, dir string, parts []string) (found []string, err error) {
	if len(parts) == 0 {
		return []string{dir}, nil
	}
	names := parts[:1]
	if strings.Contains(parts[0], "*") {
		if names, err = d.Host.List(dir); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if match, _ := path.Match(parts[0], name); !match || !d.Host.Exists(path.Join(dir, name)) {
			continue
		}
		resolved, err := d.Host.Resolve(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		beneath, err := expand(d, resolved, parts[1:])
		if err != nil {
			return nil, err
		}
		found = append(found, beneath...)
	}
	return found, nil
}

// chosen is how the kernel shows one of several words: always [madvise] never.
var chosen = regexp.MustCompile(`\[([^\]]+)\]`)

func get(_ context.Context, m *draft.Machine, name string) (string, error) {
	content, err := m.FS.ReadFile(name)
	text := strings.TrimSpace(string(content))
	switch match := chosen.FindStringSubmatch(text); {
	case errors.Is(err, fs.ErrPermission):
		return "", errors.New("it cannot be read, so it could not be put back")
	case err != nil:
		return "", err
	case match != nil:
		return match[1], nil
	case strings.Contains(text, "\n"):
		return "", errors.New("it holds several lines, which could not be put back")
	}
	return strings.Join(strings.Fields(text), " "), nil
}

func set(ctx context.Context, m *draft.Machine, name, value string) error {
	f, err := m.FS.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteString(value + "\n"); errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EBUSY) {
		return fmt.Errorf("%w %q", draft.ErrRefused, value)
	}
	// With too little free memory the kernel takes the write, and reserves what it can.
	if err == nil && path.Base(name) == "nr_hugepages" {
		if have, _ := get(ctx, m, name); have != value {
			return fmt.Errorf("%w %q, and has %s pages; reserve them with kernelargs", draft.ErrRefused, value, have)
		}
	}
	return err
}
