// Package grub has a host's GRUB try a change for one boot. From before the change, the default is a
// copy of the entry that the host runs on. GRUB takes the new one once, and strikes that off on disk
// before it loads the kernel, so that any reset leads back.
//
// All of it hangs on custom.cfg, which each menu that grub-mkconfig makes reads last. So it holds
// whoever makes the menu anew, as a package's scripts do.
package grub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A Loader is a host's GRUB.
type Loader struct {
	*draft.Machine
	// dir holds the menu, and is resolved.
	dir string
}

// Find returns nil for a host whose boot reads no custom.cfg. It runs no program.
func Find(m *draft.Machine) *Loader {
	menus := []string{"/boot/grub/grub.cfg", "/boot/grub2/grub.cfg"}
	if m.FS.Exists("/sys/firmware/efi") {
		menus = slices.Insert(menus, 0, "/etc/grub2-efi.cfg") // before Red Hat 9, it leads to the EFI partition
	}
	for _, name := range menus {
		text, _ := m.FS.ReadFile(name)
		if resolved, err := m.FS.Resolve(name); err == nil && strings.Contains(string(text), CustomFile) {
			return &Loader{Machine: m, dir: path.Dir(resolved)}
		}
	}
	return nil
}

func (l *Loader) path(file string) string { return path.Join(l.dir, file) }

// read takes a file that cannot be read for an empty one, as GRUB does.
func (l *Loader) read(file string) string {
	text, _ := l.FS.ReadFile(l.path(file))
	return string(text)
}

// Obstacle returns why a host's boot loader cannot try a change for one boot, or nil if it can.
func Obstacle(ctx context.Context, m *draft.Machine) error {
	l := Find(m)
	if l == nil {
		return errors.New("the host has no GRUB that reads " + CustomFile)
	}
	if line, _ := Booted(m); !strings.Contains(line, "BOOT_IMAGE=") {
		return errors.New("the kernel was not started by GRUB")
	}
	if err := l.checkWritable(ctx); err != nil {
		return err
	}
	_, err := l.defaultEntry(ctx)
	return err
}

// writable are the file systems on which GRUB can overwrite a file in place. Its ext2 is ext4 too.
var writable = []string{"ext2", "xfs", "fat"}

func (l *Loader) checkWritable(ctx context.Context) error {
	const toWrite = 2
	if err := syscall.Access(l.FS.Dir()+l.dir, toWrite); err != nil {
		return fmt.Errorf("%s: %w", l.dir, err)
	}
	probe := "grub-probe"
	if l.Has("grub2-probe") {
		probe = "grub2-probe"
	}
	if !l.Has(probe) {
		return errors.New("the host has no " + probe)
	}
	layers, err := l.Run(ctx, probe, "--target=abstraction", l.dir)
	if err != nil {
		return fmt.Errorf("%s: %w", probe, err)
	}
	if names := strings.Fields(layers); len(names) > 0 {
		return fmt.Errorf("GRUB cannot write to %s, which is on %s", l.dir, names[len(names)-1])
	}
	format, err := l.Run(ctx, probe, "--target=fs", l.dir)
	if err != nil {
		return fmt.Errorf("%s: %w", probe, err)
	}
	if format = strings.TrimSpace(format); !slices.Contains(writable, format) {
		return fmt.Errorf("GRUB cannot write to %s, which is on %s", l.dir, format)
	}
	return nil
}

var (
	usesEntryFiles = regexp.MustCompile(`(?m)^\s*blscfg\s*$`)
	savedEntry     = regexp.MustCompile(`(?m)^saved_entry=(.*)$`)
)

func (l *Loader) menu() menu { return parseMenu(l.read("grub.cfg") + "\n" + l.read(CustomFile)) }

// defaultEntry returns the entry that would boot, were no trial under way.
func (l *Loader) defaultEntry(ctx context.Context) (*entry, error) {
	if usesEntryFiles.MatchString(l.read("grub.cfg")) {
		return l.entryFile(ctx, "DEFAULT")
	}
	e := l.menu().chosen(group(savedEntry, l.read("grubenv")))
	if e.kernel() == "" {
		return nil, errors.New("GRUB's default entry boots no Linux kernel")
	}
	return e, nil
}

// runningEntry prefers the kernel that runs to a default that was installed since, and has never booted.
func (l *Loader) runningEntry(ctx context.Context) (*entry, error) {
	text, _ := l.FS.ReadFile("/proc/sys/kernel/osrelease")
	release := strings.TrimSpace(string(text))
	e, err := l.defaultEntry(ctx)
	if err != nil || e.boots(release) {
		return e, err
	}
	if usesEntryFiles.MatchString(l.read("grub.cfg")) {
		running, _ := l.entryFile(ctx, "/boot/vmlinuz-"+release) // it may have been removed
		return cmp.Or(running, e), nil
	}
	return cmp.Or(firstFor(l.menu().entries, release), e), nil
}

// group returns what the first group of a pattern matches, or "".
func group(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// EntryDir holds the entries of the Boot Loader Specification, as on Red Hat since version 8.
const EntryDir = "/boot/loader/entries"

var (
	infoArgs   = regexp.MustCompile(`(?m)^args="(.*)"$`)
	infoRoot   = regexp.MustCompile(`(?m)^root="?([^"\n]*)`)
	infoID     = regexp.MustCompile(`(?m)^id="?([^"\n]*)`)
	fileKernel = regexp.MustCompile(`(?m)^linux[ \t]+(\S+)`)
	fileInitrd = regexp.MustCompile(`(?m)^initrd[ \t]+(.*)`)
)

// Info is what grubby says of one of the entries in EntryDir.
type Info struct{ ID, Arguments string }

// Ask returns the entry of a kernel, which is its path or DEFAULT.
func Ask(ctx context.Context, m *draft.Machine, kernel string) (Info, error) {
	text, err := m.Run(ctx, "grubby", "--info="+kernel)
	if err != nil {
		return Info{}, fmt.Errorf("grubby --info: %w", err)
	}
	if !infoArgs.MatchString(text) {
		return Info{}, errors.New("grubby knows no " + strings.ToLower(kernel) + " kernel")
	}
	info := Info{ID: group(infoID, text), Arguments: group(infoArgs, text)}
	if root := group(infoRoot, text); root != "" {
		info.Arguments = "root=" + root + " " + info.Arguments
	}
	return info, nil
}

// entryFile takes the paths from the file, which spells them for GRUB, and the arguments from grubby:
// on Red Hat 8 the file has only the name of a variable, which the change is about to set.
func (l *Loader) entryFile(ctx context.Context, kernel string) (*entry, error) {
	info, err := Ask(ctx, l.Machine, kernel)
	if err != nil {
		return nil, err
	}
	text, err := l.FS.ReadFile(path.Join(EntryDir, info.ID+".conf"))
	if err != nil {
		return nil, err
	}
	image := group(fileKernel, string(text))
	if image == "" {
		return nil, fmt.Errorf("the entry %s boots no Linux kernel", info.ID)
	}
	e := &entry{unrestricted: true, body: []string{"load_video", "set gfxpayload=keep", "insmod gzio"}}
	e.body = append(e.body, "linux "+image+" "+info.Arguments)
	initrd := []string{"initrd"}
	for _, match := range fileInitrd.FindAllStringSubmatch(string(text), -1) {
		initrd = append(initrd, match[1])
	}
	if len(initrd) > 1 {
		e.body = append(e.body, strings.Join(initrd, " "))
	}
	return e, nil
}
