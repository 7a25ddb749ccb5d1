package grub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Files beside the menu.
const (
	// CustomFile is the host's own. It gets the hook, which does nothing without the others.
	CustomFile = "custom.cfg"
	oldFile    = "nodeseal-old.cfg"
	trialFile  = "nodeseal-trial.cfg"
	// turnFile is an environment block of our own, which says whether the trial is still due.
	turnFile = "nodeseal.env"
)

// asideDir holds the old entry's kernel and initramfs, which a change may replace under their own names.
const asideDir = "/boot/nodeseal"

const hook = `
# Nodeseal's lines, while it tries a change for one boot.
if [ -f "${config_directory}/` + oldFile + `" ]; then
  source "${config_directory}/` + oldFile + `"
fi
`

const chooseOld = `set default=nodeseal-old
if [ -f "${config_directory}/` + trialFile + `" ]; then
  source "${config_directory}/` + trialFile + `"
fi
`

const due = "nodeseal_trial=due"

// chooseTrial believes only what it reads back from the disk. A trial that GRUB cannot strike off would repeat for ever.
const chooseTrial = `load_env --file "${config_directory}/` + turnFile + `" nodeseal_trial
if [ "${nodeseal_trial}" = due ]; then
  set nodeseal_trial=over
  save_env --file "${config_directory}/` + turnFile + `" nodeseal_trial
  set nodeseal_trial=
  load_env --file "${config_directory}/` + turnFile + `" nodeseal_trial
  if [ "${nodeseal_trial}" = over ]; then
    set default=nodeseal-trial
  fi
fi
`

// Holds reports whether the old entry is the default. A nil Loader holds nothing.
func (l *Loader) Holds() bool { return l != nil && l.FS.Exists(l.path(oldFile)) }

const kernelNote = "# The default kernel was "

var notedKernel = regexp.MustCompile(`(?m)^` + kernelNote + `(\S+)$`)

// Hold makes a copy of the running kernel's entry the default, unless one is that already.
// With noteKernel, CheckKernel will ask for the default kernel that the host has now.
func (l *Loader) Hold(ctx context.Context, noteKernel bool) error {
	if l.Holds() {
		return l.Hook(ctx)
	}
	e, err := l.runningEntry(ctx)
	if err != nil {
		return err
	}
	text := draft.Header
	if noteKernel {
		chosen, err := l.defaultEntry(ctx)
		if err != nil {
			return err
		}
		text += kernelNote + chosen.kernel() + "\n"
	}
	if err := errors.Join(l.Withdraw(), l.FS.RemoveAll(asideDir)); err != nil {
		return err
	}
	text += e.copy(alteration{
		title: "Nodeseal: as before the change", id: "nodeseal-old",
		file: l.setAside, add: func([]string) string { return string(Old) },
	})
	l.flush(ctx)
	if err := l.write(oldFile, text+chooseOld); err != nil {
		return err
	}
	return l.Hook(ctx)
}

// Hook has the host's custom.cfg lead to our entries. It must be repeated when that file is replaced.
func (l *Loader) Hook(ctx context.Context) error {
	defer l.flush(ctx)
	return l.editCustom(func(own string) string { return own + hook })
}

// editCustom hands edit the host's own part of the file. A file that is left empty goes.
func (l *Loader) editCustom(edit func(own string) string) error {
	name, err := l.FS.Resolve(l.path(CustomFile))
	if err != nil {
		return err
	}
	have, err := l.FS.Stat(name)
	if err != nil {
		return err
	}
	e, text := draft.File(nil).With(0o644, hostfs.Any, hostfs.Any), []byte(nil)
	if have.Type != hostfs.Absent {
		e = e.With(have.Mode, have.UID, have.GID)
		if text, err = l.FS.ReadFile(name); err != nil {
			return err
		}
	}
	if e.Content = []byte(edit(strings.ReplaceAll(string(text), hook, ""))); len(e.Content) == 0 {
		e = hostfs.Entry{}
	}
	return l.FS.Put(name, e)
}

