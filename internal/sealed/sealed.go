// Package sealed puts bytes into NaCl's sealed boxes, which only the holder of one key can open.
package sealed

import (
	"crypto/rand"
	"errors"
	"slices"

	"golang.org/x/crypto/nacl/box"
)

const (
	// PublicKeySize is the length of what Key.Public returns.
	PublicKeySize = 32
	// Overhead is how much longer a box is than its content.
	Overhead = box.AnonymousOverhead
)

var errNotAKey = errors.New("the key has the wrong length")

// A Key opens the boxes that were sealed for its public half.
type Key struct{ public, private *[PublicKeySize]byte }

// NewKey returns a random key.
func NewKey() Key {
	public, private, err := box.GenerateKey(rand.Reader)
	if err != nil {
		panic(err) // rand.Reader does not fail
	}
	return Key{public, private}
}

// ParseKey is the reverse of Key.Bytes.
func ParseKey(data []byte) (Key, error) {
	if len(data) != 2*PublicKeySize {
		return Key{}, errNotAKey
	}
	return Key{new([PublicKeySize]byte(data[:PublicKeySize])), new([PublicKeySize]byte(data[PublicKeySize:]))}, nil
}

// Bytes returns both halves, to be stored where only the key's holder reads.
func (k Key) Bytes() []byte { return slices.Concat(k.public[:], k.private[:]) }

// Public returns the half that anyone may know.
func (k Key) Public() []byte { return slices.Clone(k.public[:]) }

// Seal returns a box for the holder of a public key. It is another each time.
func Seal(content, public []byte) ([]byte, error) {
	if len(public) != PublicKeySize {
		return nil, errNotAKey
	}
	return box.SealAnonymous(nil, content, (*[PublicKeySize]byte)(public), rand.Reader)
}

// Open returns what a box holds.
func (k Key) Open(sealed []byte) ([]byte, error) {
	content, ok := box.OpenAnonymous([]byte{}, sealed, k.public, k.private)
	if !ok {
		return nil, errors.New("it is damaged, or sealed for another key")
	}
	return content, nil
}
