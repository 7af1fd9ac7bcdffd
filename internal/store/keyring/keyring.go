// Package keyring derives every key that the gateway uses from its configured secrets. It
// encrypts stored values, hashes the names in store keys, and supplies the keys that sign
// tokens and the audit log. When the secret is rotated, the keys of data that is already
// stored are kept, so that the data stays readable.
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

// A sealed value consists of the format, the key's id, a nonce and the ciphertext. The nonce
// has 24 bytes, so random nonces do not collide however many values are sealed.
const (
	sealFormat = 1
	keyIDSize  = 4
	headerSize = 1 + keyIDSize + chacha20poly1305.NonceSizeX
)

// ErrUnreadable means that a stored value was altered, or sealed with a secret
// that this gateway has never had.
var ErrUnreadable = errors.New("a stored value does not open with the configured secret")

// Keyring holds the keys of one store. It is immutable and safe for concurrent use.
type Keyring struct {
	// generations has one entry for each secret that the store has ever been opened with. The
	// first entry is the one that seals and signs.
	generations []generation
	naming      []byte
	nameHashers sync.Pool
	tokens      [][]byte
	// material is what WriteBack stores.
	material keyMaterial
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

// Seal encrypts and authenticates a value. place says where the value is stored, and is
// usually its key. Unseal needs the same place, so someone with access to the store cannot
// move or exchange records.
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

// TokenKeys returns the HMAC keys of the gateway's own tokens. The first one signs new tokens.
// When a secret is removed from the config, its tokens stop working.
func (k *Keyring) TokenKeys() [][]byte { return k.tokens }

// OperatorToken returns the admin token that applies if the config names no operators.
func OperatorToken(s secret.Text) secret.Text {
	return secret.New("tgwo_" + base64.RawURLEncoding.EncodeToString(fromSecret(s, "operator")))
}
