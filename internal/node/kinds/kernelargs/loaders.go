package kernelargs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/grub"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

const (
	entries  = grub.EntryDir
	defaults = "/etc/default/grub"
	// dropIn is read by Debian's GRUB alone, after those of cloud images.
	dropIn = "/etc/default/grub.d/zz-nodeseal.cfg"
)

// detect returns nil for a host that boots in another way.
func detect(d *draft.Draft) loader {
	names, _ := d.Host.List(entries) // a folder that cannot be read has no entries to edit
	switch {
	case d.Has("grubby") && slices.ContainsFunc(names, func(name string) bool { return path.Ext(name) == ".conf" }):
		d.Watch(entries)
		d.Watch("/boot/grub2/grubenv") // it names the default entry, and on Red Hat 8 holds the arguments
		return bootEntries{}
	case d.Has("update-grub") && (!d.Live || d.Host.Exists("/boot/grub/grub.cfg")):
		return grubFiles{Source: dropIn, Menu: "/boot/grub/grub.cfg", Command: []string{"update-grub"}}
	case !d.Has("grub2-mkconfig") || !d.Exists(defaults):
		return nil
	}
	// Of the two, the one that is not in use is missing, or only points to the other.
	for _, link := range []string{"/etc/grub2-efi.cfg", "/boot/grub2/grub.cfg"} {
		menu, _ := d.Host.Resolve(link)
		if text, _ := d.Host.ReadFile(link); linuxLine.Match(text) {
			return grubFiles{Source: defaults, Menu: menu, Command: []string{"grub2-mkconfig"}}
		}
	}
	return nil
}

// grubFiles is a GRUB whose Menu is made by Command, from shell variables that Source sets.
type grubFiles struct {
	Source  string   `json:"source"`
	Menu    string   `json:"menu"`
	Command []string `json:"command"`
	Want    line     `json:"want,omitempty"`
}

var generate = &draft.Action{
	Name: "generate GRUB menu", Stage: draft.AfterFiles, OnlyMenu: true,
	Do: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, g grubFiles) error {
		if err := g.run(ctx, m); err != nil {
			return err
		}
		return verify(ctx, m, g, g.Want)
	}),
	Undo: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, g grubFiles) error {
		return g.run(ctx, m)
	}),
}

// run has the menu made beside itself, and replaces it in one step. GRUB's own tools empty it and then
// fill it, and a power cut between the two leaves a host that does not boot.
func (g grubFiles) run(ctx context.Context, m *draft.Machine) error {
	menu, err := m.FS.Resolve(g.Menu)
	if err != nil {
		return err
	}
	made := menu + ".nodeseal"
	if err := m.FS.Remove(made); err != nil {
		return err
	}
	if _, err := m.Run(ctx, g.Command[0], "-o", made); err != nil {
		return errors.Join(err, m.FS.Remove(made), m.FS.Remove(made+".new"))
	}
	text, err := m.FS.ReadFile(made)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a host's own update-grub may pass no argument on
	} else if err != nil {
		return err
	}
	old, err := m.FS.Stat(menu)
	if err != nil {
		return err
	}
	next := draft.File(text).With(0o600, hostfs.Any, hostfs.Any)
	if old.Type == hostfs.File {
		next = next.With(old.Mode, old.UID, old.GID)
	}
	return errors.Join(m.FS.Put(menu, next), m.FS.Remove(made))
}

var linuxLine = regexp.MustCompile(`(?m)^[ \t]*linux(?:16|efi)?[ \t]+\S+(.*)`)

func (g grubFiles) next(_ context.Context, m *draft.Machine) (line, error) {
	text, err := m.FS.ReadFile(g.Menu)
	if err != nil {
		return nil, err
	}
	match := linuxLine.FindSubmatch(text)
	if match == nil {
		return nil, fmt.Errorf("%s boots no Linux kernel", g.Menu)
	}
	return parse(string(match[1])), nil
}

func (g grubFiles) claim(ctx context.Context, d *draft.Draft, now, own line, to goal) error {
	d.Watch(g.Menu)
	had, _ := d.Host.ReadFile(g.Source)
	// A host whose own configuration gives the arguments is adopted as it is.
	if own.gives(to.Want) && to.metBy(now) && !strings.Contains(string(had), variable) {
		return nil
	}
	if err := g.claimSource(d, to.Want); err != nil {
		return err
	}
	if has, _ := d.ReadFile(g.Source); string(has) == string(had) && to.metBy(now) {
		return nil
	}
	g.Want = to.Want
	return d.Step(generate, step(ctx, d.Machine, "run "+g.Command[0]+" for"), g, v1alpha1.NoDisruption)
}

