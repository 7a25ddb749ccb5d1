package encryption

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A situation is all that the choice of keys rests on.
type situation struct {
	// current is in force, and wanted is what the revision alone would leave. Each may be nil.
	current, wanted *setup
	// others have been in force elsewhere, so their first keys are in use.
	others []*setup
	memory draft.Encryption
	// origin is zero unless the revision gives the file of wanted.
	origin   v1alpha1.KeyOrigin
	goesBack bool
	manifest string
	// newcomer is set for a host's first settings, or those that it catches up on. It may replace one that encrypted with any of their keys.
	newcomer bool
}

// forward reports whether the revision gives the file a content that it has never had.
func (s situation) forward() bool {
	if s.wanted == nil || s.origin.Revision == "" || s.goesBack {
		return false
	}
	return !slices.Contains(s.memory.Seen, hash(s.wanted.Content))
}

// used reports whether stored objects may need a key of the current setup.
func (s situation) used(k key) bool {
	return k != identity && !slices.Contains(s.memory.Unused, k.id())
}

// needed returns the keys that a resource must keep.
func (s situation) needed(resource string) (all []key) {
	for i, k := range configOf(s.current).keysFor(resource) {
		first := i == 0 && k != identity
		mayGo := s.forward() && slices.Contains(s.memory.Listed, k.id())
		if first {
			all = append(all, k)
		} else if s.used(k) && !mayGo {
			all = append(all, k)
		}
	}
	for _, other := range s.others {
		if k := other.config.keysFor(resource)[0]; s.inherits(k) {
			all = append(all, k)
		}
	}
	return all
}

// inherits reports whether the host takes a key that was first elsewhere.
func (s situation) inherits(k key) bool {
	retired := slices.Contains(s.memory.Retired, k.id()) && !s.goesBack
	return k != identity && !retired
}

// sources returns the setups that hold keys, the host's own first.
func (s situation) sources() []*setup {
	return slices.DeleteFunc(append([]*setup{s.current}, s.others...), func(source *setup) bool { return configOf(source) == nil })
}

// complete returns a config that writes as base does and reads all that is needed, and the keys that base lacks.
func (s situation) complete(base config) (whole config, lacking []key) {
	configs := []config{base}
	for _, source := range s.sources() {
		configs = append(configs, source.config)
	}
	whole = config{}
	for _, resource := range resources(configs...) {
		keys := slices.Clone(base.keysFor(resource))
		for _, k := range s.needed(resource) {
			if !has(keys, k) {
				keys, lacking = append(keys, k), append(lacking, k)
			}
		}
		// Objects that were stored before the first key came are still plain.
		if !has(keys, identity) {
			keys = append(keys, identity)
		}
		whole[resource] = keys
	}
	return whole, config{everything: lacking}.keys()
}

// decide returns the setup that the host must have, and the keys that it has beyond the revision's.
// With no such keys, the setup is the wanted one, which may be nil.
func (s situation) decide() (result *setup, kept []key, err error) {
	if _, kept = s.complete(configOf(s.wanted)); len(kept) == 0 {
		return s.wanted, nil, nil
	}
	if s.wanted == nil {
		return s.withoutFile(), kept, nil
	}
	if result, err = s.extend(s.wanted); err == nil {
		return result, kept, nil
	}
	if s.forward() {
		return nil, nil, fmt.Errorf("%s would lose the encryption %s, which stored objects may need: %w; keep it in the file, after a key of another name",
			s.wanted.Path, describe(kept), err)
	}
	return s.withoutFile(), kept, nil // nothing may block going back
}

// withoutFile returns the setup for a revision that gives none that can be used.
func (s situation) withoutFile() *setup {
	base := s.sources()[0]
	if _, lacking := s.complete(base.config); len(lacking) == 0 && s.readsAsBefore(base.config) {
		return base
	}
	if extended, err := s.extend(base); err == nil {
		return extended
	}
	return base
}

