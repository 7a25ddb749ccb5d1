package desired

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// hidden stands for a value that may be secret. It is the same for every value: even a hash can be guessed from.
const hidden = "(private content)"

// Values returns each setting of a state as people read it, without what is secret.
func Values(state v1alpha1.NodeState) map[Setting]string {
	values := map[Setting]string{}
	for _, a := range assignments(state) {
		values[a.Setting] = Mask(a.show())
	}
	return values
}

// Mask returns any text of a setting as it may be shown: none of it if it holds a credential, and no password or token of a URL.
func Mask(text string) string {
	if HoldsCredential([]byte(text)) {
		return hidden
	}
	text = urlToken.ReplaceAllString(text, "${1}xxxxx@")
	return urlPassword.ReplaceAllString(text, "${1}xxxxx@")
}

// PrivateFile reports whether a file's content must never be shown: it holds a credential, or not all may read it on the node.
func PrivateFile(f v1alpha1.FileState) bool {
	if HoldsCredential(f.Content) {
		return true
	}
	mode, err := strconv.ParseUint(f.Mode, 8, 12)
	return err == nil && mode&0o004 == 0
}

// showFile gives a file's text, or in brackets what stands for it. It leaves out mode and owner.
func showFile(f v1alpha1.FileState) string {
	switch {
	case f.Kind == v1alpha1.FileSymlink:
		return "(link to " + f.Target + ")"
	case f.Kind == v1alpha1.FileAttributes:
		return "(the node's own content)"
	case f.Kind != v1alpha1.FileContent:
		return "(" + string(f.Kind) + ")"
	case f.Secret != nil:
		return "(key " + f.Secret.Key + " of Secret " + f.Secret.Name + ")"
	case f.URL != "":
		return "(" + f.URL + " with SHA-256 " + f.SHA256 + ")"
	case PrivateFile(f):
		return hidden
	case !utf8.Valid(f.Content) || bytes.IndexByte(f.Content, 0) >= 0:
		return fmt.Sprintf("(%d bytes with SHA-256 %x)", len(f.Content), sha256.Sum256(f.Content))
	default:
		return string(f.Content)
	}
}

func showKey(k v1alpha1.KeyState) string {
	if k.Path[0] == "staticPodURLHeader" { // the kubelet's one key for credentials
		return hidden
	}
	return k.Value
}

func showRegistry(r v1alpha1.RegistryState) string { return withoutHeaderValues(r.HostsTOML) }

func showCheck(c v1alpha1.CheckState) string {
	text := cmp.Or(c.HTTP, c.Command)
	if c.Timeout != "" {
		text += " (within " + string(c.Timeout) + ")"
	}
	return text
}

func showUnit(u v1alpha1.UnitState) string {
	return strconv.FormatBool(*cmp.Or(u.Active, u.Enabled, u.Masked))
}
