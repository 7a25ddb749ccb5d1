package desired

import (
	"bytes"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The API server's flags for encryption at rest.
const (
	EncryptionFlag       = "encryption-provider-config"
	EncryptionReloadFlag = EncryptionFlag + "-automatic-reload"
)

const apiServer = "kube-apiserver"

// APIServerFlag returns the value that a state gives a flag of the API server, or "".
func APIServerFlag(state v1alpha1.NodeState, name string) string {
	for _, a := range state.ComponentArgs {
		if a.Component == apiServer && a.Name == name && len(a.Values) > 0 {
			return a.Values[len(a.Values)-1]
		}
	}
	return ""
}

// isEncryptionFile reports whether a file may be the API server's EncryptionConfiguration. Only the
// node knows every mount, so a Secret's file is told by its name.
func isEncryptionFile(state v1alpha1.NodeState, f v1alpha1.FileState) bool {
	if path.Base(APIServerFlag(state, EncryptionFlag)) == path.Base(f.Path) {
		return true
	}
	return bytes.Contains(f.Content, []byte("EncryptionConfiguration"))
}

// judgeEncryption adds what a change does to encryption at rest.
func (f forecast) judgeEncryption(c *Change) {
	const lasting = "a key that the API server has encrypted with stays, with its flag and volume"
	if c.Area == "controlplane" && c.Name == apiServer+" --"+EncryptionFlag {
		c.Lasting = append(c.Lasting, lasting)
	}
	if c.Area != fileArea {
		return
	}
	was, is := fileAt(*f.from, c.Name), fileAt(*f.to, c.Name)
	if sameBody(was, is) {
		return
	}
	wasConfig := was != nil && isEncryptionFile(*f.from, *was)
	isConfig := is != nil && isEncryptionFile(*f.to, *is)
	if !wasConfig && !isConfig {
		return
	}
	c.Lasting = append(c.Lasting, lasting)
	mountedAlone := slices.ContainsFunc(f.to.ComponentVolumes, func(v v1alpha1.ComponentVolumeState) bool { return v.HostPath == c.Name })
	if mountedAlone || APIServerFlag(*f.to, EncryptionReloadFlag) != "true" {
		c.restart(apiServer)
	}
}

func fileAt(state v1alpha1.NodeState, name string) *v1alpha1.FileState {
	if i := slices.IndexFunc(state.Files, func(f v1alpha1.FileState) bool { return f.Path == name }); i >= 0 {
		return &state.Files[i]
	}
	return nil
}

func sameBody(a, b *v1alpha1.FileState) bool { return bytes.Equal(encode(body(a)), encode(body(b))) }

// KeyOriginState returns the part of a state that gives the API server the keys in one of its files.
func KeyOriginState(state v1alpha1.NodeState, name string) v1alpha1.NodeState {
	part := Empty()
	if f := fileAt(state, name); f != nil {
		part.Files = []v1alpha1.FileState{*f}
	}
	return part
}
