package kubelet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// oddFlags are the flags that are not their field's name in lower case with dashes.
var oddFlags = map[string]string{
	"authentication.anonymous.enabled": "anonymous-auth",
	"authentication.webhook.enabled":   "authentication-token-webhook",
	"authentication.webhook.cacheTTL":  "authentication-token-webhook-cache-ttl",
	"authentication.x509.clientCAFile": "client-ca-file",
	"contentType":                      "kube-api-content-type",
	"enableContentionProfiling":        "contention-profiling",
	"eventRecordQPS":                   "event-qps",
	"imageGCHighThresholdPercent":      "image-gc-high-threshold",
	"imageGCLowThresholdPercent":       "image-gc-low-threshold",
	"imageMinimumGCAge":                "minimum-image-ttl-duration",
	"kubeAPIQPS":                       "kube-api-qps",
	"logging.flushFrequency":           "log-flush-frequency",
	"logging.verbosity":                "v",
	"logging.vmodule":                  "vmodule",
	"makeIPTablesUtilChains":           "make-iptables-util-chains",
	"podPidsLimit":                     "pod-max-pids",
	"registryPullQPS":                  "registry-qps",
	"reservedSystemCPUs":               "reserved-cpus",
	"runOnce":                          "runonce",
	"serverTLSBootstrap":               "rotate-server-certificates",
	"staticPodPath":                    "pod-manifest-path",
	"staticPodURL":                     "manifest-url",
	"staticPodURLHeader":               "manifest-url-header",
}

// mapFields are the maps that one flag stands for. Feature gates merge one by one with the file's.
// Any other flag replaces its whole map.
var mapFields = []string{
	"featureGates", "kubeReserved", "systemReserved", "qosReserved", "cpuManagerPolicyOptions", "topologyManagerPolicyOptions",
	"evictionHard", "evictionSoft", "evictionSoftGracePeriod", "evictionMinimumReclaim",
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// flagFor returns the flag that would override a key, if the kubelet has one.
func flagFor(key []string) string {
	if slices.Contains(mapFields, key[0]) || key[0] == "staticPodURLHeader" {
		key = key[:1]
	}
	dashed := strings.ToLower(wordStart.ReplaceAllString(strings.Join(key, "-"), "$1$3-$2$4"))
	return "--" + cmp.Or(oddFlags[keyfile.Name(key)], dashed)
}

// overridden returns an error if a flag gives a key another value. Flags win over every file.
func overridden(flags systemd.CommandLine, key v1alpha1.KeyState) error {
	flag, _, ok := overridingFlag(flags, key)
	if !ok {
		return nil
	}
	given := desired.ShowKubeletFlag(flag, strings.Join(flagValues(flags, flag), ","))
	return fmt.Errorf("the kubelet's flag %s=%s overrides %s; remove the flag", flag, given, keyfile.Name(key.Path))
}

// overridingFlag returns the flag that gives a key another value, and that value.
func overridingFlag(flags systemd.CommandLine, key v1alpha1.KeyState) (flag, given string, ok bool) {
	flag = flagFor(key.Path)
	values := flagValues(flags, flag)
	if len(values) == 0 || desired.LeavesKubeletKeyUnset(key) {
		return "", "", false
	}
	given = values[len(values)-1]
	if strings.HasPrefix(key.Value, "[") {
		given = strings.Join(values, ",")
	}
	if slices.Contains(mapFields, key.Path[0]) && len(key.Path) == 2 {
		given = pairs(values)[key.Path[1]]
		if given == "" && key.Path[0] == "featureGates" {
			return "", "", false
		}
	}
	return flag, given, !sameValue(given, key.Value)
}

func flagValues(flags systemd.CommandLine, flag string) []string {
	if flag == "--v" {
		return flags.Values(flag, "-v")
	}
	return flags.Values(flag)
}

// listFlags are those whose values the kubelet adds up.
var listFlags = []string{
	"--allowed-unsafe-sysctls", "--cluster-dns", "--enforce-node-allocatable", "--manifest-url-header", "--reserved-memory",
	"--tls-cipher-suites",
}

// HasFlag reports whether a flag's value counts on a command line, and returns all that does count for the flag.
func HasFlag(line systemd.CommandLine, flag, value string) (found string, ok bool) {
	values := flagValues(line, flag)
	if len(values) == 0 {
		return "", false
	}
	standsFor := func(field string) bool { return flagFor([]string{field}) == flag }
	isMap := flag == "--node-labels" || slices.ContainsFunc(mapFields, standsFor)
	switch {
	case isMap && value != "":
		have := pairs(values)
		wanted := maps.Clone(have)
		maps.Copy(wanted, pairs([]string{value}))
		return strings.Join(values, ","), maps.Equal(have, wanted)
	case slices.Contains(listFlags, flag):
		return strings.Join(values, ","), slices.Contains(values, value)
	default:
		return values[len(values)-1], values[len(values)-1] == value
	}
}

// KeepingEntries returns the value that a flag needs in order to set its own entries of a map, and
// leave the others as the kubelet's files or defaults have them. An empty value still clears the map.
func (c Config) KeepingEntries(flag, value string) string {
	i := slices.IndexFunc(mapFields, func(field string) bool { return flagFor([]string{field}) == flag })
	if i < 0 || mapFields[i] == "featureGates" || value == "" {
		return value
	}
	field, separator := mapFields[i], "="
	if field == "evictionHard" || field == "evictionSoft" {
		separator = "<"
	}
	theirs, ours := c.table(field), pairs([]string{value})
	if field == "evictionHard" {
		theirs = c.hardThresholds()
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		if _, replaced := ours[name]; !replaced {
			entries = append(entries, name+separator+theirs[name])
		}
	}
	return strings.Join(append(entries, value), ",")
}

// pairs reads the values of a flag that stands for a map.
func pairs(values []string) map[string]string {
	all := map[string]string{}
	for pair := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if name, value, ok := strings.Cut(strings.Replace(pair, "<", "=", 1), "="); ok {
			all[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return all
}

func sameValue(flag, asJSON string) bool {
	text := asJSON
	var list []string
	if json.Unmarshal([]byte(asJSON), &text) != nil && json.Unmarshal([]byte(asJSON), &list) == nil {
		text = strings.Join(list, ",")
	}
	return flag == text || sameDuration(flag, text)
}
