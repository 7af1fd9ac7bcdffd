// Package keyring derives every key that the gateway uses from its configured
// secrets, and carries the keys of stored data through a rotation.
package keyring

import (
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// A sealed value is: format, key id, nonce, ciphertext. The nonce is long
// enough to be random at any volume.
const (
	sealFormat = 1
	keyIDSize  = 4
	headerSize = 1 + keyIDSize + chacha20poly1305.NonceSizeX
)

// ErrUnreadable means that a stored value was altered, or sealed with a secret
// that this gateway has never had.
var ErrUnreadable = errors.New("a stored value does not open with the configured secret")

// Keyring is immutable and safe for concurrent use.
type Keyring struct {
	// generations has one entry for each secret that the store has known, the
	// one that seals and signs first.
	generations []generation
	naming      []byte
	namers      sync.Pool
	tokens      [][]byte
}

type generation struct {
	id     [keyIDSize]byte
	aead   cipher.AEAD
	signer ed25519.PrivateKey
}

func newGeneration(root []byte) generation {
	aead, err := chacha20poly1305.NewX(derive(root, "seal"))
	if err != nil {
		panic(err) // derive returns a key of the right size
	}
	return generation{
		id:     [keyIDSize]byte(derive(root, "id")),
		aead:   aead,
		signer: ed25519.NewKeyFromSeed(derive(root, "audit")),
	}
}

func derive(from []byte, purpose string) []byte {
	key, err := hkdf.Key(sha256.New, from, nil, "toolgw v1 "+purpose, 32)
	if err != nil {
		panic(err) // only a length that SHA-256 cannot give fails
	}
	return key
}

func fromSecret(s secret.Text, purpose string) []byte { return derive([]byte(s.Reveal()), purpose) }

// Seal encrypts a value for one place in the store. It opens only for the same
// place, so records cannot be moved or exchanged.
func (k *Keyring) Seal(place string, plain []byte) []byte { return k.generations[0].seal(place, plain) }

func (g generation) seal(place string, plain []byte) []byte {
	out := make([]byte, headerSize, headerSize+len(plain)+g.aead.Overhead())
	out[0] = sealFormat
	copy(out[1:], g.id[:])
	nonce := out[1+keyIDSize:]
	_, _ = rand.Read(nonce) // never fails
	return g.aead.Seal(out, nonce, plain, []byte(place))
}

// Unseal reverses Seal, or returns ErrUnreadable.
func (k *Keyring) Unseal(place string, sealed []byte) ([]byte, error) {
	for _, g := range k.generations {
		if plain, ok := g.unseal(place, sealed); ok {
			return plain, nil
		}
	}
	return nil, ErrUnreadable
}

func (g generation) unseal(place string, sealed []byte) ([]byte, bool) {
	if len(sealed) < headerSize || sealed[0] != sealFormat || [keyIDSize]byte(sealed[1:]) != g.id {
		return nil, false
	}
	plain, err := g.aead.Open(nil, sealed[1+keyIDSize:headerSize], sealed[headerSize:], []byte(place))
	return plain, err == nil
}

// Signer returns the key that signs the audit log.
func (k *Keyring) Signer() ed25519.PrivateKey { return k.generations[0].signer }

// PublicKeys returns every key that may have signed the audit log, the current
// one first.
func (k *Keyring) PublicKeys() []ed25519.PublicKey {
	keys := make([]ed25519.PublicKey, len(k.generations))
	for i, g := range k.generations {
		keys[i] = ed25519.PublicKey(g.signer[ed25519.SeedSize:])
	}
	return keys
}

// TokenKeys returns the HMAC keys of the gateway's own tokens, the one that
// signs first. A secret that leaves the config takes its tokens with it.
func (k *Keyring) TokenKeys() [][]byte { return k.tokens }

// OperatorToken returns the admin token that stands when the config names no
// operators.
func OperatorToken(s secret.Text) secret.Text {
	return secret.New("tgwo_" + base64.RawURLEncoding.EncodeToString(fromSecret(s, "operator")))
}
