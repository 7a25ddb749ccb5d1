package desired

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// credentialForms are narrow on purpose: a match also takes a file's mode from its other readers.
var credentialForms = []*regexp.Regexp{
	// A private key in PEM, OpenSSH's or OpenPGP's armour, also inside a quoted string. A mere mention has no body.
	regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn])*[A-Za-z0-9+/]`),
	regexp.MustCompile(`AGE-SECRET-KEY-1[A-Z0-9]{20}`),
	// A private key in a kubeconfig.
	regexp.MustCompile(`client-key-data"?:\s*["']?[A-Za-z0-9+/]{20}`),
	// A key of the API server, for encryption at rest.
	regexp.MustCompile(`(?s)EncryptionConfiguration.*\bsecret["']?\s*:|\bsecret["']?\s*:.*EncryptionConfiguration`),
	// A registry's password in config.toml, as a table or inline.
	regexp.MustCompile(`(?ms)^[^#\n]*\bregistry\b.*^[^#\n]*\b(password|auth|identitytoken)["']?\s*=\s*["']+[^"'\s]`),
	regexp.MustCompile(`(?m)^[^#\n]*\bregistry\b[^#\n]*\b(password|auth|identitytoken)["']?\s*=\s*["']+[^"'\s]`),
	// A header in hosts.toml.
	regexp.MustCompile(`(?mi)^[^#\n]*\bauthorization["']?\s*=\s*\[?\s*["']+[^"'\s]`),
	// Docker's config.json, which the kubelet reads too.
	regexp.MustCompile(`(?s)"auths"\s*:.*"(auth|password|identitytoken|registrytoken)"\s*:\s*"[^"]`),
	// Its forerunner .dockercfg, which has the registries at the top.
	regexp.MustCompile(`"[^"\s]+[.:][^"\s]+"\s*:\s*\{[^{}]*"auth"\s*:\s*"[A-Za-z0-9+/]{8}`),
	// The registries.yaml of k3s and RKE2.
	regexp.MustCompile(`(?ms)\bconfigs["']?:.*\bauth["']?:(.*\n)?[^#\n]*\b(password|auth|token|identity_?token)["']?:[ \t]*["']?[^\s"'#]`),
}

// HoldsCredential reports whether a file's content has a private key or a registry's password in it.
func HoldsCredential(content []byte) bool {
	if bytes.HasPrefix(content, []byte("#!")) {
		// In a script, password="$(...)" only fetches one, and 0600 would keep the script from running.
		content = bytes.ReplaceAll(content, []byte(`"$`), []byte(`"" `))
	}
	return slices.ContainsFunc(credentialForms, func(form *regexp.Regexp) bool { return form.Match(content) })
}

// PrivateContainerdKey reports whether a key of config.toml is a registry's credential, or a header that may be one.
func PrivateContainerdKey(k v1alpha1.KeyState) bool {
	if !slices.Contains(k.Path, "registry") {
		// Snapshotters that pull by themselves have tables of their own, some of them in lists.
		return credentialKey.MatchString(`"` + k.Path[len(k.Path)-1] + `":` + k.Value)
	}
	return slices.ContainsFunc(k.Path, func(name string) bool { return name == "auth" || name == "auths" || name == "headers" })
}

var (
	// credentialKey matches a key in JSON that has a credential as its value.
	credentialKey = regexp.MustCompile(`(?i)"(authorization|password|identitytoken)":\[?"[^"]`)
	urlPassword   = regexp.MustCompile(`(://[^\s/:@]*:)([^\s/]+)@`)
	// urlToken matches a token in the place of a user's name. Other schemes have a mere name there, as in ssh://git@host.
	urlToken = regexp.MustCompile(`(?i)(https?://)([^\s/:@"',?#]+)(?::|:x-oauth-basic)?@`)
	// namedCredential matches a credential after its name, in TOML, YAML or JSON. Its last group is the value.
	namedCredential = regexp.MustCompile(`(?i)\b(?:password|auth|token|identity_?token|registrytoken|authorization|secret|client-key-data)["']?[ \t]*[=:][ \t\["']*(?:basic |bearer )?([^\s"',}\]]+)`)
	// keyMaterial matches a line of a key's armour, or an age key.
	keyMaterial = regexp.MustCompile(`(?m)^[ \t]*([A-Za-z0-9+/]{16,}=*|AGE-SECRET-KEY-\w+)\s*$`)
)

// Credentials returns the passwords and the lines of private keys that are written in a state, so
// that they can be taken out of a message which quotes one.
func Credentials(state v1alpha1.NodeState) []string {
	var found []string
	for _, a := range assignments(state) {
		if a.file == nil {
			found = append(found, urlCredentials(a.show())...)
		}
	}
	for _, f := range state.Files {
		text := strings.ReplaceAll(string(f.Content), `\n`, "\n") // a key may be in a quoted string
		found = append(found, urlCredentials(text)...)
		if PrivateFile(f) {
			found = slices.Concat(found, lastGroups(namedCredential, text), lastGroups(keyMaterial, text))
		}
	}
	for _, k := range state.Containerd {
		if PrivateContainerdKey(k) && k.Path[len(k.Path)-1] != "username" {
			found = append(found, strings.Trim(k.Value, `[]"`))
			found = append(found, lastGroups(namedCredential, k.Value)...)
		}
	}
	for _, r := range state.Registries {
		for _, header := range lastGroups(namedCredential, r.HostsTOML) {
			found = append(found, header)
			if basic, err := base64.StdEncoding.DecodeString(header); err == nil {
				_, password, _ := strings.Cut(string(basic), ":")
				found = append(found, password)
			}
		}
	}
	return found
}

func urlCredentials(text string) []string {
	return append(lastGroups(urlPassword, text), lastGroups(urlToken, text)...)
}

func lastGroups(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[len(match)-1])
	}
	return groups
}
