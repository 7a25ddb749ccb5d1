package desired

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestKernelArgumentsOfSeveralItemsKeepOrderAndPairs(t *testing.T) {
	for want, items := range map[string][]string{
		"z=1 hugepagesz=2M hugepages=4 a z=2 hugepagesz=1G hugepages=4": {
			`nci a {kernelargs: [z=1, hugepagesz=2M, hugepages=4, a, z=2, hugepagesz=1G, hugepages=4]}`},
		"hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4": {
			`nci a {kernelargs: [hugepagesz=2M, hugepages=4]}`, `nci b {kernelargs: [hugepagesz=1G, hugepages=4]}`},
		"hugepagesz=2M hugepages=9 console=tty0 hugepagesz=1g hugepages=8 log-buf=2M console=ttyS0": {
			`nci a {priority: -3, kernelargs: [hugepagesz=1G, hugepages=4, log_buf=1M, hugepagesz=2M, hugepages=9, console=tty0]}`,
			`nci b {kernelargs: [hugepagesz=1g, hugepages=8, log-buf=2M, console=ttyS0]}`},
		"hugepages=64 hugepagesz=1G hugepages=4": {
			`nci a {kernelargs: [hugepagesz=1G, hugepages=4]}`, `nci b {priority: 1, kernelargs: [hugepages=64]}`},
		"nosmt": {`nci a {kernelargs: [nosmt]}`, `nci b {kernelargs: [nosmt]}`},
	} {
		if got := strings.Join(desired(t, items...).State.KernelArgs, " "); got != want {
			t.Errorf("%q give %q, want %q", items, got, want)
		}
	}
}

func TestTwoValuesOfAKernelArgumentAtOnePriorityConflict(t *testing.T) {
	d := compile(t, `nci a {kernelargs: [hugepagesz=1G, hugepages=4]}`, `nci b {kernelargs: [quiet, hugepagesz=1G, hugepages=8]}`).For(Node{})
	if d.Err == nil || !strings.Contains(d.Err.Error(), "kernelarg hugepagesz=1G") {
		t.Errorf("error = %v", d.Err)
	}
}

func TestSwappingTwoConsolesNeedsAReboot(t *testing.T) {
	from, to := desired(t, `nci a {kernelargs: [console=a, console=b]}`).State, desired(t, `nci a {kernelargs: [console=b, console=a]}`).State
	changed := Changed(from, to)
	if len(changed) != 2 {
		t.Fatalf("changed = %v", changed)
	}
	if e := areaEffect(changed[0], &from, &to); e.Needs != v1alpha1.Reboot || !e.TrialBoot {
		t.Errorf("effect = %+v", e)
	}
}

func TestSystemSettingsHaveOneDigestHoweverSpelt(t *testing.T) {
	for _, pair := range [][2]string{
		{`{swap: {}, ntp: {servers: []}, sysfs: {}, kernelargs: []}`, `{}`},
		{`{kernelmodules: [{name: kvm-intel, blacklist: false, options: " a=1  b"}]}`, `{kernelmodules: [{name: kvm_intel, options: a=1 b}]}`},
		{`{sysfs: {param: {/sys/kernel/a: " 1"}}}`, `{sysfs: {param: {kernel/a: "1"}}}`},
		{`{ntp: {servers: [a, b, a]}}`, `{ntp: {servers: [a, b]}}`},
	} {
		if desired(t, "nci a "+pair[0]).Revision != desired(t, "nci b "+pair[1]).Revision {
			t.Errorf("%s and %s differ", pair[0], pair[1])
		}
	}
}

func TestBadSystemSettingsAreRefused(t *testing.T) {
	for spec, want := range map[string]string{
		`{sysfs: {param: {kernel/../../etc/passwd: x}}}`: "under /sys",
		`{sysfs: {param: {/etc/passwd: x}}}`:             "under /sys",
		`{sysfs: {param: {"kernel/a\nw /etc/x": x}}}`:    "under /sys",
		`{sysfs: {param: {"kernel/%h": x}}}`:             "under /sys",
		`{sysfs: {param: {kernel.mm.ksm.run: "1"}}}`:     "under /sys",
		`{sysfs: {param: {power/state: mem}}}`:           "sleep",
		`{sysfs: {param: {kernel/a: "[never]"}}}`:        "brackets",
		`{ntp: {timezone: Europe/Atlantis}}`:             "IANA",
	} {
		if errs := Validate(parse(t, "nci a "+spec)[0]); len(errs) != 1 || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("%s gives %v, want %q", spec, errs, want)
		}
	}
}
