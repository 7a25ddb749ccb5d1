package containerd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// keyFlags take the place of keys, which containerd's dump does not show.
var keyFlags = map[string][]string{
	"root": {"--root"}, "state": {"--state"}, "grpc.address": {"--address", "-a"}, "debug.level": {"--log-level", "-l"},
}

// ReadBack asks the running containerd for the keys. Its flags come first, then CRI's status. For a key that
// neither has, its own program dumps the files that its command line names, as they are now.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, _ draft.Owned) (all []draft.Reading, _ error) {
	process, runs, err := systemd.FindToAsk(ctx, m, systemd.Containerd, "containerd")
	if !runs {
		return nil, err
	}
	var r running
	r.Config, _ = readFiles(m.Disk(), process.Line) // a file may have been broken since the start
	err = WithSocket(m, r.Socket(), func(conn *grpc.ClientConn) (err error) {
		r.status, err = tell[keyfile.Doc](ctx, conn, "config")
		return err
	})
	if err != nil {
		return nil, err
	}
	r.dumped = sync.OnceValues(func() (keyfile.Doc, error) { return r.dump(ctx, m, r.File) })

	var files []string
	for _, f := range r.files() {
		files = append(files, f.path)
	}
	for _, stated := range state.Containerd {
		key := asTaken(stated, state)
		found, flag, told, err := r.find(key.Path)
		if err != nil {
			return nil, fmt.Errorf("containerd cannot read %s: %w", r.File, err)
		} else if !told {
			continue
		}
		reading := draft.Reading{Setting: desired.ContainerdSetting(stated), InForce: r.takes(key, found), Found: show(key, found)}
		switch {
		case reading.InForce:
		case flag != "":
			reading.Winner = "the flag " + flag
		case r.filesGive(key) && process.OlderThan(m, files...):
			reading.Stale = systemd.Containerd
			reading.Needs = r.restartNeeds(m.Disk(), key, found)
		default:
			reading.Winner = r.source(key)
		}
		all = append(all, reading)
	}
	return all, nil
}

// running is containerd's process: its command line, the files that this names, and what it tells.
type running struct {
	Config
	// status is CRI's configuration, or nil. That of containerd 2 lacks the keys for images.
	status keyfile.Doc
	dumped func() (keyfile.Doc, error)
}

// find returns the process's value for a key, and the flag that it comes from, if it does.
func (r running) find(key []string) (value any, flag string, told bool, _ error) {
	names := keyFlags[keyfile.Name(key)]
	if value, ok := r.Flags.Flag(names...); ok {
		return value, names[0], true, nil
	}
	if value, ok := inStatus(r.status, key); ok {
		return value, "", true, nil
	}
	dump, err := r.dumped()
	return lookUp(dump, key), "", dump != nil && !untold(key), err
}

// inStatus returns a key's value in CRI's status, which has the tables of version 2 with Go's names for most fields.
func inStatus(status keyfile.Doc, key []string) (value any, told bool) {
	hasImages := status.Get("registry") != nil
	if !forCRI(key) || status == nil {
		return nil, false
	}
	if !hasImages && !below(key, desired.CRIRuntimeKey) {
		return nil, false
	}
	path := key[2:]
	if hasImages {
		path = keyIn(2, key)[2:]
	}
	value, depth := descend(status, path, sameField)
	switch {
	case slices.Equal(key, desired.BinDirKey) && isEmpty(value):
		return onlyItem(status.Get("cni", "binDirs")), true
	case below(key, desired.RuntimesKey) && depth == len(desired.RuntimesKey)-2:
		return nil, true // the process has no such runtime
	case below(key, desired.RuntimesKey) && depth >= 4 && path[3] == "options":
		return value, true // they are passed on as they are, so a missing one is not set
	}
	return value, depth == len(path)
}

func sameField(inFile, inStatus string) bool {
	if inFile == "max_container_log_line_size" && inStatus == "maxContainerLogSize" {
		return true
	}
	return strings.EqualFold(strings.ReplaceAll(inFile, "_", ""), inStatus)
}

// filesGive reports whether a containerd that started now would have a key.
func (r running) filesGive(key v1alpha1.KeyState) bool {
	dump, _ := r.dumped() // files that it refuses give nothing
	return dump != nil && r.takes(key, lookUp(dump, key.Path))
}

// restartNeeds returns what it takes to go from a found value to the wanted one.
func (r running) restartNeeds(v draft.View, key v1alpha1.KeyState, found any) v1alpha1.Disruption {
	needs := desired.ContainerdImpact([]v1alpha1.KeyState{keyfile.Key(found, key.Path...)}, []v1alpha1.KeyState{key}).Disruption
	modes := desired.KillModes(systemd.Options(v, systemd.Containerd))
	if len(modes) > 0 && desired.KillsContainers(modes[len(modes)-1]) && v1alpha1.Drain.Exceeds(needs) {
		return v1alpha1.Drain
	}
	return needs
}

// source names the file by which the process has another value for a key, or "" if all of them agree with it.
func (r running) source(key v1alpha1.KeyState) string {
	if r.inForce([]v1alpha1.KeyState{key}) == nil {
		return ""
	}
	if i, ok := r.replacing(key.Path); ok {
		return i.path
	}
	if rival := r.rival(key.Path); rival.settings().Get(partOf(key.Path)...) != nil {
		return rival.path
	}
	return r.File
}

func show(key v1alpha1.KeyState, found any) string {
	if found == nil {
		return ""
	}
	have := keyfile.Key(found, key.Path...)
	return desired.ShowContainerdKey(have)
}
