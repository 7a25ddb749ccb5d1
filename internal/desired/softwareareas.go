package desired

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var softwareAreas = []area{
	listArea[v1alpha1.Repository]{
		Name: "repository", In: func(s *v1alpha1.NodeState) *[]v1alpha1.Repository { return &s.Repositories },
		Key: func(r v1alpha1.Repository) string { return r.Name }, Show: showRepository,
		Effect: func(_, _ *v1alpha1.Repository) Effect { return Effect{} },
	},
	listArea[v1alpha1.PackageState]{
		Name: "package", In: func(s *v1alpha1.NodeState) *[]v1alpha1.PackageState { return &s.Packages },
		Key: func(p v1alpha1.PackageState) string { return p.Name }, Show: showPackage, Effect: packageEffect,
		Keeps: func(p v1alpha1.PackageState) bool { return p.Keep },
	},
	listArea[v1alpha1.CertificateState]{
		Name: "certificate", In: func(s *v1alpha1.NodeState) *[]v1alpha1.CertificateState { return &s.Certificates },
		Key: func(c v1alpha1.CertificateState) string { return c.Name }, Show: showCertificate, Effect: certificateEffect,
	},
	listArea[v1alpha1.UserState]{
		Name: "user", In: func(s *v1alpha1.NodeState) *[]v1alpha1.UserState { return &s.Users },
		Key: func(u v1alpha1.UserState) string { return u.Name }, Show: showUser, Effect: userEffect,
	},
}

// labelled gives a line for each pair of label and value whose value is not empty.
func labelled(pairs ...string) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			text += "\n" + pair[0] + ": " + pair[1]
		}
	}
	return text
}

func showRepository(r v1alpha1.Repository) string {
	text := r.URL
	if len(r.Suites) > 0 {
		suites, components := AptSuites(r)
		text += labelled("suites", suites, "components", components)
	}
	if r.Key != "" {
		text += fmt.Sprintf("\nkey: (%d bytes with SHA-256 %x)", len(r.Key), sha256.Sum256([]byte(r.Key)))
	}
	return text
}

func showPackage(p v1alpha1.PackageState) string {
	text := cmp.Or(p.Version, "any version")
	if p.Absent {
		text = "absent"
	}
	if p.Lock != nil {
		text += map[bool]string{true: ", locked", false: ", not locked"}[*p.Lock]
	}
	if p.Keep {
		text += ", kept on removal"
	}
	mayFail := map[bool]string{true: " (may fail)"}
	text += labelled("preinstall"+mayFail[p.PreInstall.MayFail], p.PreInstall.Command, "postinstall"+mayFail[p.PostInstall.MayFail], p.PostInstall.Command)
	if p.OnChange != nil {
		text += labelled("onchange", string(encode(p.OnChange)))
	}
	return text
}

// ChangedCommands returns the commands of a package that run for a change of their own text.
func ChangedCommands(before, after v1alpha1.PackageState) (commands []v1alpha1.InstallCommand) {
	all := func(p v1alpha1.PackageState) []v1alpha1.InstallCommand {
		return []v1alpha1.InstallCommand{p.PreInstall, p.PostInstall, {Command: cmp.Or(p.OnChange, &v1alpha1.OnChange{}).Command}}
	}
	was := all(before)
	for i, c := range all(after) {
		if c.Command != "" && c.Command != was[i].Command {
			commands = append(commands, c)
		}
	}
	return commands
}

func packageEffect(before, after *v1alpha1.PackageState) Effect {
	const commandsRun = "its commands run"
	switch {
	case after == nil && before.Keep:
		return Effect{Kept: true}
	case before != nil && after != nil && before.Version == after.Version && before.Absent == after.Absent:
		if len(ChangedCommands(*before, *after)) > 0 {
			return Effect{Needs: v1alpha1.Restart, Lasting: []string{commandsRun}}
		}
		return Effect{}
	}
	p := cmp.Or(after, before)
	e := Effect{Needs: v1alpha1.Restart, Lasting: []string{"the package's scripts run"}}
	// A deleted line installs only where it had replaced or removed a version.
	if after != nil && !after.Absent || after == nil && (before.Absent || before.Version != "") {
		e.Unsigned = []string{"the package " + p.Name + " and its dependencies"}
	}
	on := cmp.Or(p.OnChange, &v1alpha1.OnChange{})
	if on.Command != "" || after != nil && p.PreInstall.Command+p.PostInstall.Command != "" {
		e.Lasting = append(e.Lasting, commandsRun)
	}
	for _, unit := range on.Restart {
		e.Restarts = append(e.Restarts, string(unit))
	}
	for _, unit := range on.Reload {
		e.Reloads = append(e.Reloads, string(unit))
	}
	if on.Reboot {
		e.Needs = v1alpha1.Reboot
	} else if on.Drain {
		e.Needs = v1alpha1.Drain
	}
	program := programEffect(p.Name, before, after)
	e.TrialBoot = program.TrialBoot
	if program.Needs.Exceeds(e.Needs) {
		e.Needs, e.If = program.Needs, program.If
	}
	for _, unit := range program.Restarts {
		if !slices.Contains(e.Restarts, unit) {
			e.Restarts = append(e.Restarts, unit)
		}
	}
	return e
}

func showCertificate(c v1alpha1.CertificateState) string {
	switch {
	case c.Absent:
		return "absent"
	case c.URL != "":
		return "from " + c.URL + ", sha256 " + cmp.Or(c.SHA256, "not pinned")
	}
	certs, _ := ParseCertificates([]byte(c.PEM))
	var lines []string
	for _, cert := range certs {
		lines = append(lines, fmt.Sprintf("%q until %s, sha256 %s", cert.Subject, cert.NotAfter.Format("2006-01-02"), Fingerprint(cert)))
	}
	return strings.Join(lines, "\n")
}

func certificateEffect(_, after *v1alpha1.CertificateState) Effect {
	e := Effect{Needs: v1alpha1.Restart, Restarts: []string{"containerd.service"}}
	if after != nil && after.URL != "" && after.SHA256 == "" {
		e.Unsigned = []string{"the certificate from " + after.URL + ", which has no sha256"}
	}
	return e
}

func showUser(u v1alpha1.UserState) string {
	if u.Absent {
		return "absent"
	}
	text := "present"
	if u.UID != 0 {
		text += fmt.Sprint("\nuid: ", u.UID)
	}
	text += labelled("group", u.Group, "groups", strings.Join(u.Groups, " "), "shell", u.Shell, "home", u.Home)
	for _, key := range u.SSHKeys {
		text += labelled("sshkey", key)
	}
	return text
}

func userEffect(before, after *v1alpha1.UserState) Effect {
	if after != nil && !after.Absent && (before == nil || before.Absent || before.Home != after.Home) {
		return Effect{Lasting: []string{"a home folder that is made stays"}}
	}
	return Effect{}
}
