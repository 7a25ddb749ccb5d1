// Package transaction changes one host in a journalled transaction: it ends healthy on the new state
// or back on the old one. The variable kinds lists the kinds of setting that take part.
package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/encryption"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A Request asks for one transaction.
type Request struct {
	// ID tells requests apart. One that has a result is not carried out again.
	ID     string             `json:"id"`
	State  v1alpha1.NodeState `json:"state"`
	Commit string             `json:"commit,omitempty"`
	// Secrets are the values that State uses.
	Secrets draft.Secrets `json:"secrets,omitempty"`
	// Inherited are the setups with which other nodes' API servers have encrypted.
	Inherited []draft.EncryptionSetup `json:"inherited,omitempty"`
	// GoesBack says that State returns to earlier values, which takes no encryption key away.
	GoesBack bool `json:"goesBack,omitempty"`
	// CatchesUp says that other nodes had State before this one joined them, so any of its encryption keys may be in use.
	CatchesUp bool `json:"catchesUp,omitempty"`
	// MissedKeeps are the IDs of the host's settings that Git has given "onremove: keep" since it took them.
	MissedKeeps []string `json:"missedKeeps,omitempty"`
	// Repair stands for the state that the host has applied, in place of State.
	Repair bool                `json:"repair,omitempty"`
	Allow  v1alpha1.Disruption `json:"allow,omitempty"`
	// NoReboot stages a change that needs a reboot. Allow then counts only for a drain that cannot wait.
	NoReboot bool `json:"noReboot,omitempty"`
	// At is when the sender got the right to ask, or else when it asked. Lapsed says that the host has booted since.
	At     time.Time `json:"at,omitzero"`
	Lapsed bool      `json:"lapsed,omitempty"`
	// Cluster is what the Witness saw before the change. Run fills it in.
	Cluster *Sighting `json:"cluster,omitempty"`
}

// Outcome is how a request ended.
type Outcome string

// The values of Outcome.
const (
	// Committed: the host has the state and is healthy.
	Committed Outcome = "Applied"
	// NeedsMore: the request allowed too little, and nothing was touched.
	NeedsMore Outcome = "DisruptionNeeded"
	// Staged: the files are in place, and the rest follows a person's reboot.
	Staged Outcome = "RebootPending"
	// Refused: the state cannot be had on this host, and nothing was touched.
	Refused Outcome = "Refused"
	// RolledBack: the change failed, and the host is as it was.
	RolledBack Outcome = "RolledBack"
	// RollbackFailed: the change failed, and the host is not as it was or not healthy.
	RollbackFailed Outcome = "RollbackFailed"
)

// Failed reports whether the state was tried or judged, and found wanting.
func (o Outcome) Failed() bool { return o == Refused || o == RolledBack || o == RollbackFailed }

// A Result is the end of a request.
type Result struct {
	ID       string              `json:"id"`
	Revision string              `json:"revision"`
	Outcome  Outcome             `json:"outcome"`
	Needs    v1alpha1.Disruption `json:"needs,omitempty"`
	// Message is one line, with no file's content.
	Message string `json:"message"`
	// Recovered says that the rollback failed, and that the host has been proven healthy since.
	Recovered bool `json:"recovered,omitempty"`
	Report
}

// Applied is the revision that a host is on.
type Applied struct {
	Revision string    `json:"revision,omitempty"`
	Commit   string    `json:"commit,omitempty"`
	At       time.Time `json:"at,omitzero"`
	Message  string    `json:"message,omitempty"`
	// PassedChecks names the checks that were seen to pass once the host had it.
	PassedChecks []string `json:"passedChecks,omitempty"`
}

// Status is what the journal says.
type Status struct {
	Applied Applied
	// State is that of Applied.
	State v1alpha1.NodeState
	// Last is the result of the last request that was not a repair.
	Last *Result
	// Unsettled says that a transaction is running or was interrupted, so Settle has work.
	Unsettled bool
	// Staged says that Last waits for a person's reboot.
	Staged bool
	// RebootOwed says that Last was rolled back on disk, but the host has not rebooted since.
	RebootOwed bool
	// Unhealthy says why a rollback failed, until the host has been proven healthy.
	Unhealthy string
	// Encryption is nil unless the API server has encrypted with a key that Nodeseal gave it or keeps.
	Encryption *v1alpha1.EncryptionStatus

	needsUpkeep bool
}

// ErrHeld is returned in place of touching a host that has the hold file.
var ErrHeld = errors.New("the host is on hold: " + path.Join(desired.StateDir, holdFile) + " exists")

// A Host is a live machine, or a folder that stands for one. It is not safe for concurrent use,
// but any number of Hosts and processes may share a machine.
type Host struct {
	*draft.Machine
	// Witness, if set, lets a live transaction count the cluster's view of the node as health.
	Witness func(context.Context) (Sighting, error)
	// Log gets a line for each step.
	Log *slog.Logger

	stateDir string
	boot     string
	// began is when this process took up the live change that it is making, if any.
	began time.Time
	// status was read from the journal with this stamp.
	status      *Status
	statusStamp string
	// logged is the damage that the log has last been told of.
	logged string
	// upkeepAfter holds off the next attempt at Upkeep.
	upkeepAfter time.Time
}

// OpenFolder returns a Host that changes files under dir, and nothing else.
func OpenFolder(dir string) (*Host, error) { return open(dir, nil) }

