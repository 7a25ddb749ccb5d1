package trust_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/crypto/ssh"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/trust"
)

func FuzzParseKeys(f *testing.F) {
	key := string(ssh.MarshalAuthorizedKey(seededSigner(f, "ana").PublicKey()))
	pgp := gittest.NewPGPSigner(f, "ben")
	pgp.GPG("--quick-add-key", pgp.Fingerprint, "ed25519", "sign", "1y")
	pgp.Export()
	f.Add(key, []byte(pgp.GPG("--export")+"\n"))
	f.Add("# team\n\"a,b\" namespaces=\"g*,!x\",valid-after=\"20200101\",valid-before=\"203001011200Z\" "+key+string(pgp.Public), []byte{})
	f.Fuzz(func(t *testing.T, text string, packets []byte) {
		// Armoring the packets here lets mutations reach the OpenPGP parser whole.
		armored := "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n" + wrapped(packets) + "-----END PGP PUBLIC KEY BLOCK-----\n"
		for _, entry := range []string{text, armored} {
			for _, name := range []string{"ana.keys", "ana.revoked"} {
				if _, err := trust.ParseKeys(map[string][]byte{name: []byte(entry)}); err != nil && !strings.Contains(err.Error(), name) {
					t.Fatalf("the error does not name the entry: %v", err)
				}
			}
		}
	})
}

func wrapped(data []byte) (text string) {
	for line := range slices.Chunk(data, 48) {
		text += base64.StdEncoding.EncodeToString(line) + "\n"
	}
	return text
}

// FuzzJudge changes a signed commit or tag at will. What is then trusted must still say what was signed.
func FuzzJudge(f *testing.F) {
	history := func(t testing.TB) (repo *memoryRepo, root objects.ID, commit, tag string) {
		repo = newMemoryRepo(t)
		root = repo.put(plumbing.CommitObject, commitText(repo.tree(0), nil, 1e9, "Start"))
		commit = commitText(repo.tree(1), []objects.ID{root}, 1e9, "Signed (#1) !2\n\nNodeseal-Accept: "+root.String())
		target := repo.put(plumbing.CommitObject, commit)
		return repo, root, commit, "object " + target.String() + "\ntype commit\ntag v1\ntagger A <a@example.com> 1000000000 +0000\n\nRelease\n"
	}
	_, _, commit, tag := history(f)
	pgp := gittest.NewPGPSigner(f, "ben")
	keys, err := trust.ParseKeys(map[string][]byte{"ana": ssh.MarshalAuthorizedKey(seededSigner(f, "ana").PublicKey()), "ben": pgp.Public})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(withSignature(commit, signInMemory(f, "ana", commit)), false)
	f.Add(withSignature(commit, signPGP(f, pgp)(commit)), false)
	f.Add(tag+signInMemory(f, "ana", tag), true)
	f.Fuzz(func(t *testing.T, raw string, isTag bool) {
		repo, root, commit, tag := history(t)
		kind, mode, signed := plumbing.CommitObject, trust.ModeHistory, commit
		if isTag {
			kind, mode, signed = plumbing.TagObject, trust.ModeTag, tag
		}
		v, err := trust.Policy{Keys: keys, Mode: mode}.Judge(t.Context(), trust.Question{
			Graph: repo.graph, Tip: repo.put(kind, raw), Tag: "v1", Anchor: root.String(), Now: time.Now(), Pulls: repo.heads,
		})
		if err != nil || v.Deploy == root.String() {
			return
		}
		lines := slices.Collect(strings.Lines(raw))
		for line := range strings.Lines(signed) {
			if !slices.Contains(lines, line) {
				t.Fatalf("trusted without the signed line %q:\n%s", line, raw)
			}
		}
	})
}
