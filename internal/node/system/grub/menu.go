package grub

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An entry is one of a menu's, or a submenu.
type entry struct {
	title, id string
	// unrestricted says that it boots with no password, on a host that has one.
	unrestricted bool
	// body holds its commands, one a line.
	body     []string
	children []*entry
}

// A menu is what grub-mkconfig writes, which has one command a line.
type menu struct {
	entries []*entry
	// choice is the last value that it gives the variable "default", but for that of a single boot.
	choice string
}

var (
	// A word may join quoted and plain pieces, as in 'Ann'\''s'.
	wordPattern  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+`)
	piecePattern = regexp.MustCompile(`'([^']*)'|"([^"]*)"|\\(.)`)

	kernelCommands = []string{"linux", "linux16", "linuxefi"}
	initrdCommands = []string{"initrd", "initrd16", "initrdefi"}
)

func words(line string) []string { return wordPattern.FindAllString(line, -1) }

func unquote(word string) string { return piecePattern.ReplaceAllString(word, "$1$2$3") }

func parseMenu(text string) menu {
	var m menu
	top := new(entry)
	open := []*entry{top}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		inner := open[len(open)-1]
		switch w := words(line); {
		case len(w) == 0 || line[0] == '#':
		case opensEntry(w):
			e := newEntry(w)
			inner.children, open = append(inner.children, e), append(open, e)
		case inner == top:
			if value, ok := strings.CutPrefix(line, "set default="); ok && !strings.Contains(value, "next_entry") {
				m.choice = unquote(value)
			}
		case line == "}":
			open = open[:len(open)-1]
		default:
			inner.body = append(inner.body, line)
		}
	}
	m.entries = top.children
	return m
}

func opensEntry(line []string) bool {
	return slices.Contains([]string{"menuentry", "submenu"}, line[0]) && line[len(line)-1] == "{"
}

func newEntry(header []string) *entry {
	e := &entry{title: unquote(header[1]), unrestricted: slices.Contains(header, "--unrestricted")}
	for i, word := range header[:len(header)-1] {
		if word == "--id" || word == "$menuentry_id_option" {
			e.id = unquote(header[i+1])
		} else if id, ok := strings.CutPrefix(word, "--id="); ok {
			e.id = unquote(id)
		}
	}
	return e
}

// chosen returns the entry that boots unattended, given the saved_entry of GRUB's environment. As in
// GRUB, each part of "a>b" is a number, a title or an id, and one that names nothing is the first.
func (m menu) chosen(saved string) *entry {
	choice := m.choice
	if strings.Contains(choice, "saved_entry") {
		choice = saved
	}
	e := &entry{children: m.entries}
	for len(e.children) > 0 {
		var part string
		part, choice, _ = strings.Cut(choice, ">")
		e = cmp.Or(named(e.children, part), e.children[0])
	}
	return e
}

func named(entries []*entry, name string) *entry {
	for i, e := range entries {
		if name != "" && slices.Contains([]string{strconv.Itoa(i), e.title, e.id}, name) {
			return e
		}
	}
	return nil
}

// firstFor returns the first entry that boots a kernel's release, or nil.
func firstFor(entries []*entry, release string) *entry {
	for _, e := range entries {
		if e.boots(release) {
			return e
		}
		if child := firstFor(e.children, release); child != nil {
			return child
		}
	}
	return nil
}

func (e *entry) boots(release string) bool { return strings.HasSuffix(e.kernel(), "-"+release) }

// kernel returns the path of the entry's Linux kernel as GRUB spells it, or "".
func (e *entry) kernel() string {
	for _, line := range e.body {
		if w := words(line); len(w) > 1 && slices.Contains(kernelCommands, w[0]) {
			return w[1]
		}
	}
	return ""
}

// An alteration makes a copy of an entry differ from it.
type alteration struct {
	title, id string
	// file returns what to load in place of a kernel or an initramfs.
	file func(name string) string
	// add returns what follows the kernel's own arguments.
	add func(own []string) string
	// then are commands for the end.
	then []string
}

// copy returns the text of an entry that boots as e does, and leaves GRUB's environment alone.
func (e *entry) copy(a alteration) string {
	header := "menuentry '" + a.title + "' --id " + a.id
	if e.unrestricted {
		header += " --unrestricted"
	}
	var body []string
	if slices.Contains(e.body, "initrdfail") {
		// Ubuntu's cloud images first try with no initramfs, and would spend the one boot on that.
		body = append(body, "set initrdfail=1")
	}
	for _, line := range e.body {
		if !slices.Contains([]string{"savedefault", "recordfail", "initrdfail"}, line) {
			body = append(body, a.apply(line))
		}
	}
	return header + " {\n\t" + strings.Join(append(body, a.then...), "\n\t") + "\n}\n"
}

func (a alteration) apply(line string) string {
	w := words(line)
	switch {
	case len(w) < 2:
		return line
	case slices.Contains(kernelCommands, w[0]):
		end := slices.Index(w, "--") // what follows is init's
		if end < 0 {
			end = len(w)
		}
		w[1] = a.file(w[1])
		w = slices.Insert(w, end, a.add(w[:end]))
	case slices.Contains(initrdCommands, w[0]):
		for i := 1; i < len(w); i++ {
			w[i] = a.file(w[i])
		}
	default:
		return line
	}
	return strings.Join(w, " ")
}
