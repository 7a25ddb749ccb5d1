//go:build linux

package vm

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// Object returns the manifest of one of Nodeseal's objects. The spec is YAML in flow style. Manifests can be joined with +.
func Object(kind, spec string) string {
	const manifest = "---\n{apiVersion: nodeseal.io/v1alpha1, kind: %s, metadata: {name: scenario}, spec: %s}\n"
	return fmt.Sprintf(manifest, kind, spec)
}

// Item returns the manifest of a NodeConfigItem.
func Item(spec string) string { return Object("NodeConfigItem", spec) }

// Apply runs "nodeseal apply" in the guest on an overlay of the manifests, and returns all that it printed.
func (g *Guest) Apply(manifests string, flags ...string) string {
	g.t.Helper()
	out, err := g.TryApply(manifests, flags...)
	g.check(err)
	return out
}

// TryApply is Apply for a change that may fail, or that reboots.
func (g *Guest) TryApply(manifests string, flags ...string) (string, error) {
	g.t.Helper()
	out, err := g.machine.run(g.ctx, applyScript(flags), strings.NewReader(manifests))
	g.Logf("nodeseal apply: %s", strings.TrimSpace(out))
	return out, err
}

// BeginApply is Apply for a change that the scenario means to interrupt. It returns at once.
func (g *Guest) BeginApply(manifests string, flags ...string) {
	ctx, cancel := context.WithCancel(g.ctx)
	g.t.Cleanup(cancel)
	go g.machine.run(ctx, applyScript(flags), strings.NewReader(manifests)) //nolint:errcheck // Outcome tells how it ended
}

func applyScript(flags []string) string {
	return "mkdir -p /root/overlay; cat >/root/overlay/all.yaml; nodeseal apply /root/overlay " + strings.Join(flags, " ") + " 2>&1"
}

const journalPath = "/var/lib/nodeseal/journal.json"

var lastResult = regexp.MustCompile(`"last":\{.*?"outcome":"(\w+)".*?"message":"((?:[^"\\]|\\.)*)"`)

// Outcome waits, through any reboots, until no transaction is open.
// It returns how the last one ended, such as "RolledBack", and why.
func (g *Guest) Outcome() (outcome, message string) {
	g.t.Helper()
	g.Eventually(func() error {
		journal, err := g.Try("cat " + journalPath)
		if err != nil {
			return err
		}
		last := lastResult.FindStringSubmatch(journal)
		if last == nil || strings.Contains(journal, `"open":{`) {
			return fmt.Errorf("no transaction has ended: %.2000s", journal)
		}
		outcome, message = last[1], last[2]
		return nil
	})
	g.Logf("%s: %s", outcome, message)
	return outcome, message
}
