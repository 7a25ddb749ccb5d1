package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/nodeseal/nodeseal/source/internal/objects"
)

// maxListing bounds the list of refs: about a million of them.
const maxListing = 64 << 20

// Listing is the refs that a server has.
type Listing struct {
	Refs map[string]objects.ID
	// Default is the ref of the default branch, or empty if the server has none.
	Default string
}

// Session is an open connection, good for one Fetch.
type Session struct {
	Listing
	remote *Remote
	conn   conn
	offers *capability.List
}

// Close ends the session.
func (s *Session) Close() error { return s.conn.Close() }

func (s *Session) list() error {
	start := &head{}
	limited := &io.LimitedReader{R: io.TeeReader(s.conn.advertisement(), start), N: maxListing}
	refs := packp.NewAdvRefs()
	err := refs.Decode(limited)
	var said *pktline.ErrorLine
	switch {
	case err == nil || errors.Is(err, packp.ErrEmptyAdvRefs):
	case bytes.Contains(start.data, []byte("object-format=sha256")):
		return fmt.Errorf("SHA-256 repositories are %w", ErrUnsupported)
	case limited.N == 0:
		return fmt.Errorf("a list of refs over %d MiB is %w", maxListing>>20, ErrUnsupported)
	case errors.As(err, &said):
		return fmt.Errorf("the server says: %s", s.remote.quote(said.Text))
	default:
		if c, ok := s.conn.(*sshConn); ok && len(start.data) == 0 {
			return c.complaint(s.remote)
		}
		return fmt.Errorf("read the list of refs: %s", s.remote.quote(err.Error()))
	}
	s.offers = refs.Capabilities
	s.Listing = Listing{Refs: refs.References, Default: defaultBranch(refs)}
	return nil
}

func defaultBranch(refs *packp.AdvRefs) string {
	for _, symref := range refs.Capabilities.Get(capability.SymRef) {
		if target, ok := strings.CutPrefix(symref, "HEAD:"); ok {
			return target
		}
	}
	// Without that hint go-git guesses from where HEAD points, as git does.
	if all, err := refs.AllReferences(); err == nil && all[plumbing.HEAD] != nil {
		return all[plumbing.HEAD].Target().String()
	}
	return ""
}

// head keeps the start of what is written to it.
type head struct{ data []byte }

func (h *head) Write(data []byte) (int, error) {
	h.data = append(h.data, data[:min(len(data), 4096-len(h.data))]...)
	return len(data), nil
}

// Fetch writes a pack with all that the wants reach and the haves do not. The pack is never thin.
func (s *Session) Fetch(ctx context.Context, wants, haves []objects.ID, pack io.Writer) error {
	// All haves go in one round, so the kinds of acknowledgement do not matter. Azure DevOps insists on one.
	request := packp.NewUploadPackRequestFromCapabilities(s.offers)
	request.Capabilities.Delete(capability.ThinPack)
	if !request.Capabilities.Supports(capability.Sideband64k) && !request.Capabilities.Supports(capability.Sideband) {
		return fmt.Errorf("a server without side-band is %w", ErrUnsupported)
	}
	if s.offers.Supports(capability.NoProgress) {
		if err := request.Capabilities.Set(capability.NoProgress); err != nil {
			return err
		}
	}
	request.Wants, request.Haves = append(request.Wants, wants...), append(request.Haves, haves...)
	var body bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&body), request.UploadHaves.Encode(&body, false), pktline.NewEncoder(&body).EncodeString("done\n")); err != nil {
		return err
	}
	answer, err := s.conn.exchange(ctx, body.Bytes())
	if err != nil {
		return err
	}
	return s.remote.readPack(answer, pack)
}

func (r *Remote) readPack(answer io.Reader, pack io.Writer) error {
	const packBand, errorBand = 1, 3
	lines := pktline.NewScanner(answer)
	for lines.Scan() {
		switch line := lines.Bytes(); {
		case len(line) == 0:
			return nil
		case line[0] == packBand:
			if _, err := pack.Write(line[1:]); err != nil {
				return err
			}
		case line[0] == errorBand:
			return fmt.Errorf("the server says: %s", r.quote(string(line[1:])))
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("receive the pack: %s", r.quote(err.Error()))
	}
	return errors.New("the server hung up in the middle of the pack")
}
