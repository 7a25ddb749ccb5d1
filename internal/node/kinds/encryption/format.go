package encryption

import (
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

const header = "# Nodeseal has added keys that stored objects may still need. Changes here are undone.\n"

// format returns the text of a config, or why an API server could not safely use it.
func (c config) format() ([]byte, error) {
	f := file{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"}
	var lists [][]key
	for _, resource := range resources(c) {
		keys := c[resource]
		if slices.Equal(keys, c.keysFor(wider(resource))) {
			continue // one rule may not name a resource beside its wildcard
		}
		if i := slices.IndexFunc(lists, func(list []key) bool { return slices.Equal(list, keys) }); i >= 0 && mayJoin(f.Resources[i:], resource) {
			f.Resources[i].Resources = append(f.Resources[i].Resources, resource)
			continue
		}
		f.Resources, lists = append(f.Resources, newRule(resource, keys)), append(lists, keys)
	}
	if err := clash(lists); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(f)
	return append([]byte(header), text...), err
}

// mayJoin reports whether a resource can go into the first of rules, where it masks none of their resources.
func mayJoin(rules []rule, resource string) bool {
	for _, r := range rules {
		for _, other := range r.Resources {
			if resource == everything || resource == wider(other) {
				return false
			}
		}
	}
	return true
}

func newRule(resource string, keys []key) rule {
	r := rule{Resources: []string{resource}}
	for _, k := range keys {
		p := &provider{plugin: k.plugin}
		if k.secret != (namedSecret{}) {
			p.Keys = []namedSecret{k.secret}
		}
		r.Providers = append(r.Providers, map[string]*provider{k.provider: p})
	}
	return r
}

// clash finds keys that cannot be in one file. The API server refuses a plugin's name that comes
// twice. It tries both of two secrets with one name, but aescbc cannot tell when it has the wrong one.
func clash(lists [][]key) error {
	plugins := map[string]bool{}
	for _, keys := range lists {
		for i, k := range keys {
			if k.provider == "kms" {
				if plugins[k.plugin.Name] {
					return fmt.Errorf("the KMS plugin %s would be listed twice", k.plugin.Name)
				}
				plugins[k.plugin.Name] = true
			}
			namesake := func(other key) bool { return other.prefix() == k.prefix() && other.id() != k.id() }
			if k.provider == "aescbc" && slices.ContainsFunc(keys[:i], namesake) {
				return fmt.Errorf("two aescbc keys would have the name %s", k.secret.Name)
			}
		}
	}
	return nil
}
