// Package desired turns objects and a node's labels into that node's desired state. It is pure.
//
// Each object becomes a partial state, each state a list of settings, and the settings of all the
// objects that select a node are merged by priority.
package desired

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	// Format is the version of NodeState that this program writes and reads.
	Format = 1
	// MaxSize bounds one node's desired state, so that the API server can store it.
	MaxSize = 1 << 20
)

// Where things are on a host unless it says otherwise.
const (
	KubeletConfigPath    = "/var/lib/kubelet/config.yaml"
	ContainerdConfigPath = "/etc/containerd/config.toml"
	RegistryDir          = "/etc/containerd/certs.d"
	UnitDir              = "/etc/systemd/system"
	StateDir             = "/var/lib/nodeseal"
)

// Empty is the state of a node that nothing selects.
func Empty() v1alpha1.NodeState { return v1alpha1.NodeState{Format: Format} }

// Digest returns the name of the revision that holds state.
func Digest(state v1alpha1.NodeState) string {
	sum := sha256.Sum256(encode(state))
	return hex.EncodeToString(sum[:])
}

// encode is JSON for values that cannot fail to marshal.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// size counts file content as it lands on the host, and the rest as it is stored.
func size(state v1alpha1.NodeState) int {
	n := len(encode(state))
	for _, f := range state.Files {
		n -= base64.StdEncoding.EncodedLen(len(f.Content)) - len(f.Content)
	}
	return n
}

// canonicalize sorts a merged state, and joins the parts of each unit.
func canonicalize(s *v1alpha1.NodeState) {
	byPath := func(a, b v1alpha1.KeyState) int { return slices.Compare(a.Path, b.Path) }
	slices.SortFunc(s.Kubelet, byPath)
	slices.SortFunc(s.Containerd, byPath)
	slices.SortFunc(s.Files, func(a, b v1alpha1.FileState) int { return strings.Compare(a.Path, b.Path) })
	slices.SortFunc(s.Registries, func(a, b v1alpha1.RegistryState) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Checks, func(a, b v1alpha1.CheckState) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Units, func(a, b v1alpha1.UnitState) int { return strings.Compare(a.Name, b.Name) })
	for _, a := range areas {
		a.sort(s)
	}

	var units []v1alpha1.UnitState
	for _, u := range s.Units {
		if len(units) == 0 || units[len(units)-1].Name != u.Name {
			units = append(units, u)
			continue
		}
		last := &units[len(units)-1]
		last.Active = cmp.Or(last.Active, u.Active)
		last.Enabled = cmp.Or(last.Enabled, u.Enabled)
		last.Masked = cmp.Or(last.Masked, u.Masked)
	}
	s.Units = units
}
