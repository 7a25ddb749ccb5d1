package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/signature"
)

// Text is what a commit or a tag says, and who claims to have signed it.
type Text struct {
	Message string
	// Signature is nil if there is none, or if Unreadable says why it cannot be read.
	Signature  *signature.Signature
	Unreadable error
	// Payload is what the signature covers.
	Payload []byte
	// Ambiguous is set if programs may disagree on what the commit holds.
	Ambiguous error
}

// Tag is an annotated tag.
type Tag struct {
	Text
	Name   string
	Target objects.ID
}

type signable interface {
	EncodeWithoutSignature(plumbing.EncodedObject) error
}

func (t *Text) setSignature(obj signable, armored string, date time.Time) error {
	if armored == "" {
		return nil
	}
	t.Signature, t.Unreadable = signature.Parse(armored, date)
	var payload plumbing.MemoryObject
	if err := obj.EncodeWithoutSignature(&payload); err != nil {
		return err
	}
	r, err := payload.Reader()
	if err != nil {
		return err
	}
	t.Payload, err = io.ReadAll(r)
	return err
}

func parseCommit(data []byte) (*Commit, *Text, error) {
	var decoded object.Commit
	if err := decoded.Decode(objects.Encoded(plumbing.CommitObject, data)); err != nil {
		return nil, nil, err
	}
	text := &Text{Message: decoded.Message, Ambiguous: checkHeaders(data, len(decoded.ParentHashes))}
	if err := text.setSignature(&decoded, decoded.PGPSignature, decoded.Committer.When); err != nil {
		return nil, nil, err
	}
	c := &Commit{ID: decoded.Hash, Tree: decoded.TreeHash, parentIDs: decoded.ParentHashes}
	if text.Signature != nil {
		c.latest = text.Signature.Time.Unix()
	}
	return c, text, nil
}

// checkHeaders finds the repeated and misplaced headers that go-git passes over.
func checkHeaders(data []byte, parents int) error {
	headers, _, _ := bytes.Cut(data, []byte("\n\n"))
	room := map[string]int{"tree": 1, "parent": parents, "author": 1, "committer": 1, "gpgsig": 1}
	for line := range bytes.Lines(headers) {
		name, _, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if left, limited := room[string(name)]; limited {
			if left == 0 {
				return fmt.Errorf("it has a %s header too many", name)
			}
			room[string(name)]--
		}
	}
	if bytes.IndexByte(headers, 0) >= 0 {
		return errors.New("it has a NUL byte in a header")
	}
	return nil
}

func parseTag(data []byte) (*Tag, error) {
	var decoded object.Tag
	if err := decoded.Decode(objects.Encoded(plumbing.TagObject, data)); err != nil {
		return nil, err
	}
	tag := &Tag{Name: decoded.Name, Target: decoded.Target, Text: Text{Message: decoded.Message}}
	return tag, tag.setSignature(&decoded, decoded.PGPSignature, decoded.Tagger.When)
}
