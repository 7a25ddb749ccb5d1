package desired

import (
	"fmt"
	"strings"
	"testing"
)

// checkRefusals takes objects, one a line, with the words of their refusal or "" for none. They must compile all the same.
func checkRefusals(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		objects := strings.Split(text, "\n")
		refusals := compile(t, objects...).Refusals()
		if got := fmt.Sprint(refusals); (len(refusals) == 0) != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %q", text, got, want)
		}
		desired(t, objects...)
	}
}

func TestASysctlThatTheKubeletResetsIsRefused(t *testing.T) {
	checkRefusals(t, map[string]string{
		`nci a {sysctl: {param: {vm.overcommit_memory: "0"}}}`:                   "sets this to 1 each time",
		`nci a {sysctl: {param: {kernel/panic: "60"}}}`:                          "write 10, or delete the line",
		`nci a {sysctl: {param: {vm.panic_on_oom: "no"}}}`:                       "sets this to 0",
		`nci a {sysctl: {param: {kernel.panic: " 10", vm.max_map_count: "60"}}}`: "",
	})
}

func TestAMistypedFeatureGateIsRefusedAndAnUnknownOneIsNot(t *testing.T) {
	checkRefusals(t, map[string]string{
		`kct a {kubeletConfig: {featureGates: {RotateKubeletServerCertificates: true}}}`:                 "write RotateKubeletServerCertificate",
		`kct a {kubeletConfig: {kubelet.conf: {raw: "featureGates: {memoryQOS: true}"}}}`:                "write MemoryQoS",
		`kct a {extraArgs: {feature-gates: "MemoryQoS=true, GracefulNodeShutdwon=true"}}`:                "write GracefulNodeShutdown",
		`nci a {controlplane: {scheduler: {args: [{name: feature-gates, value: "AllAlha=true"}]}}}`:      "write AllAlpha",
		`kct a {kubeletConfig: {featureGates: {MemoryQoS: true, MemoryQoS2: true, SomethingNew: true}}}`: "",
	})
}

func TestImageThresholdsThatCrossAreRefused(t *testing.T) {
	checkRefusals(t, map[string]string{
		`kct a {kubeletConfig: {imageGCHighThresholdPercent: 70}}`:                                                       "imageGCLowThresholdPercent (80, the default)",
		`kct a {kubeletConfig: {imageGCLowThresholdPercent: 85}}`:                                                        "imageGCHighThresholdPercent (85, the default)",
		`kct a {kubeletConfig: {imageGCHighThresholdPercent: 90, imageGCLowThresholdPercent: 95}}`:                       "must be below",
		`kct a {kubeletConfig: {imageGCHighThresholdPercent: 70, imageGCLowThresholdPercent: 60}}`:                       "",
		`kct a {kubeletConfig: {imageGCHighThresholdPercent: 81}}`:                                                       "",
		`kct a {extraArgs: {image-gc-high-threshold: "70"}}`:                                                             "must be below",
		`kct a {kubeletConfig: {imageGCHighThresholdPercent: 70}, extraArgs: {image-gc-low-threshold: "${EXPR|a|END}"}}`: "",
	})
}

func TestAnAuditLogNeedsAVolumeToWriteTo(t *testing.T) {
	server := func(file, volumes string) string {
		return `nci a {controlplane: {apiserver: {args: [{name: audit-log-path, value: "` + file + `"}], volumes: [` + volumes + `]}}}`
	}
	checkRefusals(t, map[string]string{
		server("/var/log/a.log", ""):                                              "add a writable volume at /var/log",
		server("/var/log/a.log", "{name: a, hostpath: /var/lo}"):                  "add a writable volume",
		server("/var/log/a.log", "{name: a, hostpath: /var/log, readonly: true}"): "add a writable volume",
		server("/var/log/a.log", "{name: a, hostpath: /data, mountpath: /var}"):   "",
		server("/var/log/a.log", "{name: a, hostpath: /var/log/a.log}"):           "",
		server("-", ""):           "",
		server("/dev/stdout", ""): "",
	})
}

func TestAWordIsNoPackageVersion(t *testing.T) {
	checkRefusals(t, map[string]string{
		`nci a {packages: [{name: jq, version: latest}]}`: "latest is no version",
		`nci a {packages: [{name: jq, version: "1.7"}]}`:  "",
	})
}

func TestAnObjectForTheSameNodesMayHaveTheOtherHalf(t *testing.T) {
	const (
		high = "kct a {selector: pool=a, kubeletConfig: {imageGCHighThresholdPercent: 70}}\n"
		log  = "nci a {selector: pool=a, controlplane: {apiserver: {args: [{name: audit-log-path, value: /var/log/a.log}]}}}\n"
	)
	checkRefusals(t, map[string]string{
		high + `kct b {kubeletConfig: {imageGCLowThresholdPercent: 60}}`:                   "",
		high + `kct b {selector: zone=b, extraArgs: {image-gc-low-threshold: "60"}}`:       "",
		high + `kct b {priority: 1, kubeletConfig: {imageGCHighThresholdPercent: 90}}`:     "",
		high + `kct b {priority: -1, kubeletConfig: {imageGCHighThresholdPercent: 90}}`:    "must be below",
		high + `kct b {kubeletConfig: {imageGCLowThresholdPercent: 75}}`:                   "must be below",
		high + `kct b {selector: pool=b, kubeletConfig: {imageGCLowThresholdPercent: 60}}`: "must be below",

		log + `nci b {controlplane: {apiserver: {volumes: [{name: a, hostpath: /var/log}]}}}`:                   "",
		log + `nci b {controlplane: {scheduler: {volumes: [{name: a, hostpath: /var/log}]}}}`:                   "add a writable volume",
		log + `nci b {selector: pool=b, controlplane: {apiserver: {volumes: [{name: a, hostpath: /var/log}]}}}`: "add a writable volume",
	})
}
