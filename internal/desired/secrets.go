package desired

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Copier returns the name of the copy of a secret value, or why nodes cannot have it.
type Copier func(v1alpha1.SecretState) (copyName string, err error)

// WithSecrets returns the same fleet, whose states name the copies of their secret values. A fleet
// without them gives other digests than the cluster's to the states that use a Secret.
func (f *Fleet) WithSecrets(copier Copier) *Fleet {
	bound := *f
	bound.classes, bound.copier = map[string]*Desired{}, copier
	return &bound
}

// Secrets returns the secret values that a state uses.
func Secrets(state v1alpha1.NodeState) (all []v1alpha1.SecretState) {
	for _, f := range state.Files {
		if f.Secret != nil {
			all = append(all, *f.Secret)
		}
	}
	for _, r := range state.Registries {
		all = append(all, r.Secrets...)
	}
	return all
}

// nameCopies replaces what it changes, since the objects' settings share it.
func nameCopies(state *v1alpha1.NodeState, copier Copier) (err error) {
	for i := range state.Files {
		if f := &state.Files[i]; f.Secret != nil {
			f.Secret = new(*f.Secret)
			if f.Secret.Copy, err = copier(*f.Secret); err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
		}
	}
	for i := range state.Registries {
		r := &state.Registries[i]
		r.Secrets = slices.Clone(r.Secrets)
		for n := range r.Secrets {
			if r.Secrets[n].Copy, err = copier(r.Secrets[n]); err != nil {
				return fmt.Errorf("registry %s: %w", r.Name, err)
			}
		}
	}
	return nil
}

// secretHeader stands in a hosts.toml for the credentials in a Secret. No header that a user gives
// can look like it, since they hold no control character.
func secretHeader(secret string) v1alpha1.HeaderValue {
	return v1alpha1.HeaderValue("\tSecret " + secret)
}

// HostsTOML returns the text of a registry's file with its credentials, which are by Secret.
func HostsTOML(r v1alpha1.RegistryState, headers map[string]string) string {
	var pairs []string
	for _, s := range r.Secrets {
		pairs = append(pairs, fmt.Sprintf("[%s]", encode(secretHeader(s.Name))), fmt.Sprintf("[%s]", encode(headers[s.Name])))
	}
	return strings.NewReplacer(pairs...).Replace(r.HostsTOML)
}

// Authorization returns the header that the credentials in a Secret's data make. It takes the
// keys of RegistryAuth, without the line break that a file or echo leaves at the end.
func Authorization(data map[string][]byte) (string, error) {
	value := func(key string) v1alpha1.HeaderValue {
		return v1alpha1.HeaderValue(strings.TrimRight(string(data[key]), "\r\n"))
	}
	auth := v1alpha1.RegistryAuth{
		Auth: value("auth"), Username: value("username"), Password: value("password"),
		IdentityToken: value("identityToken"), RegistryToken: value("registryToken"),
	}
	header := string(credentials(&auth))
	switch {
	case header == "" || (auth.Username == "") != (auth.Password == ""):
		return "", errors.New("needs the keys username and password, or auth, identityToken or registryToken")
	case strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", errors.New("has a token that is not one line of ASCII")
	}
	return header, nil
}
