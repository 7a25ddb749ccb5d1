package draft

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Secrets holds secret values by the name of their copy.
type Secrets map[string][]byte

// Secret returns a value that what is about to be claimed needs. In a folder, one that is not at
// hand leaves that out.
func (d *Draft) Secret(s v1alpha1.SecretState, what string) (value []byte, ok bool, err error) {
	if value, ok = d.Secrets[s.Copy]; !ok {
		value, ok = d.before.Secrets[s.Copy]
	}
	switch {
	case !ok && d.Live:
		return nil, false, fmt.Errorf("%s needs Secret %s, which only a cluster can give", what, s.Name)
	case !ok:
		d.LeaveOut("%s, which needs Secret %s", what, s.Name)
		return nil, false, nil
	case s.SHA256 != "" && fmt.Sprintf("%x", sha256.Sum256(value)) != s.SHA256:
		return nil, false, fmt.Errorf("%s: key %s of Secret %s does not have the SHA-256 that Git gives", what, s.Key, s.Name)
	}
	if d.plan.Owned.Secrets == nil {
		d.plan.Owned.Secrets = Secrets{}
	}
	d.plan.Owned.Secrets[s.Copy] = value
	return value, true, nil
}

// HostsTOML returns the text of a registry's file with its credentials. It is not ok if they are left out.
func (d *Draft) HostsTOML(r v1alpha1.RegistryState) (text []byte, ok bool, err error) {
	headers := map[string]string{}
	for _, s := range r.Secrets {
		value, ok, err := d.Secret(s, "registry "+r.Name)
		if !ok {
			return nil, false, err
		}
		headers[s.Name] = string(value)
	}
	return []byte(desired.HostsTOML(r, headers)), true, nil
}

// holdsSecret reports whether one side of a change holds a secret value.
func (d *Draft) holdsSecret(name string, before, after hostfs.Entry) bool {
	holds := func(secrets Secrets, e hostfs.Entry) bool {
		if len(secrets) == 0 {
			return false
		}
		e, err := d.FS.Load(name, e)
		return err != nil || secrets.within(e.Content)
	}
	return holds(d.before.Secrets, before) || holds(d.plan.Owned.Secrets, after)
}

func (s Secrets) within(content []byte) bool {
	for _, value := range s {
		if len(value) > 0 && bytes.Contains(content, value) {
			return true
		}
	}
	return false
}

// Redact takes a state's secret values, and the credentials that are written in it, out of a message.
// A program that chokes on a file tends to quote a line or a word of it, so those go too.
func Redact(message string, state v1alpha1.NodeState, secrets Secrets) string {
	values := desired.Credentials(state)
	for _, value := range secrets {
		values = append(values, string(value))
	}
	const shortestLine, shortestWord = 4, 8
	var parts []string
	for _, value := range values {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestLine {
				parts = append(parts, line)
			}
			for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\"'=:,;", r) }) {
				if len(word) >= shortestWord {
					parts = append(parts, word)
				}
			}
		}
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, part := range parts {
		message = strings.ReplaceAll(message, part, "***")
	}
	return message
}
