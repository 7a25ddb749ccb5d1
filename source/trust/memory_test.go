package trust_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/trust"
)

// memoryRepo makes histories in this process, for tests that need too many to run git for each commit.
type memoryRepo struct {
	*memory.Storage
	t     testing.TB
	graph *history.Graph
	pulls map[string]objects.ID
}

func newMemoryRepo(t testing.TB) *memoryRepo {
	r := &memoryRepo{Storage: memory.NewStorage(), t: t, pulls: map[string]objects.ID{}}
	r.graph = history.New(objects.New(r))
	return r
}

// HashesWithPrefix finds nothing: these tests give full hashes.
func (r *memoryRepo) HashesWithPrefix([]byte) ([]objects.ID, error) { return nil, nil }

func (r *memoryRepo) put(kind plumbing.ObjectType, data string) objects.ID {
	id, err := r.SetEncodedObject(objects.Encoded(kind, []byte(data)))
	if err != nil {
		r.t.Fatal(err)
	}
	return id
}

// tree has a file per value, named a, b, c and so on.
func (r *memoryRepo) tree(values ...int) objects.ID {
	text := ""
	for i, value := range values {
		blob := r.put(plumbing.BlobObject, fmt.Sprintln(value))
		text += fmt.Sprintf("100644 %c\x00%s", 'a'+i, blob[:])
	}
	return r.put(plumbing.TreeObject, text)
}

func commitText(tree objects.ID, parents []objects.ID, date int, message string) string {
	text := fmt.Sprintf("tree %s\n", tree)
	for _, p := range parents {
		text += fmt.Sprintf("parent %s\n", p)
	}
	return text + fmt.Sprintf("author A <a@example.com> %d +0000\ncommitter A <a@example.com> %[1]d +0000\n\n%s\n", date, message)
}

func withSignature(text, armored string) string {
	if armored == "" {
		return text
	}
	return strings.Replace(text, "\n\n", "\ngpgsig "+strings.ReplaceAll(strings.TrimSpace(armored), "\n", "\n ")+"\n\n", 1)
}

// seededSigner returns the same key for the same name.
func seededSigner(t testing.TB, name string) ssh.Signer {
	seed := sha256.Sum256([]byte(name))
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

func signInMemory(t testing.TB, name, text string) string {
	if name == "" {
		return ""
	}
	sig, err := sshsig.Sign(bytes.NewReader([]byte(text)), seededSigner(t, name), sshsig.HashSHA512, "git")
	if err != nil {
		t.Fatal(err)
	}
	return string(sshsig.Armor(sig))
}

func seededKeys(t testing.TB, entries map[string]string) *trust.Keys {
	data := map[string][]byte{}
	for entry, name := range entries {
		data[entry] = ssh.MarshalAuthorizedKey(seededSigner(t, name).PublicKey())
	}
	keys, err := trust.ParseKeys(data)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func (r *memoryRepo) judge(policy trust.Policy, tip objects.ID, anchor string) (trust.Verdict, error) {
	return policy.Judge(context.Background(), trust.Question{
		Graph: r.graph, Tip: tip, Anchor: anchor, Now: time.Unix(2e9, 0), Pulls: r.heads,
	})
}

func (r *memoryRepo) heads(context.Context, []string) (map[string]objects.ID, error) {
	return r.pulls, nil
}
