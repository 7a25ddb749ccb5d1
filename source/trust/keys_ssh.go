package trust

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nodeseal/nodeseal/source/internal/signature"
)

var (
	// Fields end at white space and options at a comma, except inside quotes.
	sshField  = regexp.MustCompile(`(?:[^\s"]|"[^"]*"|")+`)
	sshOption = regexp.MustCompile(`(?:[^,"]|"[^"]*"|")+`)
	// In a comment, this is the key of a file that was appended to one with no final newline.
	sshBlob = regexp.MustCompile(`^AAAA[A-Za-z0-9+/]{60}`)
)

// addSSHLine reads "[principals [options]] type key [comment]": a public key or a line of allowed_signers.
func (r *keyring) addSSHLine(from origin, line string) error {
	fields := sshField.FindAllString(line, -1)
	public, at := findSSHKey(fields)
	if public == nil {
		return errors.New("this is not an SSH public key, a line of allowed_signers or the start of an armored OpenPGP key (gpg --armor --export)")
	}
	if _, ok := public.(*ssh.Certificate); ok {
		return errors.New("SSH certificates are not supported; list the key itself")
	}
	if slices.ContainsFunc(fields[at+2:], sshBlob.MatchString) {
		return errors.New("a second key follows the first; give each a line of its own")
	}
	if from.revokes {
		r.revoked[r.add(signature.Key{SSH: public}).id] = true
		return nil
	}
	if err := checkSSHStrength(public); err != nil {
		return err
	}
	names := []string{from.person}
	if at > 0 {
		names = strings.Split(strings.Trim(fields[0], `"`), ",")
		if strings.Contains(fields[0], `="`) || slices.Contains(names, "") || slices.Contains(names, "cert-authority") {
			return fmt.Errorf("%.60q is not a list of principals", fields[0])
		}
	}
	grant := sshGrant{git: true}
	if at > 1 {
		if err := grant.parse(fields[1]); err != nil {
			return err
		}
	}
	k := r.add(signature.Key{SSH: public}, names...)
	if grant.git {
		k.periods = append(k.periods, grant.period)
	}
	return nil
}

// findSSHKey returns the key that starts in one of the first three fields, and in which.
func findSSHKey(fields []string) (ssh.PublicKey, int) {
	for at := 0; at < 3 && at+1 < len(fields); at++ {
		blob, err := base64.StdEncoding.DecodeString(fields[at+1])
		if err != nil {
			continue
		}
		if public, err := ssh.ParsePublicKey(blob); err == nil && public.Type() == fields[at] {
			return public, at
		}
	}
	return nil, 0
}

func checkSSHStrength(public ssh.PublicKey) error {
	if public.Type() == "ssh-dss" {
		return errDSA
	}
	if k, ok := public.(ssh.CryptoPublicKey); ok {
		if k, ok := k.CryptoPublicKey().(*rsa.PublicKey); ok && k.N.BitLen() < minRSABits {
			return errShortRSA(k.N.BitLen())
		}
	}
	return nil
}

// sshGrant is what the options of an allowed_signers line allow.
type sshGrant struct {
	period
	git bool
}

func (g *sshGrant) parse(options string) error {
	seen := map[string]bool{}
	for _, option := range sshOption.FindAllString(options, -1) {
		name, value, _ := strings.Cut(option, "=")
		name, value = strings.ToLower(name), strings.Trim(value, `"`)
		var err error
		switch name {
		case "namespaces":
			g.git = allowsGit(value)
		case "valid-after":
			g.from, err = parseSSHTime(value)
		case "valid-before":
			g.until, err = parseSSHTime(value)
		default:
			return fmt.Errorf("the option %.40q is not supported; namespaces, valid-after and valid-before are", name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if seen[name] {
			return fmt.Errorf("the option %s is given twice", name)
		}
		seen[name] = true
	}
	if !g.until.IsZero() && !g.until.After(g.from) {
		return errors.New("valid-before is not later than valid-after")
	}
	return nil
}

// allowsGit matches "git" against an OpenSSH pattern list, in which a negated match wins.
func allowsGit(patterns string) bool {
	allowed := false
	literal := strings.NewReplacer(`\`, `\\`, `[`, `\[`)
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(literal.Replace(pattern), "git"); ok {
			if negated {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

// parseSSHTime reads every time as UTC. OpenSSH would take the local zone, in which a laptop and
// the controller could disagree.
func parseSSHTime(value string) (time.Time, error) {
	digits := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(value), "Z"), "UTC")
	if n := len(digits); n == 8 || n == 12 || n == 14 {
		if t, err := time.Parse("20060102150405"[:n], digits); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time of the form YYYYMMDD[HHMM[SS]][Z]", value)
}
