package kubelet

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// ReadBack asks the running kubelet for the keys. Where it will not tell, as while the API server that
// authorizes the question is down, only those keys are told of that its own command line rules out.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	keys, _ := substitute.KubeletKeys(draft.Settled(m, state, owned)) // an expression that is yet to run has no value to ask for
	process, runs, err := systemd.FindToAsk(ctx, m, systemd.Kubelet, "kubelet")
	if !runs {
		return nil, err
	}
	disk := m.Disk()
	var r running
	r.Config, _ = readFiles(disk, process.Line) // a file may have been broken since the start
	r.served, err = r.configz(ctx, m)
	// Whatever else starts the kubelet may add flags again, so only one that the unit starts itself can lose them.
	next := r.Config
	if flags := systemd.ExecStart(disk, systemd.Kubelet); len(flags) > 0 && flags[0] == process.Line[0] {
		next, _ = readFiles(disk, flags)
	}
	mayChange := !slices.Equal(next.Flags, r.Flags) || process.OlderThan(m, r.files()...)
	impact := r.restartImpact(keys)

	var all []draft.Reading
	for _, key := range keys {
		reading, told := r.read(key)
		if !told {
			continue
		}
		if !reading.InForce && mayChange && next.gives(key) && len(impact.StateFiles) == 0 {
			reading.Stale, reading.Needs = systemd.Kubelet, impact.Disruption
		}
		all = append(all, reading)
	}
	if len(all) == 0 {
		return nil, err
	}
	return all, nil
}

// running is the kubelet's process: its command line, the files that this names, and what it serves.
type running struct {
	Config
	// served is nil if the kubelet does not tell.
	served keyfile.Doc
}

func (r running) read(key v1alpha1.KeyState) (_ draft.Reading, told bool) {
	reading := draft.Reading{Setting: desired.KubeletSetting(key)}
	winner, given := r.winner(key)
	if r.served == nil {
		reading.Winner, reading.Found = winner, show(given)
		bothUnset := given == nil && isZero(keyfile.Value(key))
		return reading, winner != "" && !bothUnset
	}
	found := r.served.Get(key.Path...)
	if r.replacedByKubelet(key, found) {
		return reading, false
	}
	reading.Found = show(found)
	reading.InForce = r.serves(key, found) || winner == "" && asksForDefault(key, found)
	switch {
	case !reading.InForce:
		reading.Winner = winner
	case found == nil:
		reading.Found = show(keyfile.Value(key)) // the kubelet leaves a zero out
	}
	return reading, true
}

// winner names the flag or file by which the process has another value for a key, and returns that value.
func (r running) winner(key v1alpha1.KeyState) (name string, value any) {
	if flag, given, ok := overridingFlag(r.Flags, key); ok {
		return "the flag " + flag, flagText(given)
	}
	if r.gives(key) || len(flagValues(r.Flags, flagFor(key.Path))) > 0 {
		return "", nil
	}
	value = r.Doc.Get(key.Path...)
	for _, d := range slices.Backward(r.dropIns) {
		if d.doc.Get(key.Path...) != nil {
			return d.path, value
		}
	}
	return r.File, value
}

// gives reports whether a kubelet that started with the configuration would have a key.
func (c Config) gives(key v1alpha1.KeyState) bool {
	_, _, byFlag := overridingFlag(c.Flags, key)
	return c.Doc.Has(key) && !byFlag
}

// restartImpact is that of going from the served values to the keys.
func (r running) restartImpact(keys []v1alpha1.KeyState) desired.Impact {
	served := r.served.Keys()
	differing := slices.DeleteFunc(slices.Clone(keys), func(key v1alpha1.KeyState) bool {
		reading, told := r.read(key)
		return !told || reading.InForce
	})
	differs := func(key v1alpha1.KeyState) bool { return keyfile.HasPath(differing, key.Path) }
	others := slices.DeleteFunc(slices.Clone(served), differs)
	return desired.KubeletImpact(served, slices.Concat(others, differing))
}

