package encryption

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// file is an EncryptionConfiguration. The API server's own types would bring its clients along.
type file struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Resources  []rule `json:"resources"`
}

type rule struct {
	Resources []string `json:"resources"`
	// Providers have one entry each, by the provider's type.
	Providers []map[string]*provider `json:"providers"`
}

type provider struct {
	Keys []namedSecret `json:"keys,omitempty"`
	plugin
}

type namedSecret struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

// plugin holds the fields of the provider kms.
type plugin struct {
	APIVersion string      `json:"apiVersion,omitempty"`
	Name       string      `json:"name,omitempty"`
	Endpoint   string      `json:"endpoint,omitempty"`
	Timeout    string      `json:"timeout,omitempty"`
	CacheSize  json.Number `json:"cachesize,omitempty"`
}

// A key is one way to read stored objects: a named secret, a KMS plugin, or identity.
type key struct {
	provider string
	secret   namedSecret
	plugin   plugin
}

var identity = key{provider: "identity"}

// prefix is what the API server tells a key's objects by. It holds nothing secret.
func (k key) prefix() string {
	if k.provider == "kms" {
		return "kms " + cmp.Or(k.plugin.APIVersion, "v1") + " " + k.plugin.Name
	}
	return k.provider + " " + k.secret.Name
}

// id is the same for keys that read the same objects. A plugin may move to another socket.
func (k key) id() string {
	secret, _ := base64.StdEncoding.DecodeString(k.secret.Secret) // the API server takes no other
	return hash(append([]byte(k.prefix()+"\x00"), secret...))
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func has(keys []key, k key) bool {
	return slices.ContainsFunc(keys, func(other key) bool { return other.id() == k.id() })
}

// A config holds the keys of each resource. The API server writes with the first, and reads with all.
type config map[string][]key

const everything = "*.*"

// errUnreadable stands for the parser's error, which may quote a key.
var errUnreadable = errors.New("it is not an EncryptionConfiguration")

func parse(content []byte) (config, error) {
	var f file
	if yaml.Unmarshal(content, &f) != nil || len(f.Resources) == 0 {
		return nil, errUnreadable
	}
	c := config{}
	for _, r := range f.Resources {
		keys := r.keys()
		if len(keys) == 0 {
			return nil, errUnreadable
		}
		for _, resource := range r.Resources {
			if resource != "*." {
				resource = strings.TrimSuffix(resource, ".")
			}
			c[resource] = append(c[resource], keys...)
		}
	}
	return c, nil
}

func (r rule) keys() (all []key) {
	for _, entry := range r.Providers {
		for _, name := range slices.Sorted(maps.Keys(entry)) {
			p := entry[name]
			switch {
			case p == nil:
			case name == identity.provider:
				all = append(all, identity)
			case name == "kms":
				all = append(all, key{provider: name, plugin: p.plugin})
			default:
				for _, secret := range p.Keys {
					all = append(all, key{provider: name, secret: secret})
				}
			}
		}
	}
	return all
}

// wellFormed reports whether an API server could start with the content, as far as the common slips go.
func wellFormed(content []byte) bool {
	var f file
	if yaml.UnmarshalStrict(content, &f) != nil || !strings.HasPrefix(f.Kind, "EncryptionConfig") {
		return false
	}
	if bytes.HasPrefix(bytes.TrimSpace(content), []byte("{")) && !json.Valid(content) {
		return false // the API server takes it for JSON
	}
	sizes := map[string][]int{"aescbc": {16, 24, 32}, "aesgcm": {16, 24, 32}, "secretbox": {32}}
	c, err := parse(content)
	for _, k := range c.keys() {
		if k.provider == "kms" {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(k.secret.Secret)
		if err != nil || !slices.Contains(sizes[k.provider], len(secret)) {
			return false
		}
	}
	return err == nil
}

// wider returns the wildcard that a resource falls back on, or "".
func wider(resource string) string {
	name, group, _ := strings.Cut(resource, ".")
	switch {
	case resource == everything:
		return ""
	case name == "*":
		return everything
	default:
		return "*." + group
	}
}

func (c config) keysFor(resource string) []key {
	for ; resource != ""; resource = wider(resource) {
		if keys := c[resource]; len(keys) > 0 {
			return keys
		}
	}
	return []key{identity}
}

// keys returns each key but identity once.
func (c config) keys() (all []key) {
	for _, resource := range resources(c) {
		for _, k := range c[resource] {
			if k != identity && !has(all, k) {
				all = append(all, k)
			}
		}
	}
	return all
}

// writers returns the keys that are first for some resource.
func (c config) writers() []key {
	first := config{}
	for resource, keys := range c {
		first[resource] = keys[:1]
	}
	return first.keys()
}

// sockets returns the paths at which the API server looks for KMS plugins.
func (c config) sockets() (all []string) {
	for _, k := range c.keys() {
		if socket, ok := strings.CutPrefix(k.plugin.Endpoint, "unix://"); ok {
			all = append(all, socket)
		}
	}
	return all
}

// resources returns all that the configs name, in an order in which no wildcard masks a later one.
func resources(configs ...config) (all []string) {
	for _, c := range configs {
		all = slices.AppendSeq(all, maps.Keys(c))
	}
	slices.SortFunc(all, func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.Count(a, "*"), strings.Count(b, "*")), cmp.Compare(a, b))
	})
	return slices.Compact(all)
}