// OpenLive returns the running machine whose root this process sees at dir.
func OpenLive(dir string) (*Host, error) { return OpenAsRoot(dir, draft.Chroot) }

// OpenAsRoot is OpenWith for a real machine.
func OpenAsRoot(dir string, run draft.Runner) (*Host, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("changing a live host takes root; --root DIR changes only files in a folder")
	}
	return OpenWith(dir, run)
}

// OpenWith returns a live host whose programs are started by run.
func OpenWith(dir string, run draft.Runner) (*Host, error) {
	h, err := open(dir, run)
	if err != nil {
		return nil, err
	}
	boot, err := h.FS.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || !h.FS.Exists("/run/systemd/system") {
		h.Close()
		return nil, errors.New("a live host must run systemd, and a pod needs hostPID to see it; --root DIR changes only files in a folder")
	}
	h.boot = strings.TrimSpace(string(boot))
	return h, nil
}

func open(dir string, run draft.Runner) (*Host, error) {
	root, err := hostfs.Open(dir)
	if err != nil {
		return nil, err
	}
	h := &Host{Machine: &draft.Machine{FS: root, Live: run != nil, Runner: run}, Log: slog.New(slog.DiscardHandler)}
	if err := h.locate(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close releases the host's root.
func (h *Host) Close() error { return h.FS.Close() }

// Held reports whether the host has the hold file.
func (h *Host) Held() bool { return h.FS.Stamp(h.path(holdFile), false) != "" }

// ControlPlane reports whether the host has a static pod manifest for the API server or etcd.
func (h *Host) ControlPlane() bool {
	dir, _ := h.FS.Resolve("/etc/kubernetes/manifests")
	names, _ := h.FS.List(dir)
	for _, name := range names {
		if base := strings.TrimSuffix(name, path.Ext(name)); base == "kube-apiserver" || base == "etcd" {
			return true
		}
	}
	return false
}

// Status reads the journal. It returns the same pointer for as long as that has not changed.
func (h *Host) Status() (*Status, error) {
	if err := h.locate(); err != nil {
		return nil, err
	}
	stamp := h.FS.Stamp(h.path(journalFile), false) + "," + h.FS.Stamp(h.path(copyFile), false)
	if h.status != nil && stamp == h.statusStamp {
		return h.status, nil
	}
	j, err := h.load()
	if err != nil {
		return nil, err
	}
	h.statusStamp, h.status = stamp, &Status{
		Applied: j.Applied, State: j.Base.State, Last: j.Last,
		Unsettled: h.unsettled(j), Staged: j.Open != nil && !h.unsettled(j), RebootOwed: h.rebootOwed(j),
		Encryption:  encryption.Status(j.Base.Owned.Encryption, j.Base.State),
		needsUpkeep: j.needsUpkeep(),
	}
	if j.Illness != nil {
		h.status.Unhealthy = j.Illness.Why
	}
	return h.status, nil
}

func (h *Host) unsettled(j *journal) bool {
	return j.Open != nil && (j.Open.Phase != staged || j.Open.Boot != h.boot || j.Open.Next != nil)
}

func (h *Host) rebootOwed(j *journal) bool { return h.Live && j.RebootOwed == h.boot }

// Plan returns what it would take to bring the host to a state. It writes nothing. The plan is
// never nil, and beside an error it is good only for Stale.
func (h *Host) Plan(ctx context.Context, state v1alpha1.NodeState) (*draft.Plan, error) {
	j, err := h.load()
	if err != nil {
		return new(draft.Plan), err
	}
	return h.plan(ctx, j, state)
}

func (h *Host) plan(ctx context.Context, j *journal, state v1alpha1.NodeState) (*draft.Plan, error) {
	if state.Format != desired.Format {
		return new(draft.Plan), fmt.Errorf("the revision has format %d, and this Nodeseal reads %d", state.Format, desired.Format)
	}
	h.Node = draft.Node{Name: cmp.Or(h.Node.Name, j.Node.Name), IP: cmp.Or(h.Node.IP, j.Node.IP), ProviderID: cmp.Or(h.Node.ProviderID, j.Node.ProviderID)}
	j.Node = h.Node
	p, err := draft.NewPlan(ctx, h.Machine, kinds, j.baseFor(state), state)
	if time.Since(j.Damage.Found) < damageNews {
		p.Warnings = append(p.Warnings, j.Damage.What)
	}
	if err == nil && h.Live && !h.GoesBack { // a revert may have it again, under the standing guard
		j.FailedStart.askForTrial(p)
	}
	if err == nil && h.rebootOwed(j) {
		p.Needs, p.NeededFor = v1alpha1.Reboot, "the last rollback"
	} else if err != nil {
		message := draft.Redact(err.Error(), state, h.Secrets)
		err = errors.New(draft.Redact(message, j.Base.State, j.Base.Owned.Secrets))
	}
	return p, err
}

// SetPassive says whether the boot unit must leave alone what a boot has overwritten.
func (h *Host) SetPassive(passive bool) error {
	marked := h.FS.Stamp(h.path(passiveFile), false) != ""
	switch {
	case marked && !passive:
		return h.FS.Remove(h.path(passiveFile))
	case !marked && passive && h.FS.Stamp(h.path(programFile), false) != "":
		file, err := h.FS.OpenFile(h.path(passiveFile), os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		return file.Close()
	}
	return nil
}