// setAside returns GRUB's name for a second link to a file in /boot. Where that cannot be had, the
// file itself still serves a change that leaves it alone.
func (l *Loader) setAside(name string) string {
	dir, base := path.Split(name)
	inBoot := dir == "/" || strings.HasSuffix(dir, "/boot/")
	if !inBoot || l.link(base) != nil {
		return name
	}
	_ = l.link("." + base + ".hmac") // only a kernel that can run in FIPS mode has one, and looks for it beside itself
	return dir + path.Join(path.Base(asideDir), base)
}

func (l *Loader) link(base string) error {
	from, err := l.FS.Real(path.Join("/boot", base))
	if err != nil {
		return err
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := l.FS.MakeDir(asideDir, 0o700); err != nil {
		return err
	}
	to, err := l.FS.Real(path.Join(asideDir, base))
	if err != nil || os.Link(from, to) == nil {
		return err
	}
	return l.FS.Write(path.Join(asideDir, base), 0o600, file) // FAT has no links
}

// Offer gives the next boot, and no other, to the default entry as the change has left it.
func (l *Loader) Offer(ctx context.Context) error {
	e, err := l.defaultEntry(ctx)
	if err != nil {
		return err
	}
	text := e.copy(alteration{
		title: "Nodeseal: one trial of the change", id: "nodeseal-trial", file: strings.Clone, add: trialArguments,
		then: []string{"boot", "reboot"}, // boot returns if the kernel could not be loaded
	})
	const blockSize = 1024
	block := "# GRUB Environment Block\n" + due + "\n"
	if err := l.write(turnFile, block+strings.Repeat("#", blockSize-len(block))); err != nil {
		return err
	}
	if err := l.write(trialFile, draft.Header+text+chooseTrial); err != nil {
		return err
	}
	return l.Hook(ctx)
}

// Withdraw takes back an offer.
func (l *Loader) Withdraw() error {
	return errors.Join(l.FS.Put(l.path(trialFile), hostfs.Entry{}), l.FS.Put(l.path(turnFile), hostfs.Entry{}))
}

// WhyOld says why a host that was offered a trial runs on the old entry.
func (l *Loader) WhyOld() string {
	if l != nil && strings.Contains(l.read(turnFile), due) {
		return "GRUB did not start the trial boot: it cannot write to " + l.path(turnFile)
	}
	return "the host did not come up with the new kernel or settings, and GRUB went back to the old ones"
}

// CheckKernel returns an error if the default kernel is not the one that Hold noted.
func (l *Loader) CheckKernel(ctx context.Context) error {
	was := group(notedKernel, l.read(oldFile))
	if was == "" {
		return nil
	}
	e, err := l.defaultEntry(ctx)
	if err == nil && e.kernel() != was {
		err = fmt.Errorf("GRUB's default kernel is %s, and was %s", path.Base(e.kernel()), path.Base(was))
	}
	return err
}

// HeldBy returns the file whose removal ends the hold.
func (l *Loader) HeldBy() string { return l.path(oldFile) }

// Release gives every boot to the host's own default entry again. It can be repeated.
func (l *Loader) Release(ctx context.Context) error {
	if !l.Holds() && !l.FS.Exists(asideDir) && !strings.Contains(l.read(CustomFile), hook) {
		return nil
	}
	if err := l.FS.Put(l.path(oldFile), hostfs.Entry{}); err != nil {
		return err
	}
	l.flush(ctx)
	return errors.Join(l.Withdraw(), l.FS.RemoveAll(asideDir), calm(l.Machine), l.editCustom(strings.Clone))
}

// write keeps a file from others, as a kernel's arguments may hold credentials.
func (l *Loader) write(file, text string) error {
	return l.FS.Write(l.path(file), 0o600, strings.NewReader(text))
}

// flush is for GRUB, which reads no file system's log, and so may not see what fsync has made safe.
func (l *Loader) flush(ctx context.Context) {
	if l.Has("sync") {
		_, _ = l.Run(ctx, "sync", "-f", l.dir, "/boot") // the kernel does the same within a minute
	}
}
