package desired

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

type keyList = []v1alpha1.KeyState

// A service is the kubelet or containerd. The host gives impact the keys in force before and after;
// a forecast knows only those from Git, and tries the worst for the rest.
type service struct {
	unit   string
	impact func(before, after keyList) Impact
	keys   func(*v1alpha1.NodeState) keyList
	parse  func(text []byte, into any) error
	// worst are values of the host's own with which other keys need more, and worstIs says so.
	worst   keyList
	worstIs string
	// gravest are the keys that need most, the worst first. Any file of the host's own may set them.
	gravest [][]string
	// A file is known as the service's by its path, or else by its text.
	mainFile, dropIn, configText *regexp.Regexp
	// flagsFile and flagsText, if the service has them, tell a file with variables for its unit.
	flagsFile, flagsText *regexp.Regexp
}

var (
	kubeletService = &service{
		unit: kubeletUnit, impact: KubeletImpact,
		keys:  func(s *v1alpha1.NodeState) keyList { return KubeletKeys(*s) },
		parse: func(text []byte, into any) error { return yaml.Unmarshal(text, into) },
		worst: keyList{
			{Path: []string{"cpuManagerPolicy"}, Value: `"static"`}, {Path: []string{"memoryManagerPolicy"}, Value: `"Static"`},
		},
		worstIs: "the node's own CPU or memory manager policy is static",
		gravest: [][]string{{"systemCgroups"}, {"cgroupDriver"}, {"cpuManagerPolicy"}, {"topologyManagerPolicy"}, {"rootDir"}},

		mainFile:   regexp.MustCompile(`/kubelet([-/]config)?\.(yaml|json)$|/kubelet/kubelet-config\.json$`),
		dropIn:     regexp.MustCompile(`/kubelet[^/]*(/[^/]*)?\.d/.*\.conf$`),
		configText: regexp.MustCompile(`(?m)^(kind: *["']?|[ \t{]*"kind": *")KubeletConfiguration\b`),
		flagsFile:  regexp.MustCompile(`^/etc/(default|sysconfig)/kubelet$|/kubelet/(kubeadm-flags\.env|environment)$|/kubelet\.env$`),
		flagsText:  regexp.MustCompile(`(?m)^KUBELET_\w+=`),
	}
	containerdService = &service{
		unit: containerdUnit, impact: ContainerdImpact,
		keys:    func(s *v1alpha1.NodeState) keyList { return s.Containerd },
		parse:   toml.Unmarshal,
		gravest: [][]string{{"root"}, {"state"}, snapshotterKey, runtimeKey("runc", "options", "SystemdCgroup")},

		mainFile:   regexp.MustCompile(`/containerd/config\.toml$`),
		dropIn:     regexp.MustCompile(`^/etc/containerd/([^/]+/)?[^/]+\.toml$`),
		configText: regexp.MustCompile(`(?m)^\s*\[plugins\.["']io\.containerd\.`),
	}
	services = []*service{kubeletService, containerdService}

	// locator matches what in a unit or its environment decides which configuration and flags are read.
	locator = regexp.MustCompile(`(?m)(--config(-dir)?|\s-c)[= ]+\S+|^\s*ExecStart=|^\s*EnvironmentFile=.*kubelet|KUBELET_\w+=`)
	// flagWithValue matches one of the kubelet's.
	flagWithValue = regexp.MustCompile(`--([-\w]+)[= ]+([^\s"']+)`)
	// shippedUnit matches the files that hold a locator on a usual host.
	shippedUnit = regexp.MustCompile(`\.service$|/10-kubeadm\.conf$`)
)

// anyOther is a value that no one has written.
const anyOther = `"\u0000"`

func keyAt(keys keyList, path []string) string {
	if i := slices.IndexFunc(keys, func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, path) }); i >= 0 {
		return keys[i].Value
	}
	return ""
}

// over returns lower with the keys of upper in place of its own. A key with no value is taken out.
func over(lower keyList, upper ...v1alpha1.KeyState) keyList {
	names := make(map[string]bool, len(upper))
	for _, k := range upper {
		names[keyName(k.Path)] = true
	}
	lower = slices.DeleteFunc(slices.Clone(lower), func(k v1alpha1.KeyState) bool { return names[keyName(k.Path)] })
	return slices.DeleteFunc(append(lower, upper...), func(k v1alpha1.KeyState) bool { return k.Value == "" })
}

func (f forecast) judgeKey(c *Change, s *service) {
	before, after := s.keys(f.from), s.keys(f.to)
	for _, k := range slices.Concat(before, after) {
		if keyName(k.Path) == c.Name {
			f.judgeValue(c, s, k.Path, before, after)
			return
		}
	}
}

