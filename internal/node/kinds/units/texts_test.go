package units_test

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/units"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestOnlyARealOverrideOfAUnitsTextIsADifference(t *testing.T) {
	const unit, dropIn, later = "/etc/systemd/system/a.service", "/etc/systemd/system/a.service.d/10.conf", "/run/a.service.d/20.conf"
	for name, c := range map[string]struct {
		file, ours, theirs, shows string
		laterIsOurs               bool
		found                     string
	}{
		"another value":             {file: unit, ours: "Restart=always", theirs: "Restart=no", shows: "Restart=no", found: "Restart=no"},
		"another spelling":          {file: unit, ours: "MemoryMax=1G", theirs: "MemoryMax=1024M", shows: "MemoryMax=1073741824"},
		"a percentage":              {file: unit, ours: "TasksMax=90%", theirs: "TasksMax=7", shows: "TasksMax=7"},
		"systemd's own spelling":    {file: unit, ours: "WorkingDirectory=/a/", shows: "WorkingDirectory=/a"},
		"the same, before a reload": {file: unit, ours: "WorkingDirectory=/a/", shows: "WorkingDirectory=/a\nNeedDaemonReload=yes"},
		"a unit that is refused":    {file: dropIn, ours: "ExecStart=second", shows: "LoadState=bad-setting", found: "that systemd refuses the unit for a bad setting"},
		"a later drop-in of ours":   {file: unit, ours: "Restart=always", theirs: "Restart=no", shows: "Restart=no", laterIsOurs: true},
		"a package's command line":  {file: unit, ours: "ExecStart=a", theirs: "ExecStart=\nExecStart=a $ARGS"},
		"a drop-in's command line":  {file: dropIn, ours: "ExecStart=\nExecStart=a", theirs: "ExecStart=\nExecStart=b", found: "another ExecStart"},
		"one more variable":         {file: dropIn, ours: "Environment=A=1", theirs: "Environment=B=2", shows: "Environment=A=1 B=2"},
		"a variable, not its value": {file: dropIn, ours: `Environment="A=1 2"`, theirs: "Environment=A=hush", shows: "Environment=A=hush", found: "another value of $A"},
		"all variables reset":       {file: dropIn, ours: "Environment=A=1", theirs: "Environment=", shows: "Environment=", found: "another value of $A"},
	} {
		h := hosttest.New(t, c.file, "[Service]\n"+c.ours+"\n", later, "[Service]\n"+c.theirs+"\n")
		h.Units["a.service"] = &hosttest.Unit{Shows: "FragmentPath=" + unit + "\nDropInPaths=" + dropIn + " " + later + "\n" + c.shows + "\n"}
		owned := draft.Owned{Paths: map[string]hostfs.Entry{c.file: {}}}
		if c.laterIsOurs {
			owned.Paths[later] = hostfs.Entry{}
		}
		state := v1alpha1.NodeState{Files: []v1alpha1.FileState{{Path: c.file, Kind: v1alpha1.FileContent}}}
		got, err := units.ReadBack(t.Context(), h.Open().Machine, state, owned)
		if err != nil || len(got) != 1 || got[0].Found != c.found || got[0].InForce != (c.found == "") {
			t.Errorf("%s: %+v, %v; want %q found", name, got, err, c.found)
		}
	}
}