// replacedByKubelet reports whether the kubelet is meant to serve something else for a key.
func (r running) replacedByKubelet(key v1alpha1.KeyState, found any) bool {
	switch keyfile.Name(key.Path) {
	case "kubeReserved.cpu", "systemReserved.cpu":
		return r.served.Text("reservedSystemCPUs") != "" // which takes the place of both
	}
	return key.Path[0] == "staticPodURLHeader" && strings.Contains(keyfile.Key(found).Value, "masked")
}

// pathFields may be given from the folder of the kubelet's file.
var pathFields = []string{
	"staticPodPath", "podLogsDir", "tlsCertFile", "tlsPrivateKeyFile",
	"authentication.x509.clientCAFile", "resolvConf", "volumePluginDir",
}

func (r running) serves(key v1alpha1.KeyState, found any) bool {
	wanted := keyfile.Value(key)
	file, _ := wanted.(string)
	if slices.Contains(pathFields, keyfile.Name(key.Path)) && found == path.Join(path.Dir(r.File), file) {
		return true
	}
	if found == nil && slices.Contains(mapFields, key.Path[0]) {
		return false // in a map, a zero is not left out
	}
	return alike(wanted, found)
}

// defaultedNumbers are those that cannot be 0, which gets them their default.
var defaultedNumbers = []string{
	"port", "maxPods", "maxOpenFiles", "registryBurst", "eventBurst", "kubeAPIBurst", "nodeLeaseDurationSeconds",
}

// asksForDefault reports whether the kubelet takes a key's value for none.
func asksForDefault(key v1alpha1.KeyState, found any) bool {
	name := keyfile.Name(key.Path)
	switch value := keyfile.Value(key).(type) {
	case string:
		if slices.Contains(mapFields, key.Path[0]) {
			return false
		}
		if value == "0" {
			return isDuration(found)
		}
		return isZero(value)
	case float64:
		if name == "podPidsLimit" {
			return value < 0
		}
		if slices.Contains(defaultedNumbers, name) {
			return value == 0
		}
		return desired.LeavesKubeletKeyUnset(key)
	}
	return false
}

// alike reports whether two values of JSON mean the same to the kubelet, which leaves out zeros, and
// spells durations and quantities in its own way.
func alike(wanted, found any) bool {
	if isZero(wanted) && isZero(found) {
		return true
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := found.(map[string]any)
		names := slices.Concat(slices.Collect(maps.Keys(wanted)), slices.Collect(maps.Keys(fields)))
		return !slices.ContainsFunc(names, func(name string) bool { return !alike(wanted[name], fields[name]) })
	case []any:
		items, _ := found.([]any)
		return slices.EqualFunc(wanted, items, alike)
	case string:
		text, _ := found.(string)
		return wanted == text || sameDuration(wanted, text) || sameQuantity(wanted, text)
	}
	return wanted == found
}

func sameDuration(a, b string) bool {
	x, errA := time.ParseDuration(a)
	y, errB := time.ParseDuration(b)
	return errA == nil && errB == nil && x == y
}

func sameQuantity(a, b string) bool {
	x, errA := resource.ParseQuantity(a)
	y, errB := resource.ParseQuantity(b)
	return errA == nil && errB == nil && x.Equal(y)
}

// isDuration reports whether a value is a time with its unit, as the kubelet serves each of them.
func isDuration(value any) bool {
	text, _ := value.(string)
	_, err := time.ParseDuration(text)
	return err == nil && text != "0"
}

// isZero is false for the text "0", which may be the number of a CPU.
func isZero(value any) bool {
	if text, _ := value.(string); isDuration(text) && sameDuration(text, "0") {
		return true
	}
	return slices.Contains([]string{"null", `""`, "false", "0", "[]", "{}"}, keyfile.Key(value).Value)
}

// flagText is a value as a flag gives it, which is shown with no quotes.
type flagText string

// show leaves it to whoever asks to hide what is secret.
func show(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case flagText:
		return string(value)
	default:
		return keyfile.Key(value).Value
	}
}