// judgeValue adds what one key needs. Where before or after lacks it, the host's value may be any.
func (f forecast) judgeValue(c *Change, s *service, path []string, before, after keyList) {
	c.restart(s.unit)
	if s == containerdService && choosesCgroupDriver(path) {
		c.restart(kubeletUnit)
	}
	was, is := keyAt(before, path), keyAt(after, path)
	possible := func(value string) []string {
		if value != "" {
			return []string{value}
		}
		return []string{"", anyOther, keyAt(s.worst, path)}
	}
	try := func(beside keyList, condition string) {
		for _, was := range possible(was) {
			for _, is := range possible(is) {
				c.need(s.impact(over(beside, v1alpha1.KeyState{Path: path, Value: was}), over(beside, v1alpha1.KeyState{Path: path, Value: is})).Disruption, condition)
			}
		}
	}
	// Only the keys in worst bear on others.
	bearing := func(keys keyList) (few keyList) {
		for _, k := range s.worst {
			few = append(few, v1alpha1.KeyState{Path: k.Path, Value: keyAt(keys, k.Path)})
		}
		return over(nil, few...)
	}
	condition := ""
	if was == "" || is == "" {
		condition = "the node's own " + path[len(path)-1] + " differs"
	}
	try(bearing(over(before, s.keys(f.from)...)), condition)
	try(bearing(over(after, s.keys(f.to)...)), condition)
	if s.worst != nil {
		try(over(s.worst, bearing(s.keys(f.from))...), s.worstIs)
		try(over(s.worst, bearing(s.keys(f.to))...), s.worstIs)
	}
}

// judgeServiceFile adds what a whole file needs if it is one that the service reads.
func (f forecast) judgeServiceFile(c *Change, s *service, before, after *v1alpha1.FileState) {
	was, is := cmp.Or(before, &v1alpha1.FileState{}), cmp.Or(after, &v1alpha1.FileState{})
	holds := func(r *regexp.Regexp) bool { return r.Match(was.Content) || r.Match(is.Content) }
	// A drop-in that Git writes is taken to have a name of its own, and so to replace nothing.
	written := func(f *v1alpha1.FileState) bool { return f == nil || hasText(f) }
	own := written(before) && written(after)

	switch unit := unitOfFile(c.Name); {
	case unit == s.unit || unit == "" && s.flagsFile != nil && (s.flagsFile.MatchString(c.Name) || holds(s.flagsText)):
		c.restart(s.unit)
		replaces := (unit == "" || shippedUnit.MatchString(c.Name)) && (before == nil || after == nil)
		if !own || replaces || !slices.EqualFunc(locator.FindAll(was.Content, -1), locator.FindAll(is.Content, -1), bytes.Equal) {
			f.judgeSwap(c, s, nil, nil)
		}
		if s == kubeletService {
			f.judgeKeys(c, s, flagKeys(was.Content), flagKeys(is.Content))
		}
	case unit != "":
	case s.mainFile.MatchString(c.Name):
		f.judgeConfig(c, s, before, after)
	case s.dropIn.MatchString(c.Name) && own:
		none := &v1alpha1.FileState{Kind: v1alpha1.FileAbsent}
		f.judgeConfig(c, s, cmp.Or(before, none), cmp.Or(after, none))
	case s.dropIn.MatchString(c.Name) || holds(s.configText):
		f.judgeConfig(c, s, before, after)
	}
}

func (f forecast) judgeConfig(c *Change, s *service, before, after *v1alpha1.FileState) {
	was, knowBefore := s.keysOf(before)
	is, knowAfter := s.keysOf(after)
	// Another version has the keys in other tables, and imports may bring any.
	moves := func(key string) bool { return keyAt(was, []string{key}) != keyAt(is, []string{key}) }
	if !knowBefore || !knowAfter || moves("imports") || moves("version") && s.mainFile.MatchString(c.Name) {
		f.judgeSwap(c, s, was, is)
	}
	f.judgeKeys(c, s, was, is)
}

func (f forecast) judgeKeys(c *Change, s *service, before, after keyList) {
	for _, path := range changedKeys(before, after) {
		f.judgeValue(c, s, path, before, after)
	}
}

// flagKeys returns the keys that the kubelet's flags in a text stand for.
func flagKeys(text []byte) keyList {
	flags := map[string]string{}
	for _, match := range flagWithValue.FindAllStringSubmatch(string(text), -1) {
		flags[strings.ReplaceAll(match[1], "_", "-")] = match[2]
	}
	return WithKubeletFlags(nil, func(name string) (string, bool) { return flags[name], flags[name] != "" })
}

// judgeSwap adds what it takes when a configuration that is not known comes or goes.
func (f forecast) judgeSwap(c *Change, s *service, before, after keyList) {
	c.restart(s.unit)
	before, after = over(before, s.keys(f.from)...), over(after, s.keys(f.to)...)
	for _, path := range s.gravest {
		if keyAt(before, path) == "" || keyAt(after, path) == "" {
			f.judgeValue(c, s, path, before, after)
		}
	}
}

func hasText(f *v1alpha1.FileState) bool {
	return f.Kind == v1alpha1.FileContent && f.Secret == nil && f.URL == ""
}

// keysOf returns the keys of a whole file, if they can be known.
func (s *service) keysOf(f *v1alpha1.FileState) (keyList, bool) {
	if f == nil || !hasText(f) || f.Substitute {
		return nil, f != nil && f.Kind == v1alpha1.FileAbsent
	}
	var tree map[string]any
	if err := s.parse(bytes.TrimPrefix(f.Content, []byte("\ufeff")), &tree); err != nil {
		return nil, false
	}
	if _, err := json.Marshal(tree); err != nil { // TOML has nan
		return nil, false
	}
	return leaves(tableWithFloats(tree), nil), true
}