func (g grubFiles) claimSource(d *draft.Draft, want line) error {
	if g.Source == dropIn {
		if len(want) == 0 {
			return nil
		}
		return d.Own(dropIn, draft.File([]byte(draft.Header+strings.Join(script(want), "\n")+"\n")))
	}
	if _, err := d.Unamend(g.Source); err != nil || len(want) == 0 {
		return err
	}
	return d.Amend(g.Source, func(string) bool { return false }, script(want))
}

// variable holds our arguments, and shows that a file has our lines.
const variable = "NODESEAL_ARGUMENTS"

// script takes the displaced arguments out of both variables, and adds ours to the one that the
// recovery entry does not use: that entry is the way into a host that they keep from booting.
// The API admits no quote into an argument.
func script(want line) []string {
	var displaced []string
	for _, name := range want.names() {
		if !desired.KernelArgAdds(name) {
			displaced = append(displaced, strings.ReplaceAll(regexp.QuoteMeta(name), "_", "[-_]"))
		}
	}
	var lines []string
	if len(displaced) > 0 {
		lines = []string{
			fmt.Sprintf(`nodeseal_without() { printf '%%s\n' "$1" | sed -E -e :a -e 's/(^|[[:space:]])(%s)(=("[^"]*"|[^[:space:]"])*)?([[:space:]]|$)/\1/' -e ta; }`,
				strings.Join(displaced, "|")),
			`GRUB_CMDLINE_LINUX="$(nodeseal_without "$GRUB_CMDLINE_LINUX")"`,
			`GRUB_CMDLINE_LINUX_DEFAULT="$(nodeseal_without "$GRUB_CMDLINE_LINUX_DEFAULT")"`,
		}
	}
	return append(lines, variable+"='"+want.String()+"'", `GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT $`+variable+`"`)
}

// bootEntries are those of the Boot Loader Specification, as on Red Hat since version 8. grubby
// edits them, and what entries for later kernels are made from.
type bootEntries struct{}

// An edit replaces all arguments with the Names. It is one call, since grubby keeps repeats only within one.
type edit struct {
	Names  []string `json:"names"`
	Before line     `json:"before"`
	After  line     `json:"after"`
	Want   line     `json:"want,omitempty"`
}

var grubby = &draft.Action{
	Name: "edit boot entries", Stage: draft.AfterFiles, OnlyMenu: true,
	Do: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, e edit) error {
		if err := e.run(ctx, m, e.After); err != nil {
			return err
		}
		return verify(ctx, m, bootEntries{}, e.Want)
	}),
	Undo: draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, e edit) error {
		return e.run(ctx, m, e.Before)
	}),
}

func (e edit) run(ctx context.Context, m *draft.Machine, args line) error {
	flags := []string{"--update-kernel=ALL", "--remove-args=" + strings.Join(e.Names, " ")}
	if len(args) > 0 {
		flags = append(flags, "--args="+args.String())
	}
	_, err := m.Run(ctx, "grubby", flags...)
	return err
}

// plain arguments pass unharmed through grubby's shell and sed.
var plain = regexp.MustCompile(`^[-\w.,:/=@+%^!]+$`)

func (bootEntries) next(ctx context.Context, m *draft.Machine) (line, error) {
	info, err := grub.Ask(ctx, m, "DEFAULT")
	return parse(info.Arguments), err
}

func (bootEntries) claim(ctx context.Context, d *draft.Draft, now, own line, to goal) error {
	if to.metBy(now) {
		return nil
	}
	names := slices.Concat(to.Want, to.Gone, to.Back).names()
	e := edit{Before: now.named(names), After: to.Want.onto(own).named(names), Want: to.Want}
	for _, arg := range slices.Concat(e.Before, e.After) {
		name, _, _ := strings.Cut(arg, "=") // as it is spelt, since grubby tells "-" from "_"
		if !plain.MatchString(arg) {
			return fmt.Errorf("%s: the host's own %s has a value that grubby could not put back", topic, name)
		}
		if !slices.Contains(e.Names, name) {
			e.Names = append(e.Names, name)
		}
	}
	return d.Step(grubby, step(ctx, d.Machine, "run grubby for"), e, v1alpha1.NoDisruption)
}
