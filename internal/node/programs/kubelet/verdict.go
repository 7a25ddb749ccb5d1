package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// Topics of expectations: the kubelet is to judge its new files and flags, and a key that it must know.
const (
	verdictTopic = "kubelet configuration"
	keyTopic     = "kubelet key"
)

// The kubelet has no dry run. But it checks all its settings before it touches anything, and lists every fault,
// so one more fault makes it a judge. Should a kubelet ever take that value, the other two flags end it as well.
const plantedFlag, plantedField = "--max-open-files", "maxOpenFiles"

// stopFlags do not begin with the fault, since a last flag of the host's that lacks its value takes the first for it.
var stopFlags = []string{"--lock-file=", "--exit-on-lock-contention", plantedFlag + "=-1"}

var (
	// failure matches the kubelet's last words: as text, as text of several lines, as JSON, as a panic and as 1.26 has them.
	failure = regexp.MustCompile(
		`"command failed"(?: err=|,"err":)"((?:[^"\\]|\\.)+)|"command failed" err=<\s*(.+)|(?m)^(?:panic|Error): (.+)`)
	unknownField = regexp.MustCompile(`unknown field \\*"([^"\\]+)`)
)

// A verdict is what the kubelet says of a configuration.
type verdict struct {
	// faults would keep it from starting.
	faults []string
	// unknown are the fields that it would ignore.
	unknown []string
}

func parseVerdict(said string) (v verdict) {
	for _, match := range unknownField.FindAllStringSubmatch(said, -1) {
		v.unknown = append(v.unknown, match[1])
	}
	match := failure.FindStringSubmatch(said)
	if match == nil {
		return v
	}
	text := strings.ReplaceAll(strings.Join(match[1:], ""), `\"`, `"`)
	text, _, _ = strings.Cut(text, ", path: &") // all of the configuration may follow
	if list, ok := strings.CutPrefix(text, "failed to validate kubelet configuration, error: "); ok {
		text = strings.TrimSuffix(strings.TrimPrefix(list, "["), "]")
	}
	for fault := range strings.SplitSeq(text, "invalid configuration: ") {
		isOurs := strings.Contains(fault, plantedField) || slices.ContainsFunc(stopFlags, func(flag string) bool {
			name, _, _ := strings.Cut(flag, "=")
			return strings.Contains(fault, name)
		})
		if fault = strings.TrimSuffix(fault, ", "); fault != "" && !isOurs {
			v.faults = append(v.faults, fault)
		}
	}
	return v
}

// ask has the kubelet judge a view's files and flags. Behind a wrapper, or before a node has joined, it says nothing.
func ask(ctx context.Context, m *draft.Machine, v draft.View) (said verdict, _ error) {
	c, err := Read(ctx, m, v)
	if err != nil || len(c.Flags) == 0 || path.Base(c.Flags[0]) != "kubelet" {
		return said, nil //nolint:nilerr // react refuses a file that cannot be read
	}
	if !m.FS.Exists(c.Flags[0]) {
		return said, nil
	}
	const file = "/kubelet.yaml"
	args, files := slices.Concat(c.Flags[1:], stopFlags), map[string][]byte{}
	if c.DropInDir != "" { // the folder on disk is not the view's
		args = append(args, "--config-dir=")
	}
	switch {
	case len(c.dropIns) > 0: // they go into the one file, since of a drop-in's unknown fields it does not tell
		files[file], err = json.Marshal(c.Doc)
		args = append(args, "--config="+draft.ScratchDir+file)
	case c.File != "":
		files[file], err = v.ReadFile(c.File)
		args = append(args, "--config="+draft.ScratchDir+file)
	}
	if err != nil {
		return said, nil //nolint:nilerr // kubeadm has yet to write the file
	}
	err = m.WithCopies(files, func() error {
		// So short a run needs no garbage collector, which would take a quarter of its time.
		said = parseVerdict(m.Said(ctx, "env", slices.Concat([]string{"GOGC=off", c.Flags[0]}, args)...))
		return nil
	})
	return said, err
}

// expectVerdict has the kubelet asked about a new state, which is the only kind that it may refuse.
func expectVerdict(d *draft.Draft) {
	if !d.IsNew() || d.Provisional() {
		return
	}
	d.Expect(verdictTopic, "", "")
	for _, key := range d.Want.Kubelet {
		if !keyfile.HasPath(d.Base.State.Kubelet, key.Path) && !isZero(keyfile.Value(key)) {
			d.Expect(keyTopic, keyfile.Name(key.Path), "")
		}
	}
}

// checkVerdict refuses what the host's kubelet would not start with, or ignore. A fault that the host has already blocks nothing.
func checkVerdict(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	if len(p.Expected(verdictTopic)) == 0 {
		return nil
	}
	after, err := ask(ctx, m, m.After(p))
	if err != nil {
		return err
	}
	var ignored []string
	for _, e := range p.Expected(keyTopic) {
		if slices.ContainsFunc(after.unknown, func(field string) bool { return strings.HasPrefix(e.Name+".", field+".") }) {
			ignored = append(ignored, e.Name)
		}
	}
	if len(ignored) > 0 {
		return fmt.Errorf("the host's kubelet does not know %s, and would ignore it; select only nodes with a newer one",
			draft.Few(ignored))
	}
	if len(after.faults) == 0 {
		return nil
	}
	before, err := ask(ctx, m, m.Disk())
	if faults := slices.DeleteFunc(after.faults, func(f string) bool { return slices.Contains(before.faults, f) }); len(faults) > 0 {
		return fmt.Errorf("the kubelet would not start: %s", strings.Join(faults, "; "))
	}
	return err
}