// readsAsBefore reports whether a config can read the plain objects that the host may have stored.
func (s situation) readsAsBefore(c config) bool {
	for resource, keys := range c {
		if has(configOf(s.current).keysFor(resource), identity) && !has(keys, identity) {
			return false
		}
	}
	return true
}

// extend returns base with all the keys that are needed.
func (s situation) extend(base *setup) (*setup, error) {
	if base.config == nil {
		return nil, errUnreadable
	}
	whole, _ := s.complete(base.config)
	content, err := whole.format()
	if err != nil {
		return nil, err
	}
	extended := draft.EncryptionSetup{Flag: base.Flag, Path: base.Path, Content: content, Volumes: base.Volumes, Plugins: base.Plugins}
	for _, source := range s.sources() {
		extended.Volumes = slices.Concat(extended.Volumes, leadingTo(source.Volumes, source.config.sockets()))
		for _, plugin := range source.Plugins {
			if !slices.ContainsFunc(extended.Plugins, func(f v1alpha1.FileState) bool { return f.Path == plugin.Path }) {
				extended.Plugins = append(slices.Clone(extended.Plugins), plugin)
			}
		}
	}
	return read(extended), nil
}

// remember returns the host's memory once result is in force. It is nil if there is nothing to remember.
func (s situation) remember(result *setup, amended bool) *draft.Encryption {
	next := &draft.Encryption{Manifest: s.manifest, Amended: amended, Seen: s.memory.Seen, Origins: map[string]v1alpha1.KeyOrigin{}}
	if configOf(result) != nil {
		next.Setup = new(result.EncryptionSetup)
		next.Setup.Origin = v1alpha1.KeyOrigin{}
	}
	if s.wanted != nil {
		next.Listed = ids(s.wanted.config.keys())
		next.Seen = with(next.Seen, hash(s.wanted.Content))
	}
	before, after := configOf(s.current).keys(), configOf(result).keys()
	for _, k := range after {
		origin, first := s.firstIn(k, result)
		if origin = cmp.Or(origin, s.memory.Origins[k.id()]); origin.Revision != "" {
			next.Origins[k.id()] = origin
		}
		wasUsed := has(before, k) && s.used(k)
		if !first && !wasUsed && !s.newcomer {
			next.Unused = append(next.Unused, k.id())
		}
	}
	next.Retired = slices.DeleteFunc(slices.Clone(s.memory.Retired), func(id string) bool { return slices.Contains(ids(after), id) })
	for _, k := range before {
		if s.used(k) && !has(after, k) {
			next.Retired = with(next.Retired, k.id())
		}
	}
	if next.Setup == nil && len(next.Seen) == 0 {
		return nil
	}
	return next
}

// firstIn reports whether an API server writes or wrote with a key, and the revision that says so, if one does.
func (s situation) firstIn(k key, result *setup) (_ v1alpha1.KeyOrigin, first bool) {
	first = has(result.config.writers(), k)
	if first && has(configOf(s.wanted).writers(), k) && s.origin.Revision != "" {
		return s.origin, true
	}
	for _, other := range s.others {
		if has(other.config.writers(), k) {
			return cmp.Or(s.memory.Origins[k.id()], other.Origin), true
		}
	}
	return v1alpha1.KeyOrigin{}, first || has(configOf(s.current).writers(), k)
}

func ids(keys []key) (all []string) {
	for _, k := range keys {
		all = append(all, k.id())
	}
	return all
}

func with(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clone(list), item)
}

// describe names keys, and gives no secret.
func describe(keys []key) string {
	var names []string
	for _, k := range keys {
		names = append(names, cmp.Or(k.secret.Name, k.plugin.Name))
	}
	if len(names) == 1 {
		return "key " + names[0]
	}
	return "keys " + strings.Join(names, ", ")
}

func sameContent(a, b *setup) bool { return a != nil && b != nil && bytes.Equal(a.Content, b.Content) }
