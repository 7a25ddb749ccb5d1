package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const nameFlag = "--hostname-override"

type flag struct{ name, value string }

func (f flag) word() string {
	return f.name + "=" + desired.QuoteFor("ExecStart")(f.value)
}

func wantedFlags(d *draft.Draft) (flags []flag, _ error) {
	for _, arg := range d.Want.KubeletArgs {
		value, known, err := substitute.Line(d, "kubelet flag --"+arg.Name, arg.Value, strings.Clone)
		if err != nil {
			return nil, err
		} else if known {
			flags = append(flags, flag{"--" + arg.Name, value})
		}
	}
	return flags, nil
}

// withFlags adds the wanted flags to the end of the wanted command line, or else of the host's own.
// That is copied with its variables, so what kubeadm or a person puts in those still counts.
func withFlags(ctx context.Context, d *draft.Draft, lines []v1alpha1.DirectiveState) ([]v1alpha1.DirectiveState, error) {
	flags, err := wantedFlags(d)
	isStart := func(l v1alpha1.DirectiveState) bool { return l.Name == "ExecStart" }
	ours := slices.IndexFunc(lines, isStart)
	if err != nil || len(flags) == 0 && ours < 0 {
		return lines, err
	}
	if err := keepsName(ctx, d, flags); err != nil {
		return nil, err
	}
	start := v1alpha1.DirectiveState{Section: "Service", Name: "ExecStart"}
	own, hosts := inForce(systemd.Options(d.View, systemd.Kubelet), start), systemd.ExecStart(d.View, systemd.Kubelet)
	var text string
	if ours >= 0 && !has(own, lines[ours].Values[0]) {
		text = lines[ours].Values[0]
		// Under another name, the kubelet's certificate would be of no use.
		if name, ok := hosts.Flag(nameFlag); ok && !strings.Contains(text, nameFlag) {
			flags = slices.Insert(flags, 0, flag{nameFlag, name})
		}
	} else {
		flags = slices.DeleteFunc(flags, func(f flag) bool {
			value, ok := hosts.Flag(f.name)
			return ok && value == f.value
		})
		if len(flags) == 0 {
			return lines, nil
		}
		if text, err = hostsLine(d, own); text == "" {
			return lines, err
		}
	}
	for _, f := range withFileEntries(ctx, d, flags, text) {
		text += " \\\n  " + f.word()
	}
	start.Values = []string{text}
	return append(slices.DeleteFunc(lines, isStart), start), nil
}

// withFileEntries completes each flag that would replace a map of the kubelet's file, such as
// evictionHard. Where the command line has that flag already, the kubelet adds ours to it.
// A flag that is in force just as it is given stays so, since no commit has asked for that restart.
func withFileEntries(ctx context.Context, d *draft.Draft, flags []flag, start string) []flag {
	hosts := systemd.ExecStart(d.View, systemd.Kubelet)
	if _, ok := hosts.Flag("--config", "--config-dir"); !ok {
		return flags // a script may add flags that cannot be seen here
	}
	config, _ := kubelet.Read(ctx, d.Machine, d.View) // the kubelet's own kind judges that
	now := systemd.ExecStart(d.Host, systemd.Kubelet)
	flags = slices.Clone(flags)
	for i, f := range flags {
		_, inHosts := hosts.Flag(f.name)
		_, inStart := systemd.CommandLine(unitfile.Words(start)).Flag(f.name)
		valueNow, _ := now.Flag(f.name)
		if !inHosts && !inStart && valueNow != f.value {
			flags[i].value = config.KeepingEntries(f.name, f.value)
		}
	}
	return flags
}

// hostsLine returns the host's own ExecStart, or "" if there is none yet.
func hostsLine(d *draft.Draft, own []string) (string, error) {
	if err := d.Regenerated("kubelet"); err != nil {
		return "", err
	}
	switch {
	case !systemd.TakesFlags(d.View, systemd.Kubelet):
		return "", errors.New("the kubelet's ExecStart is a shell's script, which would not pass added flags on; give the whole command line as execStart")
	case len(own) > 0:
		return own[0], nil
	case !d.Live:
		d.LeaveOut("the kubelet's flags, since there is no %s", systemd.Kubelet)
	case !d.Provisional():
		return "", fmt.Errorf("the host has no %s to add flags to", systemd.Kubelet)
	}
	return "", nil
}

// keepsName refuses to rename a node that has joined. Its kubelet would look healthy, and never report again.
func keepsName(ctx context.Context, d *draft.Draft, flags []flag) error {
	for _, f := range flags {
		if f.name == nameFlag && d.Node.Name != "" && !strings.EqualFold(f.value, d.Node.Name) && kubeletRuns(ctx, d) {
			if now, _ := systemd.ExecStart(d.Host, systemd.Kubelet).Flag(nameFlag); now != f.value {
				return fmt.Errorf("%s=%s would rename the node %s", nameFlag, f.value, d.Node.Name)
			}
		}
	}
	return nil
}

// kubeletRuns is false for a kubelet that waits for "kubeadm join".
func kubeletRuns(ctx context.Context, d *draft.Draft) bool {
	status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet)
	return err == nil && status.Active == "active" && status.Sub == "running"
}
