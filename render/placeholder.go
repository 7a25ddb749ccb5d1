package render

import (
	"bytes"
	"regexp"
)

var (
	// Git LFS also reads the addresses of its forerunners.
	lfsPointer = regexp.MustCompile(`\A\s*version (https://git-lfs\.github\.com/spec/v1|https://hawser\.github\.com/spec/v1|http://git-media\.io/v/2)\r?\n(?s:.*)oid sha256:[0-9a-f]{64}`)
	// Each of SOPS's formats (YAML, JSON, dotenv, INI, binary) has the encrypted MAC, even if no value is encrypted.
	sopsMAC = regexp.MustCompile(`(?m)(^|[\s{,]|sops_)["']?mac["']?\s*[:=]\s*["']?ENC\[AES256_GCM,data:`)
)

const (
	maxLFSPointer  = 1024
	gitCryptHeader = "\x00GITCRYPT\x00"
	useASecret     = "put the plain text in a Secret and use from.secret"
)

// placeholder says what a commit holds in place of a file's real content, and which edit mends
// that. It returns "" for real content.
func placeholder(data []byte) string {
	switch {
	case len(data) < maxLFSPointer && lfsPointer.Match(bytes.TrimPrefix(data, []byte("\ufeff"))):
		return "is a Git LFS pointer in the commit, and nodes would get that in place of the file; use from.url with sha256, " +
			"or take it out of LFS with git lfs untrack and git add --renormalize"
	case bytes.HasPrefix(data, []byte(gitCryptHeader)):
		return "is encrypted by git-crypt in the commit, and nodes would get the ciphertext; " + useASecret
	case bytes.Contains(data, []byte("ENC[AES256_GCM,")) && sopsMAC.Match(data):
		return "is encrypted by SOPS, and nodes would get the ciphertext; " + useASecret +
			", or give the ciphertext as content if the node itself decrypts it"
	default:
		return ""
	}
}
