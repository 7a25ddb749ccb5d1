package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// scripted is a server that says the same whatever it is asked.
type scripted struct{ io.Reader }

func (s scripted) advertisement() io.Reader                            { return s }
func (s scripted) exchange(context.Context, []byte) (io.Reader, error) { return s, nil }
func (s scripted) Close() error                                        { return nil }

func FuzzSession(f *testing.F) {
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	hash := strings.Repeat("1", 40)
	f.Add("git@example.com:fleet.git", []byte(line(hash+" HEAD\x00multi_ack side-band-64k symref=HEAD:refs/heads/main\n")+line(hash+" refs/heads/main\n")+"0000"+line("NAK\n")+line("\x01PACK")+"0000"))
	f.Add("https://bot@example.com/fleet.git", []byte(line("# service=git-upload-pack\n")+"0000"+line("ERR s3cret\n")))
	f.Fuzz(func(t *testing.T, address string, answer []byte) {
		r, err := New(address, map[string][]byte{"password": []byte("s3cret")}, "")
		if err == nil {
			s := &Session{remote: r, conn: scripted{bytes.NewReader(answer)}}
			if err = s.list(); err == nil {
				err = s.Fetch(t.Context(), []objects.ID{{1}}, nil, io.Discard)
			}
		}
		if err != nil && (strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "\n") || len(err.Error()) > 1000) {
			t.Fatalf("the error is unfit for a status: %q", err)
		}
	})
}
